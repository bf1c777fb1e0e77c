//! The types with which [`schema`](super::schema) maps nsys's tables to the model's.

use gpuscope_model::{Col, TableDef};

use crate::sqlite::TableSchema;

/// How one of nsys's columns relates to the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ColumnMeaning {
    /// The values of a model column.
    Same(&'static str),
    /// The model's `start` plus its `duration`.
    End,
    /// Some bits of a model column that holds a process id.
    Bits { of: &'static str, shift: u32, width: u32 },
    /// The model has no such column. An import passes it through, and for any other trace it is filled with this value.
    Extra(FillValue),
}

impl ColumnMeaning {
    /// The shift and width of [`ColumnMeaning::Bits`].
    pub fn bits(self) -> Option<(u32, u32)> {
        match self {
            Self::Bits { shift, width, .. } => Some((shift, width)),
            _ => None,
        }
    }
}

/// What an export writes in a column that the model does not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FillValue {
    Null,
    NullText,
    Constant(i64),
    /// The values of a model column.
    CopyOf(&'static str),
    /// The PID in a model column that holds a process id.
    PidOf(&'static str),
    /// A model column of nanoseconds since 1970, as a date and time.
    DateOf(&'static str),
}

/// The mapping of one of nsys's columns.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ColumnMap {
    pub name: &'static str,
    pub former_name: Option<&'static str>,
    pub meaning: ColumnMeaning,
    /// Whether the column is the primary key.
    pub key: bool,
}

impl ColumnMap {
    pub const fn new(name: &'static str, meaning: ColumnMeaning) -> Self {
        Self { name, former_name: None, meaning, key: false }
    }

    /// Sets the name that the column has in older exports.
    pub const fn formerly(self, name: &'static str) -> Self {
        Self { former_name: Some(name), ..self }
    }

    pub const fn key(self) -> Self {
        Self { key: true, ..self }
    }

    /// The model column that an import fills from it.
    pub fn target(&self) -> Option<&'static str> {
        match self.meaning {
            ColumnMeaning::Same(column) | ColumnMeaning::Bits { of: column, .. } => Some(column),
            ColumnMeaning::End => Some(DURATION),
            ColumnMeaning::Extra(_) => None,
        }
    }
}

pub(crate) const START: &str = "start";
pub(crate) const DURATION: &str = "duration";

/// A column with the same values as the model's.
pub(crate) const fn same<T>(name: &'static str, column: Col<T>) -> ColumnMap {
    ColumnMap::new(name, ColumnMeaning::Same(column.name))
}

/// A column that the model does not have.
pub(crate) const fn extra(name: &'static str, filler: FillValue) -> ColumnMap {
    ColumnMap::new(name, ColumnMeaning::Extra(filler))
}

/// `start` and `end`, for the model's `start` and `duration`.
pub(crate) const INTERVAL: [ColumnMap; 2] =
    [ColumnMap::new("start", ColumnMeaning::Same(START)), ColumnMap::new("end", ColumnMeaning::End)];

/// Which of a model table's rows belong in one of the nsys tables that share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RowCondition {
    /// An import sets the column to this code.
    Code(u32),
    Null,
    NotNull,
}

/// Which rows an export keeps of a model table whose rows a recorder may repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KeptRows {
    All,
    /// Only the last row for each value of this column is kept.
    LastFor(&'static str),
    /// Only the last row is kept. It combines several of nsys's tables, which an import also passes through whole.
    LastOnly,
}

/// The mapping of one of nsys's tables to a table of the model.
#[derive(Clone, Debug)]
pub(crate) struct TableMap {
    pub name: String,
    /// The table's name in older exports, and a column that tells it from a newer table of that name.
    pub former_name: Option<(&'static str, &'static str)>,
    pub model: &'static TableDef,
    pub columns: Vec<ColumnMap>,
    pub conditions: Vec<(&'static str, RowCondition)>,
    pub kept_rows: KeptRows,
    /// Whether nsys writes the table even with no rows. Its reports count on that.
    pub exists_if_empty: bool,
}

impl TableMap {
    pub fn new(name: impl Into<String>, model: &'static TableDef) -> Self {
        let columns = Vec::new();
        let conditions = Vec::new();
        Self {
            name: name.into(),
            former_name: None,
            model,
            columns,
            conditions,
            kept_rows: KeptRows::All,
            exists_if_empty: false,
        }
    }

    /// Adds columns, in nsys's order.
    pub fn with(mut self, columns: impl IntoIterator<Item = ColumnMap>) -> Self {
        self.columns.extend(columns);
        self
    }

    pub fn formerly(self, name: &'static str, with_column: &'static str) -> Self {
        Self { former_name: Some((name, with_column)), ..self }
    }

    /// Takes only some of the model table's rows, as in `when(KIND, RowCondition::Code(2))`.
    pub fn when<T>(mut self, column: Col<T>, test: RowCondition) -> Self {
        self.conditions.push((column.name, test));
        self
    }

    pub fn kept_rows(self, kept_rows: KeptRows) -> Self {
        Self { kept_rows, ..self }
    }

    pub fn exists_if_empty(self) -> Self {
        Self { exists_if_empty: true, ..self }
    }

    /// The index of this table among the tables of a file.
    pub fn find_in<'a>(&self, tables: impl Iterator<Item = &'a TableSchema> + Clone) -> Option<usize> {
        tables.clone().position(|table| table.name.eq_ignore_ascii_case(&self.name)).or_else(|| {
            let (name, column) = self.former_name?;
            tables.clone().position(|table| table.name.eq_ignore_ascii_case(name) && table.position(column).is_some())
        })
    }

    /// For each column of a file's table, the entry that describes it.
    pub fn describe(&self, table: &TableSchema) -> Vec<Option<ColumnMap>> {
        let mut described = vec![None; table.columns.len()];
        for column in &self.columns {
            if let Some(position) = table.position(column.name).or_else(|| table.position(column.former_name?)) {
                described[position] = Some(*column);
            }
        }
        described
    }
}
