//! Parses the values of the flags of `profile`, `launch` and `start`.

use std::ffi::OsString;
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser};
use gpuscope_engine::{Backtraces, CaptureRangeEnd, CaptureTrigger, SampledDevices};

/// Returns a parser that accepts all these values. Only the first list is shown in the help.
pub fn one_of(shown: &[&'static str], hidden: &[&[&'static str]]) -> PossibleValuesParser {
    let hidden = hidden.concat().into_iter().map(|value| PossibleValue::new(value).hide(true));
    PossibleValuesParser::new(shown.iter().map(|value| PossibleValue::new(*value)).chain(hidden))
}

/// Returns a warning for each of the unsupported values that the flag was given.
pub fn unsupported(flag: &str, given: &[String], unsupported: &[&str]) -> Vec<String> {
    let asked = unsupported.iter().filter(|value| given.iter().any(|given| given == *value));
    asked.map(|value| crate::ignored::warning(&format!("{flag} {value}"))).collect()
}

/// The value of `--gpu-metrics-devices`. It is `None` for no GPU.
#[derive(Clone, Debug)]
pub struct GpuList(pub Option<SampledDevices>);

pub fn devices(text: &str) -> Result<GpuList, String> {
    Ok(GpuList(match text {
        "none" => None,
        "all" | "cuda-visible" => Some(SampledDevices::All),
        "used" => Some(SampledDevices::Used),
        _ => Some(SampledDevices::Numbers(
            (text.split(',').map(str::parse).collect::<Result<_, _>>())
                .map_err(|_| "use all, used, none, or numbers as in 0,2; `nvidia-smi -L` lists the GPUs")?,
        )),
    }))
}

/// Parses the value of `--cudabacktrace`.
pub fn backtraces(text: &str) -> Result<Backtraces, String> {
    let mut wanted = Backtraces::default();
    for part in text.split(',').filter(|part| *part != "none") {
        let (kind, threshold) = part.split_once(':').unwrap_or((part, "0"));
        let threshold = Some(threshold.parse().map_err(|_| "a threshold is a number of nanoseconds")?);
        let Backtraces { kernel, memory, sync, other, native, .. } = &mut wanted;
        match kind {
            "all" => [*kernel, *memory, *sync, *other] = [threshold; 4],
            "kernel" => *kernel = threshold,
            "memory" => *memory = threshold,
            "sync" => *sync = threshold,
            "other" => *other = threshold,
            _ => return Err("use all, kernel, memory, sync, other or none".to_owned()),
        }
        *native = true;
    }
    Ok(wanted)
}

/// Parses the value of `--capture-range-end`. nsys's modes for when each window's file is written are all the same
/// here, as the windows go into one file while they are recorded.
pub fn range_end(text: &str) -> Result<CaptureRangeEnd, String> {
    let without_mode = [":defer", ":sync", ":async"].into_iter().find_map(|mode| text.strip_suffix(mode));
    let text = without_mode.filter(|rest| rest.starts_with("repeat")).unwrap_or(text);
    let count = |count: &str| count.parse().ok().filter(|count| *count > 0).ok_or("the count must be 1 or more");
    let (max_windows, shuts_down) = match text.split_once(':') {
        None if matches!(text, "none" | "stop") => (Some(1), false),
        None if text == "stop-shutdown" => (Some(1), true),
        None if text == "repeat" => (None, false),
        Some(("repeat", windows)) => (Some(count(windows)?), false),
        Some(("repeat-shutdown", windows)) => (Some(count(windows)?), true),
        _ => return Err("use none, stop, stop-shutdown, repeat, repeat:N or repeat-shutdown:N".to_owned()),
    };
    Ok(CaptureRangeEnd { ignored: text == "none", max_windows, shuts_down })
}

/// Parses `RANGE`, `RANGE@DOMAIN` or `RANGE@*`, in which `\@` stands for an `@` in a name.
pub fn nvtx_range(text: &str) -> Result<CaptureTrigger, String> {
    let separator = text.match_indices('@').map(|(at, _)| at).find(|at| !text[..*at].ends_with('\\'));
    let (range, domain) = separator.map_or((text, ""), |at| (&text[..at], &text[at + 1..]));
    if range.is_empty() {
        return Err("name a range".to_owned());
    }
    let unescape = |name: &str| name.replace("\\@", "@");
    Ok(CaptureTrigger::NvtxRange { text: unescape(range), domain: (domain != "*").then(|| unescape(domain)) })
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("use a number of seconds".into())
}

/// The value of `--kill`: a signal's number, or `None` to leave the program running.
#[derive(Clone, Copy, Debug)]
pub struct KillSignal(pub Option<i32>);

pub fn kill(text: &str) -> Result<KillSignal, String> {
    match text.to_ascii_lowercase().as_str() {
        "none" | "0" => Ok(KillSignal(None)),
        name => gpuscope_engine::signal_number(name)
            .map(|signal| KillSignal(Some(signal)))
            .ok_or("use none, a name such as sigterm, or a signal number".to_owned()),
    }
}

