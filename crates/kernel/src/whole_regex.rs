//! The regular expressions of rules and sections.

use regex_lite::{Regex, RegexBuilder};

/// The time of a match grows with the size of the compiled expression.
const MAX_COMPILED_BYTES: usize = 64 << 10;

/// A regular expression that must match a whole name. It never backtracks, so no pattern can hold a run up.
#[derive(Clone, Debug)]
pub(crate) struct WholeRegex(Regex);

impl WholeRegex {
    pub fn new(text: &str) -> Result<Self, String> {
        let compile = |text: &str| RegexBuilder::new(text).size_limit(MAX_COMPILED_BYTES).build();
        // It is checked alone first, as the brackets around it could close one that it leaves open.
        let regex = compile(text).and_then(|_| compile(&format!("^(?:{text})$")));
        regex.map(Self).map_err(|cause| format!("`{text}` is not a regular expression: {cause}"))
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name)
    }
}
