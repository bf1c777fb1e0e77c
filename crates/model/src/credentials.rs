//! Masks credentials in command lines. Ordinary arguments stay, as they tell runs apart.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::credential_names::{is_credential, may_be_credential};

/// What stands in place of a credential.
const MASK: &str = "***";

/// A name and what separates it from its value: `NAME=`, `"name": `, `Name: `, `--name ` or `"--name", `.
static NAMED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"([\w.-]+)(\\*["']\s*:\s*|:\s*|=|\s+=\s+)|(?:^|[\s"'])(--?[A-Za-z][\w.-]*)(?:\\*["'],?)?\s+"#)
});

/// The value after a name: a list, or a word that may have quoted parts.
static VALUE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"^(?:\[[^\[\]]*\]|\\"(?:[^\\]|\\[^"])*\\"|(?:"(?:[^"\\]|\\.)*"|'(?:'\\''|'"'"'|[^'])*')(?:\w\S*)?"#,
        r#"|(?:\\.|[^\s"'])(?:\\.|"[^"]*"\B|'[^']*'\B|\S)*?(?:$|\s|[,;&][\w.-]+=|",\s*")|\S+)"#
    ))
});

/// The scheme of an `Authorization` header.
static SCHEME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?i:bearer|basic|token|digest|negotiate|ntlm|api-?key|key|bot|oauth)\s+"));

/// Credentials that are recognised by their form or position. The one group that matches is the credential.
static UNNAMED: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        // The password of a URL, which people do not always escape, and a token in place of its user.
        r#"://[^\s/:"']*:([^\s/]+|\d*[^\s\d/,"'][^\s@]*)@"#,
        r"(?:^|[\s=])[\w.-]+:([^\s/@]+)@(?:tcp\(|[\w-]+\.\w|[\w-]+:\d{1,5}\b)",
        r"://([\w%.~-]{20,})@",
        r"[?&](?i:sig|signature|x-amz-signature|x-goog-signature|code|jwt)=([^\s&\x22']+)",
        r#"(?:^|\s)(?:-u\s*|--(?:proxy-)?user[\s=]+)["']?[A-Za-z][\w.@-]*:([^\s"'/][^\s"']*)"#,
        r"\b(?i:bearer)\s+([\w.~+/=-]{8,})",
        r"\b(?:sshpass|(?:docker|podman|registry)\s+login)\s(?:[^;&|\n]{0,200}?\s)??-p\s*([^\s;]+)",
        r"\b(?:mysql|mysqldump|mariadb)\s(?:[^;&|\n]{0,200}?\s)??-p([^\s;]+)",
        r"\bwandb\s+login\s+(?:--\S+\s+)*([\w-]{20,})",
        r"\b((?:hf|gh[pousr]|gsk|npm|r8|[sr]k_live|[sr]k_test)_[A-Za-z0-9]{16,})",
        r"\b((?:sk|xai|pypi)-(?:[\w-]*[A-Za-z0-9]{16}|ant-|proj-)[\w-]*)",
        r"\b((?:github_pat_|glpat-|nvapi-|xox[abeprs]-|wandb_v1_|AIza|ya29\.)[\w.-]{16,})",
        r"\b((?:AKIA|ASIA)[A-Z0-9]{16})\b",
        r"\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
        r"hooks\.slack\.com/services/([\w/]+)",
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----((?s:.+?))(?:-----END|$)",
    ];
    pattern(&forms.join("|"))
});

fn pattern(expression: &str) -> Regex {
    Regex::new(expression).expect("the expression is valid")
}

/// Masks the credentials in a command line whose words are joined, or in any text that may quote one.
pub fn mask_credentials(text: &str) -> Cow<'_, str> {
    let found = find(text);
    if found.is_empty() { Cow::Borrowed(text) } else { Cow::Owned(mask_ranges(text, 0..text.len(), &found)) }
}

/// Masks the credentials in a program's arguments. A value is masked whole, even if it has spaces.
pub fn mask_arguments<S: AsRef<str>>(words: &[S]) -> Vec<String> {
    let words = Vec::from_iter(words.iter().map(AsRef::as_ref));
    let mut word_ranges = Vec::new();
    let mut found = Vec::new();
    let mut start = 0;
    for (index, word) in words.iter().enumerate() {
        let previous = index.checked_sub(1).map_or("", |before| words[before]);
        let end = start + word.len();
        let is_script = previous.starts_with('-') && !previous.starts_with("--") && previous.ends_with('c');
        if previous.starts_with('-') && is_name(previous) && is_value_of_flag(previous, word) {
            found.push(start..end);
        } else if let Some((name, value)) = word.split_once('=')
            && (!is_script && is_name(name) && is_credential(name, value))
        {
            found.push(end - value.len()..end);
        } else {
            found.extend(find(word).into_iter().map(|range| start + range.start..start + range.end));
        }
        word_ranges.push(start..end);
        start = end + 1;
    }
    // Some forms span several words, such as `-u user:password`.
    let line = words.join(" ");
    found.extend(find_unnamed(&line));
    let found = merged(found);
    word_ranges.into_iter().map(|word_range| mask_ranges(&line, word_range, &found)).collect()
}

