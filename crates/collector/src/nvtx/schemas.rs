//! The layouts of structured payloads, as the program registers them.

use std::ffi::c_char;

use gpuscope_cuda::sys::{
    self, NvtxEnum, NvtxEnumEntry, NvtxSchema, NvtxSchemaEntry, NvtxSemantics, NvtxTimeSemantics,
};

use super::message::Text;
use super::registry::{Registry, chosen_or_new_id};

/// The registered schemas and enums, which share one space of ids.
static TYPES: Registry<Registered> = Registry::new();

enum Registered {
    Schema(Schema),
    Enum { bytes: usize, names: Vec<(u64, String)> },
}

/// The layout of a struct or a union.
pub struct Schema {
    pub flags: u32,
    pub entries: Vec<SchemaEntry>,
    /// The size, or `None` if it varies between payloads.
    pub bytes: Option<usize>,
    pub is_union: bool,
    /// No member is aligned to more than this.
    pub alignment: usize,
}

/// One member of a [`Schema`].
pub struct SchemaEntry {
    pub flags: u32,
    /// NVTX's number for a predefined type, or zero.
    pub type_id: u32,
    /// The member's type, or `None` if it is unknown.
    pub element: Option<Element>,
    pub name: Option<String>,
    /// The length of a string or an array, or the index of what holds that length.
    pub length: usize,
    /// The member's offset, or `None` if it lies where a C compiler would put it.
    pub offset: Option<usize>,
    pub time_domain: Option<u64>,
}

/// The type of a member, or of each element of an array or string.
#[derive(Clone, Copy)]
pub enum Element {
    Signed(usize),
    Unsigned(usize),
    Float(usize),
    /// A code unit of a string.
    Character(usize),
    RegisteredString,
    Enum(usize, &'static [(u64, String)]),
    Nested(&'static Schema),
    /// A value that is not recorded.
    Opaque(usize),
}

impl Element {
    pub fn of(domain: u32, type_id: u64) -> Option<Self> {
        // The predefined integers alternate, signed first.
        let integer = if type_id % 2 == 1 { Self::Signed } else { Self::Unsigned };
        Some(match type_id {
            1 | 2 | 11 | 12 => integer(1),
            3 | 4 | 13 | 14 => integer(2),
            5 | 6 | 15 | 16 => integer(4),
            7..=10 | 17 | 18 => integer(8),
            25 | 32 => Self::Unsigned(1),
            26 => Self::Unsigned(2),
            24 | 27 | 68 | 69 | 71 | 73 => Self::Unsigned(4),
            22 | 23 | 67 | 70 | 72 | 74 => Self::Unsigned(8),
            19 | 43 | 52 => Self::Float(4),
            20 | 44 => Self::Float(8),
            42 | 50 => Self::Opaque(2),
            21 | 33 | 34 | 45 => Self::Opaque(16),
            75 | 76 => Self::Character(1),
            77 => Self::Character(2),
            78 => Self::Character(4),
            80 => Self::RegisteredString,
            _ => match TYPES.get(domain, type_id)? {
                Registered::Schema(schema) => Self::Nested(schema),
                Registered::Enum { bytes, names } => Self::Enum(*bytes, names),
            },
        })
    }

    /// The size of one element, or `None` if it varies between payloads.
    pub fn bytes(self) -> Option<usize> {
        match self {
            Self::Signed(bytes)
            | Self::Unsigned(bytes)
            | Self::Float(bytes)
            | Self::Character(bytes)
            | Self::Enum(bytes, _)
            | Self::Opaque(bytes) => Some(bytes),
            Self::RegisteredString => Some(size_of::<usize>()),
            Self::Nested(schema) => schema.bytes,
        }
    }
}

/// How the number of elements of a member is given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Count {
    Fixed(usize),
    ZeroTerminated,
    InEntry(usize),
    InPayload(usize),
}

impl SchemaEntry {
    pub fn has(&self, flags: u32) -> bool {
        self.flags & flags != 0
    }

    pub fn is_string(&self) -> bool {
        matches!(self.element, Some(Element::Character(_)))
    }

    /// Whether the payload holds the member's address or offset, in place of the member.
    pub fn is_indirect(&self) -> bool {
        let is_plain_pointer = self.is_string() && self.length == 0 && !self.has(ARRAY_FLAGS);
        is_plain_pointer
            || self.has(
                sys::NVTX_PAYLOAD_ENTRY_FLAG_POINTER
                    | sys::NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_BASE
                    | sys::NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_HERE,
            )
    }

    pub fn count(&self) -> Count {
        match self.flags & ARRAY_FLAGS {
            sys::NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE => Count::Fixed(self.length),
            sys::NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED => Count::ZeroTerminated,
            sys::NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_INDEX => Count::InEntry(self.length),
            sys::NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_PAYLOAD_INDEX => Count::InPayload(self.length),
            _ if !self.is_string() => Count::Fixed(1),
            _ if self.length == 0 => Count::ZeroTerminated,
            _ => Count::Fixed(self.length),
        }
    }

    fn alignment(&self) -> usize {
        match self.element {
            _ if self.is_indirect() => align_of::<usize>(),
            Some(Element::Nested(schema)) => schema.alignment,
            element => element.and_then(Element::bytes).unwrap_or(1),
        }
    }

