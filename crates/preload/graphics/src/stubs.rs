//! Gives each wrapped function an address of its own that the program can call.
//!
//! A stub is three instructions. It puts the address of its [`Function`]'s slot into the eighth floating-point
//! argument, which no wrapped function has, and jumps to [`enter`]. So functions are wrapped by name, with no list of
//! signatures, and a call needs no lookup to find the driver that it belongs to.

use std::arch::naked_asm;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::{Mutex, OnceLock};

use crate::call::{Call, Function, Observer};
use crate::{events, lock};

const STUB_COUNT: usize = 8192;
const STUB_BYTES: usize = 20;

type Slot = OnceLock<Function>;

static SLOTS: [Slot; STUB_COUNT] = [const { OnceLock::new() }; STUB_COUNT];
/// The slot of each name and real address. Programs ask for the same functions again and again.
static USED: Mutex<BTreeMap<(usize, &'static CStr), usize>> = Mutex::new(BTreeMap::new());

/// Returns an address whose calls go to `observe`. If all stubs are in use, it is the real one.
pub fn wrap(name: &CStr, api: u8, real: usize, observe: Observer) -> usize {
    let mut used = lock(&USED);
    let known = used.range((real, c"")..(real.saturating_add(1), c"")).find(|((_, known), _)| *known == name);
    let index = known.map_or(used.len(), |(_, index)| *index);
    let Some(slot) = SLOTS.get(index) else {
        events::report_once!("calls are missing, as the program has loaded its drivers at too many addresses");
        return real;
    };
    let function = slot.get_or_init(|| Function { name: Box::leak(name.into()), api, real, observe });
    used.insert((real, function.name), index);
    stubs as *const () as usize + index * STUB_BYTES
}

/// Whether there are stubs left for all functions of another device.
pub fn have_room() -> bool {
    lock(&USED).len() + 1024 <= STUB_COUNT
}

/// The instructions that pass `$address` to the function `{enter}`. They take [`STUB_BYTES`].
#[cfg(target_arch = "x86_64")]
macro_rules! stub {
    ($address:literal) => {
        concat!("lea r11, [rip + ", $address, "]\n movq xmm7, r11\n .byte 0xe9\n .long {enter} - . - 4\n .zero 3")
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! stub {
    ($address:literal) => {
        concat!("adrp x16, ", $address, "\n add x16, x16, :lo12:", $address, "\n fmov d7, x16\n b {enter}\n nop")
    };
}

#[unsafe(naked)]
extern "C" fn stubs() {
    naked_asm!(
        ".set .Lslot_offset, 0",
        ".rept {count}",
        stub!("{slots} + .Lslot_offset"),
        ".set .Lslot_offset, .Lslot_offset + {slot_bytes}",
        ".endr",
        count = const STUB_COUNT,
        slot_bytes = const size_of::<Slot>(),
        slots = sym SLOTS,
        enter = sym enter,
    )
}

/// Defines a function to which stubs jump. They pass it a `$Source`, and `$function` finds the [`Function`] in that.
macro_rules! entry {
    ($visibility:vis $name:ident, $Source:ty, $function:expr) => {
        #[rustfmt::skip]
        $visibility unsafe extern "C-unwind" fn $name(
            a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize, h: usize,
            i: usize, j: usize, k: usize, l: usize, m: usize, n: usize, o: usize, p: usize,
            t: f64, u: f64, v: f64, w: f64, x: f64, y: f64, z: f64, source: f64,
        ) -> usize {
            // SAFETY: a stub passes the address of a static of this type.
            let Some(function) = $function(unsafe { &*(source.to_bits() as *const $Source) }) else { return 0 };
            let words = [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p];
            let mut call = Call { function, words, floats: [t, u, v, w, x, y, z], start: 0, end: 0, result: 0 };
            (function.observe)(&mut call);
            call.result
        }
    };
}

pub(crate) use {entry, stub};

entry!(enter, Slot, Slot::get);
