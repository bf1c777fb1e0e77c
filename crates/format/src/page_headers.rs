//! The sizes that the pages of a Parquet column state.
//!
//! The Parquet library allocates what a page header asks for, and does not show the header first. Headers are structs
//! in Thrift's compact protocol: <https://github.com/apache/thrift/blob/master/doc/specs/thrift-compact-protocol.md>.

/// The ids of fields in a page header.
const UNCOMPRESSED_SIZE: u64 = 2;
const COMPRESSED_SIZE: u64 = 3;
const DICTIONARY_HEADER: u64 = 7;
/// The id of the number of values in a dictionary's header.
const VALUE_COUNT: u64 = 1;
/// A page header holds the header of its kind, which may hold statistics.
const MAX_DEPTH: usize = 3;

/// The memory that the pages of a column take once they are decompressed. `None` if a header is malformed.
pub(crate) fn uncompressed_bytes(mut column: &[u8]) -> Option<u64> {
    let mut total = 0_u64;
    while !column.is_empty() {
        let mut uncompressed = 0;
        let mut compressed = 0;
        let mut entries = 0;
        read_struct(&mut column, &mut Vec::new(), &mut |field, value| match field {
            [UNCOMPRESSED_SIZE] => uncompressed = value,
            [COMPRESSED_SIZE] => compressed = value,
            [DICTIONARY_HEADER, VALUE_COUNT] => entries = value,
            _ => {}
        })?;
        column.split_off(..usize::try_from(compressed).ok()?)?;
        total = total.saturating_add(uncompressed.max(entries.saturating_mul(size_of::<i64>() as u64)));
    }
    Some(total)
}

/// Calls `integer` for each integer that is not negative, with the ids of the fields that lead to it.
fn read_struct(bytes: &mut &[u8], path: &mut Vec<u64>, integer: &mut dyn FnMut(&[u64], u64)) -> Option<()> {
    let mut id = 0_u64;
    loop {
        let head = *bytes.split_off_first()?;
        if head == 0 {
            return Some(());
        }
        id = if head >> 4 == 0 { varint(bytes)? >> 1 } else { id.checked_add(u64::from(head >> 4))? };
        path.push(id);
        match head & 0x0f {
            // A boolean's value is its type.
            1 | 2 => {}
            // Integers have their sign in the lowest bit.
            4..=6 => {
                let value = varint(bytes)?;
                if value & 1 == 0 {
                    integer(path, value >> 1);
                }
            }
            8 => {
                let len = usize::try_from(varint(bytes)?).ok()?;
                bytes.split_off(..len)?;
            }
            12 if path.len() < MAX_DEPTH => read_struct(bytes, path, integer)?,
            _ => return None,
        }
        path.pop();
    }
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_counts_with_the_size_that_it_states() {
        // A data page of 2 bytes that states 2^30, then a dictionary of 1 byte that states 100 values.
        let data = b"\x15\x00\x15\x80\x80\x80\x80\x08\x15\x04\x00ab";
        let dictionary = b"\x15\x04\x15\x02\x15\x02\x4c\x15\xc8\x01\x12\x00\x00c";
        assert_eq!(uncompressed_bytes(&[&data[..], dictionary].concat()), Some((1 << 30) + 800));
        assert_eq!(uncompressed_bytes(&data[..12]), None);
    }
}
