//! Which names of flags, variables, headers and JSON keys stand for a credential.

/// A word that ends like this marks a credential, wherever it is in the name.
const CERTAIN_ENDINGS: &str = "password passwords passwd passphrase secret secrets credential credentials apikey apikeys \
                               accesskey secretkey privatekey apitoken authtoken accesstoken authorization webhook";

/// These words mark a credential when `key`, `token` or their plural follows.
const CREDENTIAL_QUALIFIERS: &str = "api access auth hf hub private license session bearer refresh wandb github";

/// These words mark a credential only at the end of a name, as `--key-dim` and `--auth-retries` are ordinary.
const LAST_WORDS: &str = "pwd pw auth creds cookie bearer jwt pat";

/// Each ending marks a credential, even with no separator before it. The exception is after one of the words listed
/// with it, where it is a term of models, data or compilers, as in `eos_token`.
const AMBIGUOUS_ENDINGS: [(&str, &str); 3] = [
    (
        "token",
        "eos bos eot eod pad padding unk unknown sep cls mask stop start end special max min per num first last next new \
         image video audio prefix suffix sub",
    ),
    (
        "key",
        "input output label text prompt question answer response content target source column field json sort group \
         cache partition metric loss reward dataset state message messages image img template public hot mon don tur",
    ),
    ("pass", "forward backward single multi one two first second last num per fusion by com low high band"),
];

/// A name that ends in one of these words describes a credential and does not hold it, as in `token_file`.
const DESCRIPTIONS: &str = "file path dir folder name env var stdin len length size type mode method url ttl timeout";

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Whether `value` is a credential, going by the name that it is given under.
pub(crate) fn is_credential(name: &str, value: &str) -> bool {
    let words = words_of(name);
    let Some((last, before)) = words.split_last() else { return false };
    if value.is_empty() || is_truth_value(value) || is_in(DESCRIPTIONS, last) || name == "PWD" {
        return false;
    }
    let is_certain = |word: &String| CERTAIN_ENDINGS.split(' ').any(|ending| word.ends_with(ending));
    if is_certain(last) || before.is_empty() && AMBIGUOUS_ENDINGS.iter().any(|(ending, _)| last == ending) {
        return true;
    } else if is_setting(value) {
        return false;
    }
    let is_qualified =
        |pair: &[String]| is_in(CREDENTIAL_QUALIFIERS, &pair[0]) && is_in("key keys token tokens", &pair[1]);
    let has_ending = |(ending, ordinary): &(&str, &str)| match last.strip_suffix(ending) {
        Some("") => looks_random(value) || before.last().is_none_or(|word| !is_in(ordinary, word)),
        Some(joined) => !is_in(ordinary, joined),
        None => false,
    };
    before.iter().any(is_certain)
        || words.windows(2).any(is_qualified)
        || is_in(LAST_WORDS, last)
        || AMBIGUOUS_ENDINGS.iter().any(has_ending)
}

/// Whether some value under this name would be a credential.
pub(crate) fn may_be_credential(name: &str) -> bool {
    is_credential(name, "0123456789abcdef01234567")
}

/// Whether a value is a small number, or a special token of a model such as `<think>`.
fn is_setting(value: &str) -> bool {
    value.len() <= 3 && value.parse::<f64>().is_ok() || value.starts_with('<') && value.ends_with('>')
}

/// Whether a value has a long run of letters and digits, as generated keys do.
fn looks_random(value: &str) -> bool {
    value.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| run.len() >= 20 && run.contains(char::is_numeric))
}

/// Whether a value only switches something on or off.
pub(crate) fn is_truth_value(value: &str) -> bool {
    "0 1 true false yes no on off none null".split(' ').any(|word| word.eq_ignore_ascii_case(value))
}

/// The words of a name in snake, kebab or camel case, in lower case and without digits.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for c in name.chars() {
        if previous.is_ascii_lowercase() && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
        previous = c;
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}
