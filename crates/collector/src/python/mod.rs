//! The Python stack of the calling thread, read from CPython's own structs.
//!
//! Frameworks launch kernels without the GIL, and taking it inside a CUDA call could deadlock. None is needed: a
//! thread's frames, and the code that they hold, cannot change while that thread is in here.

mod gil;
#[cfg(test)]
mod layout_tests;
mod object;

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

pub use gil::Gil;
use gpuscope_wire::operators::{is_autotuner, is_compiler};
use gpuscope_wire::records::problem;
use gpuscope_wire::stacks::Frame;
pub use object::Object;
use object::ObjectApi;

use crate::connection::Connection;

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
    /// The frame's local variables, of which the parameters come first.
    locals: usize,
    /// Whether a parameter that a closure uses is moved to a cell after the local variables. Later versions put the
    /// cell in the parameter's place.
    has_separate_cells: bool,
    /// The code object's number of positional parameters. That of its keyword-only ones is two `int`s later.
    parameter_count: usize,
    code_flags: usize,
    /// The start of the characters in an ASCII string, and in any other string.
    characters: [usize; 2],
}

const STRING_LENGTH: usize = 16;
const STRING_STATE: usize = 32;
const OBJECT_TYPE: usize = 8;
/// Where cells are separate: a code object's number of local variables, the names of its cells, and its array with the
/// parameter of each cell.
const LOCAL_COUNT: usize = 28;
const CELL_NAMES: usize = 88;
const CELL_PARAMETERS: usize = 96;
/// The flag of a function that has `*args`.
const CO_VARARGS: c_int = 4;

fn layout(minor: u32) -> Option<Layout> {
    let old = |at, unit, locals| Layout {
        running_frame: &[24],
        caller: 24,
        code: 32,
        position: Position::Index { at, unit },
        owner: None,
        file_name: 104,
        locals,
        has_separate_cells: true,
        parameter_count: 16,
        code_flags: 36,
        characters: [48, 72],
    };
    let new = |running_frame, owner, instructions| Layout {
        running_frame,
        caller: 8,
        code: 0,
        position: Position::Pointer { at: 56, instructions },
        owner: Some(owner),
        file_name: 112,
        locals: 72,
        has_separate_cells: false,
        parameter_count: 52,
        code_flags: 48,
        characters: [40, 56],
    };
    Some(match minor {
        8 | 9 => old(104, 1, 360),
        10 => old(96, 2, 352),
        11 => Layout { caller: 48, code: 32, parameter_count: 56, characters: [48, 72], ..new(&[56, 8], 69, 184) },
        12 => new(&[56, 0], 70, 192),
        13 => new(&[72], 70, 200),
        14 => Layout { locals: 80, ..new(&[72], 74, 208) },
        _ => return None,
    })
}

/// The CPython interpreter of this process.
pub struct Interpreter {
    layout: Layout,
    api: ObjectApi,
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
    /// The interpreter, if the process has one of a known version.
    pub fn current() -> Option<&'static Self> {
        Self::found()?.as_ref().ok()
    }

    /// Like [`current`](Self::current), and tells the launcher if the version is unknown.
    pub fn current_or_report(connection: &Connection) -> Option<&'static Self> {
        Self::found()?.as_ref().inspect_err(|version| connection.report(problem::NO_PYTHON_STACKS, version)).ok()
    }

    fn found() -> Option<&'static Result<Self, String>> {
        static FOUND: OnceLock<Option<Result<Interpreter, String>>> = OnceLock::new();
        FOUND.get_or_init(Self::find).as_ref()
    }

    /// Returns `None` if the process has no CPython, and the version as an error if its layout is unknown.
    fn find() -> Option<Result<Self, String>> {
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
                api: ObjectApi::find()?,
                code_type: symbol(c"PyCode_Type")?,
                is_initialized: symbol(c"Py_IsInitialized")?,
                thread_state: symbol(c"PyGILState_GetThisThreadState")?,
                line_at: symbol(c"PyCode_Addr2Line")?,
            }))
        }
    }

    /// The calling thread's frames, innermost first. A thread that Python did not start has none.
    pub fn frames(&self, max_frames: usize) -> Vec<Frame> {
        self.live_frames().take(max_frames).map(|frame| frame.describe()).collect()
    }

    /// The same frames in place. They last until the thread returns to Python.
    pub fn live_frames(&self) -> impl Iterator<Item = LiveFrame<'_>> {
        // SAFETY: these functions need no GIL, and each pointer is checked before the fields of its layout are read.
        unsafe {
            let follow = |object: usize, offset: usize| Some(read(object, offset)).filter(|next: &usize| *next != 0);
            let state = ((self.is_initialized)() != 0).then(|| (self.thread_state)()).filter(|state| *state != 0);
            let path = self.layout.running_frame.iter();
            let running = state.and_then(|state| path.copied().try_fold(state, follow));
            let frames = std::iter::successors(running, move |frame| follow(*frame, self.layout.caller));
            frames.filter_map(|address| {
                // From 3.14 the low bits say how the reference is counted.
                let code = read::<usize>(address, self.layout.code) & !3;
                let is_marker = self.layout.owner.is_some_and(|owner| read::<u8>(address, owner) >= 3);
                let runs_code = !is_marker && code != 0 && read::<usize>(code, OBJECT_TYPE) == self.code_type;
                runs_code.then_some(LiveFrame { python: self, address, code })
            })
        }
    }

    unsafe fn text(&self, string: usize) -> Cow<'_, str> {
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
                (false, _) => "?".into(),
                (_, true) => {
                    std::str::from_utf8_unchecked(std::slice::from_raw_parts(first as *const u8, length)).into()
                }
                _ => {
                    (0..length).map(|at| char::from_u32(character(at)).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
                }
            }
        }
    }
}

