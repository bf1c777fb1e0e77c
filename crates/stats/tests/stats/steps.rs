//! Tests of `step_sum` and `--filter-steps` on simulated programs, whose steps are known.

use std::collections::BTreeMap;

use gpuscope_fixtures::{CsvRow, Program, TestFolder, column, records};

fn report(folder: &TestFolder, args: &str) -> Vec<CsvRow> {
    records(&folder.succeed(&format!("stats -q -f csv run.gsrep -r {args}")).stdout)
}

fn number(row: &CsvRow, heading: &str) -> i64 {
    row[heading].parse().unwrap()
}

/// The rows of `step_sum`.
struct Found(Vec<CsvRow>);

impl Found {
    fn of(program: Program) -> Self {
        Self(report(&program.save(), "step_sum"))
    }

    fn steps(&self, name: &str) -> Vec<&CsvRow> {
        self.0.iter().filter(|row| row["Loop"] == name).collect()
    }

    /// The number of steps of each loop.
    fn loops(&self) -> Vec<(&str, usize)> {
        let mut counts = BTreeMap::new();
        self.0
            .iter()
            .filter(|row| !row["Loop"].is_empty())
            .for_each(|row| *counts.entry(&*row["Loop"]).or_default() += 1);
        counts.into_iter().collect()
    }

    /// The microseconds of each row of a kind.
    fn times(&self, kind: &str) -> Vec<i64> {
        self.0.iter().filter(|row| row["Kind"] == kind).map(|row| number(row, "Duration (ns)") / 1000).collect()
    }
}

fn repeat(count: usize, step: impl Fn(&mut Program, usize)) -> Program {
    let mut program = Program::started();
    (0..count).for_each(|index| step(&mut program, index));
    program
}

/// The kernels of `Program::train`, and its time on the GPU in microseconds.
fn training_step(layers: usize) -> (i64, i64) {
    let (kernels, products) = (19 * layers as i64 + 10, 9 * layers as i64 + 2);
    (kernels, 90 * products + 10 * kernels)
}

/// A generator of pseudo-random numbers below a limit.
fn random_numbers(seed: u64) -> impl FnMut(usize) -> usize {
    let mut state = seed;
    move |limit| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % limit
    }
}

#[test]
fn a_step_is_the_model_and_neither_its_layer_nor_the_steps_between_two_syncs() {
    let found = Found::of(repeat(60, |program, index| {
        program.train(6);
        if index % 20 == 19 {
            program.read_back(4);
        }
    }));
    assert_eq!(found.loops(), [("loop 1", 60)]);
    let (kernels, time) = training_step(6);
    assert_eq!((number(found.steps("loop 1")[7], "Ops"), found.times("steady")[7]), (kernels, time));
    assert!((1_000_000..1_010_000).contains(&found.times("start-up")[0]));
    for pair in found.0.windows(2) {
        assert_eq!(number(&pair[0], "Start (ns)") + number(&pair[0], "Duration (ns)"), number(&pair[1], "Start (ns)"));
    }
}

#[test]
fn one_pass_of_a_model_has_no_loop() {
    for layers in [3, 12, 80] {
        assert_eq!(Found::of(repeat(1, |program, _| program.forward(layers))).loops(), [], "{layers}");
        assert_eq!(Found::of(repeat(1, |program, _| program.train(layers))).loops(), [], "{layers}");
    }
}

#[test]
fn two_or_three_steps_are_whole_with_their_host_time() {
    for count in [2, 3] {
        let found = Found::of(repeat(count, |program, _| {
            program.work(50_000);
            program.copy_in();
            program.train(4);
            program.read_back(4);
        }));
        let time = 50_000 + training_step(4).1;
        let times = found.times("steady");
        assert!(times.len() == count && times.iter().all(|own| (time..time + 50).contains(own)), "{times:?}");
    }
}