fn is_name(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-+".contains(&byte))
}

/// Whether the word after a flag is a credential. It is not if the flag is a switch, or the word is the next flag.
fn is_value_of_flag(flag: &str, word: &str) -> bool {
    let first = flag.trim_start_matches('-').split(['-', '_']).next().unwrap_or_default();
    let is_switch = ["no", "enable", "disable", "skip", "ask", "require"].contains(&first);
    let is_flag = word.starts_with("--") || word.len() == 2 && word.starts_with('-');
    !is_switch && !is_flag && is_credential(flag, word)
}

/// The byte ranges of the credentials in a text, sorted and without overlap.
fn find(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::from_iter(find_unnamed(text));
    let mut next = 0;
    while let Some(named) = NAMED.captures_at(text, next) {
        let (Some(whole), Some(name)) = (named.get(0), named.get(1).or(named.get(3))) else { break };
        // The space after one flag can be the space before the next.
        next = name.end();
        let name = name.as_str();
        let separator = named.get(2).map(|found| found.as_str());
        let rest = &text[whole.end()..];
        // A colon also follows a host, a scheme, a user or a C++ scope.
        let is_other_colon = separator == Some(":")
            && (rest.starts_with([':', '/']) || text[..whole.start()].ends_with(['/', '@', ':']));
        if is_other_colon || rest.starts_with('{') || !may_be_credential(name) {
            continue;
        }
        let start = whole.end() + SCHEME.find(rest).map_or(0, |scheme| scheme.end());
        let Some(value) = value_at(text, start, name) else { continue };
        next = value.end;
        let shown = &text[value.clone()];
        if if separator.is_some() { is_credential(name, shown) } else { is_value_of_flag(name, shown) } {
            found.push(value);
        } else if shown.starts_with('-') {
            next = whole.end() - 1;
        }
    }
    merged(found)
}

fn find_unnamed(text: &str) -> impl Iterator<Item = Range<usize>> {
    UNNAMED.captures_iter(text).filter_map(|groups| groups.iter().skip(1).flatten().next().map(|group| group.range()))
}

/// The byte range of the value at `start`, without its quotes and the punctuation that follows it.
fn value_at(text: &str, start: usize, name: &str) -> Option<Range<usize>> {
    let rest = &text[start..];
    if name.eq_ignore_ascii_case("cookie") && !rest.starts_with(['"', '\'', '\\']) {
        // The header holds several cookies, with spaces between them.
        let end = rest.find(['"', '\'', '\n']).unwrap_or(rest.len());
        return Some(start..start + rest[..end].find(" -").unwrap_or(end));
    }
    let value = VALUE.find(rest)?.as_str();
    for (open, close) in [("\\\"", "\\\""), ("\"", "\""), ("'", "'"), ("[", "]")] {
        if let Some(inner) = value.strip_prefix(open).and_then(|inner| inner.strip_suffix(close)) {
            return Some(start + open.len()..start + open.len() + inner.len());
        }
    }
    let next_name = value.strip_suffix('=').and_then(|value| value.rsplit_once([',', ';', '&']));
    let value = next_name.filter(|(_, name)| is_name(name)).map_or(value, |(value, _)| value);
    let value = value.trim_end_matches(|c: char| c.is_whitespace() || "\"'\\,;})".contains(c));
    Some(start..start + value.len())
}

fn merged(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        earlier.end = if touches { earlier.end.max(later.end) } else { earlier.end };
        touches
    });
    ranges
}

