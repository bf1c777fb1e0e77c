//! Formulas that users write for their own operators.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use gpuscope_findings::{FileError, read_text};
use gpuscope_roofline::{Cost, Dtype, FormulaResult, FormulaSet, Input, OperatorClass, Signature};
use rhai::{AST, Engine, EvalAltResult, OptimizationLevel, Token};
use serde::Deserialize;
use toml::{Spanned, Value};

const MAX_EXPRESSION_BYTES: usize = 2000;
const MAX_FORMULAS: usize = 1000;

/// The costs of operators, as expressions in their inputs' sizes.
#[derive(Debug)]
pub(crate) struct FormulaFile(Vec<Formula>);

/// The formulas of one operator.
#[derive(Clone, Debug)]
struct Formula {
    /// The operator's name. With a `*` at its end, it stands for all names that begin so.
    name: String,
    flops: String,
    bytes: String,
    tensor_cores: bool,
    dtype: Option<Dtype>,
}

/// One table of the file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    flops: Option<Spanned<Value>>,
    bytes: Spanned<Value>,
    #[serde(default)]
    tensor_cores: bool,
    dtype: Option<Spanned<String>>,
}

impl FormulaFile {
    /// Reads a TOML file with a table for each operator, and checks each expression.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        Self::parse(path, &read_text(path)?)
    }

    fn parse(path: &Path, text: &str) -> Result<Self, FileError> {
        let error = |offset: usize, message: String| {
            let line = text.as_bytes()[..offset.min(text.len())].split(|byte| *byte == b'\n').count();
            FileError::Invalid { path: path.to_owned(), line, message }
        };
        let entries: BTreeMap<String, Entry> = toml::from_str(text).map_err(|cause: toml::de::Error| {
            let hint = r#"an operator is a table such as ["mylib::op"], with bytes = "..." and flops = "...""#;
            error(cause.span().map_or(0, |span| span.start), format!("{} ({hint})", cause.message()))
        })?;
        if entries.len() > MAX_FORMULAS {
            return Err(error(0, format!("the file has more than {MAX_FORMULAS} operators")));
        }
        let evaluator = Evaluator::new();
        let expression = |value: Spanned<Value>| {
            let text = match value.get_ref() {
                Value::String(text) if !text.trim().is_empty() => text.replace(char::is_whitespace, " "),
                Value::Integer(number) => number.to_string(),
                Value::Float(number) => format!("{number:?}"),
                _ => return Err(error(value.span().start, "a formula is a number, or an expression in quotes".into())),
            };
            evaluator.number(&text).map(|_| text).map_err(|message| error(value.span().start, message))
        };
        let formulas = entries.into_iter().map(|(name, entry)| {
            let dtype = entry.dtype.map(|dtype| {
                let unknown = || error(dtype.span().start, "the dtype is unknown; try bf16, fp16, fp32 or fp8".into());
                Dtype::parse(dtype.get_ref().trim()).ok_or_else(unknown)
            });
            Ok(Formula {
                name: name.trim().to_owned(),
                flops: entry.flops.map_or(Ok("0".to_owned()), expression)?,
                bytes: expression(entry.bytes)?,
                tensor_cores: entry.tensor_cores,
                dtype: dtype.transpose()?,
            })
        });
        formulas.collect::<Result<_, _>>().map(Self)
    }

    /// The formula with this very name, or else with the longest beginning of it.
    fn find(&self, name: &str) -> Option<&Formula> {
        let begins = |formula: &&Formula| formula.name.strip_suffix('*').is_some_and(|start| name.starts_with(start));
        let exact = self.0.iter().find(|formula| formula.name == name);
        exact.or_else(|| self.0.iter().filter(begins).max_by_key(|formula| formula.name.len()))
    }
}

impl FormulaSet for FormulaFile {
    fn costs(&self, signatures: &[Arc<Signature>]) -> Vec<Option<FormulaResult>> {
        let evaluator = Evaluator::new();
        signatures.iter().map(|signature| Some(evaluator.cost(self.find(&signature.name)?, signature))).collect()
    }
}

/// Evaluates expressions, which have no loops, variables, files or output.
struct Evaluator {
    engine: Engine,
    /// The inputs of the call. While a file is checked there are none, and every size is 1.
    inputs: Rc<RefCell<Option<Vec<Input>>>>,
}

