"""Checks of the diagnosis of real programs: their steps, the planted fault with its line, and the predicted gain."""

import json
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from rig import WORKLOADS, Rig, expect, printed, run

# The object `steady` in the JSON of `analyze`.
Steady = dict[str, Any]

RULES = {
    "vocabulary": "misaligned-gemm",
    "attention": "unfused-attention",
    "fusion": "fusion",
    "optimizer": "unfused-optimizer",
    "float32": "no-tensor-cores",
    "loader": "host-work",
    "syncs": "needless-syncs",
    "graphs": "cuda-graphs",
    "layout": "memory-layout",
    "pageable": "pageable-copies",
}
# The comment on each faulty line of gpt.py, with its rule.
MISTAKES = {
    "collate": "host-work",
    "vocab": "misaligned-gemm",
    "fused": "unfused-optimizer",
    "item": "needless-syncs",
    "fp32": "no-tensor-cores",
    "pin": "pageable-copies",
}
MAX_HEALTHY_SPEEDUP = 1.15
LIBRARY_IMPORTS = "torch,timm,transformers.models.bert.modeling_bert,transformers.models.llama.modeling_llama"


@dataclass
class Prediction:
    """The first finding for one planted fault, beside the times with no profiler."""

    case: str
    steady: Steady
    slow_ms: float
    fixed_ms: float

    @property
    def first(self) -> dict[str, Any]:
        return next(iter(self.steady["findings"]), {"rule": None, "speedup": 1.0, "source": None})

    @property
    def error(self) -> float:
        return ratio(self.first["speedup"], self.slow_ms / self.fixed_ms)

    @property
    def untraced_ms(self) -> float:
        return float(self.steady["estimate"]["untraced_ns"] / 1e6)

    def __str__(self) -> str:
        gain = f"{self.first['speedup']:.2f}x for {self.slow_ms / self.fixed_ms:.2f}x"
        return f"{self.case}: {self.first['rule']} {gain}, step {self.untraced_ms:.1f} ms for {self.slow_ms:.1f}"


def ratio(a: float, b: float) -> float:
    return max(a / b, b / a)


def steady_of(rig: Rig, name: str) -> Steady:
    document = rig.diagnosis(f"{name}.gsrep")
    expect(f"whether {name} has steady steps", document["steady"] is not None, True)
    return dict(document["steady"])


def steady_under_explain(rig: Rig, name: str, workload: str, *arguments: str) -> Steady:
    """Runs a workload under `explain` with no flag, and keeps what that prints beside the report."""
    (rig.folder / f"{name}.txt").write_text(run(rig.explain(name) + rig.workload(workload, *arguments)).stdout)
    return steady_of(rig, name)


def profiled(rig: Rig, workload: str, imports: str, runs: Sequence[tuple[str, str]]) -> list[Steady]:
    """Records pairs of a case and its variant under `profile --pytorch`, one after another."""
    in_turn = [sys.executable, str(WORKLOADS / "in_turn.py"), str(rig.folder / "gpu.lock"), imports]

    def record(case: str, variant: str) -> Steady:
        name = f"{workload.removesuffix('.py')}-{case}-{variant}"
        run([*rig.ours(name, "--pytorch"), *in_turn, WORKLOADS / workload, case, variant, "1.5"])
        return steady_of(rig, name)

    with ThreadPoolExecutor(len(runs)) as pool:
        return list(pool.map(lambda pair: record(*pair), runs))


def true_steps(rig: Rig, workload: str) -> dict[str, tuple[float, float]]:
    """The milliseconds of each case's step with no profiler, with its fault and without."""
    output = run(rig.workload(workload, "truth")).stdout
    (rig.folder / f"{workload.removesuffix('.py')}-truth.txt").write_text(output)
    rows = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    return {row["case"]: (row["slow_ms"], row["fixed_ms"]) for row in rows}


def marked_line(workload: str, comment: str) -> int | None:
    lines = (WORKLOADS / workload).read_text().splitlines()
    return next((number for number, line in enumerate(lines, 1) if line.endswith(comment)), None)


def line_of(finding: dict[str, Any]) -> int | None:
    return int(finding["source"]["line"]) if finding["source"] else None


def best_speedup(steady: Steady) -> float:
    return max((finding["speedup"] for finding in steady["findings"]), default=1.0)


def model_faults(rig: Rig) -> str:
    truth = true_steps(rig, "models.py")
    steady = {
        case: steady_under_explain(rig, f"models-{case}-slow", "models.py", case, "slow", "1.5") for case in truth
    }
    twins = profiled(rig, "models.py", "torch", [(case, "fixed") for case in RULES])
    predictions = [Prediction(case, steady[case], *truth[case]) for case in RULES]
    figures = "; ".join(map(str, predictions))
    print(figures, file=sys.stderr)
    for prediction, twin in zip(predictions, twins, strict=True):
        case, rule = prediction.case, RULES[prediction.case]
        expect(f"the first rule of {case}", prediction.first["rule"], rule)
        guilty = marked_line("models.py", f"# guilty: {case}")
        expect(f"the line of {case}", guilty and line_of(prediction.first), guilty)
        expect(f"whether {prediction} is within 1.5x", prediction.error <= 1.5, True)
        expect(
            f"whether the repaired {case} has its fault first",
            rule in [own["rule"] for own in twin["findings"][:1]],
            False,
        )
    expect("whether eight estimates are within 1.25x", sum(own.error <= 1.25 for own in predictions) >= 8, True)
    for healthy in ("clean", "compiled"):
        expect(f"whether {healthy} is promised a gain", best_speedup(steady[healthy]) > MAX_HEALTHY_SPEEDUP, False)
    far = [str(own) for own in predictions if ratio(own.untraced_ms, own.slow_ms) > 1.1]
    expect("the simulated steps that are over 10% off", far, [])
    return figures


