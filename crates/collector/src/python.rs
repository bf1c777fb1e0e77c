//! The Python stack of the calling thread, read from CPython's own structs.
//!
//! Frameworks launch kernels without the GIL, and taking it inside a CUDA call could deadlock. None is needed: a
//! thread's frames, and the code that they hold, cannot change while that thread is in here.

use std::ffi::{CStr, c_char, c_int};

use gpuscope_wire::stacks::Frame;

/// Where a frame stores its position in the bytecode.
enum Position {
    /// An `int` at offset `at`, which counts in units of `unit` bytes.
    Index { at: usize, unit: c_int },
    /// A pointer into the instructions, which lie at that offset of the code object.
    Pointer { at: usize, instructions: usize },
}

/// The byte offsets of the fields of one CPython version's structs, on a 64-bit machine.
struct Layout {
    /// The pointers to follow from a thread's state to its running frame.
    running_frame: &'static [usize],
    caller: usize,
    code: usize,
    position: Position,
    /// The frame's owner. A value of 3 or more marks a call from C, which runs no code of the program.
    owner: Option<usize>,
    /// The code object's file name, which the function's name follows.
    file_name: usize,
    /// The start of the characters in an ASCII string, and in any other string.
    characters: [usize; 2],
}

const STRING_LENGTH: usize = 16;
const STRING_STATE: usize = 32;
const OBJECT_TYPE: usize = 8;

fn layout(minor: u32) -> Option<Layout> {
    let old = |at, unit| Layout {
        running_frame: &[24],
        caller: 24,
        code: 32,
        position: Position::Index { at, unit },
        owner: None,
        file_name: 104,
        characters: [48, 72],
    };
    let new = |running_frame, owner, instructions| Layout {
        running_frame,
        caller: 8,
        code: 0,
        position: Position::Pointer { at: 56, instructions },
        owner: Some(owner),
        file_name: 112,
        characters: [40, 56],
    };
    Some(match minor {
        8 | 9 => old(104, 1),
        10 => old(96, 2),
        11 => Layout { caller: 48, code: 32, characters: [48, 72], ..new(&[56, 8], 69, 184) },
        12 => new(&[56, 0], 70, 192),
        13 => new(&[72], 70, 200),
        14 => new(&[72], 74, 208),
        _ => return None,
    })
}

/// The CPython interpreter of this process.
pub struct Interpreter {
    layout: Layout,
    code_type: usize,
    is_initialized: unsafe extern "C" fn() -> c_int,
    thread_state: unsafe extern "C" fn() -> usize,
    line_at: unsafe extern "C" fn(code: usize, offset: c_int) -> c_int,
}

/// # Safety
/// `T` must be the type of the symbol's address.
unsafe fn symbol<T>(name: &CStr) -> Option<T> {
    // SAFETY: the name is a C string, and the caller vouches for the type.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

unsafe fn read<T: Copy>(object: usize, offset: usize) -> T {
    // SAFETY: the caller vouches for the field.
    unsafe { *((object + offset) as *const T) }
}

impl Interpreter {
    /// Returns `None` if the process has no CPython, and the version as an error if its layout is unknown.
    pub fn find() -> Option<Result<Self, String>> {
        // SAFETY: each symbol has this type in every CPython.
        unsafe {
            let version = symbol::<unsafe extern "C" fn() -> *const c_char>(c"Py_GetVersion")?();
            let version = CStr::from_ptr(version).to_string_lossy();
            let minor = version.strip_prefix("3.").and_then(|rest| rest.split('.').next()?.parse().ok());
            let has_gil = !version.contains("free-threading");
            let Some(layout) = minor.filter(|_| has_gil).and_then(layout) else {
                return Some(Err(version.split(['(', '|']).next().unwrap_or_default().trim().to_owned()));
            };
            Some(Ok(Self {
                layout,
                code_type: symbol(c"PyCode_Type")?,
                is_initialized: symbol(c"Py_IsInitialized")?,
                thread_state: symbol(c"PyGILState_GetThisThreadState")?,
                line_at: symbol(c"PyCode_Addr2Line")?,
            }))
        }
    }

    /// The calling thread's frames, innermost first. A thread that Python did not start has none.
    pub fn frames(&self, max_frames: usize) -> Vec<Frame> {
        // SAFETY: these functions need no GIL, and each pointer is checked before the fields of its layout are read.
        unsafe {
            let follow = |object: usize, offset: usize| Some(read(object, offset)).filter(|next: &usize| *next != 0);
            let state = ((self.is_initialized)() != 0).then(|| (self.thread_state)()).filter(|state| *state != 0);
            let path = self.layout.running_frame.iter();
            let running = state.and_then(|state| path.copied().try_fold(state, follow));
            let frames = std::iter::successors(running, |frame| follow(*frame, self.layout.caller));
            frames.take(max_frames).filter_map(|frame| self.describe(frame)).collect()
        }
    }

    unsafe fn describe(&self, frame: usize) -> Option<Frame> {
        let layout = &self.layout;
        // SAFETY: the caller vouches for the frame, which keeps its code alive.
        unsafe {
            // From 3.14 the low bits say how the reference is counted.
            let code = read::<usize>(frame, layout.code) & !3;
            let is_marker = layout.owner.is_some_and(|owner| read::<u8>(frame, owner) >= 3);
            if is_marker || code == 0 || read::<usize>(code, OBJECT_TYPE) != self.code_type {
                return None;
            }
            let offset = match layout.position {
                Position::Index { at, unit } => read::<c_int>(frame, at) * unit,
                Position::Pointer { at, instructions } => {
                    read::<usize>(frame, at).wrapping_sub(code + instructions) as c_int
                }
            };
            let [file, function] = [0, 8].map(|next| self.text(read(code, layout.file_name + next)));
            Some(Frame::Python { function, file, line: (self.line_at)(code, offset).max(0) as u32 })
        }
    }

    unsafe fn text(&self, string: usize) -> String {
        // SAFETY: the caller vouches for the string. A compact one has its characters behind its fields.
        unsafe {
            let length = read::<usize>(string, STRING_LENGTH);
            let state = read::<u8>(string, STRING_STATE);
            let width = usize::from(state >> 2 & 7);
            let is_compact = state & 32 != 0;
            let is_ascii = state & 64 != 0;
            let first = string + self.layout.characters[usize::from(!is_ascii)];
            let character = |index| match width {
                1 => read::<u8>(first, index).into(),
                2 => read::<u16>(first, 2 * index).into(),
                _ => read::<u32>(first, 4 * index),
            };
            match (is_compact, is_ascii) {
                (false, _) => "?".to_owned(),
                (_, true) => {
                    String::from_utf8_lossy(std::slice::from_raw_parts(first as *const u8, length)).into_owned()
                }
                _ => {
                    (0..length).map(|at| char::from_u32(character(at)).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
                }
            }
        }
    }
}
