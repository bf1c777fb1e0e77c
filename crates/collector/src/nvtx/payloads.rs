//! Reads structured payloads. They hold an event's data, such as the size of an NCCL call, and may hold its message,
//! colour, category and times too.

use std::borrow::Cow;
use std::fmt::Write;

use gpuscope_cuda::sys::{self, NvtxPayload};
use gpuscope_wire::records::MAX_TEXT_BYTES;

use super::handles::Handle;
use super::schemas::{ARRAY_FLAGS, Count, Element, ROLE_FLAGS, Schema, SchemaEntry};

/// The decoded payloads of one event. Where two give the same attribute, the later one counts.
#[derive(Default)]
pub struct PayloadContents {
    pub message: Option<Cow<'static, [u8]>>,
    /// A payload that is only a string. It names an event that has no message.
    pub bare_string: Option<Vec<u8>>,
    pub category: Option<u32>,
    pub color: Option<u32>,
    /// The members of a JSON object, each after a comma.
    members: String,
    /// The schema's flags that say which kind of deferred event it is.
    pub kind: u32,
    pub begin: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub range_id: Option<u64>,
    pub tid: Option<u32>,
    pub scope: Option<u64>,
}

/// A time of a deferred event, on one of the program's clocks.
#[derive(Clone, Copy)]
pub struct Timestamp {
    pub ticks: i64,
    pub time_domain: Option<u64>,
}

/// The flags of a schema that say which kind of event it describes.
const KIND_FLAGS: u32 = 15 << 3;

impl PayloadContents {
    /// # Safety
    /// There must be `count` payloads, as NVTX documents them.
    pub unsafe fn read(domain: u32, payloads: *const NvtxPayload, count: usize) -> Self {
        let mut contents = Self::default();
        if payloads.is_null() {
            return contents;
        }
        // SAFETY: the caller vouches for the payloads.
        let (payloads, blocks) = unsafe {
            let payloads = std::slice::from_raw_parts(payloads, count);
            (payloads, Vec::from_iter(payloads.iter().map(|payload| bytes_of(domain, payload))))
        };
        for (payload, bytes) in payloads.iter().zip(&blocks).filter(|(_, bytes)| !bytes.is_empty()) {
            match Element::of(domain, payload.schemaId) {
                // SAFETY: as above.
                Some(Element::Nested(schema)) => _ = unsafe { contents.read_struct(schema, bytes, bytes, &blocks) },
                Some(Element::Character(unit)) => contents.bare_string = Some(utf8(bytes, unit)),
                _ => {}
            }
        }
        contents
    }

    /// The named values as a JSON object, if there are any.
    pub fn json(&self) -> Option<String> {
        self.members.strip_prefix(',').map(|members| format!("{{{members}}}"))
    }

    /// Reads the struct at the start of `bytes`, and returns its size if that can be told. Its offsets count from
    /// `base`, and its pointers are followed only into `blocks`, unless the schema asks for a deep copy.
    ///
    /// # Safety
    /// Pointers that the schema marks for a deep copy must be null or valid.
    pub unsafe fn read_struct(
        &mut self,
        schema: &Schema,
        bytes: &[u8],
        base: &[u8],
        blocks: &[&[u8]],
    ) -> Option<usize> {
        if schema.is_union {
            return schema.bytes;
        }
        if schema.flags & KIND_FLAGS != 0 {
            self.kind = schema.flags & KIND_FLAGS;
        }
        // The bytes of each member so far, as one of them may hold the length of a later member.
        let mut stored: Vec<&[u8]> = Vec::with_capacity(schema.entries.len());
        let mut end = Some(0);
        for entry in &schema.entries {
            let count = match entry.count() {
                Count::InEntry(index) => stored
                    .get(index)
                    .and_then(|length| element_count(length, schema.entries[index].element?))
                    .map(Count::Fixed),
                Count::InPayload(index) => blocks
                    .get(index)
                    .and_then(|length| element_count(length, Element::Unsigned(length.len())))
                    .map(Count::Fixed),
                count => Some(count),
            };
            let placed = schema.offset_of(entry, end).and_then(|offset| {
                // SAFETY: the caller vouches for the pointers.
                let member = unsafe { self.read_member(entry, count, bytes.get(offset..)?, base, blocks) }?;
                Some((offset + member.len(), member))
            });
            end = placed.map(|(end, _)| end);
            stored.push(placed.map_or(&[], |(_, member)| member));
        }
        schema.bytes.or(end)
    }