/// The environment variables of one `-e`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variables(pub Vec<(OsString, OsString)>);

/// Parses the value of `-e`. A part with no `=` belongs to the value before it, as in `CUDA_VISIBLE_DEVICES=0,1`.
pub fn variables(text: &str) -> Result<Variables, String> {
    let mut variables: Vec<(OsString, OsString)> = Vec::new();
    for part in text.split(',') {
        match (part.split_once('='), variables.last_mut()) {
            (Some((name, value)), _) if !name.is_empty() => variables.push((name.into(), value.into())),
            (_, Some((_, value))) => value.push(format!(",{part}")),
            _ => return Err("use NAME=VALUE".to_owned()),
        }
    }
    Ok(Variables(variables))
}

/// The value of `--cuda-graph-trace`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GraphTrace {
    pub whole_graphs: bool,
    /// Whether the NVTX ranges of graphs that are built before the recording starts were asked for.
    pub nvtx_precapture: bool,
}

/// Parses `node` or `graph`, which nsys's modifiers may follow in any order.
pub fn graph_trace(text: &str) -> Result<GraphTrace, String> {
    const MODIFIERS: [&str; 4] = ["host-only", "host-and-device", "nvtx-live", "nvtx-precapture"];
    let parts = Vec::from_iter(text.split(':'));
    if !matches!(parts[0], "node" | "graph") {
        return Err("use node or graph".to_owned());
    } else if !parts[1..].iter().all(|part| MODIFIERS.contains(part)) {
        return Err(format!("after a colon, use {}", MODIFIERS.join(", ")));
    }
    Ok(GraphTrace { whole_graphs: parts[0] == "graph", nvtx_precapture: parts.contains(&"nvtx-precapture") })
}

/// Parses `--gpu-metrics-frequency`, as in `20000` or `20k`. Of a list with one rate for each GPU, the highest counts.
pub fn metrics_frequency(list: &str) -> Result<u32, String> {
    let hertz = |text: &str| {
        let scaled =
            [('k', 1e3), ('M', 1e6)].into_iter().find_map(|(end, scale)| Some((text.strip_suffix(end)?, scale)));
        let (number, scale) = scaled.unwrap_or((text, 1.0));
        let hertz = Some(number.parse::<f64>().ok()? * scale).filter(|hertz| (10.0..=200_000.0).contains(hertz))?;
        Some(hertz.round() as u32)
    };
    let highest = list.split(',').try_fold(0, |highest, text| Some(hertz(text)?.max(highest)));
    highest.ok_or("use a rate from 10 to 200000, or as in 20k".to_owned())
}

/// Parses nsys's list of what to trace of PyTorch, and returns whether it asks for anything.
pub fn pytorch(list: &str) -> Result<bool, String> {
    const VALUES: [&str; 5] =
        ["autograd-nvtx", "autograd-shapes-nvtx", "functions-trace", "functions-trace-shapes", "none"];
    match list.split(',').all(|value| VALUES.contains(&value)) {
        true => Ok(list.split(',').any(|value| value != "none")),
        false => Err(format!("expected a list of {}", VALUES.join(", "))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comma_inside_a_value_stays_there() {
        let expected = vec![("CUDA_VISIBLE_DEVICES".into(), "0,1".into()), ("B".into(), "x=y".into())];
        assert_eq!(variables("CUDA_VISIBLE_DEVICES=0,1,B=x=y"), Ok(Variables(expected)));
        assert!(variables("lonely").is_err());
    }

    #[test]
    fn the_values_of_nsys_2026_are_understood() {
        let windows = |text| range_end(text).map(|end| (end.max_windows, end.shuts_down));
        assert_eq!(windows("repeat:async"), Ok((None, false)));
        assert_eq!(windows("repeat-shutdown:3:sync"), Ok((Some(3), true)));
        assert!(windows("stop:defer").is_err() && windows("repeat-shutdown:sync").is_err());

        let node = GraphTrace { whole_graphs: false, nvtx_precapture: true };
        assert_eq!(graph_trace("node:nvtx-precapture:host-only"), Ok(node));
        assert!(graph_trace("graph:host-and-device").unwrap().whole_graphs && graph_trace("node:host").is_err());

        assert_eq!(["100", "0.1M", "2k,50k,10"].map(metrics_frequency), [100, 100_000, 50_000].map(Ok));
        assert!(["9", "1M", "", "10,", "NaN"].into_iter().all(|text| metrics_frequency(text).is_err()));
    }

    #[test]
    fn a_range_may_name_its_domain() {
        let range = |text: &str, domain: Option<&str>| {
            Ok(CaptureTrigger::NvtxRange { text: text.into(), domain: domain.map(Into::into) })
        };
        assert_eq!(nvtx_range("step"), range("step", Some("")));
        assert_eq!(nvtx_range("step@*"), range("step", None));
        assert_eq!(nvtx_range(r"a\@b@loader"), range("a@b", Some("loader")));
    }
}
