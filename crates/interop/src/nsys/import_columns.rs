//! How the columns of a trace are made from those of an export.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array, UInt32Array};
use arrow_schema::Field;
use gpuscope_model::ProcessId;

use super::mapping::{ColumnMap, ColumnMeaning, RowCondition, START, TableMap};
use super::{coerce, passthrough};
use crate::sqlite::TableSchema;

/// How a column of the trace is made from the columns of a SQLite table.
#[derive(Debug)]
enum Conversion {
    /// The one input is converted to the model's type.
    Typed,
    /// The one input is passed through unchanged.
    Passthrough,
    /// The value is the second input less the first.
    Difference,
    /// A process id is packed from the inputs, each with a shift and a width.
    Bits(Vec<(u32, u32)>),
    /// Every row gets this code.
    Code(u32),
}

/// A column of the trace, and how it is computed from a SQLite table.
#[derive(Debug)]
pub(super) struct ImportedColumn {
    pub field: Field,
    /// The positions of the input columns in the SQLite table.
    pub inputs: Vec<usize>,
    conversion: Conversion,
}

pub(super) fn passthrough_column(table: &TableSchema, position: usize, name: String) -> ImportedColumn {
    let field = Field::new(name, table.columns[position].affinity.data_type(), true);
    ImportedColumn { field, inputs: vec![position], conversion: Conversion::Passthrough }
}

/// The model's columns that a table can fill, then the table's other columns.
pub(super) fn mapped_columns(map: &TableMap, table: &TableSchema) -> Vec<ImportedColumn> {
    let described = map.describe(table);
    let filling = |target: &str| -> Vec<(usize, ColumnMeaning)> {
        let fills = |(at, column): (usize, &Option<ColumnMap>)| {
            column.filter(|column| column.target() == Some(target)).map(|column| (at, column.meaning))
        };
        described.iter().enumerate().filter_map(fills).collect()
    };
    let known = map.model.columns.iter().filter_map(|column| {
        let sources = filling(column.name);
        let mut inputs: Vec<usize> = sources.iter().map(|(at, _)| *at).collect();
        let conversion = match sources.first() {
            Some((_, ColumnMeaning::End)) => {
                inputs.insert(0, filling(START).first()?.0);
                Conversion::Difference
            }
            Some((_, ColumnMeaning::Bits { .. })) => {
                Conversion::Bits(sources.iter().filter_map(|(_, bits)| bits.bits()).collect())
            }
            Some(_) => Conversion::Typed,
            None => map.conditions.iter().find_map(|(tested, test)| match test {
                RowCondition::Code(code) if *tested == column.name => Some(Conversion::Code(*code)),
                _ => None,
            })?,
        };
        Some(ImportedColumn { field: column.field(), inputs, conversion })
    });
    let unknown = (0..described.len()).filter(|at| described[*at].and_then(|column| column.target()).is_none());
    known.chain(unknown.map(|at| passthrough_column(table, at, passthrough::name(&table.columns[at].name)))).collect()
}

impl ImportedColumn {
    pub fn is_passthrough(&self) -> bool {
        matches!(self.conversion, Conversion::Passthrough)
    }

    /// How many values of the last input did not fit the array that was made from them.
    pub fn unreadable_values(&self, inputs: &[&ArrayRef], made: &ArrayRef) -> usize {
        match self.conversion {
            Conversion::Typed => made.null_count() - inputs[0].null_count(),
            Conversion::Difference => coerce::integers(inputs[1]).null_count() - inputs[1].null_count(),
            _ => 0,
        }
    }

    pub fn make(&self, inputs: &[&ArrayRef], rows: usize) -> ArrayRef {
        match &self.conversion {
            Conversion::Typed => coerce::convert(inputs[0], self.field.data_type()),
            Conversion::Passthrough => inputs[0].clone(),
            Conversion::Code(code) => Arc::new(UInt32Array::from_value(*code, rows)),
            Conversion::Difference => {
                let (start, end) = (coerce::integers(inputs[0]), coerce::integers(inputs[1]));
                // Wrapping keeps absurd times exactly, for whoever reads them to reject.
                Arc::new(coerce::combine(&end, &start, i64::wrapping_sub))
            }
            Conversion::Bits(pieces) => {
                let mut ids = vec![ProcessId::LOCAL_MACHINE; rows];
                for (input, (shift, width)) in inputs.iter().zip(pieces) {
                    let mask = ((1 << width) - 1) << shift;
                    for (id, piece) in ids.iter_mut().zip(&coerce::integers(input)) {
                        *id = piece.map_or(*id, |piece| *id & !mask | piece << shift & mask);
                    }
                }
                Arc::new(Int64Array::from(ids))
            }
        }
    }
}