    /// Returns the part of `rest` that the member takes.
    ///
    /// # Safety
    /// As for [`Self::read_struct`].
    unsafe fn read_member<'a>(
        &mut self,
        entry: &SchemaEntry,
        count: Option<Count>,
        rest: &'a [u8],
        base: &[u8],
        blocks: &[&[u8]],
    ) -> Option<&'a [u8]> {
        if entry.is_indirect() {
            let stored = rest.first_chunk()?;
            if let (Some(Element::Character(unit)), Some(count)) = (entry.element, count) {
                let address = usize::from_ne_bytes(*stored).wrapping_add(match () {
                    () if entry.has(sys::NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_BASE) => base.as_ptr() as usize,
                    () if entry.has(sys::NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_HERE) => {
                        stored.as_ptr_range().end as usize
                    }
                    () => 0,
                });
                let within = blocks.iter().find_map(|block| {
                    block.get(address.checked_sub(block.as_ptr() as usize)?..).filter(|rest| !rest.is_empty())
                });
                let text = match within {
                    Some(rest) => elements(rest, unit, count),
                    None if entry.has(sys::NVTX_PAYLOAD_ENTRY_FLAG_DEEP_COPY) => {
                        // SAFETY: the caller vouches for the pointer.
                        Some(unsafe { string_at(address, unit, count) })
                    }
                    None => None,
                };
                text.into_iter().for_each(|text| self.add_text(entry, utf8(text, unit).into()));
            }
            return Some(stored);
        }
        let element = entry.element?;
        let count = count?;
        let is_scalar = !entry.has(ARRAY_FLAGS);
        if let (Element::Nested(schema), true) = (element, is_scalar) {
            // SAFETY: the caller vouches for the pointers.
            return rest.get(..unsafe { self.read_struct(schema, rest, base, blocks) }?);
        }
        let stored = elements(rest, element.bytes()?, count)?;
        match element {
            Element::Character(unit) => self.add_text(entry, utf8(stored, unit).into()),
            _ if is_scalar => self.add_scalar(entry, element, stored),
            _ => {}
        }
        Some(stored)
    }

    fn add_text(&mut self, entry: &SchemaEntry, text: Cow<'static, [u8]>) {
        match entry.has(sys::NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE) {
            true => self.message = Some(text),
            false => self.add_member(entry, Quoted(&String::from_utf8_lossy(&text))),
        }
    }

    fn add_registered(&mut self, entry: &SchemaEntry, handle: &'static Handle) {
        let quote = || Box::new(Quoted(&String::from_utf8_lossy(&handle.text)).to_string());
        match entry.has(sys::NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE) {
            true => self.message = Some(Cow::Borrowed(&handle.text)),
            false => self.add_member(entry, handle.json.get_or_init(quote)),
        }
    }

    fn add_scalar(&mut self, entry: &SchemaEntry, element: Element, stored: &[u8]) {
        let Some((bits, signed)) = integer(stored) else { return };
        let role = entry.flags & ROLE_FLAGS;
        let is_time = entry.has(sys::NVTX_PAYLOAD_ENTRY_FLAG_TIMESTAMP)
            || (1..=sys::NVTX_PAYLOAD_ENTRY_FLAG_MARK).contains(&role);
        match (entry.type_id, element) {
            (sys::NVTX_PAYLOAD_ENTRY_TYPE_CATEGORY, _) => self.category = Some(bits as u32),
            (sys::NVTX_PAYLOAD_ENTRY_TYPE_COLOR_ARGB, _) => self.color = Some(bits as u32),
            (sys::NVTX_PAYLOAD_ENTRY_TYPE_RANGE_ID, _) => self.range_id = Some(bits),
            (sys::NVTX_PAYLOAD_ENTRY_TYPE_SCOPE_ID, _) => self.scope = Some(bits),
            (sys::NVTX_PAYLOAD_ENTRY_TYPE_TID_UINT32 | sys::NVTX_PAYLOAD_ENTRY_TYPE_TID_UINT64, _) => {
                self.tid = Some(bits as u32);
            }
            (_, Element::Signed(_) | Element::Unsigned(_)) if is_time => {
                // Of two timestamps without a role, the second is the end.
                let is_end = role == sys::NVTX_PAYLOAD_ENTRY_FLAG_RANGE_END || role == 0 && self.begin.is_some();
                let time = Some(Timestamp { ticks: bits as i64, time_domain: entry.time_domain });
                *(if is_end { &mut self.end } else { &mut self.begin }) = time;
            }
            (_, Element::Signed(_)) => self.add_member(entry, signed),
            (_, Element::Unsigned(_)) => self.add_member(entry, bits),
            (_, Element::Float(bytes)) => {
                let value = if bytes == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) };
                if value.is_finite() {
                    self.add_member(entry, value);
                }
            }
            (_, Element::Enum(_, names)) => match names.iter().find(|(value, _)| [bits, signed as u64].contains(value))
            {
                Some((_, name)) => self.add_member(entry, Quoted(name)),
                None => self.add_member(entry, bits),
            },
            (_, Element::RegisteredString) => {
                Handle::find(bits as usize).into_iter().for_each(|handle| self.add_registered(entry, handle))
            }
            _ => {}
        }
    }

    fn add_member(&mut self, entry: &SchemaEntry, value: impl std::fmt::Display) {
        if let Some(name) = entry.name.as_ref().filter(|_| !entry.has(sys::NVTX_PAYLOAD_ENTRY_FLAG_HIDE)) {
            let before = self.members.len();
            let _ = write!(self.members, ",{}:{value}", Quoted(name));
            // A truncated record would not be valid JSON.
            if self.members.len() >= MAX_TEXT_BYTES {
                self.members.truncate(before);
            }
        }
    }
}

