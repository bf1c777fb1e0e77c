//! The types of a tensor's elements.

/// The type of a tensor's elements. Signed and unsigned integers are alike here, as are the formats of FP8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Dtype {
    Bool,
    I8,
    I16,
    I32,
    I64,
    /// Two 4-bit numbers in one byte, which shapes count as one element.
    F4,
    F8,
    F16,
    Bf16,
    F32,
    F64,
    Complex64,
    Complex128,
}

/// The parts of kernels' names that give away a type, in lower case. The first that occurs in a name counts.
const KERNEL_NAME_PARTS: [(Dtype, &[&str]); 5] = [
    (Dtype::F8, &["e4m3", "e5m2", "nvjet_q", "_f8"]),
    (Dtype::Bf16, &["bfloat16", "bf16", "nvjet_t", "nvjet_sm90_t", "nvjet_sm100_t", "_bbs_"]),
    (Dtype::F16, &["half", "f16", "fp16", "hgemm", "nvjet_h", "nvjet_sm90_h", "nvjet_sm100_h", "_hhs_", "h16816"]),
    (Dtype::F32, &["float", "f32", "sgemm", "nvjet_s", "s1688gemm"]),
    (Dtype::F64, &["double", "f64", "dgemm"]),
];

impl Dtype {
    /// Reads a type as C++ or Python spells it, such as `c10::BFloat16` or `torch.bfloat16`.
    pub fn parse(text: &str) -> Option<Self> {
        let name = text.trim_start_matches("c10::").trim_start_matches("torch.").to_ascii_lowercase();
        Some(match name.as_str() {
            "bool" | "pred" => Self::Bool,
            "signed char" | "unsigned char" | "char" | "byte" | "int8" | "uint8" | "qint8" | "quint8" => Self::I8,
            "short int" | "short" | "short unsigned int" | "unsigned short" | "int16" | "uint16" => Self::I16,
            "int" | "unsigned int" | "int32" | "uint32" | "qint32" => Self::I32,
            "long int" | "long" | "long long" | "long unsigned int" | "unsigned long" | "__int64" => Self::I64,
            "int64" | "uint64" => Self::I64,
            "half" | "float16" | "fp16" | "f16" => Self::F16,
            "bfloat16" | "bf16" => Self::Bf16,
            "float" | "float32" | "fp32" | "f32" => Self::F32,
            "double" | "float64" | "fp64" | "f64" => Self::F64,
            "complex<float>" | "complexfloat" | "complex64" => Self::Complex64,
            "complex<double>" | "complexdouble" | "complex128" => Self::Complex128,
            _ if name.starts_with("float8") || name == "fp8" => Self::F8,
            _ if name.starts_with("float4") || name == "fp4" => Self::F4,
            _ => return None,
        })
    }

    /// The type that a kernel computes in, by its name. It serves for traces that record shapes without types.
    pub fn in_kernel_name(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        // PyTorch's `cat` knows only the size of an element.
        if let Some((_, size)) = name.split_once("opaquetype<") {
            let sizes = [("1", Self::I8), ("2", Self::Bf16), ("4", Self::F32), ("8", Self::I64)];
            return sizes.into_iter().find(|(digit, _)| size.starts_with(digit)).map(|(_, dtype)| dtype);
        }
        let named = KERNEL_NAME_PARTS.iter().find(|(_, parts)| parts.iter().any(|part| name.contains(part)));
        named.map(|(dtype, _)| *dtype)
    }

    /// The short name, such as `bf16`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::I8 => "int8",
            Self::I16 => "int16",
            Self::I32 => "int32",
            Self::I64 => "int64",
            Self::F4 => "fp4",
            Self::F8 => "fp8",
            Self::F16 => "fp16",
            Self::Bf16 => "bf16",
            Self::F32 => "fp32",
            Self::F64 => "fp64",
            Self::Complex64 => "complex64",
            Self::Complex128 => "complex128",
        }
    }

    /// The bytes of one element.
    pub fn size(self) -> u32 {
        match self {
            Self::Bool | Self::I8 | Self::F4 | Self::F8 => 1,
            Self::I16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 | Self::Complex64 => 8,
            Self::Complex128 => 16,
        }
    }

    pub fn is_float(self) -> bool {
        self >= Self::F4
    }

    /// The type of the result of an operation on both types, by PyTorch's rules.
    pub(crate) fn promote(self, other: Self) -> Self {
        match (self.min(other), self.max(other)) {
            (Self::F16, Self::Bf16) => Self::F32,
            (_, wider) => wider,
        }
    }
}
