//! Parses boolean flags in every spelling that nsys and ncu accept: `-f`, `-f true`, `--force-overwrite=yes`.

use std::ffi::{OsStr, OsString};

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, Command};

/// Adds the `switch = DEFAULT` attribute to clap's arguments, for boolean flags whose value is optional.
pub trait Switch {
    /// Makes the flag take an optional boolean value.
    fn switch(self, default: bool) -> Self;
}

impl Switch for Arg {
    fn switch(self, default: bool) -> Self {
        self.action(ArgAction::Set)
            .value_parser(BoolishValueParser::new())
            .value_name("BOOL")
            .hide_possible_values(true)
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .default_value(if default { "true" } else { "false" })
            .hide_default_value(!default)
    }
}

/// Rewrites `-f true` as `-f=true`. Otherwise clap would take the file or program after a bare `-f` for its value.
pub fn attach_values(cli: &Command, words: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut words = words.into_iter().peekable();
    let mut attached: Vec<OsString> = words.by_ref().take(2).collect();
    if let Some(command) = attached.get(1).and_then(|name| cli.find_subcommand(name)) {
        let runs_program = command.get_positionals().any(Arg::is_trailing_var_arg_set);
        while let Some(mut word) = words.next_if(|word| word != "--" && (is_flag(word) || !runs_program)) {
            let flag = find_flag(command, &word);
            let is_switch = flag.is_some_and(Arg::is_require_equals_set);
            if let Some(value) = words.next_if(|next| is_switch && flag.is_some_and(|flag| is_value_of(flag, next))) {
                word.extend([OsStr::new("="), &value]);
            }
            attached.push(word);
            attached.extend(words.next_if(|_| !is_switch && flag.is_some_and(|flag| flag.get_action().takes_values())));
        }
    }
    attached.extend(words);
    attached
}

fn is_flag(word: &OsStr) -> bool {
    word.as_encoded_bytes().starts_with(b"-")
}

/// Returns whether `word` is a valid value for a flag whose value is optional.
fn is_value_of(flag: &Arg, word: &OsStr) -> bool {
    if flag.get_value_names().is_some_and(|names| names == ["BOOL"]) {
        return is_boolean(word);
    }
    let parser =
        Command::new("").no_binary_name(true).arg(Arg::new("value").value_parser(flag.get_value_parser().clone()));
    parser.try_get_matches_from([word]).is_ok() && !is_flag(word)
}

fn is_boolean(word: &OsStr) -> bool {
    ["true", "yes", "on", "1", "false", "no", "off", "0"].iter().any(|value| word.eq_ignore_ascii_case(value))
}

fn find_flag<'a>(command: &'a Command, word: &OsStr) -> Option<&'a Arg> {
    command.get_arguments().find(|flag| {
        let long = flag.get_long().into_iter().chain(flag.get_all_aliases().into_iter().flatten());
        let mut spellings = long.map(|name| format!("--{name}")).chain(flag.get_short().map(|name| format!("-{name}")));
        spellings.any(|spelling| *word == *spelling)
    })
}
