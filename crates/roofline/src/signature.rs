//! An operator's name and inputs, as traces record them.

use std::fmt::Write;

use serde_json::Value;

use crate::Dtype;

/// An operator with the inputs of a call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Signature {
    /// Such as `aten::mm`.
    pub name: String,
    /// The inputs in the order of the operator's schema. It is empty where they are unknown.
    pub inputs: Vec<Input>,
}

/// One input of an operator: a tensor, a list of tensors, or another value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Input {
    /// It is empty for a tensor of no dimensions, and for all that is no tensor.
    pub shape: Vec<i64>,
    /// The type of a tensor, or of the tensors of a list.
    pub dtype: Option<Dtype>,
    /// The strides in elements, or none if they are unknown.
    pub strides: Vec<i64>,
    /// The text of an input that is no tensor, such as `True` or `[1, 1]`.
    pub value: Option<String>,
    /// The shapes of a list of tensors.
    pub list: Vec<Vec<i64>>,
    /// It is a list of tensors, even if `list` is empty. PyTorch's profiler leaves out the shapes of a long list.
    pub is_list: bool,
}

impl Signature {
    /// Reads the JSON lists of a row of the `operator` table. A list that cannot be read counts as missing.
    pub fn parse(name: &str, [shapes, dtypes, strides, values]: [Option<&str>; 4]) -> Self {
        let list = |text: Option<&str>| serde_json::from_str::<Vec<Value>>(text?).ok();
        let [shapes, dtypes, strides, values] = [shapes, dtypes, strides, values].map(|x| list(x).unwrap_or_default());
        let sizes = |value: &Value| -> Option<Vec<i64>> {
            value.as_array()?.iter().map(|size| size.as_i64().filter(|size| *size >= 0)).collect()
        };
        let inputs = shapes.iter().enumerate().map(|(at, shape)| {
            let own = sizes(shape).unwrap_or_default();
            let dtype = dtypes.get(at).map(|dtype| dtype.get(0).unwrap_or(dtype));
            Input {
                dtype: dtype.and_then(Value::as_str).and_then(Dtype::parse),
                strides: strides.get(at).and_then(sizes).filter(|all| all.len() == own.len()).unwrap_or_default(),
                value: values.get(at).and_then(Value::as_str).filter(|text| !text.is_empty()).map(str::to_owned),
                list: shape.as_array().into_iter().flatten().filter_map(sizes).collect(),
                is_list: dtype.is_some_and(|dtype| dtype == "TensorList"),
                shape: own,
            }
        });
        Self { name: name.to_owned(), inputs: inputs.collect() }
    }

    /// The name without its namespace, as in `mm`.
    pub fn short_name(&self) -> &str {
        self.name.rsplit("::").next().unwrap_or_default()
    }

    /// The inputs that are single tensors.
    pub fn tensors(&self) -> impl Iterator<Item = &Input> + Clone {
        self.inputs.iter().filter(|input| input.is_tensor())
    }

    /// Whether some tensor or list has a shape and no type.
    pub fn lacks_dtypes(&self) -> bool {
        self.inputs.iter().any(Input::lacks_dtype)
    }

    /// A copy in which the tensors without a type have this one.
    pub fn with_dtype(&self, dtype: Dtype) -> Self {
        let mut typed = self.clone();
        typed.inputs.iter_mut().filter(|input| input.lacks_dtype()).for_each(|input| input.dtype = Some(dtype));
        typed
    }

    /// The shapes of all inputs as PyTorch prints them, as in `[[512], [141, 512], [512, 512], [], []]`.
    pub fn shapes(&self) -> Option<String> {
        let shape = |x: &Input| if x.list.is_empty() { format!("{:?}", x.shape) } else { format!("{:?}", x.list) };
        (!self.inputs.is_empty()).then(|| format!("[{}]", Vec::from_iter(self.inputs.iter().map(shape)).join(", ")))
    }

    /// The strides of all inputs, in the form of [`shapes`](Self::shapes).
    pub fn strides(&self) -> Option<String> {
        let strides = Vec::from_iter(self.inputs.iter().map(|input| &input.strides));
        strides.iter().any(|strides| !strides.is_empty()).then(|| format!("{strides:?}"))
    }

