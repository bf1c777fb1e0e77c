//! A pull parser for JSON as profilers really write it.
//!
//! A strict library refuses many real traces: names hold raw control characters, bad escapes and invalid UTF-8, numbers
//! are `inf` or `nan`, and lists end in a comma. It would also round times, which have more digits than a double.

mod recovery;

use std::io::{ErrorKind, Read};

use crate::{Error, Result};
pub(crate) use recovery::SyntaxErrors;

const BUFFER_BYTES: usize = 256 << 10;
const MAX_TEXT_BYTES: usize = 16 << 20;
const MAX_EVENT_BYTES: usize = 64 << 20;
const MAX_DEPTH: usize = 128;

/// A streaming parser whose caller pulls one value at a time.
pub(crate) struct JsonParser<'r> {
    source: &'r mut dyn Read,
    buffer: Vec<u8>,
    /// The start of the current event, from which the buffer keeps all text.
    mark: Option<usize>,
    /// The part of the buffer that is still to be parsed.
    at: usize,
    end: usize,
    /// The bytes that came before the buffer.
    passed: u64,
    depth: usize,
    text: Vec<u8>,
    /// A check that is called with the size of each read and the bytes read so far, and can end the parsing.
    check_limits: &'r dyn Fn(usize, u64) -> Result<()>,
}

impl<'r> JsonParser<'r> {
    pub fn new(source: &'r mut dyn Read, check_limits: &'r dyn Fn(usize, u64) -> Result<()>) -> Self {
        Self::with_capacity(BUFFER_BYTES, source, check_limits)
    }

    fn with_capacity(
        bytes: usize,
        source: &'r mut dyn Read,
        check_limits: &'r dyn Fn(usize, u64) -> Result<()>,
    ) -> Self {
        Self {
            source,
            buffer: vec![0; bytes],
            mark: None,
            at: 0,
            end: 0,
            passed: 0,
            depth: 0,
            text: Vec::new(),
            check_limits,
        }
    }

