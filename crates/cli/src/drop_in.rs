//! Translates the command lines of `nsys` and `ncu`, when gpuscope is called through a link of that name.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The names of the NVIDIA tools that gpuscope can stand in for.
pub const TOOLS: [&str; 2] = ["nsys", "ncu"];

/// Returns the gpuscope command line that is equivalent to one of `nsys` or `ncu`. Any other is returned unchanged.
pub fn translate(args: Vec<OsString>) -> Vec<OsString> {
    let Some((program, rest)) = args.split_first() else { return args };
    let tool = Path::new(program).file_name().and_then(OsStr::to_str).filter(|name| TOOLS.contains(name));
    let Some(tool) = tool else { return args };
    let first = rest.first().and_then(|arg| arg.to_str());
    let has_flag =
        |flags: [&str; 2]| rest.iter().any(|arg| flags.iter().any(|flag| arg.as_bytes().starts_with(flag.as_bytes())));
    let reports = || rest[1..].iter().map(|arg| resolve_report_path(arg)).collect();
    let (command, rest): (&[&str], Vec<OsString>) = match (tool, first) {
        (_, Some("--version" | "-v")) => (&["--version"], Vec::new()),
        ("ncu", _) => (&["kernels", "--raw-text"], rest.to_vec()),
        (_, Some("stats")) => (&["stats", "--raw-text"], reports()),
        (_, Some("analyze")) if has_flag(["-r", "--rule"]) => (&["analyze", "--raw-text"], reports()),
        (_, Some("analyze")) => (&["analyze", "--raw-text", "--rule=all"], reports()),
        (_, Some("export")) if has_flag(["-t", "--type"]) => (&["export"], reports()),
        (_, Some("export")) => (&["export", "--type=sqlite"], reports()),
        (_, Some("status")) => (&["doctor"], Vec::new()),
        _ => (&[], rest.to_vec()),
    };
    ["gpuscope"].iter().chain(command).map(OsString::from).chain(rest).collect()
}

/// Replaces `X.nsys-rep` with the `X.gsrep` that `-o X` wrote, unless nsys has written a newer `X.nsys-rep`.
fn resolve_report_path(arg: &OsStr) -> OsString {
    let nsys_path = Path::new(arg);
    let gsrep_path = Path::new(arg).with_extension("gsrep");
    let is_report = nsys_path.extension().is_some_and(|end| ["nsys-rep", "qdrep"].map(OsStr::new).contains(&end));
    let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    if is_report && modified(&gsrep_path) > modified(nsys_path) { gsrep_path.into() } else { arg.to_owned() }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_migration_table_says_which_flags_are_known() {
        let cli = crate::Cli::command();
        let page = include_str!("../../../docs/migration.md");
        let rows = Vec::from_iter(
            page.split_once("| Command |").unwrap().1.lines().skip(2).take_while(|line| !line.is_empty()),
        );
        assert!(rows.len() > 10);
        for row in rows {
            let [_, tool, status, flags, _] = Vec::from_iter(row.split('|').map(str::trim))[..] else {
                panic!("{row}")
            };
            let command =
                cli.find_subcommand(tool.trim_matches('`').strip_prefix("nsys ").unwrap_or("kernels")).unwrap();
            for flag in flags.split(' ').map(|flag| &flag.trim_matches('`')[2..]) {
                let has_name = |arg: &&clap::Arg| {
                    arg.get_long() == Some(flag) || arg.get_all_aliases().unwrap_or_default().contains(&flag)
                };
                let found = command.get_arguments().find(has_name);
                assert_eq!(found.is_none(), status == "Refused", "{tool} --{flag}");
                assert!(status != "Ignored" || found.is_some_and(clap::Arg::is_hide_set), "{tool} --{flag}");
            }
        }
    }
}
