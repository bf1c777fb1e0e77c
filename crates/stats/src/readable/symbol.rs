//! Fits text into a width. A C++ signature loses its parameters, tags, casts and namespaces before it is truncated.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const NOISE: [&str; 4] = ["void ", "<unnamed>::", "(anonymous namespace)::", "_GLOBAL__N_::"];

pub fn shorten(signature: &str, width: usize) -> String {
    let steps: [fn(&str) -> String; 4] = [without_parameters, without_abi_tags, without_casts, without_namespaces];
    let fitted =
        steps.iter().fold(signature.to_owned(), |text, step| if text.width() > width { step(&text) } else { text });
    truncate(fitted, width)
}

pub fn truncate(text: String, width: usize) -> String {
    if text.width() <= width {
        return text;
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

fn is_identifier(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

pub fn without_parameters(signature: &str) -> String {
    let mut depth = 0;
    let opening = signature.rfind(|c| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth <= 0
    });
    let follows_name = |at: &usize| signature[..*at].ends_with(|c| is_identifier(c) || c == '>');
    let end = opening.filter(|_| signature.ends_with(')')).filter(follows_name).unwrap_or(signature.len());
    let is_noise_at = |noise: &str, text: &str, at: usize| {
        !text[..at].ends_with(is_identifier) && text[at + noise.len()..].starts_with(|c| is_identifier(c) || c == '<')
    };
    NOISE.iter().fold(signature[..end].to_owned(), |text, noise| {
        let mut kept = String::new();
        let mut from = 0;
        for (at, _) in text.match_indices(noise).filter(|(at, _)| is_noise_at(noise, &text, *at)) {
            kept.push_str(&text[from..at]);
            from = at + noise.len();
        }
        kept + &text[from..]
    })
}

/// Removes ABI tags, which in Numba's names can be a hundred letters long.
fn without_abi_tags(name: &str) -> String {
    let mut pieces = name.split('[');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |kept, piece| match piece.split_once(']') {
        Some((tag, rest)) if tag.starts_with("abi:") || tag.starts_with('v') && tag.contains(',') => kept + rest,
        _ => kept + "[" + piece,
    })
}

/// Turns `(unsigned long)3` into `3`.
fn without_casts(name: &str) -> String {
    let mut pieces = name.split('(');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |kept, piece| match piece.split_once(')') {
        Some((_, value)) if value.starts_with(|c: char| c.is_ascii_digit() || c == '-') => kept + value,
        _ => kept + "(" + piece,
    })
}

fn without_namespaces(name: &str) -> String {
    let pieces = name.split_inclusive("::").map(|piece| match piece.strip_suffix("::") {
        Some(scope) if scope.ends_with(is_identifier) => scope.trim_end_matches(is_identifier),
        _ => piece,
    });
    pieces.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_loses_only_as_much_as_it_must() {
        let name = "void at::native::<unnamed>::add<(int)4, c10::Half, std::array<char *, (unsigned long)3>>(int, T2)";
        assert_eq!(shorten(name, 100), name);
        assert_eq!(shorten(name, 80), "at::native::add<(int)4, c10::Half, std::array<char *, (unsigned long)3>>");
        assert_eq!(shorten(name, 60), "at::native::add<4, c10::Half, std::array<char *, 3>>");
        assert_eq!(shorten(name, 40), "add<4, Half, array<char *, 3>>");
        assert_eq!(shorten(name, 12), "add<4, Half…");
        assert_eq!(shorten("sharpen[abi:v1,cw51cXTLSUwv1sDUaKthqaNgoKmjgMVu]", 20), "sharpen");
    }

    #[test]
    fn wide_characters_count_twice() {
        assert_eq!(truncate("步骤步骤".to_owned(), 6), "步骤…");
    }
}
