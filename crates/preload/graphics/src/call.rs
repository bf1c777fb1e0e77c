//! Runs and times one call of the program, whatever its signature.
//!
//! Integers and pointers travel in one sequence of registers and stack slots, and floating-point numbers in another. So
//! one signature passes on the arguments of every function that we wrap. A function with fewer gets words of its
//! caller's stack that it never reads.

use std::ffi::CStr;

use gpuscope_wire::host::{DebugLabel, GraphicsCall};
use gpuscope_wire::now;

use crate::events;

/// Makes the program's call with [`Call::run`], once, and records what it should.
pub type Observer = fn(&mut Call);

/// A wrapped function.
pub struct Function {
    pub name: &'static CStr,
    /// One of [`gpuscope_wire::host::graphics_api`].
    pub api: u8,
    /// The address to which calls are passed on.
    pub real: usize,
    pub observe: Observer,
}

/// A call that the program is making. Its arguments are valid as far as the function's specification demands it.
pub struct Call {
    pub function: &'static Function,
    /// The integers and pointers. The upper half of a 32-bit argument is undefined.
    pub words: [usize; 16],
    pub floats: [f64; 7],
    pub start: u64,
    pub end: u64,
    pub result: usize,
}

impl Call {
    /// Passes the call on, without reading the clock.
    #[inline]
    pub fn pass_on(&mut self) {
        type W = usize;
        type F = f64;
        #[rustfmt::skip]
        type Real = unsafe extern "C-unwind" fn(W, W, W, W, W, W, W, W, W, W, W, W, W, W, W, W, F, F, F, F, F, F, F) -> W;
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] = self.words;
        let [t, u, v, w, x, y, z] = self.floats;
        // SAFETY: these are the program's own arguments for this function, which ignores those beyond its own.
        self.result = unsafe {
            let real = std::mem::transmute::<usize, Real>(self.function.real);
            real(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, t, u, v, w, x, y, z)
        };
    }

    /// Passes the call on, and notes its times.
    pub fn run(&mut self) {
        self.start = now();
        self.pass_on();
        self.end = now();
    }

    /// The record of the call, which was made on `object`.
    pub fn record(&self, object: usize) -> GraphicsCall {
        let (start, end) = (self.start, self.end);
        GraphicsCall { start, end, object: object as u64, api: self.function.api, ..GraphicsCall::default() }
    }

    pub fn send(&self, record: GraphicsCall) {
        events::send_call(&record, self.function.name);
    }

    /// Sends a call that begins or ends a label, with one of [`gpuscope_wire::host::label_edge`].
    pub fn send_label(&self, object: usize, edge: u8, id: u32, text: &[u8]) {
        if events::is_capturing() {
            let texts = [self.function.name.to_bytes_with_nul(), text].concat();
            let is_in_queue = texts.starts_with(b"vkQueue").into();
            events::send(&DebugLabel { call: self.record(object), edge, is_in_queue, id }, &texts);
        }
    }

    pub fn int(&self, index: usize) -> u32 {
        self.words[index] as u32
    }

    /// # Safety
    /// That argument must point to a `T`.
    pub unsafe fn pointee<'a, T>(&self, index: usize) -> &'a T {
        // SAFETY: the caller vouches for it.
        unsafe { &*(self.words[index] as *const T) }
    }

    /// The array whose length is the argument `count`, and whose address is the next one.
    ///
    /// # Safety
    /// The two arguments must describe an array of `T`.
    pub unsafe fn array<'a, T>(&self, count: usize) -> &'a [T] {
        // SAFETY: the caller vouches for it.
        unsafe { array(self.words[count + 1] as *const T, self.int(count)) }
    }
}

/// # Safety
/// Unless `count` is zero, `first` must point to that many values.
pub unsafe fn array<'a, T>(first: *const T, count: u32) -> &'a [T] {
    // SAFETY: the caller vouches for it.
    if count == 0 || first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, count as usize) } }
}

/// Records a call, with its first argument as its object.
pub fn timed(call: &mut Call) {
    call.run();
    call.send(call.record(call.words[0]));
}
