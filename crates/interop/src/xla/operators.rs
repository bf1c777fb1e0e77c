//! Gives the GPU's work its XLA or TensorFlow operation, with the scope, pass and shapes that the trace has for it.

use std::collections::BTreeMap;
use std::rc::Rc;

use gpuscope_memory::Budget;
use gpuscope_model::tables::{call_frame, model_module, operator, work_operator};
use gpuscope_model::{Interner, MemoryTrace, ProcessId, StringId, XlaOpName};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Map, Value, json};

use super::event::XlaEvent;
use super::hlo::{Instruction, Program, Tensor};
use super::schedule::{Match, TracedWork, match_work};
use crate::Result;
use crate::builder::{PendingRows, TraceBuilder, Work, WorkClass, end_of, push_checked};

/// What an event says of the operation that it belongs to. Any of it can be empty.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Label {
    name: String,
    hlo_op: String,
    hlo_module: String,
    program: Option<i64>,
    /// The scope of JAX that all parts of the operation share.
    scope: String,
    /// TensorFlow's name and type, such as `model/dense/MatMul:MatMul`.
    tf_op: String,
}

/// Collects the labels of the GPU's work, and the programs that they refer to.
#[derive(Default)]
pub(super) struct XlaOperators {
    labels: FxHashSet<Rc<Label>>,
    /// The index of each work that has a label, with that label.
    work: Vec<(usize, Rc<Label>)>,
    /// The programs by name and id.
    programs: BTreeMap<(String, Option<i64>), Program>,
}

impl XlaOperators {
    pub fn add(&mut self, work: usize, event: &XlaEvent) -> Result<()> {
        let text = |name| event.stats.text(name).unwrap_or_default().to_owned();
        let label = Label {
            name: event.name.to_owned(),
            hlo_op: text("hlo_op"),
            hlo_module: text("hlo_module"),
            program: event.stats.integer("program_id"),
            scope: text("name"),
            tf_op: Some(text("tf_op"))
                .filter(|op| !op.starts_with("XlaModule") && op.contains([':', '/']))
                .unwrap_or_default(),
        };
        if label.hlo_op.is_empty() && label.tf_op.is_empty() && label.hlo_module.is_empty() {
            return Ok(());
        }
        let label = self.labels.get(&label).cloned().unwrap_or_else(|| Rc::new(label));
        self.labels.insert(label.clone());
        push_checked(&mut self.work, (work, label))
    }

    /// Adds the `HloProto` of a program with a name such as `jit_step(3317)`.
    pub fn add_program(&mut self, name: &str, proto: &[u8], budget: &Budget) -> Result<()> {
        let (name, id) = name.strip_suffix(')').and_then(|name| name.rsplit_once('(')).unwrap_or((name, ""));
        let id = id.parse::<i128>().ok().map(|id| id as i64);
        self.programs.insert((name.to_owned(), id), Program::parse(proto, budget)?);
        Ok(())
    }

    /// The program of a label. One that states no id must be the only program of its name.
    fn program(&self, label: &Label) -> Option<&Program> {
        let name = || label.hlo_module.clone();
        let mut named = self.programs.range((name(), None)..=(name(), Some(i64::MAX)));
        let only = named
            .next()
            .filter(|(key, _)| key.1.is_none() || label.program.is_none())
            .filter(|_| named.next().is_none());
        self.programs.get(&(name(), label.program)).or(only.map(|(_, program)| program))
    }

    /// Writes the tables `operator`, `work_operator`, `model_module` and `call_frame`.
    pub fn finish(
        mut self,
        trace: &mut MemoryTrace,
        origin: i64,
        builder: &mut TraceBuilder,
        budget: &Budget,
    ) -> Result<()> {
        let TraceBuilder { launches, strings, .. } = builder;
        let mut labelled = std::mem::take(&mut self.work);
        labelled.retain(|(at, _)| end_of((launches.work[*at].start, launches.work[*at].duration)).is_some());
        fn run_of<'l>(work: &Work, label: &'l Label) -> (ProcessId, u32, Option<i64>, &'l str) {
            (work.process, work.device, label.program, &label.hlo_module)
        }
        labelled.sort_by(|(a, a_label), (b, b_label)| {
            let (a, b) = (&launches.work[*a], &launches.work[*b]);
            (run_of(a, a_label), a.start).cmp(&(run_of(b, b_label), b.start))
        });

        let mut tables = Tables::default();
        let mut next_id = 0;
        for run in labelled.chunk_by(|a, b| run_of(&launches.work[a.0], &a.1) == run_of(&launches.work[b.0], &b.1)) {
            let observed = Vec::from_iter(run.iter().map(|(at, label)| TracedWork {
                hlo_op: &label.hlo_op,
                kernel: (launches.work[*at].class == WorkClass::Kernel).then_some(&label.name),
            }));
            let program = self.program(&run[0].1);
            let matches = program.map_or_else(|| vec![None; run.len()], |program| match_work(program, &observed));
            let mut described = FxHashMap::<_, operator::Row>::default();
            // The description of the current call, and the name of its first work.
            let mut current = None::<(operator::Row, &str)>;
            for ((at, label), found) in run.iter().zip(matches) {
                let work = &launches.work[*at];
                let row = described
                    .entry((Rc::as_ptr(label), found))
                    .or_insert_with(|| tables.describe(label, program.zip(found), work.process, strings));
                // A call can have several kernels, and has begun again when its first comes again.
                if current.as_ref().is_none_or(|(open, first)| open != row || *first == label.name) {
                    current = Some((row.clone(), &label.name));
                    next_id += 1;
                    // The trace does not have the operation's time on the host. With none, it takes no other work as its own.
                    let (start, thread) = launches
                        .call_of(work)
                        .map_or((work.start, work.process.thread(0)), |call| (call.start, call.thread));
                    tables.operators.push(operator::Row { id: next_id, start, thread, ..row.clone() });
                }
                tables.links.push(work_operator::Row {
                    start: work.start,
                    device: work.device,
                    stream: work.stream,
                    operator: next_id,
                });
                budget.charge(4096)?;
            }
        }
        tables.modules.finish_untimed(trace);
        tables.frames.finish_untimed(trace);
        tables.links.finish(trace, origin)?;
        tables.operators.finish(trace, origin)
    }
}

