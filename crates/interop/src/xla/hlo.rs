//! Reads the HLO of a program: the instructions that put work on the GPU, in the order in which they run.

use std::borrow::Cow;
use std::ops::Range;

use gpuscope_memory::Budget;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::messages::{
    Computation, DotDimensions, Frame, InstructionFields, Location, MapKey, Module, Sequence, Shape, decode, field,
    fields, text,
};
use crate::Result;
use crate::builder::push_checked;

/// Instructions that only name or pass on values.
const NO_WORK: &str = "parameter constant tuple get-tuple-element bitcast after-all add-dependency opt-barrier \
    partition-id replica-id";
const CONTROL_FLOW: [&str; 4] = ["while", "call", "conditional", "async-start"];
const MAX_NESTING: usize = 32;
const MAX_OPERANDS: usize = 64;
const MAX_FUSED: usize = 4096;
const MAX_FRAMES: usize = 256;

/// The type and sizes of an array.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Tensor {
    pub dtype: &'static str,
    pub shape: Vec<i64>,
}

/// An instruction that puts work on the GPU.
#[derive(Debug, Default)]
pub(super) struct Instruction {
    pub name: String,
    pub opcode: String,
    /// The function that a custom call runs, such as `__cublas$gemm`.
    pub target: String,
    /// The framework's name for the operation, with its scopes.
    pub op_name: String,
    pub inputs: Vec<Tensor>,
    pub output: Tensor,
    /// The opcodes inside a fusion.
    pub fused: Vec<String>,
    /// The two factors of a matrix product, as `[batch,] m, k` and `[batch,] k, n`.
    pub factors: Option<[Tensor; 2]>,
    /// The id of the innermost Python frame in [`Program::stack`], or 0.
    pub frame: u32,
    /// The file and line, in versions of XLA that have no frames.
    pub source: Option<(String, u32)>,
    /// The positions of the innermost loop around the instruction.
    pub in_loop: Option<Range<usize>>,
}

/// One compiled program.
#[derive(Debug, Default)]
pub(super) struct Program {
    /// The instructions in the order in which they run, with the body of each loop once.
    pub instructions: Vec<Instruction>,
    files: Vec<String>,
    functions: Vec<String>,
    locations: Vec<Location>,
    frames: Vec<Frame>,
}

impl Program {
    /// Reads an `HloProto`. What cannot be read of it is left out.
    pub fn parse(proto: &[u8], budget: &Budget) -> Result<Self> {
        let module = field(proto, 1);
        let mut reader = ProgramReader {
            computations: FxHashMap::default(),
            schedules: FxHashMap::default(),
            budget,
            program: Self::default(),
        };
        for computation in fields(module, 3) {
            budget.charge(64)?;
            reader.computations.insert(decode::<Computation>(computation).id, computation);
        }
        for entry in fields(field(module, 7), 1) {
            budget.charge(64)?;
            reader.schedules.insert(decode::<MapKey>(entry).key, field(entry, 2));
        }
        reader.add_computation(decode::<Module>(module).entry, 0)?;

        let (mut program, index) = (reader.program, field(module, 17));
        let owned = |bytes| String::from_utf8_lossy(bytes).into_owned();
        fields(index, 1).try_for_each(|file| push_checked(&mut program.files, owned(file)))?;
        fields(index, 2).try_for_each(|function| push_checked(&mut program.functions, owned(function)))?;
        fields(index, 3).try_for_each(|location| push_checked(&mut program.locations, decode(location)))?;
        fields(index, 4).try_for_each(|frame| push_checked(&mut program.frames, decode(frame)))?;
        Ok(program)
    }

    /// The file, function and line of each Python frame of an instruction, from the innermost.
    pub fn stack<'p>(&'p self, instruction: &'p Instruction) -> Vec<(&'p str, &'p str, u32)> {
        fn at<T>(list: &[T], id: u32) -> Option<&T> {
            list.get(id.checked_sub(1)? as usize)
        }
        let frames = std::iter::successors(at(&self.frames, instruction.frame), |frame| at(&self.frames, frame.parent));
        let mut stack = Vec::from_iter(frames.take(MAX_FRAMES).filter_map(|frame| {
            let location = at(&self.locations, frame.location)?;
            Some((
                at(&self.files, location.file)?.as_str(),
                at(&self.functions, location.function)?.as_str(),
                location.line,
            ))
        }));
        if stack.is_empty() {
            stack.extend(instruction.source.as_ref().map(|(file, line)| (file.as_str(), "", *line)));
        }
        stack
    }
}

