//! Writes an operator's inputs as PyTorch's traces do.

use gpuscope_wire::operators::{Details, Input, Tensor, Value};
use serde_json::{Map, Value as Json, json};

/// The names of the values of `c10::ScalarType`, whose numbers are fixed by PyTorch's file format.
#[rustfmt::skip]
const DTYPES: [&str; 46] = [
    "unsigned char", "signed char", "short int", "int", "long int", "c10::Half", "float", "double",
    "c10::complex<c10::Half>", "c10::complex<float>", "c10::complex<double>", "bool", "c10::qint8", "c10::quint8",
    "c10::qint32", "c10::BFloat16", "c10::quint4x2", "c10::quint2x4", "c10::bits1x8", "c10::bits2x4", "c10::bits4x2",
    "c10::bits8", "c10::bits16", "c10::Float8_e5m2", "c10::Float8_e4m3fn", "c10::Float8_e5m2fnuz",
    "c10::Float8_e4m3fnuz", "short unsigned int", "unsigned int", "long unsigned int", "uint1", "uint2", "uint3",
    "uint4", "uint5", "uint6", "uint7", "int1", "int2", "int3", "int4", "int5", "int6", "int7", "c10::Float8_e8m0fnu",
    "c10::Float4_e2m1fn_x2",
];

fn dtype(tensor: &Tensor) -> &'static str {
    usize::try_from(tensor.dtype).ok().and_then(|number| DTYPES.get(number)).unwrap_or(&"unknown")
}

fn concrete(value: &Value) -> String {
    match value {
        Value::Bool(true) => "True".to_owned(),
        Value::Bool(false) => "False".to_owned(),
        Value::Int(number) => number.to_string(),
        Value::Float(number) if number.fract() == 0.0 && number.abs() < 1e10 => format!("{number}."),
        Value::Float(number) => format!("{number:?}").to_lowercase(),
        Value::Text(_) | Value::Object(_) => String::new(),
    }
}

/// The columns `shapes`, `dtypes`, `strides` and `values`.
pub fn columns(inputs: &[Input]) -> [Json; 4] {
    let numbers = |of: fn(&Tensor) -> &[i64]| {
        Json::from_iter(inputs.iter().map(|input| match input {
            Input::Tensor(tensor) => of(tensor).into(),
            Input::Tensors(tensors) => tensors.iter().map(of).collect(),
            _ => json!([]),
        }))
    };
    let dtypes = inputs.iter().map(|input| match input {
        Input::Tensor(tensor) => dtype(tensor),
        Input::Tensors(_) => "TensorList",
        Input::Scalar(_) => "Scalar",
        Input::Scalars(_) => "ScalarList",
        Input::Other => "",
    });
    let values = inputs.iter().map(|input| match input {
        Input::Scalar(value) => concrete(value),
        Input::Scalars(values) => format!("[{}]", Vec::from_iter(values.iter().map(concrete)).join(", ")),
        _ => String::new(),
    });
    [numbers(|tensor| &tensor.sizes), dtypes.collect(), numbers(|tensor| &tensor.strides), values.collect()]
}

fn object(details: &Details) -> Map<String, Json> {
    let json = |value: &Value| match value {
        Value::Bool(value) => json!(value),
        Value::Int(value) => json!(value),
        Value::Float(value) => json!(value),
        Value::Text(value) => json!(value),
        Value::Object(details) => object(details).into(),
    };
    details.iter().map(|(name, value)| (name.clone(), json(value))).collect()
}

/// The column `details`. It also has the dtype of each list of tensors, which `dtypes` has no place for.
pub fn details(details: &Details, inputs: &[Input]) -> Map<String, Json> {
    let of_list = |input: &Input| match input {
        Input::Tensors(tensors) => tensors.first().map_or("", dtype),
        _ => "",
    };
    let lists =
        Some(Vec::from_iter(inputs.iter().map(of_list))).filter(|lists| lists.iter().any(|dtype| !dtype.is_empty()));
    object(details).into_iter().chain(lists.map(|lists| ("list_dtypes".to_owned(), lists.into()))).collect()
}
