//! Accepts the flags of nsys and ncu that gpuscope does not support. Each gives one warning, so that a pasted command
//! still runs.

use std::marker::PhantomData;

use clap::{Arg, ArgAction, ArgMatches, Command};

/// These values turn a feature off, so they need no warning.
const OFF_VALUES: [&str; 5] = ["none", "false", "no", "off", "0"];

/// Lists the unsupported flags of one command.
pub trait UnsupportedFlags {
    const WITH_VALUE: &[&str];
    /// The flags that have a short form and take a value.
    const WITH_SHORT_FORM: &[(char, &str)];
    const WITHOUT_VALUE: &[&str];
}

/// The unsupported flags that the user gave, apart from those whose value turns a feature off.
#[derive(Debug)]
pub struct IgnoredFlags<U>(Vec<&'static str>, PhantomData<U>);

impl<U> IgnoredFlags<U> {
    pub fn flags(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|flag| format!("--{flag}"))
    }
}

/// Returns the warning for an unsupported flag.
pub fn warning(flag: &str) -> String {
    format!("{flag} is not supported, and is ignored")
}

fn flags_with_value<U: UnsupportedFlags>() -> impl Iterator<Item = (Option<char>, &'static str)> {
    let short = U::WITH_SHORT_FORM.iter().map(|(short, long)| (Some(*short), *long));
    short.chain(U::WITH_VALUE.iter().map(|long| (None, *long)))
}

impl<U: UnsupportedFlags> clap::Args for IgnoredFlags<U> {
    fn augment_args(command: Command) -> Command {
        let flag = |long: &'static str| Arg::new(long).long(long).hide(true);
        command
            .args(flags_with_value::<U>().map(|(short, long)| flag(long).short(short).action(ArgAction::Append)))
            .args(U::WITHOUT_VALUE.iter().map(|long| flag(long).action(ArgAction::SetTrue)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<U: UnsupportedFlags> clap::FromArgMatches for IgnoredFlags<U> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let is_on = |name: &&str| {
            matches.get_many::<String>(name).into_iter().flatten().any(|value| !OFF_VALUES.contains(&value.as_str()))
        };
        let without_value = U::WITHOUT_VALUE.iter().copied().filter(|name| matches.get_flag(name));
        Ok(Self(
            flags_with_value::<U>().map(|(_, long)| long).filter(is_on).chain(without_value).collect(),
            PhantomData,
        ))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|ignored| *self = ignored)
    }
}