/// Text as a JSON string.
struct Quoted<'a>(&'a str);

impl std::fmt::Display for Quoted<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_char('"')?;
        let mut rest = self.0;
        while let Some(at) = rest.bytes().position(|byte| matches!(byte, b'"' | b'\\' | ..b' ')) {
            out.write_str(&rest[..at])?;
            match rest.as_bytes()[at] {
                control @ ..b' ' => write!(out, "\\u{control:04x}"),
                letter => write!(out, "\\{}", letter as char),
            }?;
            rest = &rest[at + 1..];
        }
        out.write_str(rest)?;
        out.write_char('"')
    }
}

/// # Safety
/// The payload must be as NVTX documents it.
unsafe fn bytes_of(domain: u32, payload: &NvtxPayload) -> &[u8] {
    let length = match (payload.size, Element::of(domain, payload.schemaId)) {
        _ if payload.payload == 0 => return &[],
        (..0x8000_0000_0000_0000, _) => payload.size,
        // The size is unspecified, so it comes from the terminator or the schema.
        (_, Some(Element::Character(unit))) => {
            // SAFETY: such a string ends in a zero.
            return unsafe { string_at(payload.payload, unit, Count::ZeroTerminated) };
        }
        (_, element) => element.and_then(Element::bytes).unwrap_or(0),
    };
    // SAFETY: the caller vouches for the address and the size.
    unsafe { std::slice::from_raw_parts(payload.payload as *const u8, length) }
}

/// # Safety
/// The address must be null or that of a string, which has `count` code units or ends earlier in a zero.
unsafe fn string_at<'a>(address: usize, unit: usize, count: Count) -> &'a [u8] {
    if address == 0 {
        return &[];
    }
    let limit = if let Count::Fixed(count) = count { count } else { usize::MAX };
    // SAFETY: the caller vouches for all up to the limit or the first zero.
    let bytes = |from: usize, units: usize| unsafe {
        std::slice::from_raw_parts((address as *const u8).add(from * unit), units * unit)
    };
    bytes(0, (0..limit.min(MAX_TEXT_BYTES)).take_while(|index| !is_zero(bytes(*index, 1))).count())
}

fn is_zero(element: &[u8]) -> bool {
    element.iter().all(|byte| *byte == 0)
}

/// The array at the start of `rest`, with its terminator if it has one.
fn elements(rest: &[u8], element_bytes: usize, count: Count) -> Option<&[u8]> {
    match count {
        Count::Fixed(count) => rest.get(..count.checked_mul(element_bytes)?),
        _ => {
            let terminator = rest.chunks_exact(element_bytes.max(1)).position(is_zero);
            Some(terminator.map_or(rest, |index| &rest[..(index + 1) * element_bytes.max(1)]))
        }
    }
}

/// The product of an array's dimensions.
fn element_count(dimensions: &[u8], element: Element) -> Option<usize> {
    let bytes = element.bytes().filter(|bytes| (1..=dimensions.len()).contains(bytes))?;
    dimensions.chunks_exact(bytes).try_fold(1_usize, |product, dimension| {
        let (bits, signed) = integer(dimension)?;
        product.checked_mul(if matches!(element, Element::Signed(_)) { signed.max(0) as usize } else { bits as usize })
    })
}

/// The value of up to eight bytes, without and with a sign.
fn integer(stored: &[u8]) -> Option<(u64, i64)> {
    let mut word = [0; 8];
    word.get_mut(..stored.len()).filter(|part| !part.is_empty())?.copy_from_slice(stored);
    let bits = u64::from_le_bytes(word);
    let spare = 64 - 8 * stored.len();
    Some((bits, (bits << spare) as i64 >> spare))
}

/// A string of code units of that size, up to its first zero.
fn utf8(stored: &[u8], unit: usize) -> Vec<u8> {
    let units =
        stored.chunks_exact(unit).map_while(|unit| integer(unit).map(|(bits, _)| bits).filter(|bits| *bits != 0));
    match unit {
        1 => units.map(|unit| unit as u8).collect(),
        2 => String::from_utf16_lossy(&Vec::from_iter(units.map(|unit| unit as u16))).into_bytes(),
        _ => String::from_iter(units.map(|unit| char::from_u32(unit as u32).unwrap_or(char::REPLACEMENT_CHARACTER)))
            .into_bytes(),
    }
}