/// One part of a text, with the mask in place of whatever `ranges` cover of it.
fn mask_ranges(text: &str, part: Range<usize>, ranges: &[Range<usize>]) -> String {
    let mut masked = String::new();
    let mut next = part.start;
    let first = ranges.partition_point(|range| range.end <= part.start);
    for range in ranges[first..].iter().take_while(|range| range.start < part.end) {
        masked.extend([&text[next..range.start.max(next)], MASK]);
        next = range.end.min(part.end);
    }
    masked + &text[next..part.end]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each `«…»` is a credential.
    const LINES: &[&str] = &[
        "app --api-key=«X» --hf-token «Y» postgres://u:«Z»@db.invalid/x --steps 3",
        "app --verbose --password «p@ss;w0rd» -token «t0k» --apiKey «k» --AWS_SECRET_ACCESS_KEY=«a/b+c=»",
        "app --use-auth-token --token «1234» --secret «-x9z» --key «k» --db.pass=«p»",
        "env KEY=«v» PGPASSWORD=«v» OPENAI_API_KEY_2=«v» HF_TOKEN_PROD=«v» NCCL_APIKEY=«v» A=1 app",
        "sh -c 'export WANDB_API_KEY=«v»; app --password \"«two words»\" --token='«a b»' --lr 1'",
        r#"sh -c "app --password \"«two words»\" --lr 1" --token «a\ b» x"#,
        r#"curl -H "Authorization: Bearer «X»" -H 'X-Api-Key: «X»' -H Authorization: Basic «dTpw» -u me:«pw» x"#,
        "curl -H 'Cookie: «a=1; b=2»' -H X-Auth-Token:«X» x",
        r#"app --config {"api_key": "«a b»", "max_tokens": 5, "auth": {"password":"«q\"r»"}, "api_keys": [«"a", "b"»]}"#,
        r#"app "{\"token\": \"«X»\", \"n\": 1}" {'secret': '«X»'} {"password": «123»} ["--api-key", "«X»", "-v"]"#,
        r#"app {"env":["TOKEN=«X»","A=1"]}"#,
        "app https://h.invalid/a?x=1&access_token=«X»&y=2 https://h.invalid/b?sv=1&sig=«X%3D»",
        "app redis://:«p@ss»@h.invalid:6379/0 s3://id:«a/b»@bucket.invalid mysql://token:«p»@h.invalid",
        "app https://«0123456789abcdef0123456789»@git.invalid/r",
        "lm_eval --model_args pretrained=gpt2,token=«X»,dtype=half Server=h;Pwd=«X»;Database=d",
        "app «hf_abcdefghijklmnopqrstuvwxyzABCDEFGH» -k «sk-proj-abc_DEF-123» «AKIAIOSFODNN7EXAMPLE»",
        "app «eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln» x=«ghp_0123456789abcdefghijklmnopqrstuvwxyz»",
        "sshpass -p «pw» ssh -p 22 h; mysql -u me -p«pw» db",
        "env MYTOKEN=«v» DBPASS=«v» app --wandbkey «k» --model-key «k» --cache-key «0123456789abcdef012345» me:«p»@h.invalid",
        r#"sh -c 'app --token "«X»"' sh -c "app --token '«a'\''b»' --x 1" 'password = «X»'"#,
        "app --rng-key 42 --warmup-pass 2 --think-token <think> --api-tokens-per-min 50 --hotkey F12 --input-key text",
        "app --password «pässwörd» --name é",
        "app --max-tokens 512 --tokenizer gpt2 --num-key-value-heads 8 --max_new_tokens=9 --keep 3 --monkey see",
        "app --eos-token </s> --pad-token-id 0 --input-key text --token-file t.txt --no-auth model.py --passes 2",
        "app --tokens 4096 --tokens-per-batch 8 --author me --key-dim 64 --forward-pass fused --use-auth-token true",
        "app tcp://10.0.0.1:29500 http://h.invalid:80/@me ssh://git@h.invalid/r hf_model_with_a_rather_long_name",
        "docker run -u 1000:1000 -p 80:80 img:v1@sha256:ab http://auth:8080/x PWD=/home/me Key::get --bypass x",
    ];

    #[test]
    fn credentials_are_masked_and_all_else_stays() {
        for line in LINES {
            let given = line.replace(['«', '»'], "");
            let expected = pattern("«[^»]*»").replace_all(line, MASK);
            assert_eq!(mask_credentials(&given), expected);
            assert_eq!(mask_credentials(&expected), expected);
        }
    }

    #[test]
    fn an_argument_is_masked_whole_and_a_script_is_searched() {
        let (given, expected): (Vec<_>, Vec<_>) = [
            ("--password", "--password"),
            ("two words", "***"),
            ("--api-key=a b,c=d", "--api-key=***"),
            ("--max-tokens", "--max-tokens"),
            ("512", "512"),
            ("", ""),
            ("-lc", "-lc"),
            ("TOKEN=x app --secret 'a b' -n 2", "TOKEN=*** app --secret '***' -n 2"),
            ("-u", "-u"),
            ("me:pw", "me:***"),
            ("Authorization: Bearer x", "Authorization: Bearer ***"),
            ("--token", "--token"),
        ]
        .into_iter()
        .unzip();
        assert_eq!(mask_arguments(&given), expected);
    }
}
