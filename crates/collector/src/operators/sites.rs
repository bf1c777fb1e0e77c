//! Turns the calling thread's Python frames into a stack, a module and a pass, once for each distinct set of frames.

use std::hash::BuildHasher;
use std::sync::Mutex;

use gpuscope_wire::operators::is_inductor_wrapper;
use gpuscope_wire::records::{ABSENT, Stack};
use gpuscope_wire::stacks::{self, Frame};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::inductor::CompiledFiles;
use super::modules::{Modules, called_module};
use crate::connection::Connection;
use crate::locking::lock;
use crate::python::{Interpreter, LiveFrame};

const MAX_FRAMES: usize = 512;
/// The ids of these stacks lie above those of `--cudabacktrace`.
const FIRST_STACK_ID: u32 = 1 << 31;
/// The size limit of each cache.
const MAX_ENTRIES: usize = 1 << 17;

/// Adds a number to a hash. Equal hashes are taken for equal inputs, so every bit must affect all others.
pub fn mix(hash: u64, value: usize) -> u64 {
    let product = u128::from(hash ^ value as u64 ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

fn mix_frame(hash: u64, frame: &LiveFrame) -> u64 {
    frame.identity().into_iter().fold(hash, mix)
}

/// What the Python frames say of a call. Ids are those of the records, or `ABSENT`.
#[derive(Clone, Copy)]
pub struct Site {
    /// A hash of the stack.
    pub code: u64,
    pub stack: u32,
    pub module: u32,
    pub is_in_optimizer: bool,
    /// Whether code that Inductor has generated makes the call.
    pub is_compiled: bool,
    /// Whether a compiler or an autotuner makes the call.
    pub is_tuning: bool,
}

#[derive(Default)]
struct Caches {
    codes: FxHashMap<u64, u64>,
    stacks: FxHashMap<u64, u32>,
    stack_count: u32,
    sites: FxHashMap<u64, Site>,
}

/// The stacks and modules that the launcher has been told of.
pub struct Sites {
    connection: &'static Connection,
    pub python: Option<&'static Interpreter>,
    caches: Mutex<Caches>,
    modules: Modules,
    compiled_files: CompiledFiles,
}

impl Sites {
    pub fn new(connection: &'static Connection, python: Option<&'static Interpreter>) -> Self {
        let (modules, compiled_files) = (Modules::new(connection), CompiledFiles::default());
        Self { connection, python, caches: Mutex::default(), modules, compiled_files }
    }

    /// The calling thread's frames, innermost first.
    pub fn frames(&self) -> impl Iterator<Item = LiveFrame<'static>> {
        self.python.into_iter().flat_map(Interpreter::live_frames).take(MAX_FRAMES)
    }

    /// Forgets the modules' addresses, which other objects may have by now.
    pub fn refresh(&self) {
        lock(&self.caches).sites.clear();
        self.modules.refresh();
    }

    /// A hash of the functions and lines in the calling thread's stack.
    pub fn code(&self) -> u64 {
        self.code_of(self.frames().fold(0, |hash, frame| mix_frame(hash, &frame)))
    }

    /// A line's running instruction changes when Python specializes it, so several hashes of them can have one code.
    fn code_of(&self, instructions: u64) -> u64 {
        let codes = &mut lock(&self.caches).codes;
        if codes.len() == MAX_ENTRIES {
            codes.clear();
        }
        *codes.entry(instructions).or_insert_with(|| FxBuildHasher.hash_one(self.described_frames()))
    }

    fn described_frames(&self) -> Vec<Frame> {
        self.frames().map(|frame| frame.describe()).collect()
    }

    /// Whether the calling thread is inside a compiler or an autotuner.
    pub fn is_tuning(&self) -> bool {
        self.frames().any(|frame| frame.is_tuning())
    }

    /// The id of the calling thread's stack, which has this hash. The stack is sent if it is new.
    pub fn stack(&self, code: u64) -> Option<u32> {
        let mut caches = lock(&self.caches);
        if let Some(known) = caches.stacks.get(&code) {
            return Some(*known);
        }
        let frames = self.described_frames();
        let id = FIRST_STACK_ID.checked_add(caches.stack_count).filter(|_| !frames.is_empty())?;
        self.connection.send(&Stack { id }, &stacks::encode(&frames)).then_some(())?;
        if caches.stacks.len() == MAX_ENTRIES {
            caches.stacks.clear();
        }
        caches.stack_count += 1;
        caches.stacks.insert(code, id);
        Some(id)
    }

    /// The ids of the calling thread's stack and innermost module, as far as they can be had without the GIL.
    pub fn stack_and_known_module(&self) -> (u32, u32) {
        let (instructions, module) = self.frames().fold((0, None), |(code, module), frame| {
            (mix_frame(code, &frame), module.or_else(|| called_module(&frame)))
        });
        let stack = self.stack(self.code_of(instructions));
        (stack.unwrap_or(ABSENT), module.and_then(|module| self.modules.known(module)).unwrap_or(ABSENT))
    }

    /// The site of the calling thread. No lock may be held, as this can wait for the GIL.
    pub fn current(&self) -> Site {
        let (instructions, modules) = self.frames().fold((0, 0), |(code, modules), frame| {
            let module =
                called_module(&frame).map(|module| mix(mix(modules, module.address()), module.class().address()));
            (mix_frame(code, &frame), module.unwrap_or(modules))
        });
        let key = mix(instructions, modules as usize);
        if let Some(known) = lock(&self.caches).sites.get(&key) {
            return *known;
        }
        let frames = Vec::from_iter(self.frames());
        let wrapper = frames.iter().find(|frame| is_inductor_wrapper(&frame.file(), &frame.function()));
        if let Some((python, wrapper)) = self.python.zip(wrapper) {
            self.compiled_files.send_lines(self.connection, python, wrapper, &frames);
        }
        let code = self.code_of(instructions);
        let site = Site {
            code,
            stack: self.stack(code).unwrap_or(ABSENT),
            module: self.python.and_then(|python| self.modules.innermost(python, &frames)).unwrap_or(ABSENT),
            is_in_optimizer: is_in_optimizer(&frames),
            is_compiled: wrapper.is_some(),
            is_tuning: frames.iter().any(LiveFrame::is_tuning),
        };
        let sites = &mut lock(&self.caches).sites;
        if sites.len() == MAX_ENTRIES {
            sites.clear();
        }
        *sites.entry(key).or_insert(site)
    }
}

/// Whether an optimizer makes the call itself, and not through a closure that runs the model.
fn is_in_optimizer(frames: &[LiveFrame]) -> bool {
    let mut own =
        frames.iter().take_while(|frame| called_module(frame).is_none() && !frame.function().contains("closure"));
    own.any(|frame| frame.file().contains("/torch/optim/"))
}
