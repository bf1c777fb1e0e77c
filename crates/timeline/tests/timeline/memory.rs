//! Tests of the rules about memory, on made-up traces of PyTorch's profiler.

use gpuscope_fixtures::{TestFolder, timestamp};
use gpuscope_model::tables::{description, memory_event};
use serde_json::{Value, json};

const MIB: i64 = 1 << 20;

/// Writes a trace in which each step launches two kernels and makes its allocations.
#[derive(Default)]
struct Program {
    events: Vec<Value>,
    time: i64,
    allocated: i64,
}

/// The address and the size of a block.
type Block = (i64, i64);

impl Program {
    fn event(&mut self, category: &str, name: &str, duration: i64, args: Value) {
        let phase = if duration == 0 { "i" } else { "X" };
        self.time += 1;
        self.events.push(json!({"ph": phase, "cat": category, "name": name, "pid": 1, "tid": 1, "ts": self.time, "dur": duration, "args": args}));
    }

    fn report(&mut self, name: &str, (address, bytes): Block) {
        let args = json!({"Addr": address, "Bytes": bytes, "Device Id": 0, "Device Type": 1,
                          "Total Allocated": self.allocated, "Total Reserved": self.allocated});
        self.event("cpu_instant_event", name, 0, args);
    }

    /// Runs `work` in an operator that the function at this line calls.
    fn call(&mut self, line: u32, work: impl FnOnce(&mut Self)) {
        self.event("python_function", &format!("train.py({line}): work"), 5, json!({}));
        self.event("cpu_op", "aten::ones", 3, json!({}));
        work(self);
        self.time += 5;
    }

    fn allocate(&mut self, line: u32, bytes: i64) -> Block {
        let block = (self.time << 32, bytes);
        self.allocated += bytes;
        self.call(line, |program| program.report("[memory]", block));
        block
    }

    fn release(&mut self, (address, bytes): Block) {
        self.allocated -= bytes;
        self.report("[memory]", (address, -bytes));
    }

    fn launch(&mut self, kernel: &str) {
        let correlation = self.time;
        self.event("cuda_runtime", "cudaLaunchKernel", 1, json!({"correlation": correlation}));
        self.event("kernel", kernel, 20, json!({"correlation": correlation, "device": 0, "stream": 7}));
        self.time += 30;
    }

    /// Runs 40 steps. Each has a block of 100 MiB, and also does `work`.
    fn looping(mut work: impl FnMut(&mut Self, i64)) -> Self {
        let mut program = Self { allocated: 1000 * MIB, ..Self::default() };
        for step in 0..40 {
            let block = program.allocate(1, 100 * MIB);
            program.launch("first");
            work(&mut program, step);
            program.launch("second");
            program.release(block);
        }
        program
    }

    fn write(&self, folder: &TestFolder, name: &str) {
        let gpu = json!({"id": 0, "name": "GPU", "totalGlobalMem": 10_000 * MIB});
        let trace = json!({"deviceProperties": [gpu], "traceEvents": self.events});
        std::fs::write(folder.path(name), trace.to_string()).unwrap();
    }

    fn memory(&self) -> Value {
        let folder = TestFolder::with_trace("");
        self.write(&folder, "trace.json");
        folder.json("analyze trace.json")["memory"].take()
    }
}

fn growth(work: impl FnMut(&mut Program, i64)) -> Value {
    let memory = Program::looping(work).memory();
    memory["growth"]
        .as_array()
        .unwrap()
        .iter()
        .map(|line| json!([line["source"]["line"], line["bytes_per_step"]]))
        .collect()
}

