//! The regular expressions that rules and section files use to match names.

use regex_lite::{Regex, RegexBuilder};

/// The time of a match grows with the size of the compiled expression.
const MAX_COMPILED_BYTES: usize = 64 << 10;

/// A regular expression that must match a whole name. It never backtracks, so matching takes linear time.
#[derive(Clone, Debug)]
pub(crate) struct WholeRegex(Regex);

impl WholeRegex {
    pub fn new(text: &str) -> Result<Self, String> {
        let compile = |text: &str| RegexBuilder::new(text).size_limit(MAX_COMPILED_BYTES).build();
        // The pattern is compiled alone first, because the anchoring group could hide unbalanced parentheses.
        let regex = compile(text).and_then(|_| compile(&format!("^(?:{text})$")));
        regex.map(Self).map_err(|cause| format!("`{text}` is not a regular expression: {cause}"))
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name)
    }
}