    fn fixed_bytes(&self) -> Option<usize> {
        match self.count() {
            _ if self.is_indirect() => Some(size_of::<usize>()),
            Count::Fixed(count) => self.element?.bytes()?.checked_mul(count),
            _ => None,
        }
    }
}

impl Schema {
    /// Where a member starts, given the end of the one before it.
    pub fn offset_of(&self, entry: &SchemaEntry, previous_end: Option<usize>) -> Option<usize> {
        entry.offset.or_else(|| previous_end?.checked_next_multiple_of(entry.alignment().min(self.alignment)))
    }

    /// The size that a C compiler would give the struct.
    fn natural_bytes(&self) -> Option<usize> {
        let mut end = 0;
        let mut largest = 0;
        for entry in &self.entries {
            let offset = self.offset_of(entry, Some(if self.is_union { 0 } else { end }))?;
            end = offset.checked_add(entry.fixed_bytes()?)?;
            largest = largest.max(end);
        }
        largest.checked_next_multiple_of(self.alignment)
    }
}

/// Returns the schema's id.
///
/// # Safety
/// The schema must be as NVTX documents it.
pub unsafe fn register_schema(domain: u32, raw: &NvtxSchema) -> u64 {
    let given = |field: u32, value: u64| if raw.fieldMask & u64::from(field) == 0 { 0 } else { value };
    let count = match given(sys::NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES, raw.numEntries as u64) {
        _ if raw.entries == 0 => 0,
        0 => usize::MAX,
        count => count as usize,
    };
    // SAFETY: there are that many entries, or they end in one without a type. The caller vouches for each.
    let entries = unsafe {
        let entries = (0..count).map(|index| &*(raw.entries as *const NvtxSchemaEntry).add(index));
        Vec::from_iter(entries.take_while(|raw| raw.r#type != 0).map(|raw| entry(domain, raw)))
    };
    let natural_alignment = entries.iter().map(SchemaEntry::alignment).max().unwrap_or(1);
    let mut schema = Schema {
        flags: given(sys::NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_FLAGS, raw.flags) as u32,
        entries,
        bytes: None,
        is_union: raw.r#type >= sys::NVTX_PAYLOAD_SCHEMA_TYPE_UNION.into(),
        alignment: match given(sys::NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ALIGNMENT, raw.packAlign as u64) {
            0 => natural_alignment,
            packed => natural_alignment.min(packed as usize),
        },
    };
    schema.bytes = match given(sys::NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE, raw.payloadStaticSize as u64) {
        _ if raw.r#type == u64::from(sys::NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC) => None,
        0 => schema.natural_bytes(),
        bytes => Some(bytes as usize),
    };
    let id = chosen_or_new_id(given(sys::NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID, raw.schemaId));
    TYPES.insert(domain, id, Registered::Schema(schema));
    id
}

/// # Safety
/// The entry must be as NVTX documents it.
unsafe fn entry(domain: u32, raw: &NvtxSchemaEntry) -> SchemaEntry {
    let is_timestamp = raw.flags & u64::from(sys::NVTX_PAYLOAD_ENTRY_FLAG_TIMESTAMP | ROLE_FLAGS) != 0;
    // SAFETY: the name is a C string. Semantics are a list of structs, each of the type that its header states.
    let (name, time_domain) = unsafe {
        let first = (raw.semantics as *const NvtxSemantics).as_ref();
        let mut all = std::iter::successors(first, |header| (header.next as *const NvtxSemantics).as_ref());
        let time =
            is_timestamp.then(|| all.find(|header| u32::from(header.semanticId) == sys::NVTX_SEMANTIC_ID_TIME_V1));
        let time = time.flatten().map(|header| (*std::ptr::from_ref(header).cast::<NvtxTimeSemantics>()).timeDomainId);
        (name_at(raw.name), time)
    };
    SchemaEntry {
        flags: raw.flags as u32,
        type_id: raw.r#type.try_into().unwrap_or(0),
        element: Element::of(domain, raw.r#type),
        name,
        length: raw.arrayOrUnionDetail as usize,
        offset: (raw.offset != 0).then_some(raw.offset as usize),
        time_domain,
    }
}

/// The flags of an entry that say which of an event's times it holds.
pub const ROLE_FLAGS: u32 = 7 << 12;
/// The flags of an entry that say which kind of array it is.
pub const ARRAY_FLAGS: u32 = 7 << 4;

/// Returns the enum's id, or zero if it has no size that we can read.
///
/// # Safety
/// The enum must be as NVTX documents it.
pub unsafe fn register_enum(domain: u32, raw: &NvtxEnum) -> u64 {
    if !matches!(raw.sizeOfEnum, 1 | 2 | 4 | 8) || raw.entries == 0 {
        return 0;
    }
    // SAFETY: there are that many entries, and each name is a C string.
    let names = unsafe {
        let entries = std::slice::from_raw_parts(raw.entries as *const NvtxEnumEntry, raw.numEntries);
        entries.iter().filter_map(|entry| Some((entry.value, name_at(entry.name)?))).collect()
    };
    let has_id = raw.fieldMask & u64::from(sys::NVTX_PAYLOAD_ENUM_ATTR_FIELD_SCHEMA_ID) != 0;
    let id = chosen_or_new_id(if has_id { raw.schemaId } else { 0 });
    TYPES.insert(domain, id, Registered::Enum { bytes: raw.sizeOfEnum, names });
    id
}

/// # Safety
/// The address must be null or that of a C string.
unsafe fn name_at(address: usize) -> Option<String> {
    // SAFETY: the caller vouches for the address.
    (address != 0).then(|| String::from_utf8_lossy(&unsafe { (address as *const c_char).bytes() }).into_owned())
}
