//! Patterns that match the names of kernels and ranges.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::Error;

/// An exact name, or `regex:` and an ECMAScript regular expression that may match any part of a name.
#[derive(Clone, Debug)]
pub struct NamePattern {
    text: String,
    regex: Option<regress::Regex>,
}

impl NamePattern {
    pub fn exact(name: &str) -> Self {
        Self { text: name.to_owned(), regex: None }
    }

    pub fn partial_regex(text: &str) -> Result<Self, Error> {
        let regex = regress::Regex::new(text);
        let regex = regex.map_err(|cause| Error::Regex { pattern: text.to_owned(), cause: cause.to_string() })?;
        Ok(Self { text: format!("regex:{text}"), regex: Some(regex) })
    }

    pub fn whole_regex(text: &str) -> Result<Self, Error> {
        // Checked alone first, so that an error quotes what was typed.
        Self::partial_regex(text).and_then(|_| Self::partial_regex(&format!("^(?:{text})$")))
    }

    pub fn matches(&self, name: &str) -> bool {
        self.regex.as_ref().map_or_else(|| self.text == name, |regex| regex.find(name).is_some())
    }
}

impl FromStr for NamePattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.strip_prefix("regex:").map_or_else(|| Ok(Self::exact(text)), Self::partial_regex)
    }
}

impl Display for NamePattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, name: &str) -> bool {
        pattern.parse::<NamePattern>().unwrap().matches(name)
    }

    #[test]
    fn a_name_matches_whole_and_a_regex_in_part() {
        assert!(matches("gemm", "gemm") && !matches("gemm", "sgemm") && !matches("g.mm", "gemm"));
        assert!(matches("regex:g.mm", "sgemm_nt"));
        assert!(matches("regex:^(?!nccl)", "gemm") && !matches("regex:^(?!nccl)", "ncclAllReduce"));
        assert!(matches!("regex:a(".parse::<NamePattern>(), Err(Error::Regex { pattern, .. }) if pattern == "a("));
    }
}
