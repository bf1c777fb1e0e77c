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

/// A node of the graph that a file was generated from.
struct Node {
    name: String,
    /// Such as `aten.mm.default`.
    operator: String,
    frames: Vec<TracedFrame>,
}

/// A line that calls a kernel, with what the comments on it say.
struct CallLine<'c> {
    line: u32,
    /// As in [`KernelCall`].
    operator: &'c str,
    aten: Vec<String>,
    /// The name of the last node that the kernel computes, if it is known.
    node: Option<&'c str>,
}

/// Finds the calls of kernels. Each is below a comment such as `Source Nodes: [add, mm_1], Original ATen: [aten.add, aten.mm]`,
/// and the definition of a generated kernel is below a comment that lists its nodes.
fn call_lines(code: &str) -> Vec<CallLine<'_>> {
    let (mut calls, mut kernel_nodes) = (Vec::new(), FxHashMap::default());
    let (mut comment, mut last_node, mut is_in_function) = ("", None, false);
    for (line, text) in (1..).zip(code.lines().map(str::trim)) {
        is_in_function |= text.starts_with("def call(") || text.starts_with("def partition_");
        if let Some(node) = text.strip_prefix("#   %").filter(|node| node.contains("= call_function[")) {
            last_node = node.split(' ').next();
        } else if text.starts_with('#') {
            comment = if text.contains("Original ATen: [") { text } else { comment };
        } else if let Some((kernel, _)) = text.split_once(" = async_compile.") {
            kernel_nodes.extend(last_node.take().map(|node| (kernel, node)));
            comment = "";
        } else if is_in_function {
            let callee = text.split('(').next().and_then(|start| start.rsplit(' ').next()).unwrap_or_default();
            let library = callee.strip_prefix("extern_kernels.").or(callee.strip_prefix("torch.ops."));
            let Some(operator) = library.or(callee.ends_with(".run").then_some("")) else { continue };
            let comment = std::mem::take(&mut comment);
            let list = |label: &str| {
                let names = comment.split_once(label).and_then(|(_, rest)| rest.split(']').next());
                names.unwrap_or_default().split(", ").filter(|name| !name.is_empty())
            };
            let node = match callee.strip_suffix(".run") {
                Some(kernel) => kernel_nodes.get(kernel).copied(),
                None => list("Source Nodes: [").last(),
            };
            calls.push(CallLine { line, operator, aten: list("Original ATen: [").map(String::from).collect(), node });
        }
    }
    calls
}

#[derive(Default)]
struct CompiledFile {
    /// The stack that holds from each of these lines on.
    stacks: BTreeMap<u32, Vec<TracedFrame>>,
    nodes: Vec<Node>,
    calls: Option<FxHashMap<u32, KernelCall>>,
}

impl CompiledFile {
    fn frames_at(&self, line: u32) -> &[TracedFrame] {
        self.stacks.range(..=line).next_back().map_or(&[], |(_, frames)| frames)
    }

    /// Gives calls the stacks of their nodes. A forward pass's comments have Dynamo's names, which are not the graph's, so
    /// there the calls of a library operator are paired with its nodes in order.
    fn add_stacks_of_nodes(&mut self, calls: &[CallLine]) {
        let by_name = FxHashMap::from_iter(self.nodes.iter().map(|node| (node.name.as_str(), node)));
        let mut by_operator = FxHashMap::<_, Vec<_>>::default();
        calls.iter().for_each(|call| by_operator.entry(call.operator).or_default().push(call));
        for (operator, calls) in by_operator {
            let operator = operator.trim_start_matches("bias_");
            let is_call = |node: &&Node| node.operator == operator || node.operator.split('.').nth(1) == Some(operator);
            let named =
                |call: &&CallLine| by_name.get(call.node?).copied().filter(|node| operator.is_empty() || is_call(node));
            let mut nodes = Vec::from_iter(calls.iter().map(named));
            let in_order = Vec::from_iter(self.nodes.iter().filter(is_call).map(Some));
            if in_order.len() == calls.len() && nodes.iter().any(Option::is_none) {
                nodes = in_order;
            }
            let stacks = nodes.into_iter().map(|node| node.map(|node| node.frames.clone()).unwrap_or_default());
            self.stacks.extend(calls.iter().map(|call| call.line).zip(stacks));
        }
    }

