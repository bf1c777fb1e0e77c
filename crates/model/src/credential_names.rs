//! Which names of flags, variables, headers and JSON keys stand for a credential.

/// A word that ends like this marks a credential, wherever it is in the name.
const CERTAIN_ENDINGS: &str = "password passwords passwd passphrase secret secrets credential credentials apikey apikeys \
                               accesskey secretkey privatekey apitoken authtoken accesstoken authorization webhook";

/// These mark one when `key`, `token` or their plural follows.
const CREDENTIAL_QUALIFIERS: &str = "api access auth hf hub private license session bearer refresh wandb github";

/// These mark one only as the last word, as `--key-dim` and `--token-budget` are ordinary.
const LAST_WORDS: &str = "key token pass pwd pw auth creds cookie bearer jwt pat hftoken authkey appkey";

/// A name that ends in one of these tells about a credential, and does not hold it.
const DESCRIPTIONS: &str = "file path dir folder name env var stdin len length size type mode method url ttl timeout";

/// Before `key`, `token` or `pass`, these make it a term of models, data or compilers.
const ORDINARY_QUALIFIERS: &str = "eos bos eot eod pad unk sep cls mask stop start end special max min per num first \
    last next new image video audio prefix suffix input output label text prompt question answer response content \
    target source column field json sort group cache partition primary metric reward data dataset state model message \
    messages chat template public forward backward single multi one two second fusion";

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
    let is_qualified =
        |pair: &[String]| is_in(CREDENTIAL_QUALIFIERS, &pair[0]) && is_in("key keys token tokens", &pair[1]);
    words.iter().any(is_certain)
        || words.windows(2).any(is_qualified)
        || is_in(LAST_WORDS, last) && before.last().is_none_or(|word| !is_in(ORDINARY_QUALIFIERS, word))
}

/// Whether a value only switches something on or off.
pub(crate) fn is_truth_value(value: &str) -> bool {
    "0 1 true false yes no on off none null".split(' ').any(|word| word.eq_ignore_ascii_case(value))
}

/// The words of a name in snake, kebab or camel case, in lower case and without digits.
fn words_of(name: &str) -> Vec<String> {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for c in name.chars() {
        if previous.is_ascii_lowercase() && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
        previous = c;
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}
