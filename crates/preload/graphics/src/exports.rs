//! Defines functions in front of those that the program links.

use std::ffi::CStr;
use std::sync::OnceLock;

use crate::call::{Call, Function, Observer};
use crate::libraries::find_real;
use crate::stubs;

/// The interface and the observer of a function that is to be wrapped.
pub type Wrapping = (u8, Observer);

/// A function that this library defines in front of the real one.
pub struct Export {
    name: &'static CStr,
    wrapping: fn(&[u8]) -> Option<Wrapping>,
    /// It is set at the first call that finds the real function.
    function: OnceLock<Function>,
}

impl Export {
    pub const fn new(name_with_zero: &'static str, wrapping: fn(&[u8]) -> Option<Wrapping>) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name_with_zero.as_bytes()) else { panic!() };
        Self { name, wrapping, function: OnceLock::new() }
    }

    #[inline]
    pub fn function(&self) -> Option<&Function> {
        self.function.get().or_else(|| {
            let real = find_real(self.name)?;
            let (api, observe) = (self.wrapping)(self.name.to_bytes()).unwrap_or((0, Call::pass_on));
            Some(self.function.get_or_init(|| Function { name: self.name, api, real, observe }))
        })
    }
}

stubs::entry!(pub enter_export, Export, Export::function);

/// Exports a wrapper under each name, and defines the function `observer`, which gives a name's observer. The module's
/// function `wrapping` decides whether that is used.
macro_rules! exports {
    ($($($name:ident)+ => $observe:expr;)+) => {
        pub fn observer(name: &[u8]) -> Option<$crate::call::Observer> {
            $(if [$(stringify!($name).as_bytes()),+].contains(&name) {
                return Some($observe);
            })+
            None
        }

        $($(const _: () = {
            static EXPORT: $crate::exports::Export = $crate::exports::Export::new(concat!(stringify!($name), "\0"), wrapping);

            #[unsafe(no_mangle)]
            #[unsafe(naked)]
            extern "C" fn $name() {
                std::arch::naked_asm!(
                    $crate::stubs::stub!("{export}"),
                    export = sym EXPORT,
                    enter = sym $crate::exports::enter_export,
                )
            }
        };)+)+
    };
}

pub(crate) use exports;

/// Returns the address that the program gets for a function that it has asked for by name.
pub fn wrapped(name: &CStr, real: usize, wrapping: Option<Wrapping>) -> usize {
    wrapping.map_or(real, |(api, observe)| stubs::wrap(name, api, real, observe))
}
