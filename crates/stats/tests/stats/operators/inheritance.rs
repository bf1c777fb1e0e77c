//! Tests of launches that inherit from described steps. The truth is what the same program gives when all is recorded.

use gpuscope_stats::ViewFilter;

use super::program::{Found, Op, Program, op};

const LAYERS: i64 = 12;
const STEPS: usize = 20;
/// The kernels of one step: an embedding, three and two for each layer, a loss and an optimizer.
const STEP: usize = 3 + 5 * LAYERS as usize;

/// The sizes of one step.
#[derive(Clone, Copy)]
struct Sizes {
    /// It shows in the shapes of all operators, and in the grids of some.
    batch: u32,
    /// It shows in the shapes of attention, and in no launch.
    keys: usize,
}

const USUAL: Sizes = Sizes { batch: 8, keys: 100 };

/// Trains layers that all launch the same kernels, and returns when each step began.
fn train(program: &mut Program, sizes: impl Fn(usize) -> Sizes) -> Vec<i64> {
    (0..40).for_each(|_| program.launch(&["norm"], 8));
    let steps = (0..STEPS).map(|step| {
        let (start, Sizes { batch, keys }) = (program.tick(), sizes(step));
        let (rows, cache) = (format!("[[{batch},64]]"), format!("[[{batch},{keys}]]"));
        let sequence = |layer| Some(step as i64 * LAYERS + layer);
        program.run(Op { shapes: &rows, module: "embed", ..op("aten::embedding") }, "gather", batch);
        for layer in 0..LAYERS {
            let layer = Op { shapes: &rows, module: &format!("layers.{layer}"), sequence: sequence(layer), ..op("") };
            program.run(Op { name: "aten::layer_norm", ..layer }, "norm", batch);
            program.run(Op { name: "aten::attention", shapes: &cache, ..layer }, "flash", 132);
            program.run(Op { name: "aten::mm", stack: &[("net.py", 5)], ..layer }, "gemm", 132);
        }
        program.run(Op { shapes: &rows, ..op("aten::sum") }, "reduce", 1);
        program.tid = 1;
        for layer in (0..LAYERS).rev() {
            program.call(Op { sequence: sequence(layer), forward_thread: Some(1), ..op("MmBackward0") }, |program| {
                program.run(Op { shapes: &rows, ..op("aten::mm") }, "gemm", 132);
                program.run(Op { shapes: &format!("[[64,{batch}]]"), ..op("aten::mm") }, "gemm", 132);
            });
        }
        program.tid = 0;
        program.run(Op { shapes: "[[64]]", ..op("aten::add_") }, "add", 1);
        start
    });
    steps.collect()
}

/// The truth and the result for each step, where only intervals of 3 steps are described. They begin `offset` into the
/// steps with the given numbers.
fn describe(sizes: impl Fn(usize) -> Sizes, first_steps: &[usize], offset: i64) -> Vec<Vec<(Found, Option<Found>)>> {
    let mut program = Program::default();
    let starts = train(&mut program, sizes);
    let truth = program.attribute(ViewFilter::default()).into_iter().flatten();
    program
        .describe_only(&Vec::from_iter(first_steps.iter().map(|at| (starts[*at] + offset, starts[at + 3] + offset))));
    let found = program.attribute(ViewFilter::default());
    assert_eq!(found[..39], [const { None }; 39], "start-up launches a kernel of the step, and is no step");
    Vec::from_iter(truth.zip(found[40..].iter().cloned())).chunks(STEP).map(<[_]>::to_vec).collect()
}

fn without_shapes(found: &Found) -> Option<Found> {
    Some(Found { shapes: None, ..found.clone() })
}

#[test]
fn every_step_inherits_all_wherever_the_description_begins() {
    for offset in [0, 415, 1_005, 2_003, 2_615] {
        let steps = describe(|_| USUAL, &[5], offset);
        // The first step follows launches that differ, and the ends of the description cut calls in two others.
        for (number, step) in steps.iter().enumerate().filter(|(number, _)| ![0, 5, 8].contains(number)) {
            step.iter()
                .for_each(|(truth, found)| assert_eq!(found.as_ref(), Some(truth), "step {number}, offset {offset}"));
        }
        steps[0]
            .iter()
            .for_each(|(truth, found)| assert_eq!(found.as_ref().and_then(without_shapes), without_shapes(truth)));
    }
}

#[test]
fn a_step_with_other_launches_keeps_its_modules_and_gets_no_shapes() {
    let steps = describe(|step| Sizes { batch: if step == 14 { 5 } else { 8 }, ..USUAL }, &[3], 500);
    // Its backward pass has only persistent kernels, whose launches are as described.
    steps[14].iter().for_each(|(truth, found)| assert_eq!(*found, without_shapes(truth)));
    [&steps[11], &steps[17]].into_iter().flatten().for_each(|(truth, found)| assert_eq!(found.as_ref(), Some(truth)));
}

#[test]
fn shapes_that_vary_under_equal_launches_are_unknown() {
    for (truth, found) in describe(|step| Sizes { keys: 100 + step, ..USUAL }, &[3], 500)[8..].iter().flatten() {
        let expected = if truth.operator == "aten::attention" { without_shapes(truth) } else { Some(truth.clone()) };
        assert_eq!(*found, expected);
    }
}

#[test]
fn each_description_serves_the_steps_that_are_like_it() {
    let steps = describe(|step| Sizes { batch: if step < 10 { 8 } else { 16 }, ..USUAL }, &[2, 12], 500);
    for (truth, found) in
        steps.iter().flatten().filter(|(_, found)| found.as_ref().is_some_and(|it| it.shapes.is_some()))
    {
        assert_eq!(found.as_ref().unwrap().shapes, truth.shapes);
    }
    for (truth, found) in [&steps[7], &steps[18]].into_iter().flat_map(|step| &step[..37]) {
        assert_eq!(found.as_ref(), Some(truth));
    }
}

#[test]
fn descriptions_that_disagree_under_equal_launches_give_no_shapes() {
    let steps = describe(|step| Sizes { keys: if step < 10 { 100 } else { 200 }, ..USUAL }, &[2, 12], 500);
    for (truth, found) in [&steps[7], &steps[18]].into_iter().flatten().filter(|it| it.0.operator == "aten::attention")
    {
        assert_eq!(*found, without_shapes(truth));
    }
}
