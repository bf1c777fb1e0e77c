//! The functions of a context through which we time its work. None of our calls raises an error or changes any state.

use std::ffi::{CStr, CString, c_char};
use std::hash::{BuildHasher, Hash};
use std::mem::transmute_copy;

use rustc_hash::FxBuildHasher;

const RENDERER: u32 = 0x1f01;
const VERSION: u32 = 0x1f02;
const EXTENSIONS: u32 = 0x1f03;
const NUM_EXTENSIONS: u32 = 0x821d;
const QUERY_COUNTER_BITS: u32 = 0x8864;
const QUERY_RESULT: u32 = 0x8866;
const QUERY_RESULT_AVAILABLE: u32 = 0x8867;
const TIMESTAMP: u32 = 0x8e28;
const QUERY_BUFFER: u32 = 0x9192;
const QUERY_BUFFER_BINDING: u32 = 0x9193;
const DEVICE_UUID: u32 = 0x9597;

/// Old programs pick small numbers as the names of their queries, without generating them. We leave them this many.
const SPARED_NAMES: usize = 256;

/// `eglGetProcAddress` or `glXGetProcAddressARB`.
pub type Lookup = unsafe extern "C" fn(*const c_char) -> usize;

/// The timer queries of one context. Its methods need that context to be current, and outside `glBegin` and `glNewList`.
pub struct TimerFunctions {
    pub uuid: [u8; 16],
    pub renderer: Vec<u8>,
    pub timestamp_bits: u32,
    generate: unsafe extern "C" fn(i32, *mut u32),
    delete: unsafe extern "C" fn(i32, *const u32),
    write: unsafe extern "C" fn(u32, u32),
    read: unsafe extern "C" fn(u32, u32, *mut u64),
    integer: unsafe extern "C" fn(u32, *mut i32),
    long_integer: unsafe extern "C" fn(u32, *mut u64),
    /// `glBindBuffer`, if the context can have a buffer bound for the results of queries.
    bind_buffer: Option<unsafe extern "C" fn(u32, u32)>,
}

/// # Safety
/// `F` must be the type of that function.
unsafe fn load<F>(lookup: Lookup, name: &str, suffix: &str) -> Option<F> {
    let name = CString::new([name, suffix].concat()).ok()?;
    // SAFETY: the caller vouches for the type.
    unsafe { Some(lookup(name.as_ptr())).filter(|address| *address != 0).map(|address| transmute_copy(&address)) }
}

/// # Safety
/// `text` must be null or a C string that lives as long as the context.
unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller vouches for it.
    if text.is_null() { b"" } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

/// Reads the start of `4.6.0 NVIDIA` or of `OpenGL ES 3.2 Mesa`.
fn parse_version(text: &[u8]) -> Option<(u8, u8)> {
    match text[text.iter().position(u8::is_ascii_digit)?..] {
        [major, b'.', minor @ b'0'..=b'9', ..] => Some((major - b'0', minor - b'0')),
        _ => None,
    }
}

fn uuid_from(name: impl Hash) -> [u8; 16] {
    u128::from(FxBuildHasher.hash_one(name)).to_be_bytes()
}

