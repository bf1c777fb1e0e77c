//! Reads the label and the attributes of an NVTX event, in any of the forms that a program can pass.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};

use gpuscope_cuda::sys::{self, NvtxAttributes};

use super::handles::Handle;
use super::payloads::PayloadContents;

/// A C string of `char` or of `wchar_t`.
pub trait Text: Copy {
    const MESSAGE_TYPE: u32;

    fn address(self) -> usize;

    /// # Safety
    /// It must be null or end in a zero, and outlive `'a`.
    unsafe fn bytes<'a>(self) -> Cow<'a, [u8]>;
}

impl Text for *const c_char {
    const MESSAGE_TYPE: u32 = sys::NVTX_MESSAGE_TYPE_ASCII;

    fn address(self) -> usize {
        self as usize
    }

    unsafe fn bytes<'a>(self) -> Cow<'a, [u8]> {
        // SAFETY: the caller vouches for the pointer.
        Cow::Borrowed(if self.is_null() { b"" } else { unsafe { CStr::from_ptr(self) }.to_bytes() })
    }
}

impl Text for *const u32 {
    const MESSAGE_TYPE: u32 = sys::NVTX_MESSAGE_TYPE_UNICODE;

    fn address(self) -> usize {
        self as usize
    }

    unsafe fn bytes<'a>(self) -> Cow<'a, [u8]> {
        // SAFETY: the caller vouches for the pointer, and we stop at the zero.
        let units = (0..).map_while(|at| (!self.is_null()).then(|| unsafe { *self.add(at) }).filter(|unit| *unit != 0));
        let text: String = units.map(|unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER)).collect();
        Cow::Owned(text.into_bytes())
    }
}

/// An event's attributes, valid for the length of the NVTX call. The label is read only if it is needed.
/// What its structured payloads say takes precedence over the plain attributes.
#[derive(Default)]
pub struct Message(NvtxAttributes, PayloadContents);

/// The text of an event, given directly or as a registered string.
pub enum Label<'a> {
    Text(Cow<'a, [u8]>),
    Registered(&'static Handle),
}

impl Message {
    /// # Safety
    /// `text` must be null or end in a zero, and outlive the message.
    pub unsafe fn from_text<T: Text>(text: T) -> Self {
        let attributes = NvtxAttributes { messageType: T::MESSAGE_TYPE, message: text.address(), ..Default::default() };
        Self(attributes, PayloadContents::default())
    }

    pub fn from_contents(contents: PayloadContents) -> Self {
        Self(NvtxAttributes::default(), contents)
    }

    pub fn from_label(label: Vec<u8>) -> Self {
        let mut message = Self::default();
        message.1.message = Some(label.into());
        message
    }

    /// # Safety
    /// `attributes` must be null or as NVTX documents them, and outlive the message.
    pub unsafe fn from_attributes(domain: u32, attributes: *const NvtxAttributes) -> Self {
        if attributes.is_null() {
            return Self::default();
        }
        // SAFETY: the caller vouches for the pointer, and for the payloads that the attributes count.
        unsafe {
            let attributes = attributes.read_unaligned();
            let contents = match (attributes.payloadType, attributes.reserved0 as i32) {
                (sys::NVTX_PAYLOAD_TYPE_EXT, count @ 1..) => {
                    PayloadContents::read(domain, attributes.payload as _, count as usize)
                }
                _ => PayloadContents::default(),
            };
            Self(attributes, contents)
        }
    }

    pub fn attributes(&self) -> &NvtxAttributes {
        &self.0
    }

    pub fn category(&self) -> u32 {
        self.1.category.unwrap_or(self.0.category)
    }

    pub fn color(&self) -> Option<u32> {
        self.1.color.or((self.0.colorType == sys::NVTX_COLOR_ARGB).then_some(self.0.color))
    }

    pub fn json(&self) -> Option<String> {
        self.1.json()
    }

    /// Whether a payload states the message, which then replaces that of the range that it ends.
    pub fn renames(&self) -> bool {
        self.1.message.is_some()
    }

    pub fn label(&self) -> Label<'_> {
        let bare_string = self.1.bare_string.as_deref().filter(|_| self.0.messageType == 0);
        if let Some(text) = self.1.message.as_deref().or(bare_string) {
            return Label::Text(text.into());
        }
        let address = self.0.message;
        // SAFETY: the constructors' callers vouch for the message, whose type the program states.
        Label::Text(unsafe {
            match self.0.messageType {
                sys::NVTX_MESSAGE_TYPE_ASCII => (address as *const c_char).bytes(),
                sys::NVTX_MESSAGE_TYPE_UNICODE => (address as *const u32).bytes(),
                sys::NVTX_MESSAGE_TYPE_REGISTERED => match Handle::find(address) {
                    Some(handle) => return Label::Registered(handle),
                    None => Cow::default(),
                },
                _ => Cow::default(),
            }
        })
    }
}

impl Label<'_> {
    pub fn text(&self) -> &[u8] {
        match self {
            Self::Text(text) => text,
            Self::Registered(handle) => &handle.text,
        }
    }
}
