//! Expands the pattern of a report's name, and creates the file without harming another.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::publish::{ExistingFile, OldFile, folder_of, with_alternatives};
use super::report_file::ReportFile;
use crate::launch::inherited;
use crate::{Destination, Error, PostActions, Result, RunOptions};

/// How often to try making a file whose folder the program is removing at that moment.
const CREATE_ATTEMPTS: usize = 5;

/// One part of a name's pattern.
#[derive(Debug, PartialEq, Eq)]
enum NamePart {
    Text(Vec<u8>),
    Pid,
    FreeNumber,
}

/// A checked destination, from which the report is created once the program has a pid.
#[derive(Debug)]
pub struct OutputPlan {
    parts: Vec<NamePart>,
    overwrite: bool,
    /// The file that had the name before the run. One that takes the name later is another run's, and is kept.
    old: Option<OldFile>,
    /// The files that the program is given, with links resolved. They matter only if anything may be replaced.
    pub inputs: Vec<PathBuf>,
    pub post_actions: PostActions,
}

/// A report that has just been created.
pub struct CreatedReport {
    pub file: ReportFile,
    /// The name that was asked for, if another file has it.
    pub taken: Option<PathBuf>,
    pub has_replaced: bool,
}

impl OutputPlan {
    /// Checks a destination for every fault that can be known before the program has a pid.
    pub fn plan(destination: &Destination, options: &RunOptions) -> Result<Self> {
        let parts = parse(&destination.name, |name| options.variable(name))?;
        let inputs = if destination.overwrite { inputs_of(options) } else { Vec::new() };
        let mut output = Self {
            parts,
            overwrite: destination.overwrite,
            old: None,
            inputs,
            post_actions: destination.post_actions.clone(),
        };
        let path = output.name(0, 1);
        let unwritable = |cause| Error::Output { path: path.clone(), cause };
        if !output.has(&NamePart::Pid) && !output.has(&NamePart::FreeNumber) {
            if !output.overwrite && path.symlink_metadata().is_ok() {
                return Err(Error::OutputExists(path));
            }
            match ExistingFile::of(&path).map_err(unwritable)? {
                ExistingFile::Foreign => return Err(Error::OutputForeign(path)),
                ExistingFile::Replaceable(_) if path.canonicalize().is_ok_and(|path| output.inputs.contains(&path)) => {
                    return Err(Error::OutputIsInput(path));
                }
                existing => output.old = existing.replaceable(),
            }
        }
        let folder = folder_of(&path).ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."));
        tempfile::tempfile_in(folder).map_err(unwritable)?;
        Ok(output)
    }

    /// Creates the file. If another file has the name and may not be replaced, the name gets a number.
    pub fn create(mut self, pid: u32) -> io::Result<CreatedReport> {
        let wanted = self.name(pid, 1);
        let is_numbered = self.has(&NamePart::FreeNumber);
        if self.overwrite && self.has(&NamePart::Pid) && !is_numbered {
            self.old = ExistingFile::of(&wanted).ok().and_then(ExistingFile::replaceable);
        }
        let attempt = || {
            if is_numbered {
                let free = (1..).map(|number| self.name(pid, number)).filter(|path| path.symlink_metadata().is_err());
                ReportFile::create(free, None)
            } else {
                ReportFile::create(with_alternatives(&wanted), self.old.as_ref())
            }
        };
        let (file, has_replaced) = (1..CREATE_ATTEMPTS).fold(attempt(), |created, _| match created {
            Err(error) if error.kind() == ErrorKind::NotFound => attempt(),
            created => created,
        })?;
        let taken = (!is_numbered && file.first_name() != wanted).then_some(wanted);
        Ok(CreatedReport { file, taken, has_replaced })
    }

    fn has(&self, part: &NamePart) -> bool {
        self.parts.contains(part)
    }

    fn name(&self, pid: u32, number: u32) -> PathBuf {
        let name = fill(&self.parts, pid, number);
        let extension = format!(".{}", gpuscope_format::EXTENSION);
        let known = [extension.as_str(), ".nsys-rep", ".qdrep", ".ncu-rep", ".ncu-repz"];
        let stem = known.iter().find_map(|extension| name.strip_suffix(extension.as_bytes())).unwrap_or(&name);
        OsString::from_vec([stem, extension.as_bytes()].concat()).into()
    }
}