impl TimerFunctions {
    /// Returns `None` if the context has no timestamps.
    ///
    /// # Safety
    /// A context of the library that `lookup` belongs to must just have been made current.
    pub unsafe fn load(lookup: Lookup) -> Option<Self> {
        // SAFETY: each type is that of its function, and each function is called only if the context has it.
        unsafe {
            let string: unsafe extern "C" fn(u32) -> *const c_char = load(lookup, "glGetString", "")?;
            let integer: unsafe extern "C" fn(u32, *mut i32) = load(lookup, "glGetIntegerv", "")?;
            let description = bytes(string(VERSION));
            let (version, is_embedded) = (parse_version(description)?, description.starts_with(b"OpenGL ES"));
            let extensions = if version >= (3, 0) {
                let at: unsafe extern "C" fn(u32, u32) -> *const c_char = load(lookup, "glGetStringi", "")?;
                let mut count = 0;
                integer(NUM_EXTENSIONS, &mut count);
                Vec::from_iter((0..count as u32).map(|index| bytes(at(EXTENSIONS, index))))
            } else {
                Vec::from_iter(bytes(string(EXTENSIONS)).split(|byte| *byte == b' '))
            };
            let has = |names: &[&str]| names.iter().any(|name| extensions.contains(&name.as_bytes()));
            let suffix = match is_embedded {
                true => has(&["GL_EXT_disjoint_timer_query"]).then_some("EXT")?,
                false => (version >= (3, 3) || has(&["GL_ARB_timer_query"])).then_some("")?,
            };
            let mut bits = 0;
            load::<unsafe extern "C" fn(u32, u32, *mut i32)>(lookup, "glGetQueryiv", suffix)?(
                TIMESTAMP,
                QUERY_COUNTER_BITS,
                &mut bits,
            );

            let renderer = bytes(string(RENDERER)).to_vec();
            let mut uuid = [0; 16];
            if has(&["GL_EXT_memory_object", "GL_EXT_semaphore"]) {
                load::<unsafe extern "C" fn(u32, u32, *mut u8)>(lookup, "glGetUnsignedBytei_v", "EXT")?(
                    DEVICE_UUID,
                    0,
                    uuid.as_mut_ptr(),
                );
            }
            let has_query_buffers =
                version >= (4, 4) || has(&["GL_ARB_query_buffer_object", "GL_AMD_query_buffer_object"]);
            Some(Self {
                uuid: if uuid == [0; 16] { uuid_from(&renderer) } else { uuid },
                renderer,
                timestamp_bits: u32::try_from(bits).ok().filter(|bits| *bits > 0)?,
                generate: load(lookup, "glGenQueries", suffix)?,
                delete: load(lookup, "glDeleteQueries", suffix)?,
                write: load(lookup, "glQueryCounter", suffix)?,
                read: load(lookup, "glGetQueryObjectui64v", suffix)?,
                integer,
                long_integer: load(lookup, "glGetInteger64v", if version >= (3, 0) { "" } else { suffix })?,
                bind_buffer: if has_query_buffers { Some(load(lookup, "glBindBuffer", "")?) } else { None },
            })
        }
    }

    pub fn new_queries(&self, count: usize) -> Vec<u32> {
        let mut names = vec![0; SPARED_NAMES + count];
        // SAFETY: the context is current, and the array has that many names.
        unsafe {
            (self.generate)(names.len() as i32, names.as_mut_ptr());
            (self.delete)(SPARED_NAMES as i32, names.as_ptr());
        }
        names.drain(SPARED_NAMES..).filter(|name| *name != 0).collect()
    }

    pub fn write_timestamp(&self, query: u32) {
        // SAFETY: the context is current, and the query is ours.
        unsafe { (self.write)(query, TIMESTAMP) }
    }

    pub fn current_ticks(&self) -> Option<u64> {
        let mut ticks = 0;
        // SAFETY: the context is current.
        unsafe { (self.long_integer)(TIMESTAMP, &mut ticks) };
        Some(ticks).filter(|ticks| *ticks != 0)
    }

    /// Runs `work` with no buffer bound for results, as those would otherwise be written into the program's buffer.
    pub fn with_reader(&self, work: impl FnOnce(&ResultReader)) {
        let mut bound = 0;
        // SAFETY: the context is current, and has this binding.
        unsafe {
            self.bind_buffer.inspect(|_| (self.integer)(QUERY_BUFFER_BINDING, &mut bound));
            let bind = self.bind_buffer.filter(|_| bound != 0);
            bind.inspect(|bind| bind(QUERY_BUFFER, 0));
            work(&ResultReader(self));
            bind.inspect(|bind| bind(QUERY_BUFFER, bound as u32));
        }
    }
}

/// Reads the results of queries that have been written.
pub struct ResultReader<'a>(&'a TimerFunctions);

impl ResultReader<'_> {
    pub fn is_available(&self, query: u32) -> bool {
        self.get(query, QUERY_RESULT_AVAILABLE) != 0
    }

    pub fn ticks(&self, query: u32) -> u64 {
        self.get(query, QUERY_RESULT)
    }

    fn get(&self, query: u32, what: u32) -> u64 {
        let mut value = 0;
        // SAFETY: the context is current, and no buffer takes the result in place of our variable.
        unsafe { (self.0.read)(query, what, &mut value) };
        value
    }
}
