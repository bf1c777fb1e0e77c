//! Shortens demangled kernel names for display.

const ANONYMOUS: [&str; 2] = ["<unnamed>", "(anonymous namespace)"];

/// Drops namespaces, and the casts on template arguments: `void at::add<(int)4>(c10::Half)` gives `void add<4>(Half)`.
pub fn simplify(demangled: &str) -> String {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut plain = String::new();
    for piece in demangled.replace("[abi:", "[").split_inclusive("::") {
        // A scope that ends in anything else is a template or a function, which tells kernels apart.
        let scope = piece.strip_suffix("::").unwrap_or_default();
        let named = scope.ends_with(is_word).then(|| scope.trim_end_matches(is_word));
        plain += named.or_else(|| ANONYMOUS.iter().find_map(|name| scope.strip_suffix(name))).unwrap_or(piece);
    }
    let mut pieces = plain.split('(');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |kept, piece| match piece.split_once(')') {
        Some((_, value)) if value.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit()) => kept + value,
        _ => kept + "(" + piece,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_what_ncu_takes_from_them() {
        for (demangled, simple) in [
            ("void transpose<(int)0>(const float *, float *)", "void transpose<0>(const float *, float *)"),
            ("a::b::c::k(a::b::X, const a::Y<(int)1> *)", "k(X, const Y<1> *)"),
            ("k[abi:v1,x](int)", "k[v1,x](int)"),
            (
                "std::enable_if<!T7, void>::type gemvx::kernel<(e::f)2>(T13)",
                "enable_if<!T7, void>::type kernel<2>(T13)",
            ),
        ] {
            assert_eq!(simplify(demangled), simple);
        }
    }

    #[test]
    fn brackets_stay_balanced_around_an_anonymous_namespace() {
        assert_eq!(
            simplify("void at::<unnamed>::k<(int)-1, at::f(int)::[lambda()]>()"),
            "void k<-1, f(int)::[lambda()]>()"
        );
    }
}