#[test]
fn random_training_runs_give_their_steps() {
    for seed in 0..60 {
        let mut random = random_numbers(seed);
        let (layers, count, micro_batches) = (1 + random(12), 3 + random(30), [1, 1, 2, 4][random(4)]);
        let (shapes, host_time, logs_every) = ([1, 1, 3, 50][random(4)], [0, 3000][random(2)], 1 + random(12));
        let (has_input, parameters) = (random(2) == 0, [0, 0, 4 * layers][random(3)]);
        let mut program = Program::started();
        let mut ends = Vec::new();
        for index in 0..count {
            for _ in 0..micro_batches {
                program.shape = random(shapes) as u32;
                program.work(host_time);
                if has_input {
                    program.copy_in();
                }
                program.forward(layers);
                if program.shape % 3 == 1 {
                    program.kernels("splitk_reduce");
                }
                program.backward(layers);
            }
            if index == 0 {
                (0..2 * layers).for_each(|_| program.kernels("at::native::fill_kernel"));
            }
            match parameters {
                0 => program.optimizer(),
                _ => (0..parameters).for_each(|_| program.kernels("mul lerp sqrt addcdiv")),
            }
            if index % logs_every == logs_every - 1 {
                program.read_back(4);
            }
            ends.push(program.gpu);
        }
        let found = Found::of(program);
        let case = format!("seed {seed}: {layers} layers, {micro_batches} micro-batches, {shapes} shapes");
        assert_eq!(found.loops(), [("loop 1", count)], "{case}");
        for (step, pair) in found.steps("loop 1")[1..].iter().zip(ends.windows(2)) {
            let (ours, truth) = (number(step, "Duration (ns)") / 1000, pair[1] - pair[0]);
            assert!(50 * (ours - truth).abs() < truth, "{case}: {ours} for {truth}");
        }
    }
}

#[test]
fn decoding_has_a_step_for_each_token_however_the_cache_grows() {
    let found = Found::of(repeat(3, |program, _| {
        program.copy_in();
        program.kernels("embedding_kernel");
        (0..8).for_each(|_| program.kernels("rms_norm big_gemm prefill_attention big_gemm rotate scale big_gemm"));
        for token in 0..40 {
            program.kernels("embedding_kernel");
            for _ in 0..8 {
                program.kernels("rms_norm gemv");
                program.shape = token;
                program.kernel("cat", 10 + i64::from(token) / 8);
                program.kernels("decode_attention gemv rotate scale gemv");
            }
            program.kernels("gemv argmax");
            program.read_back(8);
        }
    }));
    assert_eq!(found.loops()[0], ("loop 1", 120));
}

#[test]
fn a_graph_launch_is_a_step_unless_it_is_a_piece_of_one() {
    let layer = ["layer_norm", "gemm", "gelu", "gemm"];
    let found = Found::of(repeat(12, |program, _| program.graph(&layer.repeat(10))));
    assert_eq!((found.loops(), found.times("steady")[5]), (vec![("loop 1", 12)], 400));
    let in_pieces = repeat(12, |program, _| {
        program.copy_in();
        for _ in 0..10 {
            program.graph(&layer);
            program.kernels("paged_attention");
        }
        program.kernels("argmax");
    });
    assert_eq!(Found::of(in_pieces).loops(), [("loop 1", 12)]);
}

#[test]
fn a_step_needs_no_kernel_that_runs_only_once_in_it() {
    let twice_each = repeat(20, |program, _| program.kernels("flux flux update update"));
    assert_eq!(Found::of(twice_each).loops()[0].1, 20);
    let between_pauses = repeat(20, |program, _| {
        program.work(5000);
        (0..6).for_each(|_| program.kernels("gemm relu"));
    });
    assert_eq!(Found::of(between_pauses).loops(), [("loop 1", 20)]);
}

#[test]
fn two_stalls_of_the_host_are_no_period() {
    for (steps, stalls) in [(10, [3, 6]), (10, [4, 8]), (100, [41, 78])] {
        let program = repeat(steps, |program, index| {
            if stalls.contains(&index) {
                program.work(5000);
            }
            program.kernels("advance");
        });
        assert_eq!(Found::of(program).loops(), [("loop 1", steps)], "{stalls:?}");
    }
    // The ends of the loop are evidence too.
    let three_steps = repeat(3, |program, _| {
        program.work(5000);
        (0..6).for_each(|_| program.kernels("gemm relu"));
    });
    assert_eq!(Found::of(three_steps).loops(), [("loop 1", 3)]);
}