/// A frame of a thread that is inside the collector, and so cannot change.
#[derive(Clone, Copy)]
pub struct LiveFrame<'p> {
    python: &'p Interpreter,
    pub address: usize,
    code: usize,
}

impl<'p> LiveFrame<'p> {
    pub fn file(&self) -> Cow<'p, str> {
        // SAFETY: the frame keeps its code alive, and the code its names.
        unsafe { self.python.text(read(self.code, self.python.layout.file_name)) }
    }

    pub fn function(&self) -> Cow<'p, str> {
        // SAFETY: as above.
        unsafe { self.python.text(read(self.code, self.python.layout.file_name + 8)) }
    }

    /// Whether this is a frame of `torch.compile`'s compiler, or of an autotuner of Triton or Inductor.
    pub fn is_tuning(&self) -> bool {
        let (file, function) = (self.file(), self.function());
        is_compiler(&file, &function) || is_autotuner(&file, &function)
    }

    /// The offset of the running instruction in the bytecode.
    fn offset(&self) -> c_int {
        // SAFETY: the field is in the frame's layout.
        unsafe {
            match self.python.layout.position {
                Position::Index { at, unit } => read::<c_int>(self.address, at) * unit,
                Position::Pointer { at, instructions } => {
                    read::<usize>(self.address, at).wrapping_sub(self.code + instructions) as c_int
                }
            }
        }
    }

    /// Numbers that tell the running instruction from all others, without the cost of finding its line. The addresses of
    /// the names are among them, as other code may take the address of code that was freed.
    pub fn identity(&self) -> [usize; 4] {
        // SAFETY: the frame keeps its code alive.
        let [file, function] = [0, 8].map(|next| unsafe { read(self.code, self.python.layout.file_name + next) });
        [self.code, self.offset() as usize, file, function]
    }

    pub fn describe(&self) -> Frame {
        // SAFETY: the function only reads the code.
        let line = unsafe { (self.python.line_at)(self.code, self.offset()) }.max(0) as u32;
        Frame::Python { function: self.function().into_owned(), file: self.file().into_owned(), line }
    }

    fn code_field(&self, offset: usize) -> c_int {
        // SAFETY: the callers pass offsets from the layout.
        unsafe { read(self.code, offset) }
    }

    /// # Safety
    /// The function must have that many local variables.
    unsafe fn local(&self, index: usize) -> Option<Object<'p>> {
        let slot = self.separate_cell_of(index).unwrap_or(index);
        // SAFETY: a variable is null or keeps its object alive. From 3.14 its low bits say how that is counted.
        unsafe { Object::new(self.python, read::<usize>(self.address, self.python.layout.locals + 8 * slot) & !3) }
    }

    /// The slot of the cell to which a parameter has been moved, if it has.
    fn separate_cell_of(&self, parameter: usize) -> Option<usize> {
        self.python.layout.has_separate_cells.then_some(())?;
        // SAFETY: the code has a tuple of names, and the array is null or has an entry for each of them.
        unsafe {
            let parameters = Some(read::<usize>(self.code, CELL_PARAMETERS)).filter(|array| *array != 0)?;
            let cells = Object::new(self.python, read(self.code, CELL_NAMES))?.tuple_items().count();
            let cell = (0..cells).find(|cell| read::<usize>(parameters, 8 * cell) == parameter)?;
            Some(self.code_field(LOCAL_COUNT) as usize + cell)
        }
    }

    /// The first parameter, such as `self`. If a closure uses it, this is its cell.
    pub fn first_argument(&self) -> Option<Object<'p>> {
        // SAFETY: the function has the parameter.
        (self.code_field(self.python.layout.parameter_count) > 0).then(|| unsafe { self.local(0) })?
    }

    /// The tuple `*args`.
    pub fn variable_arguments(&self) -> Option<Object<'p>> {
        let Layout { parameter_count, code_flags, .. } = self.python.layout;
        let index = self.code_field(parameter_count) + self.code_field(parameter_count + 8);
        // SAFETY: the tuple follows the named parameters.
        let arguments = (self.code_field(code_flags) & CO_VARARGS != 0).then(|| unsafe { self.local(index as usize) });
        arguments??.without_cell()
    }

    /// The local variable of this name.
    pub fn variable(&self, gil: Gil<'p>, name: &str) -> Option<Object<'p>> {
        // SAFETY: the frame keeps its code alive.
        let names = gil.builtin_attribute(unsafe { Object::new(self.python, self.code) }?, c"co_varnames")?;
        let index = names.get().tuple_items().position(|own| own.text().is_some_and(|own| own == name))?;
        // SAFETY: the function has a variable for each of these names.
        unsafe { self.local(index) }?.without_cell()
    }
}
