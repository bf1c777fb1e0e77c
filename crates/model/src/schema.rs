//! How tables are declared.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Schema};

use crate::Batch;

/// The type of a column's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnKind {
    I64,
    U32,
    F64,
    Text,
    Bytes,
    StringId,
    ProcessId,
    ThreadId,
}

impl ColumnKind {
    pub fn data_type(self) -> DataType {
        match self {
            Self::I64 | Self::ProcessId | Self::ThreadId => DataType::Int64,
            Self::U32 | Self::StringId => DataType::UInt32,
            Self::F64 => DataType::Float64,
            Self::Text => DataType::Utf8,
            Self::Bytes => DataType::Binary,
        }
    }
}

/// How a column's values change from row to row, which decides their Parquet encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValuePattern {
    /// The column has few distinct values.
    Repeating,
    /// Each value is near the one before.
    Rising,
    /// The values are similar in size, and differ in their low bits.
    Noisy,
}

/// The declaration of one column of a table.
#[derive(Debug)]
pub struct ColumnDef {
    pub name: &'static str,
    pub kind: ColumnKind,
    pub pattern: ValuePattern,
    pub doc: &'static str,
}

impl ColumnDef {
    /// The column as an Arrow field. Every field is nullable, as an old or imported trace can lack any column.
    pub fn field(&self) -> Field {
        Field::new(self.name, self.kind.data_type(), true)
    }
}

/// The declaration of a table, which the `table!` macro generates.
#[derive(Debug)]
pub struct TableDef {
    pub name: &'static str,
    pub doc: &'static str,
    pub columns: &'static [ColumnDef],
}

impl TableDef {
    pub fn column(&self, name: &str) -> Option<&'static ColumnDef> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn column_names(&self) -> Vec<&'static str> {
        self.columns.iter().map(|column| column.name).collect()
    }

    /// Makes a batch from one array for each column, in declared order.
    pub fn assemble(&self, arrays: Vec<ArrayRef>) -> RecordBatch {
        let fields: Vec<Field> = self.columns.iter().map(ColumnDef::field).collect();
        RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).expect("the arrays follow the table's definition")
    }
}

/// A column's name and Rust type.
#[derive(Debug)]
pub struct Col<T> {
    pub name: &'static str,
    value: PhantomData<fn() -> T>,
}

impl<T> Col<T> {
    pub const fn new(name: &'static str) -> Self {
        Self { name, value: PhantomData }
    }
}

impl<T> Clone for Col<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Col<T> {}

/// A whole row as a struct, for writers and small tables. Analysis of large tables reads columns.
pub trait Row: Sized + Send + Sync {
    const TABLE: &'static TableDef;

    fn to_record_batch(rows: &[Self]) -> RecordBatch;

    fn from_batch(batch: &Batch) -> Vec<Self>;
}

/// Declares a table as a module with `TABLE`, a typed constant for each column, and a `Row` struct.
macro_rules! table {
    (
        $(#[doc = $table_doc:literal])+
        $table:ident { $( $(#[doc = $doc:literal])* $column:ident : $type:ty $(=> $pattern:ident)? ),+ $(,)? }
    ) => {
        $(#[doc = $table_doc])+
        pub mod $table {
            #[allow(unused_imports)]
            use $crate::{ProcessId, StringId, ThreadId};
            use $crate::{Batch, RowField, Col, ColumnDef, TableDef, ColumnValue};

            pub const TABLE: &TableDef = &TableDef {
                name: stringify!($table),
                doc: concat!($($table_doc),+),
                columns: &[$(ColumnDef {
                    name: stringify!($column),
                    kind: <<$type as RowField>::ColumnValue as ColumnValue>::KIND,
                    pattern: $crate::schema::table!(@pattern $($pattern)?),
                    doc: concat!($($doc),*),
                }),+],
            };

            pastey::paste! {
                $(
                    $(#[doc = $doc])*
                    pub const [<$column:upper>]: Col<<$type as RowField>::ColumnValue> = Col::new(stringify!($column));
                )+
            }

            /// One row of the table.
            #[derive(Clone, Debug, Default, PartialEq)]
            pub struct Row {
                $( $(#[doc = $doc])* pub $column: $type ),+
            }

            impl $crate::Row for Row {
                const TABLE: &'static TableDef = TABLE;

                fn to_record_batch(rows: &[Self]) -> arrow_array::RecordBatch {
                    TABLE.assemble(vec![$( ColumnValue::to_array(rows.iter().map(|row| row.$column.as_option())) ),+])
                }

                fn from_batch(batch: &Batch) -> Vec<Self> {
                    let mut rows = vec![Self::default(); batch.len()];
                    $(
                        for (row, value) in rows.iter_mut().zip(ColumnValue::read_all(batch, Col::new(stringify!($column)))) {
                            row.$column = <$type as RowField>::from_option(value);
                        }
                    )+
                    rows
                }
            }
        }
    };
    (@pattern) => { $crate::ValuePattern::Repeating };
    (@pattern $pattern:ident) => { $crate::ValuePattern::$pattern };
}

pub(crate) use table;