/// The instructions of one computation, which refer to each other by id.
struct Instructions<'p> {
    list: Vec<(InstructionFields, &'p [u8])>,
    /// Some versions put the computation's id in the high half of an instruction's, and leave it out in references.
    by_id: FxHashMap<u32, usize>,
}

impl<'p> Instructions<'p> {
    fn read(computation: &'p [u8], budget: &Budget) -> Result<Self> {
        let mut list = Vec::new();
        for bytes in fields(computation, 2) {
            budget.charge(size_of::<InstructionFields>() + bytes.len())?;
            push_checked(&mut list, (decode::<InstructionFields>(bytes), bytes))?;
        }
        Ok(Self { by_id: list.iter().enumerate().map(|(at, (own, _))| (own.id as u32, at)).collect(), list })
    }

    fn inputs(&self, instruction: &InstructionFields) -> Vec<Tensor> {
        let input =
            |id: &i64| self.by_id.get(&(*id as u32)).map(|at| tensor(field(self.list[*at].1, 3))).unwrap_or_default();
        instruction.operands.iter().take(MAX_OPERANDS).map(input).collect()
    }
}

struct ProgramReader<'p> {
    /// The computations that have not been read yet. Each is read once.
    computations: FxHashMap<i64, &'p [u8]>,
    schedules: FxHashMap<i64, &'p [u8]>,
    budget: &'p Budget,
    program: Program,
}

impl<'p> ProgramReader<'p> {
    fn take(&mut self, id: i64) -> Result<Instructions<'p>> {
        Instructions::read(self.computations.remove(&id).unwrap_or_default(), self.budget)
    }

    fn add_computation(&mut self, id: i64, depth: usize) -> Result<()> {
        let all = self.take(id)?;
        let mut order = match self.schedules.get(&id) {
            Some(sequence) => {
                let ids = decode::<Sequence>(sequence).instructions;
                Vec::from_iter(ids.iter().filter_map(|id| all.by_id.get(&(*id as u32)).copied()))
            }
            None => Vec::from_iter(0..all.list.len()),
        };
        let mut seen = FxHashSet::default();
        order.retain(|at| seen.insert(*at));
        for (own, bytes) in order.into_iter().map(|at| &all.list[at]) {
            let opcode = text(bytes, 2);
            if CONTROL_FLOW.contains(&opcode.as_ref()) && depth < MAX_NESTING {
                let first = self.program.instructions.len();
                // A loop lists its body before its condition, which runs first.
                let mut called = own.called.clone();
                if opcode == "while" {
                    called.reverse();
                }
                called.into_iter().try_for_each(|called| self.add_computation(called, depth + 1))?;
                let extent = first..self.program.instructions.len();
                for inside in self.program.instructions[extent.clone()].iter_mut().filter(|_| opcode == "while") {
                    inside.in_loop.get_or_insert(extent.clone());
                }
            } else if has_work(&opcode) {
                let instruction = self.instruction(&all, own, bytes)?;
                self.budget.charge(size_of::<Instruction>() + bytes.len() + 128 * instruction.inputs.len())?;
                push_checked(&mut self.program.instructions, instruction)?;
            }
        }
        Ok(())
    }

    fn instruction(&mut self, all: &Instructions, own: &InstructionFields, bytes: &[u8]) -> Result<Instruction> {
        let metadata = own.metadata.clone().unwrap_or_default();
        let mut instruction = Instruction {
            name: text(bytes, 1).into_owned(),
            opcode: text(bytes, 2).into_owned(),
            target: text(bytes, 28).into_owned(),
            op_name: String::from_utf8_lossy(&metadata.op_name).into_owned(),
            inputs: all.inputs(own),
            output: tensor(field(bytes, 3)),
            frame: metadata.frame,
            source: (!metadata.file.is_empty())
                .then(|| (String::from_utf8_lossy(&metadata.file).into_owned(), metadata.line)),
            ..Default::default()
        };
        let dot = own.dot.clone().or_else(|| library_dot(field(bytes, 43)));
        instruction.factors = dot.and_then(|dot| factors(&dot, &instruction.inputs));
        if let Some(called) = own.called.first().filter(|_| instruction.opcode == "fusion") {
            let inside = self.take(*called)?;
            let opcodes = inside.list.iter().map(|(_, bytes)| text(bytes, 2)).filter(|opcode| has_work(opcode));
            instruction.fused = opcodes.take(MAX_FUSED).map(Cow::into_owned).collect();
            let mut dots = inside.list.iter().filter(|(own, _)| own.dot.is_some());
            if let (Some((own, _)), None) = (dots.next(), dots.next()) {
                instruction.factors = own.dot.as_ref().and_then(|dot| factors(dot, &inside.inputs(own)));
            }
        }
        Ok(instruction)
    }
}

