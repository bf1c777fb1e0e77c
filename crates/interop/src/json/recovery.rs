//! Reads on after a broken event. PyTorch writes names and arguments without escaping them, and can leave a value out.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::{JsonParser, push_key, push_string};
use crate::{Error, Result};

/// The keys of an event of Chrome's trace format.
const EVENT_KEYS: [&str; 8] = ["ph", "cat", "name", "pid", "tid", "ts", "dur", "args"];
/// So many bytes from an opening brace are enough to tell whether it begins an event.
const LOOKAHEAD: usize = 64;

static KEY: LazyLock<Regex> = LazyLock::new(|| regex(r#"[{,]\s*"?([A-Za-z_][^"\n:{}\[\],]{0,63})"\s*:"#));
static END_OF_EVENTS: LazyLock<Regex> = LazyLock::new(|| regex(r#"\}\s*,?\s*\]\s*(,\s*"\w+"\s*:|\}?\s*$)"#));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// The places where a file is not valid JSON.
#[derive(Debug, Default)]
pub(crate) struct SyntaxErrors {
    pub count: u64,
    pub first: Option<Error>,
}

impl SyntaxErrors {
    pub fn add(&mut self, fault: Error) {
        self.count += 1;
        self.first.get_or_insert(fault);
    }
}

impl JsonParser<'_> {
    /// Calls `event` to read each element of an array. If that fails on a broken element, it is called again with what can
    /// be read of it. Such elements are added to `faults`.
    pub fn events(
        &mut self,
        faults: &mut SyntaxErrors,
        mut event: impl FnMut(&mut JsonParser) -> Result<()>,
    ) -> Result<()> {
        self.expect(b'[', "a list")?;
        let depth = self.depth;
        loop {
            while self.take(b',')? {}
            self.mark = Some(self.at);
            if self.take_end_of_events()? {
                return Ok(());
            }
            let read = if self.peek()? == Some(b'{') { event(self) } else { self.skip() };
            match read {
                Err(fault @ (Error::MalformedJson { .. } | Error::TruncatedJson { .. })) => {
                    self.depth = depth;
                    let mended = mend(&self.take_broken_event()?);
                    faults.add(fault);
                    match event(&mut JsonParser::with_capacity(mended.len(), &mut mended.as_bytes(), self.check_limits))
                    {
                        Err(Error::MalformedJson { .. } | Error::TruncatedJson { .. }) => {}
                        read => read?,
                    }
                }
                read => read?,
            }
            self.mark = None;
        }
    }

    /// Takes the closing bracket at the mark, unless another object follows, which shows it to be part of a broken event.
    fn take_end_of_events(&mut self) -> Result<bool> {
        if !self.take(b']')? {
            return Ok(false);
        }
        while self.take(b']')? || self.take(b'}')? {}
        let is_end = !(self.take(b',')? && self.peek()? == Some(b'{'));
        self.at = self.mark.unwrap_or(0) + usize::from(is_end);
        self.mark = self.mark.filter(|_| !is_end);
        Ok(is_end)
    }

    /// Takes the text from the mark to the next event, or to the end of the events.
    fn take_broken_event(&mut self) -> Result<String> {
        let mut searched = 1;
        let length = loop {
            self.at = self.end;
            let is_last = self.end - self.mark.unwrap_or(0) < searched + LOOKAHEAD && !self.fill()?;
            let text = &self.buffer[self.mark.unwrap_or(0)..self.end];
            let limit = if is_last { text.len() } else { text.len().saturating_sub(LOOKAHEAD - 1) };
            let from = searched.min(limit);
            let mut braces = memchr::memchr_iter(b'{', &text[from..limit]).map(|at| from + at);
            if let Some(at) = braces.find(|at| *at > 0 && begins_event(text, *at)) {
                break at;
            } else if is_last {
                // Each byte becomes one character, so that positions carry over.
                let ascii = String::from_iter(text.iter().map(|byte| char::from(*byte.min(&0x7f))));
                let end = END_OF_EVENTS.find(&ascii).map(|end| end.start() + 1);
                break end.ok_or(Error::TruncatedJson { offset: self.passed + self.end as u64 })?;
            }
            searched = searched.max(limit);
        };
        let start = self.mark.unwrap_or(0);
        self.at = start + length;
        Ok(String::from_utf8_lossy(&self.buffer[start..self.at]).into_owned())
    }

    /// Skips to the value of the next of these keys, whatever comes between. Returns the key, or `None` at the end.
    pub fn seek_key<'k>(&mut self, keys: &[&'k str]) -> Result<Option<&'k str>> {
        (self.depth, self.mark) = (0, None);
        loop {
            self.text.clear();
            match self.gather(|bytes| memchr::memchr(b'"', bytes)) {
                Err(Error::TruncatedJson { .. }) => return Ok(None),
                found => found?,
            };
            self.at += 1;
            let key = keys.iter().find(|key| key.as_bytes() == self.text);
            if key.is_some() && self.take(b':')? {
                return Ok(key.copied());
            }
        }
    }
}

/// Whether the brace at `at` opens an event, and not an object inside one.
fn begins_event(text: &[u8], at: usize) -> bool {
    let inside = text[at + 1..text.len().min(at + LOOKAHEAD)].trim_ascii_start();
    let after_key = |key: &&str| inside.strip_prefix(b"\"")?.strip_prefix(key.as_bytes())?.strip_prefix(b"\"");
    EVENT_KEYS.iter().filter_map(after_key).any(|rest| rest.trim_ascii_start().starts_with(b":"))
        && !matches!(text[..at].trim_ascii_end().last(), Some(b':' | b'"' | b'['))
}

/// Makes valid JSON of a broken event, by splitting its text at all that looks like a key.
fn mend(text: &str) -> String {
    // The start of each member, its key, the start of its value, and whether it is an argument.
    let mut members = Vec::<(usize, &str, usize, bool)>::new();
    let (mut from, mut seen, mut is_in_arguments) = (0, Vec::new(), false);
    while let Some((whole, key)) = KEY.captures_at(text, from).and_then(|found| found.get(0).zip(found.get(1))) {
        from = whole.end();
        let is_own = EVENT_KEYS.contains(&key.as_str()) && !seen.contains(&key.as_str());
        if is_own || is_in_arguments {
            members.push((whole.start(), key.as_str(), from, !is_own));
            seen.extend(is_own.then_some(key.as_str()));
            is_in_arguments |= key.as_str() == "args";
        }
    }
    let (mut event, mut arguments) = ("{".to_owned(), "{".to_owned());
    let ends = members.iter().skip(1).map(|member| member.0).chain([text.len()]);
    for (&(_, key, start, is_argument), end) in members.iter().zip(ends).filter(|(member, _)| member.1 != "args") {
        let value =
            text[start..end].trim_start().trim_end_matches(|c: char| c.is_whitespace() || matches!(c, '}' | ','));
        let out = if is_argument { &mut arguments } else { &mut event };
        push_key(out, key.as_bytes());
        match value.strip_prefix('"') {
            _ if serde_json::from_str::<serde_json::Value>(value).is_ok() => out.push_str(value),
            Some(unescaped) => push_string(out, unescaped.strip_suffix('"').unwrap_or(unescaped).as_bytes()),
            None if value.is_empty() => out.push_str("null"),
            // A number can be followed by a key that is not ours.
            None if !is_argument => push_string(out, value.split(',').next().unwrap_or_default().as_bytes()),
            None => push_string(out, value.as_bytes()),
        }
    }
    push_key(&mut event, b"args");
    format!("{event}{arguments}}}}}")
}