#[test]
fn a_leak_has_its_rate_its_line_and_the_steps_until_the_gpu_is_full() {
    let memory = Program::looping(|program, _| _ = program.allocate(7, 10 * MIB)).memory();
    let line = &memory["growth"][0];
    // 1,500 of 10,000 MiB are taken at the end of the last step.
    assert_eq!(
        json!([line["bytes_per_step"], line["source"]["line"], line["steps_until_full"]]),
        json!([10 * MIB, 7, 850])
    );
    assert_eq!(json!([memory["peak_bytes"], memory["findings"][0]["saved_bytes"]]), json!([1500 * MIB, 400 * MIB]));
    let parts = memory["peak"]["parts"].as_array().unwrap().iter().map(|part| json!([part["part"], part["bytes"]]));
    let wanted = json!([["earlier_tensors", 1000 * MIB], ["other_tensors", 400 * MIB], ["temporaries", 100 * MIB]]);
    assert_eq!(Value::from_iter(parts), wanted);
}

#[test]
fn rare_leaks_and_tensors_that_get_longer_are_growth() {
    let rare = growth(|program, step| _ = (step % 3 == 1).then(|| program.allocate(7, 30 * MIB)));
    assert!(rare[0][0] == 7 && (9 * MIB..11 * MIB).contains(&rare[0][1].as_i64().unwrap()), "{rare}");
    let mut cache = None;
    let longer = growth(|program, step| {
        cache.replace(program.allocate(9, (step + 1) * MIB)).into_iter().for_each(|old| program.release(old));
    });
    assert_eq!(longer, json!([[9, MIB]]));
}

#[test]
fn bounded_memory_is_no_growth() {
    let mut kept = std::collections::VecDeque::new();
    let bounded = growth(|program, _| {
        kept.push_back(program.allocate(7, 10 * MIB));
        (kept.len() > 12).then(|| kept.pop_front()).flatten().into_iter().for_each(|old| program.release(old));
    });
    let mut history = Vec::new();
    let cleared = growth(|program, step| {
        history.drain(..if step % 14 == 0 { history.len() } else { 0 }).for_each(|old| program.release(old));
        history.push(program.allocate(7, 10 * MIB));
    });
    let mut spare = None;
    let handed_over = growth(|program, _| {
        let spare = spare.get_or_insert_with(|| Vec::from_iter((0..41).map(|_| program.allocate(5, 10 * MIB))));
        program.release(spare.pop().unwrap());
        program.allocate(7, 10 * MIB);
    });
    assert_eq!([bounded, cleared, handed_over], [json!([]), json!([]), json!([])]);
}

#[test]
fn a_temporary_is_found_behind_a_leak_that_ends_higher() {
    let with_temporary = |bytes| {
        Program::looping(|program, step| {
            program.allocate(7, 100 * MIB);
            if step == 5 {
                let temporary = program.allocate(9, bytes);
                program.release(temporary);
            }
        })
    };
    let findings = |program: Program| -> Value {
        let memory = program.memory();
        let findings = memory["findings"].as_array().unwrap().iter();
        findings.map(|it| json!([it["rule"], it["source"]["line"], it["saved_bytes"]])).collect()
    };
    let leak = json!(["memory-growth", 7, 4000 * MIB]);
    assert_eq!(findings(with_temporary(2000 * MIB)), json!([leak, ["memory-temporary", 9, 2000 * MIB]]));
    assert_eq!(findings(with_temporary(200 * MIB)), json!([leak]));
}

#[test]
fn a_failure_leads_the_report_only_if_the_program_ends_with_it() {
    let fail = |program: &mut Program| program.call(9, |program| program.report("[OutOfMemory]", (0, 9000 * MIB)));
    let mut fatal = Program::looping(|_, _| {});
    fail(&mut fatal);
    let folder = TestFolder::with_trace("");
    fatal.write(&folder, "fatal.json");
    Program::looping(|program, step| _ = (step == 3).then(|| fail(program))).write(&folder, "caught.json");
    let [fatal, caught] = ["fatal", "caught"].map(|name| folder.succeed(&format!("analyze {name}.json")).stdout);
    assert!(
        fatal.starts_with("Out of memory on GPU 0") && fatal.contains("8.79 GiB, from work at train.py:9"),
        "{fatal}"
    );
    assert!(caught.starts_with("A steady step") && caught.contains("ran out of memory in step 3"), "{caught}");
}

