//! Conversions of single fields, which all converters share.

/// Decodes the text of a record, and replaces what is not UTF-8.
pub fn lossy(text: &[u8]) -> String {
    String::from_utf8_lossy(text).into_owned()
}

/// Converts a field in which zero means that there is no value.
pub fn nonzero<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}
