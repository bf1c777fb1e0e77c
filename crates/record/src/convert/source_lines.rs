//! Stores the lines of the user's own Python code that stacks refer to, so that findings can quote them anywhere.

use gpuscope_model::tables::source_line;
use gpuscope_model::{StringId, mask_credentials};
use rustc_hash::{FxHashMap, FxHashSet};

const MAX_FILE_BYTES: u64 = 32 << 20;
/// The most text that is kept of the files that have been read.
const MAX_CACHED_BYTES: usize = 64 << 20;
const MAX_LINE_CHARACTERS: usize = 400;
/// The folders of installed packages, of the standard library, and of generated code.
const OTHERS_FOLDERS: [&str; 4] = ["/site-packages/", "/dist-packages/", "/lib/python3", "/torchinductor_"];

/// Reads a Python file. The program chooses the path, so anything but a small regular file is passed over.
pub fn read_source(path: &str) -> Option<String> {
    std::fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= MAX_FILE_BYTES)?;
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).trim_start_matches('\u{feff}').to_owned())
}

/// Masks the credentials in a line of code. They can only be in a literal or a comment, so `token = logits.argmax()` stays.
fn mask(line: &str) -> String {
    let (code, comment) = line.split_at(line.find('#').unwrap_or(line.len()));
    let has_literal = code.contains(['"', '\''])
        || code.split('=').skip(1).any(|value| value.trim_start().starts_with(char::is_numeric));
    if has_literal { mask_credentials(line).into() } else { format!("{code}{}", mask_credentials(comment)) }
}

fn quote(line: &str) -> String {
    mask(line.trim()).chars().take(MAX_LINE_CHARACTERS).collect()
}

/// Whether a Python file is the user's own code.
pub fn is_users_file(path: &str) -> bool {
    !path.starts_with('<') && !OTHERS_FOLDERS.iter().any(|folder| path.contains(folder))
}

/// The text of a line of the user's own code, with its credentials masked.
pub fn quote_line(path: &str, line: u32) -> Option<String> {
    let code = is_users_file(path).then(|| read_source(path))??;
    code.lines().nth((line as usize).checked_sub(1)?).map(quote)
}

/// The lines that have been stored, and the files that they came from.
#[derive(Default)]
pub struct SourceLines {
    stored: FxHashSet<(StringId, u32)>,
    files: FxHashMap<StringId, Vec<String>>,
    cached_bytes: usize,
}

impl SourceLines {
    /// The row of a line, if it is the user's and has not been returned before. `file` is the id of `path`.
    pub fn take(&mut self, file: StringId, path: &str, line: u32) -> Option<source_line::Row> {
        (is_users_file(path) && self.stored.insert((file, line))).then_some(())?;
        if self.cached_bytes > MAX_CACHED_BYTES {
            (self.files, self.cached_bytes) = Default::default();
        }
        let lines = self.files.entry(file).or_insert_with(|| {
            let code = read_source(path).unwrap_or_default();
            self.cached_bytes += code.len();
            code.lines().map(String::from).collect()
        });
        Some(source_line::Row { file, line, text: quote(lines.get((line as usize).checked_sub(1)?)?) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literals_are_masked_and_code_is_not() {
        assert_eq!(mask(r#"model = load(name, token="s3cr3t-Value9")"#), r#"model = load(name, token="***")"#);
        assert_eq!(mask("train(x)  # password=hunter22"), "train(x)  # password=***");
        assert_eq!(mask("token = out.logits[:, -1:].argmax(-1)"), "token = out.logits[:, -1:].argmax(-1)");
    }
}