impl Evaluator {
    fn new() -> Self {
        let mut engine = Engine::new_raw();
        engine.set_max_operations(10_000).set_max_expr_depths(64, 32).set_optimization_level(OptimizationLevel::None);
        engine.set_max_string_size(MAX_EXPRESSION_BYTES).set_strict_variables(true).disable_symbol("eval");
        // All numbers are floats, so that `1/2` is a half and no product overflows.
        #[expect(deprecated, reason = "Rhai marks its unstable functions so")]
        engine.on_parse_token(|token, _, _| match token {
            Token::IntegerConstant(number) => Token::FloatConstant(Box::new(((number as f64).into(), "".into()))),
            other => other,
        });
        engine.register_fn("min", f64::min).register_fn("max", f64::max);
        engine.register_fn("ceil", f64::ceil).register_fn("floor", f64::floor).register_fn("log2", f64::log2);

        let inputs = Rc::<RefCell<Option<Vec<Input>>>>::default();
        let reader = |what: &'static str, read: fn(&Input, f64) -> Option<f64>| {
            let inputs = inputs.clone();
            move |at: f64, argument: f64| -> Result<f64, Box<EvalAltResult>> {
                let Some(inputs) = &*inputs.borrow() else { return Ok(1.0) };
                let input = element(inputs, at).ok_or_else(|| format!("there is no input {at}"))?;
                Ok(read(input, argument).ok_or_else(|| format!("input {at} has no {what}"))?)
            }
        };
        engine.register_fn("dim", reader("such dimension", |input, at| Some(*element(&input.shape, at)? as f64)));
        for (name, read) in [
            ("numel", reader("shape", |input, _| input.holds_tensors().then(|| input.elements()))),
            ("nbytes", reader("dtype", |input, _| input.bytes())),
            ("itemsize", reader("dtype", |input, _| input.element_size())),
            ("value", reader("number as its value", |input, _| input.number())),
        ] {
            engine.register_fn(name, move |at: f64| read(at, 0.0));
        }
        Self { engine, inputs }
    }

    fn number(&self, expression: &str) -> Result<f64, String> {
        if expression.len() > MAX_EXPRESSION_BYTES {
            return Err(format!("the formula is longer than {MAX_EXPRESSION_BYTES} characters"));
        }
        let compiled: AST = self.engine.compile_expression(expression).map_err(|error| error.err_type().to_string())?;
        self.engine.eval_ast(&compiled).map_err(|mut error| match *error {
            EvalAltResult::ErrorRuntime(message, _) => message.to_string(),
            EvalAltResult::ErrorMismatchOutputType(..) => "the formula does not give a number".to_owned(),
            EvalAltResult::ErrorFunctionNotFound(function, _) => format!(
                "{function} is unknown; there are + - * / **, dim(INPUT, AXIS), numel, nbytes, itemsize, value, min, max, \
                 ceil, floor and log2"
            ),
            _ => error.clear_position().to_string(),
        })
    }

    fn cost(&self, formula: &Formula, signature: &Signature) -> FormulaResult {
        self.inputs.replace(Some(signature.inputs.clone()));
        let (flops, bytes) = (self.number(&formula.flops)?, self.number(&formula.bytes)?);
        if ![flops, bytes].iter().all(|figure| figure.is_finite() && *figure >= 0.0) {
            return Err(format!("it gives {flops} FLOPs and {bytes} bytes"));
        }
        let of_inputs = || signature.inputs.iter().filter_map(|input| input.dtype).find(|dtype| dtype.is_float());
        let dtype = formula.dtype.or_else(of_inputs).unwrap_or(Dtype::F32);
        let model_flops = if formula.tensor_cores { flops } else { 0.0 };
        Ok(Cost { class: OperatorClass::Custom, flops, bytes, dtype, model_flops })
    }
}

/// The element at a position, which counts from the end if it is negative, as in Python.
fn element<T>(items: &[T], at: f64) -> Option<&T> {
    let at = if at < 0.0 { at + items.len() as f64 } else { at };
    items.get(at as usize).filter(|_| at >= 0.0 && at.fract() == 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_formula_reads_the_inputs_and_computes_in_floats() {
        let text = r#"
            ["my::*"]
            bytes = 7
            ["my::op"]
            flops = "1/2 * dim(0, -1) ** 2 * if value(2) > 0 { max(value(2) % 4, 1) } else { 0 }"
            bytes = "nbytes(0) + numel(1) * itemsize(0)"
        "#;
        let calls = [("my::op", "[[4,8],[5],[]]"), ("my::other", "[]"), ("my::op", "[[4]]"), ("your::op", "[]")];
        let calls = calls.map(|(name, shapes)| {
            Arc::new(Signature::parse(name, [Some(shapes), Some(r#"["bf16","float"]"#), None, Some(r#"["","","3"]"#)]))
        });
        let costs = FormulaFile::parse(Path::new("f"), text).unwrap().costs(&calls).into_iter();
        let figures = Vec::from_iter(costs.map(|cost| Some(cost?.map(|cost| (cost.flops, cost.bytes)))));
        let failure = Err("there is no input 2".to_owned());
        assert_eq!(figures, [Some(Ok((96.0, 74.0))), Some(Ok((0.0, 7.0))), Some(failure), None]);
    }

    #[test]
    fn a_mistake_in_a_formula_is_found_with_its_line() {
        for (entry, part) in [
            ("bytes = 'size(0)'", "size (f64) is unknown"),
            ("bytes = 'rows * 2'", "rows"),
            ("bytes = '2 *'", "incomplete"),
            ("bytes = 'loop {}'", "loop"),
            ("bytes = '2 ^ 3'", "**"),
            ("bytes = true", "a number"),
            ("byte = 1", "unknown field"),
        ] {
            let text = format!("# Mine.\n['my::op']\n{entry}\n");
            let error = FormulaFile::parse(Path::new("f"), &text).unwrap_err().to_string();
            assert!(error.starts_with("f:3: ") && error.contains(part), "{entry}: {error}");
        }
    }
}
