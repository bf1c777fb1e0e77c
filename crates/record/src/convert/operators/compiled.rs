//! What each line of Inductor's generated code was compiled from: the model's stack, and the operators that it fuses.

use std::collections::BTreeMap;

use gpuscope_wire::operators::CompiledLineText;
use gpuscope_wire::stacks::Frame;
use rustc_hash::FxHashMap;

use crate::convert::source_lines::read_source;

/// One frame of the model's stack when it was compiled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TracedFrame {
    pub file: String,
    pub line: u32,
    pub function: String,
    pub text: String,
}

impl TracedFrame {
    pub fn to_frame(&self) -> Frame {
        Frame::Python { function: self.function.clone(), file: self.file.clone(), line: self.line }
    }
}

/// Parses a traceback into its frames, outermost first.
fn parse_traceback(traceback: &str) -> Vec<TracedFrame> {
    let mut frames: Vec<TracedFrame> = Vec::new();
    for line in traceback.lines().map(str::trim) {
        let header = || {
            let (file, rest) = line.strip_prefix("File \"")?.rsplit_once("\", line ")?;
            let (number, function) = rest.split_once(", in ")?;
            Some(TracedFrame {
                file: file.into(),
                line: number.parse().ok()?,
                function: function.into(),
                text: String::new(),
            })
        };
        match header() {
            Some(frame) => frames.push(frame),
            None => frames
                .last_mut()
                .filter(|frame| frame.text.is_empty())
                .into_iter()
                .for_each(|frame| frame.text = line.into()),
        }
    }
    frames
}

/// A line of generated code that calls a kernel.
#[derive(Default)]
struct KernelCall {
    /// The operator that the line calls, such as `mm`. It is empty for a generated kernel.
    operator: String,
    aten: Vec<String>,
    occurrence: (usize, usize),
}

/// What a line of generated code stands for.
#[derive(Default)]
pub struct CompiledSource<'c> {
    pub frames: &'c [TracedFrame],
    /// The library operator that the line calls, if any.
    pub operator: &'c str,
    pub fused: &'c [String],
    /// The line's index among the file's equal calls from the same frames, and their number.
    pub occurrence: (usize, usize),
}

#[derive(Default)]
struct CompiledFile {
    /// The stack that holds from each of these lines on.
    stacks: BTreeMap<u32, Vec<TracedFrame>>,
    calls: Option<FxHashMap<u32, KernelCall>>,
}

impl CompiledFile {
    fn frames_at(&self, line: u32) -> &[TracedFrame] {
        self.stacks.range(..=line).next_back().map_or(&[], |(_, frames)| frames)
    }

    /// Finds the calls of kernels, each below a comment that ends in `Original ATen: [aten.add, aten.mul]`.
    fn find_calls(&self, code: &str) -> FxHashMap<u32, KernelCall> {
        let (mut calls, mut aten) = (Vec::new(), Vec::new());
        let mut counts = FxHashMap::<_, usize>::default();
        let is_before_calls =
            |(_, text): &(u32, &str)| !text.starts_with("def call(") && !text.starts_with("def partition_");
        for (line, text) in (1..).zip(code.lines().map(str::trim)).skip_while(is_before_calls) {
            if text.starts_with('#') {
                if let Some((_, list)) = text.split_once("Original ATen: [") {
                    aten = list
                        .trim_end_matches(']')
                        .split(", ")
                        .filter(|name| !name.is_empty())
                        .map(String::from)
                        .collect();
                }
                continue;
            }
            let callee = text.split('(').next().and_then(|start| start.rsplit(' ').next()).unwrap_or_default();
            let library = callee.strip_prefix("extern_kernels.").or(callee.strip_prefix("torch.ops."));
            if let Some(operator) = library.or(callee.ends_with(".run").then_some("")) {
                let count = counts.entry((self.frames_at(line), operator)).or_default();
                calls.push((line, operator, std::mem::take(&mut aten), *count));
                *count += 1;
            }
        }
        let complete = |(line, operator, aten, index): (u32, &str, _, _)| {
            let occurrence = (index, counts[&(self.frames_at(line), operator)]);
            (line, KernelCall { operator: operator.into(), aten, occurrence })
        };
        calls.into_iter().map(complete).collect()
    }
}

/// The files that Inductor has generated for one process.
#[derive(Default)]
pub struct CompiledCode(FxHashMap<String, CompiledFile>);

impl CompiledCode {
    pub fn add_line(&mut self, line: u32, CompiledLineText { file, traceback }: CompiledLineText) {
        let file = self.0.entry(file).or_default();
        file.stacks.insert(line, parse_traceback(&traceback));
        file.calls = None;
    }

    /// Reads a file, unless that has been done since its lines came.
    pub fn read(&mut self, path: &str) {
        let file = self.0.entry(path.to_owned()).or_default();
        if file.calls.is_none() {
            file.calls = Some(file.find_calls(&read_source(path).unwrap_or_default()));
        }
    }

    pub fn source(&self, file: &str, line: u32) -> CompiledSource<'_> {
        let Some(file) = self.0.get(file) else { return CompiledSource::default() };
        let frames = file.frames_at(line);
        match file.calls.as_ref().and_then(|calls| calls.get(&line)) {
            Some(KernelCall { operator, aten, occurrence }) => {
                CompiledSource { frames, operator, fused: aten, occurrence: *occurrence }
            }
            None => CompiledSource { frames, ..CompiledSource::default() },
        }
    }
}
