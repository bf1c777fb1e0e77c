"""Steps of models from timm and transformers 5 with random weights, each with one planted fault and its repair.

`# guilty: CASE` marks the line to be named. The cases that begin with `clean` have no fault. model_runner.py has the
usage.
"""

import itertools
from collections.abc import Callable
from typing import Any

import timm
import torch
import torch.nn.functional as F
import transformers
from model_runner import Case, Step, captured, main
from torch import nn
from torch.utils.data import DataLoader

WORDS = 8192
CLASSES = 1024


def vision(name: str, dtype: torch.dtype = torch.bfloat16, **shape: Any) -> nn.Module:
    with torch.device("cuda"):
        return timm.create_model(name, num_classes=CLASSES, **shape).to(dtype)


def language(kind: Any, config: Any, attention: str = "sdpa") -> nn.Module:
    with torch.device("cuda"):
        return kind.from_config(config, attn_implementation=attention, dtype=torch.bfloat16).train()


def gpt2(words: int, activation: str) -> nn.Module:
    plain = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0, "bos_token_id": 0, "eos_token_id": 0}
    config = transformers.GPT2Config(
        vocab_size=words, n_layer=6, activation_function=activation, use_cache=False, **plain
    )
    return language(transformers.AutoModelForCausalLM, config)


def llama(width: int, layers: int, attention: str = "sdpa") -> nn.Module:
    config = transformers.LlamaConfig(
        vocab_size=WORDS,
        hidden_size=width,
        intermediate_size=width * 11 // 4,
        num_hidden_layers=layers,
        num_attention_heads=width // 128,
        use_cache=False,
    )
    return language(transformers.AutoModelForCausalLM, config, attention)


def bert(width: int, layers: int) -> nn.Module:
    config = transformers.BertConfig(
        vocab_size=WORDS,
        hidden_size=width,
        intermediate_size=4 * width,
        num_hidden_layers=layers,
        num_attention_heads=width // 64,
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
    )
    return language(transformers.AutoModelForMaskedLM, config)


def images(batch: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(batch, 3, 224, 224, device="cuda", dtype=dtype)


def tokens(batch: int, length: int) -> torch.Tensor:
    return torch.randint(WORDS, (batch, length), device="cuda")


def training(model: nn.Module, logits: Callable[[], torch.Tensor], fused: bool = True, log: Step | None = None) -> Step:
    """Trains on made-up labels. `logits` runs the model on a batch."""
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=fused, foreach=False)
    labels = torch.randint(CLASSES, (1 << 16,), device="cuda")

    def step() -> None:
        scores = logits().flatten(0, -2)
        F.cross_entropy(scores, labels[: len(scores)]).backward()
        if log:
            log()
        optimizer.step()  # guilty: optimizer
        optimizer.zero_grad()

    return step


def clean_vit(fixed: bool) -> Step:
    model, batch = vision("vit_base_patch16_224", embed_dim=2048, num_heads=16, depth=4), images(64)
    model, batch = model.to(memory_format=torch.channels_last), batch.to(memory_format=torch.channels_last)
    return training(model, lambda: model(batch))


def clean_bert(fixed: bool) -> Step:
    model, batch = bert(2048, 4), tokens(32, 512)
    return training(model, lambda: model(batch).logits)


def vocabulary(fixed: bool) -> Step:
    """GPT-2 has 50,257 words."""
    model, batch = gpt2(50304 if fixed else 50257, "gelu_pytorch_tanh"), tokens(12, 1024)
    return training(model, lambda: model(batch).logits)  # guilty: vocabulary


def attention(fixed: bool) -> Step:
    model, batch = llama(2048, 3, "sdpa" if fixed else "eager"), tokens(4, 2048)
    return training(model, lambda: model(batch).logits)  # guilty: attention


def fusion(fixed: bool) -> Step:
    """GPT-2's default activation is a chain of elementwise operators."""
    model, batch = gpt2(WORDS, "gelu_pytorch_tanh" if fixed else "gelu_new"), tokens(24, 1024)
    return training(model, lambda: model(batch).logits)  # guilty: fusion


def optimizer(fixed: bool) -> Step:
    model, batch = llama(4096, 4), tokens(2, 1024)
    return training(model, lambda: model(batch).logits, fused=fixed)


def float32(fixed: bool) -> Step:
    model, batch = vision("vit_base_patch16_224", torch.float32, depth=4), images(48, torch.float32)
    train = training(model, lambda: model(batch))  # guilty: float32

    def step() -> None:
        torch.backends.cuda.matmul.allow_tf32 = fixed
        train()
        torch.backends.cuda.matmul.allow_tf32 = False

    return step


def layout(fixed: bool) -> Step:
    order = torch.channels_last if fixed else torch.contiguous_format
    model, batch = vision("resnet34").to(memory_format=order), images(256).to(memory_format=order)
    return training(model, lambda: model(batch))  # guilty: layout


def syncs(fixed: bool) -> Step:
    model = vision("convnext_tiny").to(memory_format=torch.channels_last)
    batch = images(96).to(memory_format=torch.channels_last)

    def log() -> object:
        if fixed:
            return [weight.grad.norm() for weight in model.parameters()]
        return [weight.grad.norm().item() for weight in model.parameters()]  # guilty: syncs

    return training(model, lambda: model(batch), log=log)


def loader(fixed: bool) -> Step:
    def collate(rows: list[torch.Tensor]) -> torch.Tensor:
        return torch.tensor([[int(row[at]) for at in range(len(row))] for row in rows])  # guilty: loader

    model, texts = bert(1024, 4), list(torch.randint(WORDS, (4096, 512)))
    epoch = DataLoader(texts, 32, collate_fn=torch.stack if fixed else collate, pin_memory=True)
    batches = itertools.chain.from_iterable(itertools.repeat(epoch))
    return training(model, lambda: model(next(batches).to("cuda", non_blocking=True)).logits)


def pageable(fixed: bool) -> Step:
    model = vision("resnet18").to(memory_format=torch.channels_last).eval()
    on_host = torch.randn(256, 224, 224, 3).permute(0, 3, 1, 2)
    on_host = on_host.pin_memory() if fixed else on_host

    def step() -> None:
        batch = on_host.to("cuda")  # guilty: pageable
        with torch.no_grad():
            model(batch.bfloat16())

    return step


def graphs(fixed: bool) -> Step:
    """A deep, narrow model classifies one image at a time."""
    model, batch = vision("vit_small_patch16_224", depth=60).eval(), images(1)
    step: Step = torch.no_grad()(lambda: model(batch))
    return captured(step) if fixed else step


CASES: list[Case] = [clean_vit, clean_bert]
CASES += [vocabulary, attention, fusion, optimizer, float32, layout, syncs, loader, pageable, graphs]
if __name__ == "__main__":
    main(CASES)
