//! Tests of the costs of operators, and of the table of GPUs.

mod costs;
mod devices;

use gpuscope_roofline::{Dtype, Input, Signature};

/// A signature from inputs such as `bf16:4x8 =True _ fp32:2x2,3`: a tensor, a value, nothing, and a list of tensors.
fn signature(name: &str, inputs: &str) -> Signature {
    let shape = |text: &str| Vec::from_iter(text.split('x').filter_map(|size| size.parse().ok()));
    let input = |text: &str| match text.split_once(':') {
        Some((dtype, list)) if list.contains(',') => {
            Input { dtype: Dtype::parse(dtype), list: list.split(',').map(shape).collect(), ..Input::default() }
        }
        Some((dtype, sizes)) => Input { dtype: Dtype::parse(dtype), shape: shape(sizes), ..Input::default() },
        None => Input { value: text.strip_prefix('=').map(str::to_owned), ..Input::default() },
    };
    Signature { name: name.to_owned(), inputs: inputs.split_whitespace().map(input).collect() }
}
