"""The value of a metric, and the values of its instances."""

from __future__ import annotations

import re
from functools import cached_property

from ..launches import Metric, Value

_UINT64_MODULUS = 2**64
# For these metrics, NVIDIA's module reports other units than the `ncu` command does.
_UNIT_OVERRIDES = {
    r"breakdown:.*": "%",
    r"derived__memory_l2_.*_excessive": "byte",
    r"derived__sm(sp)?__sass_.*": "inst",
    r"idc__requests\.sum": "request",
}
_OTHER_TYPE_PREFIXES = ("breakdown:", "derived__", "device__", "launch__", "profiler__")
_ROLLUPS = {"avg": 1, "max": 2, "min": 3, "sum": 4}
_PEAKS = ["", "_active", "_active_per_second", "_elapsed", "_elapsed_per_second", "_frame", "_frame_per_second"]
_SPANS = ["active", "elapsed", "frame", "region"]
_SUBTYPES = [
    *(f"peak_sustained{peak}" for peak in [*_PEAKS, "_region", "_region_per_second"]),
    *(f"per_cycle_{span}" for span in ["active", "elapsed", "in_frame", "in_region"]),
    "per_second",
    *(f"pct_of_peak_sustained_{span}" for span in _SPANS),
    *["max_rate", "pct", "ratio"],
]


class IMetric:
    """One metric of an action. Without an `instance`, each method refers to the value of the whole launch."""

    ValueKind_UNKNOWN, ValueKind_ANY, ValueKind_STRING, ValueKind_FLOAT = 0, 1, 2, 3
    ValueKind_DOUBLE, ValueKind_UINT32, ValueKind_UINT64 = 4, 5, 6
    MetricType_OTHER, MetricType_COUNTER, MetricType_RATIO, MetricType_THROUGHPUT = 0, 1, 2, 3
    RollupOperation_NONE, RollupOperation_AVG, RollupOperation_MAX = 0, 1, 2
    RollupOperation_MIN, RollupOperation_SUM = 3, 4
    MetricSubtype_NONE = 0

    def __init__(self, metric: Metric, of_keys: bool = False) -> None:
        self._metric = metric
        self._of_keys = of_keys

    @cached_property
    def _instances(self) -> list[Value]:
        return [key if self._of_keys else value for key, value in self._metric.instances]

    def name(self) -> str:
        return self._metric.name

    def __str__(self) -> str:
        return self.name()

    def unit(self) -> str:
        return next(
            (unit for names, unit in _UNIT_OVERRIDES.items() if re.fullmatch(names, self.name())), self._metric.unit
        )

    def description(self) -> str:
        """Returns gpuscope's description of the metric, which differs from NVIDIA's."""
        return self._metric.description or ""

    def num_instances(self) -> int:
        return len(self._instances)

    def has_value(self, instance: int | None = None) -> bool:
        return self._stored(instance) is not None

    def _stored(self, instance: int | None) -> Value:
        if instance is None:
            value = None if self._of_keys else self._metric.value
        else:
            value = self._instances[instance] if 0 <= instance < len(self._instances) else None
        return value % _UINT64_MODULUS if isinstance(value, int) else value

    def kind(self, instance: int | None = None) -> int:
        value = self._stored(instance)
        if value is None and instance is None:
            value = self._stored(0)
        kinds = {str: self.ValueKind_STRING, float: self.ValueKind_DOUBLE, int: self.ValueKind_UINT64}
        return kinds.get(type(value), self.ValueKind_UNKNOWN)

    def value(self, idx: int | None = None) -> Value:
        kind = self.kind(idx)
        if kind == self.ValueKind_DOUBLE:
            return self.as_double(idx)
        return self.as_uint64(idx) if kind == self.ValueKind_UINT64 else self.as_string(idx)

    def as_string(self, instance: int | None = None) -> str | None:
        value = self._stored(instance)
        return value if isinstance(value, str) else None

    def as_double(self, instance: int | None = None) -> float:
        value = self._stored(instance)
        return float(value) if isinstance(value, (int, float)) else 0.0

    def as_uint64(self, instance: int | None = None) -> int:
        value = self._stored(instance)
        if not isinstance(value, (int, float)):
            return 0
        # A float that is out of range gives 2**63, as the conversion does on x86.
        return int(value) % _UINT64_MODULUS if abs(value) < _UINT64_MODULUS else _UINT64_MODULUS // 2

    def has_correlation_ids(self) -> bool:
        return not self._of_keys and any(key is not None for key, _ in self._metric.instances)

    def correlation_ids(self) -> IMetric | None:
        """Returns the key of each instance, such as an instruction's address."""
        return IMetric(self._metric, of_keys=True) if self.has_correlation_ids() else None

    def _suffixes(self) -> list[str]:
        """Returns the name's parts after the base name. A sampled metric, whose name has a prefix, has none."""
        base, *suffixes = self.name().split(".")
        return suffixes if "__" in base else []

    def rollup_operation(self) -> int | None:
        return next((_ROLLUPS[suffix] for suffix in self._suffixes() if suffix in _ROLLUPS), None)

    def metric_subtype(self) -> int | None:
        return next((_SUBTYPES.index(suffix) + 1 for suffix in self._suffixes()[1:2] if suffix in _SUBTYPES), None)

    def metric_type(self) -> int:
        """Returns the metric's type, which is inferred from the form of its name."""
        name = self.name()
        if name.startswith("smsp__sass_inst_executed_memdesc_explicit_") and "prop_" in name:
            return self.MetricType_COUNTER
        if "__" not in name or name.startswith(_OTHER_TYPE_PREFIXES) or "." not in name:
            return self.MetricType_OTHER
        if name.endswith((".max_rate", ".pct", ".ratio")):
            return self.MetricType_RATIO
        return self.MetricType_THROUGHPUT if "throughput" in name else self.MetricType_COUNTER


for _number, _subtype in enumerate(_SUBTYPES, 1):
    setattr(IMetric, f"MetricSubtype_{_subtype.upper()}", _number)