def library_faults(rig: Rig) -> str:
    """Gives the predicted and the measured gains on models that the rules were not built with. Misses are reported."""
    truth = true_steps(rig, "library_models.py")
    recorded = profiled(rig, "library_models.py", LIBRARY_IMPORTS, [(case, "slow") for case in truth])
    predictions = [Prediction(case, steady, *truth[case]) for case, steady in zip(truth, recorded, strict=True)]
    figures = "; ".join(map(str, predictions))
    right = sum(own.first["rule"] == RULES[own.case] for own in predictions if own.case in RULES)
    expect(f"whether eight planted rules rank first in {figures}", right >= 8, True)
    return figures


def medians(output: str) -> list[float]:
    """The median step of each run of gpt.py or jx.py, in milliseconds."""
    return [float(word.removeprefix("median=")) for word in output.split() if word.startswith("median=")]


def six_mistakes(rig: Rig) -> str:
    """The fixes of `collate` and `item` shorten the same idle time, so which is first depends on the host."""
    truth = run(rig.workload("gpt.py", "40", "eager", "none", "all", "collate", "item")).stdout
    slow_ms, fixed_ms, collate_ms, item_ms = medians(truth)
    steady = steady_under_explain(rig, "gpt", "gpt.py", "100", "eager", "none")
    findings = {finding["rule"]: finding for finding in steady["findings"]}
    figures = (
        f"all fixes {steady['estimate']['speedup']:.2f}x for {slow_ms / fixed_ms:.2f}x ({slow_ms} and {fixed_ms} ms)"
    )
    print(figures, file=sys.stderr)
    first, after_ms = steady["findings"][0]["rule"], {MISTAKES["collate"]: collate_ms, MISTAKES["item"]: item_ms}
    best = [rule for rule, step_ms in after_ms.items() if step_ms <= 1.03 * min(after_ms.values())]
    expect(f"whether the first rule, {first}, has the best of the steps {after_ms}", first in best, True)
    for mistake, rule in MISTAKES.items():
        line = marked_line("gpt.py", f"# MISTAKE {mistake}")
        expect(f"the line of {rule}", rule in findings and line_of(findings[rule]), line)
    expect(f"whether {figures} is near", ratio(steady["estimate"]["speedup"], slow_ms / fixed_ms) <= 1.25, True)
    return f"{figures}; {first} comes first, and the steps after one fix take {after_ms} ms"


def jax_update(rig: Rig) -> str:
    slow_ms, fixed_ms = medians(run(rig.workload("jx.py", "60", "none", "jit")).stdout)
    steady = steady_under_explain(rig, "jx", "jx.py", "100", "none")
    prediction = Prediction("jx.py", steady, slow_ms, fixed_ms)
    expect(f"the first rule of {prediction}", prediction.first["rule"], "outside-jit")
    expect(f"whether the step of {prediction} is found", ratio(prediction.untraced_ms, slow_ms) <= 1.5, True)
    return str(prediction)


def triton_loop(rig: Rig) -> str:
    run(rig.ours("tri", "--pytorch") + rig.workload("tri.py", "loop"))
    steady = steady_of(rig, "tri")
    kernels = sum(family["count"] for family in steady["families"])
    expect("the kernels of a step", round(kernels), 5)
    expect("whether most of the 400 steps are steady", 300 <= steady["steps"]["count"] <= 401, True)
    first = steady["findings"][0]
    expect("the first rule", first["rule"], "attention-backend")
    return (
        f"{steady['steps']['count']} steps of {steady['wall_ns'] / 1e6:.2f} ms; attention-backend {first['speedup']}x"
    )


def untraced_decode(rig: Rig) -> str:
    """The host's speed drifts, so the plain runs come before and after the recorded one."""
    decode = rig.workload("decode.py", "64", "8")
    before = float(printed(run(decode).stdout, "ms_per_token"))
    run(rig.ours("decode", "--pytorch") + decode)
    after = float(printed(run(decode).stdout, "ms_per_token"))
    steady = steady_of(rig, "decode")
    untraced = steady["estimate"]["untraced_ns"] / 1e6
    figures = f"{untraced:.2f} ms for {before:.2f} and {after:.2f}, traced {steady['steps']['median_ns'] / 1e6:.2f}"
    expect(f"whether {figures} is within 10%", ratio(untraced, (before + after) / 2) <= 1.1, True)
    expect("the first rule", steady["findings"][0]["rule"], "cuda-graphs")
    return figures


CHECKS = [model_faults, library_faults, six_mistakes, jax_update, triton_loop, untraced_decode]
