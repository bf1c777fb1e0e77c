//! The Rust types that a column can hold, and their Arrow arrays.

use std::sync::Arc;

use arrow_array::types::{Float64Type, Int64Type, UInt32Type};
use arrow_array::{ArrayRef, ArrowPrimitiveType, BinaryArray, PrimitiveArray, StringArray};

use crate::{Batch, Col, ColumnKind, ProcessId, StringId, ThreadId};

/// A Rust type that a column can hold.
pub trait ColumnValue: Clone + Default + Send + Sync + 'static {
    const KIND: ColumnKind;

    fn to_array<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef;

    fn read_all(batch: &Batch, column: Col<Self>) -> Vec<Option<Self>>;
}

/// A [`ColumnValue`] of fixed width.
pub trait NumericValue: ColumnValue + Copy {
    type Arrow: ArrowPrimitiveType;

    fn from_native(native: <Self::Arrow as ArrowPrimitiveType>::Native) -> Self;

    fn native(self) -> <Self::Arrow as ArrowPrimitiveType>::Native;
}

macro_rules! number {
    ($type:ty, $kind:ident, $arrow:ty, $wrap:expr, |$value:ident| $unwrap:expr) => {
        impl NumericValue for $type {
            type Arrow = $arrow;

            #[inline]
            fn from_native(native: <$arrow as ArrowPrimitiveType>::Native) -> Self {
                $wrap(native)
            }

            #[inline]
            fn native(self) -> <$arrow as ArrowPrimitiveType>::Native {
                let $value = self;
                $unwrap
            }
        }

        impl ColumnValue for $type {
            const KIND: ColumnKind = ColumnKind::$kind;

            fn to_array<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
                Arc::new(values.map(|value| value.map(|value| value.native())).collect::<PrimitiveArray<$arrow>>())
            }

            fn read_all(batch: &Batch, column: Col<Self>) -> Vec<Option<Self>> {
                let column = batch.column(column);
                (0..batch.len()).map(|row| column.get(row)).collect()
            }
        }
    };
}

number!(i64, I64, Int64Type, std::convert::identity, |value| value);
number!(u32, U32, UInt32Type, std::convert::identity, |value| value);
number!(f64, F64, Float64Type, std::convert::identity, |value| value);
number!(StringId, StringId, UInt32Type, StringId, |id| id.0);
number!(ProcessId, ProcessId, Int64Type, ProcessId, |id| id.0);
number!(ThreadId, ThreadId, Int64Type, ThreadId, |id| id.0);

impl ColumnValue for String {
    const KIND: ColumnKind = ColumnKind::Text;

    fn to_array<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        Arc::new(values.collect::<StringArray>())
    }

    fn read_all(batch: &Batch, column: Col<Self>) -> Vec<Option<Self>> {
        let column = batch.text(column);
        (0..batch.len()).map(|row| column.get(row).map(str::to_owned)).collect()
    }
}

impl ColumnValue for Vec<u8> {
    const KIND: ColumnKind = ColumnKind::Bytes;

    fn to_array<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        Arc::new(values.collect::<BinaryArray>())
    }

    fn read_all(batch: &Batch, column: Col<Self>) -> Vec<Option<Self>> {
        (0..batch.len()).map(|row| batch.bytes(column, row).map(<[u8]>::to_vec)).collect()
    }
}

/// A field of a [`Row`](crate::Row): a value, or an optional one. A plain field reads a null as its default.
pub trait RowField {
    type ColumnValue: ColumnValue;

    fn as_option(&self) -> Option<&Self::ColumnValue>;

    fn from_option(value: Option<Self::ColumnValue>) -> Self;
}

impl<T: ColumnValue> RowField for T {
    type ColumnValue = T;

    fn as_option(&self) -> Option<&T> {
        Some(self)
    }

    fn from_option(value: Option<T>) -> Self {
        value.unwrap_or_default()
    }
}

impl<T: ColumnValue> RowField for Option<T> {
    type ColumnValue = T;

    fn as_option(&self) -> Option<&T> {
        self.as_ref()
    }

    fn from_option(value: Option<T>) -> Self {
        value
    }
}