#[test]
fn a_few_kernels_that_take_most_of_the_time_are_no_step() {
    let program = repeat(10, |program, _| {
        program.kernels("gemm gemm gemm gemm square mean fill scale expand shift clamp cast split join");
        for _ in 0..4 {
            program.kernels("nn_gemm nt_gemm sum add");
            program.kernel("all_reduce", 10_000);
        }
        (0..16).for_each(|_| program.kernels("copy_bucket"));
    });
    assert_eq!(Found::of(program).loops(), [("loop 1", 10)]);
}

#[test]
fn evaluation_and_checkpoints_are_set_apart_from_training() {
    let found = Found::of(repeat(60, |program, index| {
        program.train(4);
        if index % 20 == 19 {
            for _ in 0..10 {
                program.forward(4);
                program.kernels("argmax");
                program.read_back(4);
            }
        }
        if index == 29 {
            (0..30).for_each(|_| program.read_back(10 << 20));
            program.work(400_000);
        }
    }));
    assert_eq!(found.loops(), [("evaluation", 30), ("loop 1", 60)]);
    assert_eq!(found.times("evaluation").len(), 3);
    assert!(matches!(found.times("checkpoint")[..], [400_000..401_000]), "{:?}", found.times("checkpoint"));
    assert!(found.times("steady").iter().all(|time| *time < 10_000));
}

#[test]
fn compilation_autotuning_and_capture_are_set_apart() {
    let mut program = Program::started();
    program.work(700_000);
    program.call("cuModuleLoadData", 100);
    program.kernels("matmul");
    for _ in 0..500 {
        program.kernel("at::native::vectorized_elementwise_kernel<FillFunctor<int>>", 50);
        program.call("cudaEventRecord_v3020", 1);
        program.kernel("matmul", 50);
        program.call("cudaEventRecord_v3020", 1);
    }
    program.sync();
    program.call("cudaStreamBeginCapture_v10000", 10);
    program.work(30_000);
    program.call("cudaStreamEndCapture_v10000", 10);
    let found = Found::of(program);
    assert_eq!(found.loops(), []);
    let times = ["compilation", "autotuning", "graph capture"].map(|kind| found.times(kind)[0] / 10_000);
    assert_eq!(times, [70, 5, 3]);
}

#[test]
fn the_ranges_of_operators_and_libraries_name_no_loop() {
    for (name, expected) in [
        ("iteration 7", "iteration #"),
        ("ProfilerStep#7", "ProfilerStep#"),
        ("Solver::advance", "Solver::advance"),
        ("aten::linear", "loop 1"),
        ("MyFunction, seq = 7, op_id = 9", "loop 1"),
        ("Torch-Compiled Region: 0/0", "loop 1"),
        ("cub::DeviceReduce::Sum", "loop 1"),
        ("ncclAllReduce", "loop 1"),
    ] {
        let program = repeat(5, |program, _| program.range(name, |program| program.train(2)));
        assert_eq!(Found::of(program).loops(), [(expected, 5)]);
    }
}

#[test]
fn the_ranges_of_servers_give_each_step_its_batch() {
    let cases = [
        ("execute_context_2(6144)_generation_0(0)", "prefill 2 6144 0"),
        ("execute_context_2(600)_generation_3(3)", "mixed 5 600 3"),
        ("execute_32_context_0(sq0sk0sqsq0sqsk0)_generation_32(sq32sk55086sqsq32sqsk55086)", "decode 32 0 32"),
        ("execute_new_0_cached_7", "decode 7 0 7"),
        ("step[EXTEND bs=15 toks=15360]", "prefill 15 15360 0"),
        ("step[DECODE bs=64]", "decode 64 0 64"),
        ("step[MIXED bs=2 c=1 g=1 c_sq=5 c_sk=8 c_sqsq=25 g_sq=1 g_sk=12]", "mixed 2 5 1"),
        ("[Executor] _forward_step 65: 1 ctx reqs, 512 ctx tokens, 32 gen reqs", "mixed 33 512 32"),
    ];
    let found =
        Found::of(repeat(cases.len(), |program, index| program.range(cases[index].0, |program| program.forward(4))));
    let batch = |row: &&CsvRow| {
        ["Batch", "Requests", "Prefill Tokens", "Decode Tokens"].map(|heading| &*row[heading]).join(" ")
    };
    assert_eq!(Vec::from_iter(found.steps("serving").iter().map(batch)), cases.map(|(_, batch)| batch));
}