fn has_work(opcode: &str) -> bool {
    !opcode.ends_with("-done") && !NO_WORK.split(' ').any(|known| known == opcode)
}

/// Reads a shape. A tuple stands for its first array, as the others are mostly scratch space.
fn tensor(shape: &[u8]) -> Tensor {
    const MAX_SHAPE_BYTES: usize = 1024;
    let array = fields(shape, 4).next().unwrap_or(shape);
    let Shape { element_type, dimensions } = decode(if array.len() <= MAX_SHAPE_BYTES { array } else { &[] });
    let dtype = match element_type {
        1 => "bool",
        2 => "int8",
        3 => "int16",
        4 => "int32",
        5 => "int64",
        6 => "uint8",
        7 => "uint16",
        8 => "uint32",
        9 => "uint64",
        10 => "float16",
        11 => "float32",
        12 => "float64",
        15 => "complex64",
        16 => "bfloat16",
        18 => "complex128",
        19 => "float8_e5m2",
        20 => "float8_e4m3fn",
        24 => "float8_e5m2fnuz",
        25 => "float8_e4m3fnuz",
        32 => "float4_e2m1fn",
        _ => "",
    };
    Tensor { dtype, shape: dimensions }
}

/// The dimensions of a product that a library such as cuBLAS computes, from the JSON that configures the call.
fn library_dot(configuration: &[u8]) -> Option<DotDimensions> {
    const MAX_BYTES: usize = 1 << 16;
    let configuration: Value = serde_json::from_slice(configuration.get(..configuration.len().min(MAX_BYTES))?).ok()?;
    let numbers = configuration.get("gemm_backend_config").unwrap_or(&configuration).get("dot_dimension_numbers")?;
    let list = |key: &str| {
        let list = numbers[format!("{key}_dimensions")].as_array().into_iter().flatten();
        list.filter_map(|number| number.as_i64().or_else(|| number.as_str()?.parse().ok())).collect()
    };
    Some(DotDimensions {
        lhs_contracting: list("lhs_contracting"),
        rhs_contracting: list("rhs_contracting"),
        lhs_batch: list("lhs_batch"),
        rhs_batch: list("rhs_batch"),
    })
}

/// Rearranges the operands of a general product as those of a plain or batched one.
fn factors(dot: &DotDimensions, inputs: &[Tensor]) -> Option<[Tensor; 2]> {
    let sizes = |input: &Tensor, batch: &[i64], contracting: &[i64]| {
        let mut sizes = [1_i64; 3];
        for (axis, size) in (0..).zip(&input.shape) {
            let role = if batch.contains(&axis) {
                0
            } else if contracting.contains(&axis) {
                2
            } else {
                1
            };
            sizes[role] = sizes[role].checked_mul(*size)?;
        }
        Some(sizes)
    };
    let (lhs, rhs) = (inputs.first()?, inputs.get(1)?);
    let [batch, m, k] = sizes(lhs, &dot.lhs_batch, &dot.lhs_contracting)?;
    let [rhs_batch, n, rhs_k] = sizes(rhs, &dot.rhs_batch, &dot.rhs_contracting)?;
    let skipped = usize::from(dot.lhs_batch.is_empty());
    let factor = |input: &Tensor, shape: [i64; 3]| Tensor { dtype: input.dtype, shape: shape[skipped..].to_vec() };
    ((batch, k) == (rhs_batch, rhs_k)).then(|| [factor(lhs, [batch, m, k]), factor(rhs, [batch, k, n])])
}
