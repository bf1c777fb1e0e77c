//! Demangles kernel symbols, and derives their short names.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// CUTLASS nests templates far deeper than the demangler's default limit.
const MAX_NESTING: u32 = 512;
/// Back-references let a short symbol expand without bound.
const MAX_DEMANGLED_BYTES: usize = 1 << 20;

/// The readable forms of a kernel's symbol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelNames {
    pub demangled: String,
    pub short: String,
}

impl KernelNames {
    /// A symbol that is not mangled, such as a Triton kernel's, is its own readable form.
    pub fn from_symbol(symbol: &str) -> Self {
        match demangle(symbol) {
            Some(demangled) => Self { short: short_name(&demangled).to_owned(), demangled },
            None => Self {
                demangled: symbol.to_owned(),
                short: leading_identifiers(symbol).last().unwrap_or(symbol).to_owned(),
            },
        }
    }

    /// What a kernel is called if its file gives it no name at all.
    pub const UNNAMED: &str = "<unknown>";

    /// Keeps the names that a file gives, and makes those that are empty from the others. ncu leaves the demangled
    /// name empty for a symbol that is not mangled, such as a Triton or OpenACC kernel's.
    pub fn complete(symbol: &str, demangled: &str, short: &str) -> Self {
        let made = match [demangled, symbol, short].map(|name| Some(name).filter(|name| !name.trim().is_empty())) {
            [Some(demangled), ..] => Self { demangled: demangled.to_owned(), short: short_name(demangled).to_owned() },
            [None, symbol, short] => Self::from_symbol(symbol.or(short).unwrap_or(Self::UNNAMED)),
        };
        if short.trim().is_empty() { made } else { Self { short: short.to_owned(), ..made } }
    }

    /// The symbol, or the demangled name if the symbol is empty. Launches are matched by it.
    pub fn symbol_or_name(&self, symbol: String) -> String {
        if symbol.trim().is_empty() { self.demangled.clone() } else { symbol }
    }
}

pub fn demangle(symbol: &str) -> Option<String> {
    // Without the prefix the demangler would read a kernel named `f` as the type `float`.
    symbol.starts_with("_Z").then_some(())?;
    let parsed = Symbol::new_with_options(symbol, &ParseOptions::default().recursion_limit(MAX_NESTING)).ok()?;
    let mut text = BoundedText::default();
    parsed.structured_demangle(&mut text, &DemangleOptions::new().recursion_limit(2 * MAX_NESTING)).ok()?;
    Some(text.0)
}

#[derive(Default)]
struct BoundedText(String);

impl std::fmt::Write for BoundedText {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED_BYTES { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// A demangled name without its ABI tags, template arguments and parameters.
pub(crate) fn without_arguments(demangled: &str) -> &str {
    let mut named = without_last_group(without_last_group(demangled.trim_end(), b'(', b')'), b'<', b'>');
    // Numba puts its compiler's options into ABI tags.
    while let Some((before, _)) =
        named.rsplit_once("[abi:").filter(|(_, tag)| tag.find(']') == tag.len().checked_sub(1))
    {
        named = before;
    }
    named
}

/// A function's name without its return type, scope, ABI tags, template arguments and parameters.
pub fn short_name(demangled: &str) -> &str {
    let named = without_arguments(demangled);
    if named.len() == demangled.len() && !demangled.contains("::") {
        return demangled;
    }
    match named.rsplit([':', ' ']).next() {
        Some(name) if !name.is_empty() => name,
        _ => demangled,
    }
}

fn without_last_group(text: &str, open: u8, close: u8) -> &str {
    if text.as_bytes().last() != Some(&close) {
        return text;
    }
    let mut depth = 0;
    let mut parentheses = 0;
    for (at, byte) in text.bytes().enumerate().rev() {
        // Inside parentheses an angle bracket can be a comparison.
        if open == b'<' && matches!(byte, b'(' | b')') {
            parentheses += if byte == b')' { 1 } else { -1 };
        } else if parentheses == 0 && (byte == open || byte == close) {
            depth += if byte == close { 1 } else { -1 };
            if depth == 0 {
                return &text[..at];
            }
        }
    }
    text
}

/// The length-prefixed names that start a mangled symbol, for one that the demangler cannot read. They are the
/// function's scopes and then its own name.
pub(crate) fn leading_identifiers(symbol: &str) -> impl Iterator<Item = &str> {
    let mut rest = symbol.strip_prefix("_Z").unwrap_or_default();
    let count = if rest.starts_with('N') { usize::MAX } else { 1 };
    let next = move || {
        rest = rest.trim_start_matches(['N', 'L']);
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        let (name, after) = rest[digits..].split_at_checked(rest[..digits].parse().ok()?)?;
        rest = after;
        Some(name)
    };
    std::iter::from_fn(next).take(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(symbol: &str) -> (String, String) {
        let names = KernelNames::from_symbol(symbol);
        (names.demangled, names.short)
    }

    #[test]
    fn a_template_kernel_gets_all_its_names() {
        assert_eq!(names("_Z7iterateILi8EEvPf"), ("void iterate<8>(float*)".into(), "iterate".into()));
    }

    #[test]
    fn a_plain_symbol_is_left_alone() {
        assert_eq!(names("f"), ("f".into(), "f".into()));
        assert_eq!(names("triton_poi_fused_add_0").1, "triton_poi_fused_add_0");
    }

    #[test]
    fn an_empty_name_is_made_from_the_others() {
        for ([symbol, demangled, short], expected) in [
            (["main_35_gpu", "", "main_35_gpu"], ["main_35_gpu", "main_35_gpu"]),
            (["_Z4fillPf", "", ""], ["fill(float*)", "fill"]),
            (["", " ", "add"], ["add", "add"]),
            (["", "void a::b<1>()", ""], ["void a::b<1>()", "b"]),
            (["", "", ""], ["<unknown>", "<unknown>"]),
        ] {
            let names = KernelNames::complete(symbol, demangled, short);
            assert_eq!([names.demangled, names.short], expected);
        }
    }

    #[test]
    fn an_unreadable_symbol_still_gets_a_short_name() {
        assert_eq!(names("_ZN2at6native6kernelI???"), ("_ZN2at6native6kernelI???".into(), "kernel".into()));
    }

    #[test]
    fn short_names_skip_scopes_arguments_and_parameters() {
        for (demangled, short) in [
            ("void at::native::(anonymous namespace)::copy<float, 4>(float*, void (*)(int))", "copy"),
            ("void <unnamed>::fill<at::f(int)::[lambda() (instance 1)]>(T1)", "fill"),
            ("std::enable_if<!(false), void>::type gemvx::kernel<int, ((1)>(2))>(Params<int>)", "kernel"),
            ("cutlass::Kernel2", "Kernel2"),
            ("__main__::sharpen[abi:v1][abi:cw51cXTL](Array<float, 2>)", "sharpen"),
            ("void outer[abi:cxx11]::inner<int>()", "inner"),
            ("a name with spaces", "a name with spaces"),
            ("()", "()"),
        ] {
            assert_eq!(short_name(demangled), short);
        }
    }
}
