"""Two dense products of 8192 by 8192 matrices, in bf16 and in fp16, after cudaProfilerStart."""

import torch

matrices = [torch.randn(8192, 8192, device="cuda", dtype=dtype) for dtype in (torch.bfloat16, torch.float16)]
products = [matrix @ matrix for matrix in matrices]
torch.cuda.profiler.start()
for matrix, product in zip(matrices, products, strict=True):
    torch.mm(matrix, matrix, out=product)
torch.cuda.profiler.stop()
