"""Tests of the rule that compares counters with ncu's. They need no GPU.

The accepted values were measured with kernels.cu on an H200 and an H100. The rejected ones are made up.
"""

import unittest

from beside_ncu import DRAM_THROUGHPUT, DURATION, L2_REQUESTS, L2_THROUGHPUTS, NcuModes, compare
from rig import Launch

H200 = {"device__attribute_memory_clock_rate": "3,201,000", "device__attribute_global_memory_bus_width": "6,016"}
H100 = {"device__attribute_memory_clock_rate": "2,619,000", "device__attribute_global_memory_bus_width": "5,120"}
L1_REQUESTS = "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum"
L2_READS = "lts__t_requests_srcunit_tex_op_read.sum"
L2_THROUGHPUT, MEMORY_THROUGHPUT = L2_THROUGHPUTS[:2]


def launch(values: dict[str, float], gpu: Launch = H200) -> Launch:
    return {
        "Kernel Name": "kernel",
        DURATION: "42,000",
        **gpu,
        **{name: f"{value:,}" for name, value in values.items()},
    }


def accepts(ours: Launch, by_kernel: Launch, by_application: Launch, own_writes: float = 2.4e6) -> bool:
    """Judges one launch that follows a launch of `fill`, for which ncu's modes differ by 3% in L2 requests."""
    fill = launch({L2_REQUESTS: 956_000})
    modes = NcuModes([[fill, by_kernel], [launch({L2_REQUESTS: 926_000}), by_application]], own_writes)
    return not compare([fill, ours], [fill, by_kernel], modes)[1]


class ComparisonWithNcu(unittest.TestCase):
    def test_each_kind_of_metric_has_its_own_range(self) -> None:
        # The values are gpuscope's, ncu's under kernel replay, and ncu's under application replay.
        for metric, values, is_accepted in [
            (DRAM_THROUGHPUT, (18.9, 20.3, 20.3), True),
            (DRAM_THROUGHPUT, (18.9, 20.2, 18.6), True),
            (DRAM_THROUGHPUT, (17.9, 20.2, 20.2), False),
            (DRAM_THROUGHPUT, (21.3, 20.2, 20.2), False),
            (L2_REQUESTS, (991_000, 956_000, 926_000), True),
            (L2_REQUESTS, (1_010_000, 956_000, 926_000), False),
            (L2_REQUESTS, (880_000, 956_000, 926_000), False),
            (L2_READS, (39.1e6, 38.3e6, 38.3e6), True),
            (L2_READS, (40.3e6, 38.3e6, 38.3e6), False),
            (L2_THROUGHPUT, (42.04, 40, 40), True),
            (L2_THROUGHPUT, (37.96, 40, 40), True),
            (L2_THROUGHPUT, (44, 40, 40), False),
            (L1_REQUESTS, (1009, 1000, 1000), True),
            (L1_REQUESTS, (1020, 1000, 1020), False),
            (DURATION, (44_500, 42_000, 44_500), False),
            ("launch__grid_size", (1001, 1000, 1000), False),
        ]:
            with self.subTest(metric=metric, values=values):
                ours, by_kernel, by_application = (launch({metric: value}) for value in values)
                self.assertEqual(accepts(ours, by_kernel, by_application), is_accepted)

    def test_lower_dram_throughput_is_accepted_only_as_far_as_ncus_own_writes_explain_it(self) -> None:
        ours, theirs = (launch({DRAM_THROUGHPUT: value, MEMORY_THROUGHPUT: value}, H100) for value in (11.3, 12.7))
        self.assertTrue(accepts(ours, theirs, theirs))
        self.assertFalse(accepts(ours, theirs, theirs, own_writes=0))
        for each in (ours, theirs):
            each[DURATION] = "1,000,000"
        self.assertFalse(accepts(ours, theirs, theirs))

    def test_a_short_kernel_is_judged_on_its_requests_from_l1(self) -> None:
        theirs = launch({DURATION: 2000, L2_REQUESTS: 1000, L2_READS: 33})
        self.assertTrue(accepts(launch({DURATION: 2000, L2_REQUESTS: 1150, L2_READS: 33}), theirs, theirs))
        self.assertFalse(accepts(launch({DURATION: 2000, L2_REQUESTS: 1000, L2_READS: 66}), theirs, theirs))

    def test_noise_excuses_few_l2_requests_and_nothing_else(self) -> None:
        def is_accepted(metric: str, ours: int, theirs: int) -> bool:
            return not compare([launch({metric: ours})], [launch({metric: theirs})], NcuModes(l2_noise=64))[1]

        cases = [(L2_READS, 617, 576), (L2_READS, 650, 576), (L2_READS, 1, 0), (L1_REQUESTS, 617, 576)]
        self.assertEqual([is_accepted(*case) for case in cases], [True, False, False, False])

    def test_an_erratic_ncu_run_does_not_excuse_other_values(self) -> None:
        by_kernel, by_application = (launch({L2_REQUESTS: total, L2_READS: 1000}) for total in (2000, 4000))
        self.assertFalse(accepts(launch({L2_REQUESTS: 2000, L2_READS: 1070}), by_kernel, by_application))

    def test_a_missing_value_is_a_difference(self) -> None:
        theirs = launch({L2_READS: 1000})
        self.assertFalse(accepts(theirs | {L2_READS: ""}, theirs, theirs))