#[test]
fn diff_and_the_reports_show_the_same_memory() {
    let folder = TestFolder::with_trace("");
    Program::looping(|program, _| _ = program.allocate(7, 10 * MIB)).write(&folder, "leak.json");
    Program::looping(|_, _| {}).write(&folder, "fixed.json");
    let memory = &folder.json("diff leak.json fixed.json")["memory"];
    assert_eq!(memory["peak"], json!({"before_bytes": 1500 * MIB, "after_bytes": 1100 * MIB}));
    assert_eq!(memory["parts"][0], json!({"name": "other tensors", "before_bytes": 400 * MIB, "after_bytes": 0}));
    assert_eq!(memory["fixed_findings"], json!(["memory-growth"]));

    let rows = |report: &str| {
        gpuscope_fixtures::records(&folder.succeed(&format!("stats -f csv leak.json -r {report}")).stdout)
    };
    let leaked =
        |report| rows(report).into_iter().find(|row| row["Line"] == "train.py:7").map(|row| row["Blocks"].clone());
    assert_eq!([leaked("memory_sum"), leaked("memory_sum:at=5000")], [Some("40".to_owned()), None]);
    assert_eq!(leaked("memory_sum --filter-steps 3-5"), Some("6".to_owned()));
    let blocks = rows("memory_block_trace");
    assert_eq!((blocks.len(), &*blocks[21]["Step"], &*blocks[21]["Operator"]), (80, "10", "aten::ones"));
    assert_eq!(rows("memory_use_trace").len(), 120);
}

#[test]
fn a_job_of_several_files_names_the_ranks_that_leak_and_that_ran_out() {
    let folder = TestFolder::with_trace("");
    for (rank, leak) in [0, 20, 10].into_iter().enumerate() {
        let mut program = Program::looping(|program, _| _ = (leak > 0).then(|| program.allocate(7, leak * MIB)));
        if rank == 1 {
            program.call(9, |program| program.report("[OutOfMemory]", (0, 9000 * MIB)));
        }
        program.write(&folder, &format!("rank{rank}.json"));
    }
    let files = "rank0.json rank1.json rank2.json";
    let job = folder.json(&format!("analyze {files}"))["job"].take();
    let peaks = job["ranks"].as_array().unwrap().iter().map(|rank| rank["memory"]["peak_bytes"].clone());
    assert_eq!(Value::from_iter(peaks), json!([1100 * MIB, 1900 * MIB, 1500 * MIB]));
    let text = Vec::from_iter(folder.succeed(&format!("analyze {files}")).stdout.split_whitespace()).join(" ");
    for wanted in [
        "Out of memory on rank 1. The request was for 8.79 GiB",
        "highest on rank 1, with 1.86 GiB, and lowest on rank 0, with 1.07 GiB",
        "memory-growth on ranks 1, 2. On rank 1: Each step keeps 20.0 MiB more",
    ] {
        assert!(text.contains(wanted), "{text} lacks {wanted}");
    }
}

#[test]
fn the_records_of_memory_are_taken_out_of_the_hosts_time() {
    let untraced = |kernel_time, blocks| {
        let mut program = gpuscope_fixtures::Program::started();
        let thread = program.trace.thread();
        program.trace.descriptions.push(description::Row { start: 0, duration: 1, process: thread.process() });
        for kernel in ["a", "b", "c"].repeat(40) {
            let start = timestamp(program.host + 1);
            let event = |action| memory_event::Row { start, thread, action, bytes: 512, ..Default::default() };
            program.trace.memory.extend([0, 1].repeat(blocks).into_iter().map(event));
            program.work(40);
            program.kernel(kernel, kernel_time);
        }
        program.save().json("analyze run.gsrep")["steady"]["estimate"]["untraced_ns"].as_f64().unwrap()
    };
    let [none, one, three] = [0, 1, 3].map(|blocks| untraced(5, blocks));
    assert!(one < none && ((none - three) / (none - one) - 3.0).abs() < 0.01, "{none} {one} {three}");
    assert_eq!(untraced(100, 3), untraced(100, 0), "the GPU bounds this step");
}
