//! The kernel computes in double precision
//!
//! The FP64 pipe has half the FP32 rate on data-centre GPUs, and a 32nd or a 64th on the others. A literal such as 0.5,
//! or a call such as exp, turns float arithmetic into double. Each such change of type also takes a conversion, which
//! runs on a pipe with an eighth of the FP32 rate.
//!
//! Model: the fix removes the work of the FP64 pipe and the conversions. Each FP64 instruction becomes an FP32 one, and
//! the conversions free their issue slots. If the report has no opcode counts, up to two conversions are assumed for
//! each FP64 instruction.

let ratio = kernel.get("device__attribute_single_to_double_precision_perf_ratio") ?? 2.0;
let busy = kernel.roof("fp64");
if busy < 0.01 {
    return;
}

// In a cycle an SM can do 4 FP32 instructions, and half an instruction on the conversion pipe.
let doubles = busy * 4.0 / ratio;
let on_xu = kernel.roof("xu") * 0.5;
let is_counted = !kernel.opcodes.is_empty();
let conversions = if is_counted {
    (kernel.opcodes.F2F ?? 0.0) / (kernel.sms * kernel.cycles)
} else {
    min(on_xu, 2.0 * doubles)
};
let converts = conversions > 0.0 && is_counted;
let remark = if converts { "It also converts between types, so the doubles may be accidental." } else { "" };
// A library that converts has its own reasons for doubles, and the caller's tensors are not among them.
let for_caller = if conversions < 0.5 * doubles {
    "If single precision is enough, pass float32 tensors. Those that come from NumPy are float64 by default."
};
#{
    message: `The FP64 pipe is at ${percent(busy)} of its peak, which is 1/${number(ratio)} of the FP32 rate. ${remark}`,
    fix: #{
        cuda: `If single precision is enough, use float throughout: write 0.5f for 0.5, and call expf and sqrtf. In
            Numba, cast Python's constants to float32.`,
        triton: `If single precision is enough, pass float32 tensors, and cast with .to(tl.float32) whatever comes from
            a float64.`,
        library: for_caller,
    },
    evidence: [
        "sm__pipe_fp64_cycles_active.avg.pct_of_peak_sustained_elapsed",
        "sm__inst_executed_pipe_xu.avg.pct_of_peak_sustained_elapsed",
    ],
    roofs: #{
        fp64: 0.0,
        xu: 1.0 - share(conversions, on_xu),
        issue: 1.0 - share(conversions, 4.0 * kernel.roof("issue")),
    },
    at: "executed",
    opcodes: `D(FMA|ADD|MUL|SETP|MNMX).*|(F2F|MUFU).*64.*|(add|sub|mul|fma|div|rcp|sqrt|cvt).*\.f64.*`,
}
