"""A Llama-shaped decode that is hard on a profiler.

Usage: python decode_variants.py full-memory|graph
`full-memory` leaves the GPU 256 MiB. `graph` has the step inside a CUDA graph.
`output` is a checksum of the last logits: no profiler may change it.
"""

import sys
import zlib

import torch
from transformers import LlamaConfig, LlamaForCausalLM, StaticCache

# Each loop runs for some seconds.
STEPS, PROMPT = {"full-memory": 300, "graph": 800}[sys.argv[1]], 64
torch.manual_seed(0)
torch.set_default_dtype(torch.float16)
torch.set_grad_enabled(False)
with torch.device("cuda"):
    # With the default attention, two runs give different checksums.
    model = LlamaForCausalLM(LlamaConfig(num_hidden_layers=8, attn_implementation="eager")).eval()
    cache = StaticCache(config=model.config, max_cache_len=PROMPT + STEPS + 8)
    logits = model(torch.randint(32000, (1, PROMPT)), past_key_values=cache).logits[:, -1:].clone()
    position, places = torch.tensor([PROMPT]), torch.arange(PROMPT + STEPS + 8).view(1, 1, 1, -1)


def step() -> None:
    # The model's own mask takes a copy from the host, which a capture forbids.
    mask = (places > position) * -6e4
    logits.copy_(model(logits.argmax(-1), mask, past_key_values=cache, cache_position=position).logits)
    position.add_(1)


# A capture needs its warm-up on a stream of its own.
torch.cuda.synchronize()
with torch.cuda.stream(torch.cuda.Stream()):
    step()
torch.cuda.synchronize()
run = step
if sys.argv[1] == "graph":
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    run = graph.replay
else:
    ballast = torch.empty(torch.cuda.mem_get_info()[0] - (256 << 20), dtype=torch.uint8, device="cuda")

for _ in range(STEPS):
    with torch.cuda.nvtx.range("decode"):
        run()
        torch.cuda.synchronize()
print(f"output {zlib.crc32(logits.cpu().numpy().tobytes()):08x}")