    /// The first byte of the next value or mark; `None` at the end of the input.
    #[inline]
    pub fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            while let Some(&byte) = self.buffer[..self.end].get(self.at) {
                if !byte.is_ascii_whitespace() {
                    return Ok(Some(byte));
                }
                self.at += 1;
            }
            if !self.fill()? {
                return Ok(None);
            }
        }
    }

    /// Calls `member` with each key of an object, to read its value. Skips anything but an object.
    pub fn object(&mut self, mut member: impl FnMut(&mut Self, &[u8]) -> Result<()>) -> Result<()> {
        const SHORT_KEY: usize = 32;
        self.items(b'{', b'}', |json| {
            json.expect(b'"', "a key")?;
            json.string()?;
            let (mut short, long);
            let key = if json.text.len() <= SHORT_KEY {
                short = [0; SHORT_KEY];
                short[..json.text.len()].copy_from_slice(&json.text);
                &short[..json.text.len()]
            } else {
                long = json.text.clone();
                &long[..]
            };
            json.expect(b':', "a colon")?;
            member(json, key)
        })
    }

    /// Calls `element` to read each element of an array. Skips anything but an array.
    pub fn array(&mut self, element: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.items(b'[', b']', element)
    }

    /// The content of a string, or the spelling of a number or word. Empty for `null`, an array or an object.
    #[inline]
    pub fn scalar(&mut self) -> Result<&[u8]> {
        match self.peek()? {
            Some(b'"') => {
                self.at += 1;
                self.string()?;
            }
            Some(b'{' | b'[') => {
                self.skip()?;
                self.text.clear();
            }
            _ => self.word()?,
        }
        Ok(&self.text)
    }

    /// Appends the next value to `out`, as strict JSON with no spaces.
    pub fn copy(&mut self, out: &mut String) -> Result<()> {
        match self.peek()? {
            Some(b'{') => {
                out.push('{');
                self.object(|json, key| {
                    push_key(out, key);
                    json.copy(out)
                })?;
                out.push('}');
            }
            Some(b'[') => {
                out.push('[');
                self.array(|json| {
                    if !out.ends_with('[') {
                        out.push(',');
                    }
                    json.copy(out)
                })?;
                out.push(']');
            }
            Some(b'"') => push_string(out, self.scalar()?),
            _ => match self.scalar()? {
                b"" => out.push_str("null"),
                word if is_strict_word(word) => out.extend(word.iter().copied().map(char::from)),
                word => push_string(out, word),
            },
        }
        if out.len() > MAX_TEXT_BYTES {
            return Err(Error::OverLimit { what: format!("the text at byte {}", self.offset()), limit: "16 MiB" });
        }
        Ok(())
    }

    pub fn skip(&mut self) -> Result<()> {
        match self.peek()? {
            Some(b'{') => self.object(|json, _| json.skip()),
            Some(b'[') => self.array(Self::skip),
            _ => self.scalar().map(drop),
        }
    }

    pub fn finish(&mut self) -> Result<()> {
        self.peek()?.map_or(Ok(()), |_| Err(self.malformed("the end of the file")))
    }

    fn items(&mut self, open: u8, close: u8, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if !self.take(open)? {
            return self.skip();
        }
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Error::OverLimit {
                what: format!("the nesting at byte {}", self.offset()),
                limit: "128 levels",
            });
        }
        while !self.take(close)? {
            item(self)?;
            if !self.take(b',')? {
                self.expect(close, "a comma or a closing bracket")?;
                break;
            }
        }
        self.depth -= 1;
        Ok(())
    }

    #[inline]
    fn take(&mut self, mark: u8) -> Result<bool> {
        let found = self.peek()? == Some(mark);
        self.at += usize::from(found);
        Ok(found)
    }

    #[inline]
    fn expect(&mut self, mark: u8, what: &'static str) -> Result<()> {
        if self.take(mark)? { Ok(()) } else { Err(self.malformed(what)) }
    }

    /// Adds to the text up to the byte that `find` finds, and returns that byte without taking it.
    #[inline]
    fn gather(&mut self, find: impl Fn(&[u8]) -> Option<usize>) -> Result<u8> {
        loop {
            let unread = &self.buffer[self.at..self.end];
            let found = find(unread);
            let len = found.unwrap_or(unread.len());
            self.text.extend_from_slice(&unread[..len]);
            self.at += len;
            if self.text.len() > MAX_TEXT_BYTES {
                return Err(Error::OverLimit { what: format!("the text at byte {}", self.offset()), limit: "16 MiB" });
            } else if found.is_some() {
                return Ok(self.buffer[self.at]);
            } else if !self.fill()? {
                return Err(self.malformed("more"));
            }
        }
    }

    fn word(&mut self) -> Result<()> {
        self.text.clear();
        self.gather(|bytes| {
            bytes.iter().position(|byte| !matches!(byte, b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'.' | b'-' | b'+'))
        })?;
        match self.text.as_slice() {
            b"" => return Err(self.malformed("a value")),
            b"null" => self.text.clear(),
            _ => {}
        }
        Ok(())
    }

    /// Reads the rest of a string into the text.
    fn string(&mut self) -> Result<()> {
        self.text.clear();
        let mut high_surrogate = None;
        loop {
            let stop = self.gather(|bytes| memchr::memchr2(b'"', b'\\', bytes))?;
            self.at += 1;
            if stop == b'"' {
                return Ok(());
            }
            let escaped = self.gather(|bytes| (!bytes.is_empty()).then_some(0))?;
            self.at += 1;
            match escaped {
                b'"' | b'\\' | b'/' => self.text.push(escaped),
                b'b' => self.text.push(0x08),
                b'f' => self.text.push(0x0c),
                b'n' => self.text.push(b'\n'),
                b'r' => self.text.push(b'\r'),
                b't' => self.text.push(b'\t'),
                b'u' => self.code_unit(&mut high_surrogate)?,
                // A Windows path that was never escaped.
                _ => self.text.extend([b'\\', escaped]),
            }
        }
    }

    /// Reads what follows `\u`. `high` is the last high surrogate, and where its replacement character ends in the
    /// text.
    fn code_unit(&mut self, high: &mut Option<(u16, usize)>) -> Result<()> {
        let start = self.text.len();
        self.text.extend(br"\u");
        let mut unit = 0;
        for _ in 0..4 {
            let byte = self.gather(|bytes| (!bytes.is_empty()).then_some(0))?;
            let Some(digit) = char::from(byte).to_digit(16) else { return Ok(()) };
            unit = unit << 4 | digit as u16;
            self.text.push(byte);
            self.at += 1;
        }
        self.text.truncate(start);
        let pair = high
            .take()
            .filter(|(_, end)| *end == start)
            .and_then(|(high, _)| char::decode_utf16([high, unit]).next()?.ok());
        if pair.is_some() {
            self.text.truncate(start - char::REPLACEMENT_CHARACTER.len_utf8());
        }
        let character = pair.or(char::from_u32(unit.into())).unwrap_or(char::REPLACEMENT_CHARACTER);
        self.text.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
        *high = (0xd800..0xdc00).contains(&unit).then_some((unit, self.text.len()));
        Ok(())
    }

    #[cold]
    fn fill(&mut self) -> Result<bool> {
        let kept_from = self.mark.unwrap_or(self.end);
        if kept_from > 0 {
            self.buffer.copy_within(kept_from..self.end, 0);
        }
        self.passed += kept_from as u64;
        self.end -= kept_from;
        (self.at, self.mark) = (self.end, self.mark.map(|_| 0));
        if self.end >= MAX_EVENT_BYTES {
            return Err(Error::OverLimit { what: format!("the event at byte {}", self.passed), limit: "64 MiB" });
        } else if self.end == self.buffer.len() {
            self.buffer.resize(2 * self.end, 0);
        }
        loop {
            match self.source.read(&mut self.buffer[self.end..]) {
                Ok(len) => {
                    (self.check_limits)(len, self.offset())?;
                    self.end += len;
                    return Ok(len > 0);
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.raw_os_error().is_some() => return Err(error.into()),
                // Gzip data that is cut short ends as plain text would.
                Err(error) if error.kind() == ErrorKind::UnexpectedEof && self.offset() > 0 => return Ok(false),
                Err(error) => return Err(Error::DamagedGzip(error)),
            }
        }
    }

    fn offset(&self) -> u64 {
        self.passed + self.at as u64
    }

    #[cold]
    fn malformed(&self, expected: &'static str) -> Error {
        let offset = self.offset();
        if self.at == self.end { Error::TruncatedJson { offset } } else { Error::MalformedJson { offset, expected } }
    }
}

