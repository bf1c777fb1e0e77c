"""A Triton softmax that works in place, so a replay that does not restore memory changes its result."""

import torch
import triton
import triton.language as tl

ROWS, COLUMNS = 4096, 1024


@triton.jit
def softmax(rows: tl.tensor, columns: tl.constexpr) -> None:
    row = rows + tl.program_id(0) * columns + tl.arange(0, columns)
    values = tl.load(row)
    powers = tl.exp(values - tl.max(values))
    tl.store(row, powers / tl.sum(powers))


data = torch.randn(ROWS, COLUMNS, device="cuda")
expected = data.softmax(1)
softmax[(ROWS,)](data, COLUMNS)
torch.testing.assert_close(data, expected)
print("ok")