    fn read(&mut self, code: &str) {
        let calls = call_lines(code);
        if !self.nodes.is_empty() {
            self.add_stacks_of_nodes(&calls);
        }
        let mut equal = FxHashMap::<_, Vec<_>>::default();
        calls
            .into_iter()
            .for_each(|call| equal.entry((self.frames_at(call.line), call.operator)).or_default().push(call));
        let numbered = equal.into_values().flat_map(|calls| {
            let count = calls.len();
            calls.into_iter().enumerate().map(move |(index, CallLine { line, operator, aten, .. })| {
                (line, KernelCall { operator: operator.into(), aten, occurrence: (index, count) })
            })
        });
        self.calls = Some(numbered.collect());
    }
}

/// The files that Inductor has generated for one process.
#[derive(Default)]
pub struct CompiledCode(FxHashMap<String, CompiledFile>);

impl CompiledCode {
    pub fn add_line(&mut self, line: u32, CompiledLineText { file, traceback, node }: CompiledLineText) {
        let (file, frames) = (self.0.entry(file).or_default(), parse_traceback(&traceback));
        match node {
            Some((name, operator)) => file.nodes.push(Node { name, operator, frames }),
            None => _ = file.stacks.insert(line, frames),
        }
        file.calls = None;
    }

    /// Reads a file, unless that has been done since its lines came.
    pub fn read(&mut self, path: &str) {
        let file = self.0.entry(path.to_owned()).or_default();
        if file.calls.is_none() {
            file.read(&read_source(path).unwrap_or_default());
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The lines that matter of a partitioned forward pass, in the form of PyTorch 2.11.
    const WRAPPER: &str = "\
# Topologically Sorted Source Nodes: [mul, tanh], Original ATen: [aten.mul, aten.tanh]
#   %addmm : Tensor \"bf16[8][1]cuda:0\" = PlaceHolder[target=addmm]
#   %mul_2 : Tensor \"bf16[8][1]cuda:0\"[num_users=1] = call_function[target=torch.ops.aten.mul.Tensor](args = ())
#   %tanh : Tensor \"bf16[8][1]cuda:0\"[num_users=1] = call_function[target=torch.ops.aten.tanh.default](args = ())
triton_poi_0 = async_compile.triton('triton_poi_0', '''
def partition_0(args):
    # Topologically Sorted Source Nodes: [x], Original ATen: [aten.t, aten.addmm]
    extern_kernels.addmm(primals_2, buf0, out=buf1)
    # Topologically Sorted Source Nodes: [mul, tanh], Original ATen: [aten.mul, aten.tanh]
    stream0 = get_raw_stream(0)
    triton_poi_0.run(buf1, 8, stream=stream0)
    extern_kernels.addmm(primals_4, buf1, out=buf2)
    triton_poi_0.run(buf2, 8, stream=stream0)
";

    #[test]
    fn the_calls_of_a_partition_get_the_lines_of_their_nodes() {
        let mut code = CompiledCode::default();
        let nodes = [
            ("addmm", "addmm.default", 5),
            ("mul_2", "mul.Tensor", 6),
            ("tanh", "tanh.default", 7),
            ("addmm_1", "addmm.default", 9),
        ];
        for (name, operator, line) in nodes {
            let traceback = format!("File \"model.py\", line {line}, in forward\ncode");
            code.add_line(
                0,
                CompiledLineText { file: "w".into(), traceback, node: Some((name.into(), format!("aten.{operator}"))) },
            );
        }
        code.0.get_mut("w").unwrap().read(WRAPPER);
        let calls = [8, 11, 12, 13].map(|line| code.source("w", line));
        assert_eq!(
            calls.each_ref().map(|call| (call.frames[0].line, call.occurrence)),
            [(5, (0, 1)), (7, (0, 2)), (9, (0, 1)), (7, (1, 2))]
        );
        assert_eq!(calls[1].fused, ["aten.mul", "aten.tanh"]);
    }
}