/// Expands the pattern of a session name. It is needed before the program starts, so `%p` is our own pid.
pub fn expand(pattern: &OsStr, options: &RunOptions) -> Result<String> {
    let name = fill(&parse(pattern, |name| options.variable(name))?, std::process::id(), 1);
    Ok(String::from_utf8_lossy(&name).into_owned())
}

fn fill(parts: &[NamePart], pid: u32, number: u32) -> Vec<u8> {
    let text = |part: &NamePart| match part {
        NamePart::Text(text) => text.clone(),
        NamePart::Pid => pid.to_string().into_bytes(),
        NamePart::FreeNumber => number.to_string().into_bytes(),
    };
    parts.iter().flat_map(text).collect()
}

fn parse(pattern: &OsStr, variable: impl Fn(&OsStr) -> Option<OsString>) -> Result<Vec<NamePart>> {
    let mut parts = Vec::new();
    let mut rest = pattern.as_bytes();
    loop {
        let (part, after) = match rest {
            [] => break,
            [b'%', b'p', after @ ..] => (NamePart::Pid, after),
            [b'%', b'n' | b'i', after @ ..] => (NamePart::FreeNumber, after),
            [b'%', b'h', after @ ..] => {
                (NamePart::Text(nix::unistd::gethostname().unwrap_or_default().into_vec()), after)
            }
            [b'%', b'q', after @ ..] => {
                let braced = after.strip_prefix(b"{").ok_or(Error::OutputPattern)?;
                let end = braced.iter().position(|byte| *byte == b'}').ok_or(Error::OutputPattern)?;
                let value = variable(OsStr::from_bytes(&braced[..end])).unwrap_or_default();
                (NamePart::Text(value.into_vec()), &braced[end + 1..])
            }
            [b'%', b'%', after @ ..] => (NamePart::Text(vec![b'%']), after),
            [byte, after @ ..] => (NamePart::Text(vec![*byte]), after),
        };
        parts.push(part);
        rest = after;
    }
    if pattern.is_empty() || pattern.as_bytes().ends_with(b"/") {
        parts.extend([NamePart::Text(b"report".to_vec()), NamePart::FreeNumber]);
    }
    Ok(parts)
}

/// Returns the files that the program is given: in a word of its command line, in a variable of `-e`, or as an open
/// descriptor.
fn inputs_of(options: &RunOptions) -> Vec<PathBuf> {
    let words = [&options.program].into_iter().chain(&options.arguments).map(|word| word.as_bytes());
    let values = words.flat_map(|word| word.splitn(2, |byte| *byte == b'=').skip(1).chain([word]));
    let named = values.map(|value| PathBuf::from(OsStr::from_bytes(value)));
    let variables = options.environment.iter().map(|(_, value)| value.into());
    let paths = named.chain(variables).chain(inherited::descriptor_paths());
    paths.filter_map(|path| path.canonicalize().ok()).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn name(pattern: &str) -> Result<PathBuf> {
        let parts = parse(pattern.as_ref(), |name| (name == "RANK").then(|| "3%p".into()))?;
        Ok(OutputPlan { parts, overwrite: false, old: None, inputs: Vec::new(), post_actions: PostActions::default() }
            .name(42, 1))
    }

    #[test]
    fn patterns_expand_once_and_the_extension_is_ours() {
        assert_eq!(name("p_%p_%q{RANK}_%q{UNSET}100%%").unwrap(), Path::new("p_42_3%p_100%.gsrep"));
        assert_eq!(name("run.v1").unwrap(), Path::new("run.v1.gsrep"));
        assert_eq!(name("x.nsys-rep").unwrap(), Path::new("x.gsrep"));
        assert_eq!(name("x.gsrep").unwrap(), Path::new("x.gsrep"));
        assert_eq!(name("out/").unwrap(), Path::new("out/report1.gsrep"));
        assert!(matches!(name("x%q{RANK"), Err(Error::OutputPattern)));
    }

    #[test]
    fn a_name_that_was_taken_meanwhile_is_not_overwritten() {
        let folder = tempfile::tempdir().unwrap();
        let output = OutputPlan::plan(
            &Destination { name: folder.path().join("x").into(), ..Default::default() },
            &RunOptions::default(),
        )
        .unwrap();
        fs::write(folder.path().join("x.gsrep"), "theirs").unwrap();
        assert_eq!(output.create(1).unwrap().file.path(), folder.path().join("x.1.gsrep"));
        assert_eq!(fs::read(folder.path().join("x.gsrep")).unwrap(), b"theirs");
    }
}
