//! Tests of users' formulas.

use gpuscope_roofline::Formulas;

use crate::signature;

#[test]
fn a_formula_reads_the_inputs_and_computes_in_floats() {
    let text = r#"
        ["my::*"]
        bytes = 7
        ["my::op"]
        flops = "1/2 * dim(0, -1) ** 2 * max(value(2), 1)"
        bytes = "nbytes(0) + numel(1) * itemsize(0)"
    "#;
    let calls = [("my::op", "bf16:4x8 fp32:5 =3"), ("my::other", ""), ("my::op", "bf16:4"), ("your::op", "")];
    let calls = calls.map(|(name, inputs)| signature(name, inputs));
    let costs = Formulas::parse(text).unwrap().costs(calls.iter()).into_iter();
    let figures = Vec::from_iter(costs.map(|cost| Some(cost?.map(|cost| (cost.flops, cost.bytes)))));
    assert_eq!(figures, [Some(Ok((96.0, 74.0))), Some(Ok((0.0, 7.0))), Some(Err("there is no input 2".into())), None]);
}

#[test]
fn a_mistake_is_found_with_its_line() {
    for (entry, part) in [
        ("bytes = 'size(0)'", "size (f64) is unknown"),
        ("bytes = 'm * 2'", "m"),
        ("bytes = '2 *'", "incomplete"),
        ("bytes = 'loop {}'", "loop"),
        ("bytes = '2 ^ 3'", "**"),
        ("bytes = true", "a number"),
        ("byte = 1", "unknown field"),
    ] {
        let error = Formulas::parse(&format!("# Mine.\n['my::op']\n{entry}\n")).unwrap_err();
        assert!(error.line == 3 && error.message.contains(part), "{entry}: {error:?}");
    }
}