#[test]
fn a_filter_of_steps_follows_the_host_and_the_gpu_apart() {
    // The host launches all steps while the GPU runs the first few.
    let program = repeat(30, |program, index| program.range(&format!("step {index}"), |program| program.train(3)));
    let folder = program.save();
    let total = |args: &str, heading: &str| report(&folder, args).iter().map(|row| number(row, heading)).sum::<i64>();
    let kernels = training_step(3).0;
    for (steps, count) in [("20", 1), ("20-23", 4), ("28-", 2), ("steady", 30)] {
        assert_eq!(
            total(&format!("cuda_gpu_kern_sum --filter-steps {steps}"), "Instances"),
            count * kernels,
            "{steps}"
        );
        assert_eq!(total(&format!("cuda_api_sum --filter-steps {steps}"), "Num Calls"), count * kernels, "{steps}");
    }
    assert_eq!(column(&report(&folder, "nvtx_sum --filter-steps 20"), "Range"), [":step 20"]);
    assert_eq!(column(&report(&folder, "step_sum --filter-steps 20-21"), "Step"), ["20", "21"]);
    assert!(folder.fail("stats run.gsrep --filter-steps 30").contains("the steps 0 to 29"));
    let no_loop = repeat(1, |program, _| program.forward(12)).save();
    assert!(no_loop.fail("stats run.gsrep --filter-steps steady").contains("does not repeat"));
}

#[test]
fn equal_kernels_are_steps_and_distinct_ones_are_not() {
    let mut equal = Program::default();
    (0..20_000).for_each(|_| equal.kernel("same", 10));
    assert_eq!(Found::of(equal).loops(), [("loop 1", 20_000)]);
    let (mut distinct, mut shuffled, mut random) = (Program::default(), Program::default(), random_numbers(1));
    let name = |number: usize| String::from_iter(number.to_string().bytes().map(|digit| char::from(digit + 49)));
    for index in 0..20_000 {
        distinct.kernel(&name(index), 10);
        shuffled.kernel(&name(random(3000)), 10);
    }
    assert_eq!((Found::of(distinct).loops().len(), Found::of(shuffled).loops().len()), (0, 0));
}

#[test]
fn a_small_network_keeps_its_steps_wherever_the_recording_cuts_them_off() {
    const STEP: [&str; 10] =
        ["cast", "convolve", "bias", "fprop", "batch_norm", "relu", "fprop", "batch_norm", "relu", "pool"];
    for (skipped, extra) in [(0, 0), (0, 4), (3, 0), (5, 8)] {
        let mut program = if skipped == 0 { Program::started() } else { Program::default() };
        STEP.iter().cycle().take(13 * STEP.len() + extra).skip(skipped).for_each(|name| program.kernel(name, 100));
        let found = Found::of(program);
        assert!(matches!(found.loops()[..], [("loop 1", 12..=13)]), "{skipped}, {extra}: {:?}", found.loops());
    }
}

#[test]
fn a_recording_from_within_the_layers_of_a_transformer_has_no_loop() {
    const LAYER: [&str; 9] =
        ["layer_norm", "qkv_gemm", "flash", "out_gemm", "add", "rms_norm", "up_gemm", "gelu", "down_gemm"];
    let mut program = Program::default();
    LAYER.iter().cycle().skip(3).take(16 * LAYER.len() + 4).for_each(|name| program.kernel(name, 100));
    assert_eq!(Found::of(program).loops(), []);
}