/// Whether a word is a number or a boolean of strict JSON.
fn is_strict_word(word: &[u8]) -> bool {
    word.iter().all(u8::is_ascii_digit) && (word.len() == 1 || word[0] != b'0')
        || serde_json::from_slice::<serde_json::Value>(word).is_ok()
}

fn push_string(out: &mut String, text: &[u8]) {
    let text = String::from_utf8_lossy(text);
    if text.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        out.push_str(&serde_json::Value::from(text).to_string());
    } else {
        out.extend(["\"", &text, "\""]);
    }
}

/// Appends a key to the JSON object that is open at the end of `out`.
pub(crate) fn push_key(out: &mut String, key: &[u8]) {
    if !out.ends_with('{') {
        out.push(',');
    }
    push_string(out, key);
    out.push(':');
}

/// A decimal number times `10^shift`, rounded to the nearest integer. `None` if it is no number or too large.
pub(crate) fn parse_scaled(spelling: &[u8], shift: i32) -> Option<i64> {
    let spelling = spelling.trim_ascii();
    let (is_negative, unsigned) = spelling.strip_prefix(b"-").map_or((false, spelling), |rest| (true, rest));
    let (mantissa, exponent) = match unsigned.iter().position(|byte| matches!(byte, b'e' | b'E')) {
        Some(at) => (&unsigned[..at], str::from_utf8(&unsigned[at + 1..]).ok()?.parse::<i16>().ok()?),
        None => (unsigned, 0),
    };
    let point = mantissa.iter().position(|byte| *byte == b'.').unwrap_or(mantissa.len());
    let digits = mantissa[..point].iter().chain(mantissa.get(point + 1..).unwrap_or_default());
    if digits.clone().next().is_none() || !digits.clone().all(u8::is_ascii_digit) {
        return None;
    }
    let Ok(whole_digits) = usize::try_from(point as i64 + i64::from(exponent) + i64::from(shift)) else {
        return Some(0);
    };
    let mut digits = digits.map(|digit| i64::from(digit - b'0')).chain(std::iter::repeat(0));
    let whole =
        digits.by_ref().take(whole_digits).try_fold(0_i64, |sum, digit| sum.checked_mul(10)?.checked_add(digit))?;
    let rounded = whole.checked_add((digits.next() >= Some(5)).into())?;
    Some(if is_negative { -rounded } else { rounded })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn microseconds_become_exact_nanoseconds() {
        for (spelling, expected) in [
            ("1682725898236567.891", Some(1_682_725_898_236_567_891)),
            ("68", Some(68_000)),
            ("0.0005", Some(1)),
            ("-1.5", Some(-1_500)),
            ("1.25e2", Some(125_000)),
            ("7E-9", Some(0)),
            ("1e19", None),
            ("nan", None),
            (".", None),
            ("", None),
        ] {
            assert_eq!(parse_scaled(spelling.as_bytes(), 3), expected, "{spelling}");
        }
    }

    /// Hands out one byte at a time, so that every token crosses the end of the buffer.
    struct OneByteReader<'a>(&'a [u8]);

    impl Read for OneByteReader<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            self.0.read(&mut buffer[..1])
        }
    }

    #[test]
    fn scalars_are_unescaped_and_odd_ones_are_kept() {
        let mut source =
            OneByteReader(br#"[ "a\"\n\u00e9\ud83d\ude00", "\ud83dx", "C:\users\x", -inf, null, {"a": [1]}, ]"#);
        let mut found = Vec::new();
        let read = JsonParser::new(&mut source, &|_, _| Ok(())).array(|json| {
            found.push(String::from_utf8(json.scalar()?.to_vec()).unwrap());
            Ok(())
        });
        read.unwrap();
        assert_eq!(found, ["a\"\né😀", "\u{fffd}x", r"C:\users\x", "-inf", "", ""]);
    }
}
