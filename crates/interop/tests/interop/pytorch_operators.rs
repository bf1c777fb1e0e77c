//! Tests of the operators, modules and Python calls of PyTorch traces. The expected values follow from each test's events.

use std::fs;

use gpuscope_fixtures::TestFolder;

/// A complete event of thread `tid`, with times in microseconds.
fn event(category: &str, name: &str, tid: u32, (start, end): (u32, u32), args: &str) -> String {
    let duration = end - start;
    format!(
        r#"{{"ph": "X", "cat": "{category}", "name": "{name}", "pid": 5, "tid": {tid}, "ts": {start}, "dur": {duration},
            "args": {{{args}}}}}"#
    )
}

fn python(name: &str, tid: u32, times: (u32, u32)) -> String {
    event("python_function", name, tid, times, "")
}

fn query(events: &[String], sql: &str) -> Vec<String> {
    let folder = TestFolder::with_trace("");
    fs::write(folder.path("t.json"), format!(r#"{{"traceEvents": [{}]}}"#, events.join(",\n"))).unwrap();
    folder.query("t.json", sql)
}

fn text(column: &str) -> String {
    format!("(SELECT replace(value, '\"', '''') FROM StringIds WHERE StringIds.id = {column})")
}

#[test]
fn an_operator_keeps_all_its_arguments() {
    let args = r#""External id": 3, "Sequence number": 7, "Fwd thread id": 0, "Input Dims": [[2, 3], []],
        "Input type": ["float", "Scalar"], "Input Strides": [[3, 1], []], "Concrete Inputs": ["", "1"],
        "stream": 0, "a key that is longer than thirty-two bytes": {"x": [inf, -1.5, null, true]}"#;
    let sorted_keys =
        format!(r#"{{"args": {{{args}}}, "cat": "cpu_op", "dur": 1, "name": "aten::add", "ph": "X", "ts": 9}}"#);
    for operator in [event("cpu_op", "aten::add", 5, (9, 10), args), sorted_keys] {
        let columns = ["shapes", "dtypes", "strides", "\"values\"", "details"].map(text).join(" || ' ' || ");
        assert_eq!(
            query(&[operator], &format!("SELECT sequence, forward_thread, pass, {columns} FROM GPUSCOPE_OPERATOR")),
            ["7,,1,\"[[2,3],[]] ['float','Scalar'] [[3,1],[]] ['','1'] \
              {'stream':0,'a key that is longer than thirty-two bytes':{'x':['inf',-1.5,null,true]}}\""]
        );
    }
}

#[test]
fn annotations_are_told_from_operators_and_keep_their_arguments() {
    let events = [
        event("user_annotation", "nccl:all_reduce", 5, (1, 2), r#""Input Dims": [[8]]"#),
        event("cpu_op", "triton_poi_fused_0", 5, (3, 4), ""),
        event("Operator", "aten::mm", 5, (5, 6), ""),
        event("Operator", "my step", 5, (7, 8), r#""Input dims": []"#),
        event("cpu_op", "data", 5, (9, 10), r#""Trace iteration": 0"#),
    ];
    assert_eq!(
        query(&events, "SELECT text, category IS NOT NULL, replace(jsonText, '\"', '') FROM NVTX_EVENTS"),
        ["nccl:all_reduce,0,{Input Dims:[[8]]}", "triton_poi_fused_0,1,", "aten::mm,1,", "my step,0,", "data,0,"]
    );
}

#[test]
fn modules_are_numbered_among_their_siblings_also_when_called_again_in_backward() {
    let mut events = vec![python("nn.Module: Net_0", 5, (10, 90))];
    for (block, at) in [(0, 20), (1, 50)] {
        events.push(python(&format!("nn.Module: Block_{block}"), 5, (at, at + 25)));
        for (name, at) in [
            (format!("Norm_{block}"), at + 1),
            (format!("Linear_{}", 2 * block), at + 8),
            (format!("Linear_{}", 2 * block + 1), at + 16),
        ] {
            events.push(python(&format!("nn.Module: {name}"), 5, (at, at + 5)));
            events.push(event("cpu_op", "aten::op", 5, (at + 1, at + 2), ""));
        }
    }
    events.extend([python("nn.Module: Linear_3", 4, (100, 110)), event("cpu_op", "aten::op", 4, (101, 102), "")]);
    let paths = query(
        &events,
        "SELECT path FROM GPUSCOPE_OPERATOR o JOIN GPUSCOPE_MODEL_MODULE m ON m.id = module ORDER BY start",
    );
    let layers = ["0.Norm", "0.Linear_0", "0.Linear_1", "1.Norm", "1.Linear_0", "1.Linear_1", "1.Linear_1"];
    assert_eq!(paths, layers.map(|layer| format!("Net.Block_{layer}")));
}

#[test]
fn stacks_come_from_python_calls_or_the_old_argument() {
    let frames = format!(
        "SELECT o.id, o.stack = (SELECT min(stack) FROM GPUSCOPE_OPERATOR), {}, {}, line FROM GPUSCOPE_OPERATOR o
         JOIN CUDA_CALLCHAINS f ON f.id = o.stack ORDER BY o.id, stackDepth",
        text("symbol"),
        text("f.module")
    );
    let lines = "SELECT count(*) FROM GPUSCOPE_PROPERTY WHERE name = 'python_lines' AND value = 'first'";
    let mut traced = vec![python("train (1).py(3): main", 5, (1, 50))];
    for at in [10, 30] {
        traced.push(event("cpu_op", "aten::mm", 5, (at + 2, at + 3), ""));
        traced.push(python("net.py(8): forward", 5, (at, at + 5)));
        traced.push(python("<built-in method mm of type object at 0x7f00>", 5, (at + 1, at + 4)));
    }
    let expected =
        ["0,1,forward,net.py,8", "0,1,main,train (1).py,3", "1,1,forward,net.py,8", "1,1,main,train (1).py,3"];
    assert_eq!(query(&traced, &frames), expected);
    assert_eq!(query(&traced, lines), ["1"]);
    assert_eq!(
        query(&traced, &format!("SELECT {}, count(*) FROM GPUSCOPE_PYTHON_CALL GROUP BY 1", text("function"))),
        ["<built-in method mm of type object>,2", "forward,2", "main,1"]
    );

    let stack = r#""Call stack": "net.py(8): forward;train (1).py(3): main;""#;
    let old = [10, 30].map(|at| event("Operator", "aten::mm", 5, (at, at + 1), stack));
    assert_eq!(query(&old, &frames), expected);
    assert_eq!(query(&old, lines), ["0"]);
}

#[test]
fn the_optimizers_pass_begins_after_the_backward_pass_of_its_closure() {
    let events = [
        event("user_annotation", "Optimizer.step#Adam.step", 5, (1, 50), ""),
        event("cpu_op", "aten::mm", 5, (2, 9), r#""Sequence number": 1, "Fwd thread id": 0"#),
        event("cpu_op", "aten::empty", 5, (3, 4), ""),
        event("cpu_op", "MmBackward0", 6, (10, 20), r#""Sequence number": 1, "Fwd thread id": 1"#),
        event("cpu_op", "aten::mm", 6, (11, 12), r#""Sequence number": 2, "Fwd thread id": 0"#),
        event("cpu_op", "aten::add_", 5, (30, 31), ""),
        event("cpu_op", "aten::item", 5, (60, 61), ""),
    ];
    let passes = query(&events, "SELECT ifnull(pass, 0) FROM GPUSCOPE_OPERATOR ORDER BY start");
    assert_eq!(passes, ["1", "1", "2", "2", "3", "0"]);
}