    /// The types of the tensors, as in `bf16, int64`. Each is named once.
    pub fn dtypes(&self) -> Option<String> {
        let mut names = Vec::new();
        for name in self.inputs.iter().filter(|x| !x.shape.is_empty() || !x.list.is_empty()).filter_map(|x| x.dtype) {
            if !names.contains(&name.name()) {
                names.push(name.name());
            }
        }
        (!names.is_empty()).then(|| names.join(", "))
    }

    /// The tensors in brief, as in `bf16 141x512, 512x512`. A type is named where it changes.
    pub fn brief_shapes(&self) -> String {
        let (mut text, mut last_dtype) = (String::new(), None);
        for input in self.inputs.iter().filter(|input| !input.shape.is_empty() || !input.list.is_empty()) {
            if !text.is_empty() {
                text.push_str(", ");
            }
            if let Some(dtype) = input.dtype.filter(|dtype| last_dtype.replace(*dtype) != Some(*dtype)) {
                let _ = write!(text, "{} ", dtype.name());
            }
            text += &match input.list.len() {
                0 => Vec::from_iter(input.shape.iter().map(i64::to_string)).join("x"),
                1 => "1 tensor".to_owned(),
                count => format!("{count} tensors"),
            };
        }
        text
    }

    pub(crate) fn tensor(&self, at: usize) -> Option<&Input> {
        self.inputs.get(at).filter(|input| input.is_tensor())
    }

    pub(crate) fn flag(&self, at: usize) -> Option<bool> {
        self.integer(at).map(|value| value != 0)
    }

    pub(crate) fn integer(&self, at: usize) -> Option<i64> {
        self.integers(at)?.first().copied()
    }

    pub(crate) fn integers(&self, at: usize) -> Option<Vec<i64>> {
        self.inputs.get(at)?.integers()
    }
}

impl Input {
    pub fn is_tensor(&self) -> bool {
        self.list.is_empty() && (self.dtype.is_some() || !self.shape.is_empty())
    }

    /// The elements of a tensor, or of all tensors of a list.
    pub fn elements(&self) -> f64 {
        if self.list.is_empty() { product(&self.shape) } else { self.list.iter().map(|shape| product(shape)).sum() }
    }

    /// The bytes that reading it takes. An expanded dimension, whose stride is zero, is read once.
    pub fn bytes(&self) -> Option<f64> {
        let stored = self.shape.iter().zip(&self.strides).filter(|(size, stride)| **stride != 0 || **size == 0);
        let elements =
            if self.strides.is_empty() { self.elements() } else { stored.map(|(size, _)| *size as f64).product() };
        Some(elements * self.element_size()?)
    }

    /// The value as whole numbers: one for a number or a truth value, and several for a list.
    pub fn integers(&self) -> Option<Vec<i64>> {
        let items = self.value.as_ref()?.trim_matches(['[', ']']).split(',').map(str::trim);
        let number = |item: &str| match item {
            "True" | "true" => Some(1),
            "False" | "false" => Some(0),
            _ => item.parse().ok(),
        };
        items.filter(|item| !item.is_empty()).map(number).collect()
    }

    pub fn holds_tensors(&self) -> bool {
        self.is_tensor() || !self.list.is_empty()
    }

    /// The value as one number, with 1 and 0 for the truth values.
    pub fn number(&self) -> Option<f64> {
        let text = self.value.as_deref()?;
        text.parse().ok().or_else(|| ["False", "True"].iter().position(|truth| *truth == text).map(|at| at as f64))
    }

    pub fn element_size(&self) -> Option<f64> {
        self.dtype.map(|dtype| dtype.size().into())
    }

    fn lacks_dtype(&self) -> bool {
        self.dtype.is_none() && !(self.shape.is_empty() && self.list.is_empty())
    }
}

/// The elements of a shape. It is a float, as a damaged trace may hold sizes whose product overflows.
pub(crate) fn product(shape: &[i64]) -> f64 {
    shape.iter().map(|size| *size as f64).product()
}

/// The shape that both shapes broadcast to.
pub(crate) fn broadcast(a: &[i64], b: &[i64]) -> Vec<i64> {
    let (mut long, short) = if a.len() >= b.len() { (a.to_vec(), b) } else { (b.to_vec(), a) };
    for (size, other) in long.iter_mut().rev().zip(short.iter().rev()).filter(|(size, _)| **size == 1) {
        *size = *other;
    }
    long
}