/// The rows that have been written so far.
#[derive(Default)]
struct Tables {
    operators: PendingRows<operator::Row>,
    links: PendingRows<work_operator::Row>,
    modules: PendingRows<model_module::Row>,
    frames: PendingRows<call_frame::Row>,
    module_ids: FxHashMap<(ProcessId, String), i64>,
    stack_ids: FxHashMap<Vec<(StringId, StringId, u32)>, i64>,
}

impl Tables {
    /// The row of an operation, without its id, start and thread.
    fn describe(
        &mut self,
        label: &Label,
        hlo: Option<(&Program, Match)>,
        process: ProcessId,
        strings: &mut Interner,
    ) -> operator::Row {
        let mut row = operator::Row::default();
        let mut details = Map::new();
        let mut detail =
            |key: &str, value: &str| details.extend((!value.is_empty()).then(|| (key.to_owned(), value.into())));
        detail("hlo_module", &label.hlo_module);
        let (path, tf_type) = label.tf_op.rsplit_once(':').unwrap_or((&label.tf_op, ""));
        let mut op_name = match label.scope.as_str() {
            "" => XlaOpName::of_operation(path),
            scope => XlaOpName::of_prefix(scope),
        };
        if let Some((program, Match { position, is_certain })) = hlo {
            let instruction = &program.instructions[position];
            detail("custom_call_target", &instruction.target);
            if is_certain {
                detail("hlo_op", &instruction.name);
                detail("op_name", &instruction.op_name);
                row.stack = self.stack(program.stack(instruction), strings);
                if !instruction.op_name.is_empty() {
                    op_name = XlaOpName::of_operation(&instruction.op_name);
                }
            }
            row.name = strings.intern(instruction_name(instruction));
            let inputs = instruction.factors.as_ref().map_or(&instruction.inputs[..], |factors| factors);
            let list = |part: fn(&Tensor) -> Value| Value::from_iter(inputs.iter().map(part)).to_string();
            row.shapes = Some(strings.intern(&list(|input| json!(input.shape))));
            row.dtypes = Some(strings.intern(&list(|input| json!(input.dtype))));
            details.insert(
                "output".to_owned(),
                json!({"shape": instruction.output.shape, "dtype": instruction.output.dtype}),
            );
            let mut seen = FxHashSet::default();
            let fused = Vec::from_iter(instruction.fused.iter().filter(|opcode| seen.insert(*opcode)));
            details.extend((!fused.is_empty()).then(|| ("fused".to_owned(), json!(fused))));
        } else {
            detail("hlo_op", &label.hlo_op);
            detail("op_name", if label.scope.is_empty() { path } else { &label.scope });
            let is_generated = label.name.contains("fusion") || label.name.starts_with("wrapped_");
            let names = [
                if is_generated && (label.hlo_op.is_empty() || label.hlo_op.starts_with("command_buffer")) {
                    &label.name
                } else {
                    ""
                },
                &label.hlo_op,
            ];
            let name = names
                .into_iter()
                .map(without_number)
                .chain([tf_type, op_name.primitive.as_deref().unwrap_or_default()]);
            row.name = strings.intern(name.into_iter().find(|name| !name.is_empty()).unwrap_or(&label.hlo_module));
        }
        row.pass = op_name.pass;
        row.module = (!op_name.scope.is_empty()).then(|| self.module(process, op_name.scope));
        row.details = Some(strings.intern(&Value::from(details).to_string()));
        row
    }

    fn module(&mut self, process: ProcessId, path: String) -> i64 {
        let id = self.module_ids.len() as i64;
        *self.module_ids.entry((process, path)).or_insert_with_key(|(_, path)| {
            self.modules.push_with_text(path.len(), model_module::Row { id, process, path: path.clone(), class: None });
            id
        })
    }

    fn stack(&mut self, frames: Vec<(&str, &str, u32)>, strings: &mut Interner) -> Option<i64> {
        let frames = Vec::from_iter(
            frames.into_iter().map(|(file, function, line)| (strings.intern(file), strings.intern(function), line)),
        );
        frames.first()?;
        let stack = self.stack_ids.len() as i64 + 1;
        Some(*self.stack_ids.entry(frames).or_insert_with_key(|frames| {
            for (depth, &(module, symbol, line)) in (0..).zip(frames) {
                self.frames.push(call_frame::Row {
                    stack,
                    symbol,
                    module,
                    depth,
                    line: Some(line),
                    ..Default::default()
                });
            }
            stack
        }))
    }
}

/// The name under which equal operations add up: JAX's for a matrix product, whatever runs it, and else XLA's.
fn instruction_name(instruction: &Instruction) -> &str {
    match instruction.target.as_str() {
        _ if instruction.factors.is_some() => "dot_general",
        "" => without_number(&instruction.name),
        target => target,
    }
}

/// Removes the numbers that make a name such as `loop_add_fusion.3` or `loop_add_fusion_3` unique.
fn without_number(mut name: &str) -> &str {
    while let Some((stem, _)) = name.rsplit_once(['.', '_']).filter(|(_, number)| number.parse::<u64>().is_ok()) {
        name = stem;
    }
    name
}
