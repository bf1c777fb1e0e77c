//! A short way to declare protobuf messages.

/// Declares messages, each field as its prost attributes, number, name and type.
macro_rules! messages {
    ($( $(#[$meta:meta])* $name:ident { $( [$($prost:tt)+] $tag:tt $field:ident: $type:ty ),+ $(,)? } )+) => {$(
        $(#[$meta])*
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name { $( #[prost($($prost)+, tag = $tag)] pub $field: $type ),+ }
    )+};
}

pub(crate) use messages;
