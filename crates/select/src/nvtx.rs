//! The value of `--nvtx-include` and `--nvtx-exclude`.

use std::str::FromStr;

use crate::{Error, NamePattern};

const QUANTIFIERS: [char; 7] = ['@', ',', '[', ']', '/', '*', '+'];
const DEFAULT_DOMAIN: &str = "<default domain>";

/// An NVTX range that is open at a launch. In a list, push/pop ranges come outermost first.
#[derive(Clone, Copy, Debug)]
pub struct OpenRange<'a> {
    /// The name of the domain, or `None` for the default domain.
    pub domain: Option<&'a str>,
    pub name: &'a str,
    /// Whether it is a push/pop range, and not a start/end one.
    pub is_pushed: bool,
}

/// One element of a pattern for the stack of push/pop ranges.
#[derive(Clone, Debug)]
enum StackPattern {
    Named(NamePattern),
    AnyOne,
    AnyNumber,
}

/// The ranges that a filter asks for.
#[derive(Clone, Debug)]
enum RangeCondition {
    /// A pattern for the whole stack of push/pop ranges, from the bottom.
    Stack(Vec<StackPattern>),
    /// Patterns for start/end ranges, each of which must match an open range.
    Started(Vec<NamePattern>),
}

/// A condition on the NVTX ranges that are open at a launch, in ncu's syntax.
#[derive(Clone, Debug)]
pub struct NvtxFilter {
    domain: NamePattern,
    ranges: RangeCondition,
}

impl NvtxFilter {
    pub fn matches(&self, open: &[OpenRange]) -> bool {
        let mut domains: Vec<_> = open.iter().map(|range| range.domain).collect();
        domains.sort_unstable();
        domains.dedup();
        domains.into_iter().filter(|domain| self.domain.matches(domain.unwrap_or(DEFAULT_DOMAIN))).any(|domain| {
            let names = |is_pushed| {
                let own = open.iter().filter(move |range| range.domain == domain && range.is_pushed == is_pushed);
                own.map(|range| range.name)
            };
            match &self.ranges {
                RangeCondition::Stack(steps) => stack_matches(steps, &names(true).collect::<Vec<_>>()),
                RangeCondition::Started(all) => {
                    all.iter().all(|pattern| names(false).any(|name| pattern.matches(name)))
                }
            }
        })
    }
}

fn stack_matches(steps: &[StackPattern], stack: &[&str]) -> bool {
    // Whether the steps so far can account for exactly the lowest `depth` ranges.
    let mut reached: Vec<bool> = (0..=stack.len()).map(|depth| depth == 0).collect();
    for step in steps {
        let before = reached.clone();
        for depth in 0..reached.len() {
            reached[depth] = match (step, depth.checked_sub(1)) {
                (StackPattern::AnyNumber, below) => before[depth] || below.is_some_and(|below| reached[below]),
                (_, None) => false,
                (StackPattern::AnyOne, Some(below)) => before[below],
                (StackPattern::Named(pattern), Some(below)) => before[below] && pattern.matches(stack[below]),
            };
        }
    }
    !stack.is_empty() && reached[stack.len()]
}

/// A character, and whether a backslash came before it.
type EscapedChar = (char, bool);

fn symbols(text: &str) -> Vec<EscapedChar> {
    let mut rest = text.chars().peekable();
    let next = || match rest.next()? {
        '\\' => Some(rest.next_if(|c| *c == '\\' || QUANTIFIERS.contains(c)).map_or(('\\', false), |c| (c, true))),
        other => Some((other, false)),
    };
    std::iter::from_fn(next).collect()
}

fn pattern(name: &[EscapedChar], is_regex: bool) -> Result<NamePattern, Error> {
    let spell = |&(c, escaped): &EscapedChar| (is_regex && escaped).then_some('\\').into_iter().chain([c]);
    match name.iter().flat_map(spell).collect::<String>() {
        name if name.is_empty() => Err(Error::Nvtx("a name is missing")),
        name if is_regex => NamePattern::partial_regex(&name),
        name => Ok(NamePattern::exact(&name)),
    }
}

impl FromStr for NvtxFilter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (is_regex, text) = text.strip_prefix("regex:").map_or((false, text), |rest| (true, rest));
        let symbols = symbols(text);
        let (domain, ranges) = match *symbols.split(|symbol| *symbol == ('@', false)).collect::<Vec<_>>() {
            [ranges] => (NamePattern::exact(DEFAULT_DOMAIN), ranges),
            [domain, ranges] => (pattern(domain, is_regex)?, ranges),
            _ => return Err(Error::Nvtx("one filter can name only one domain")),
        };

        // At either end, a slash before a bracket gives the bracket to the regular expression.
        let (at_bottom, ranges) = match ranges {
            [('[', false), rest @ ..] => (true, rest),
            [('/', false), ('[', false), ..] if is_regex => (false, &ranges[1..]),
            _ => (false, ranges),
        };
        let (at_top, ranges) = match ranges {
            [rest @ .., ('/', false), bracket @ (']', false)] if is_regex => (false, [rest, &[*bracket]].concat()),
            [rest @ .., (']', false)] => (true, rest.to_vec()),
            _ => (false, ranges.to_vec()),
        };

        const SLASH: EscapedChar = ('/', false);
        if !(at_bottom || at_top || ranges.contains(&SLASH)) {
            let names = ranges.split(|symbol| *symbol == (',', false)).map(|name| pattern(name, is_regex));
            return Ok(Self { domain, ranges: RangeCondition::Started(names.collect::<Result<_, _>>()?) });
        }
        let mut steps = Vec::from_iter((!at_bottom).then_some(StackPattern::AnyNumber));
        for name in ranges.strip_suffix(&[SLASH]).unwrap_or(&ranges).split(|symbol| *symbol == SLASH) {
            steps.push(match name {
                [('*', false)] => StackPattern::AnyNumber,
                [('+', false)] => StackPattern::AnyOne,
                name => StackPattern::Named(pattern(name, is_regex)?),
            });
        }
        steps.extend((!at_top).then_some(StackPattern::AnyNumber));
        Ok(Self { domain, ranges: RangeCondition::Stack(steps) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_that_cannot_mean_anything_is_refused() {
        for text in ["", "/", "a//b", "a,", "@a", "d@a,e@b", "regex:(/"] {
            assert!(text.parse::<NvtxFilter>().is_err(), "{text}");
        }
    }
}
