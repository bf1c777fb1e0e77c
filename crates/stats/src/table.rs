//! The result of a report: typed cells, which the caller formats.

use std::borrow::Cow;

/// What the numbers of a column measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Text or an id, which is shown as it is.
    None,
    /// A PID or TID.
    SystemId,
    /// A number of things.
    Count,
    /// Nanoseconds from the start of the recording.
    Timestamp,
    /// Nanoseconds.
    Duration,
    Bytes,
    BytesPerSecond,
    /// A percentage, out of 100.
    Percent,
    /// The bits of an unsigned address.
    Address,
    /// Text that may be a long C++ signature.
    Symbol,
}

/// The heading, unit and help text of one column of a report.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    /// The heading, without its unit.
    pub name: Cow<'static, str>,
    pub unit: Unit,
    pub help: &'static str,
    /// Where not all columns fit, those with the highest level of detail are dropped first. It is zero for the
    /// essential ones.
    pub detail: u8,
}

impl Column {
    pub const fn new(name: &'static str, unit: Unit, help: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), unit, help, detail: 0 }
    }

    pub const fn with_detail(mut self, detail: u8) -> Self {
        self.detail = detail;
        self
    }
}

/// One value, in the base unit of its column.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell<'a> {
    Null,
    Int(i64),
    /// Every output has `value`. Comparisons use `unrounded`.
    Real {
        value: f64,
        unrounded: f64,
    },
    Text(Cow<'a, str>),
}

impl Cell<'_> {
    /// Rounds to one decimal, halves away from zero, as nsys does with averages and percentages.
    pub fn tenths(value: f64) -> Self {
        let tenths = (value.fract() * 10.0).round();
        let scaled = value.trunc() * 10.0 + tenths;
        Self::Real { value: scaled / 10.0, unrounded: value }
    }

    /// `part` out of `whole`, or null if there is no whole.
    pub fn percent(part: f64, whole: f64) -> Self {
        if whole == 0.0 { Self::Null } else { Self::tenths(part * 100.0 / whole) }
    }

    pub(crate) fn borrowed(&self) -> Cell<'_> {
        match self {
            Self::Null => Cell::Null,
            Self::Int(value) => Cell::Int(*value),
            &Self::Real { value, unrounded } => Cell::Real { value, unrounded },
            Self::Text(text) => Cell::Text(Cow::Borrowed(text)),
        }
    }
}

macro_rules! cell_from {
    ($($type:ty => |$value:ident| $cell:expr),+ $(,)?) => {$(
        impl<'a> From<$type> for Cell<'a> {
            #[inline]
            fn from($value: $type) -> Self {
                $cell
            }
        }
    )+};
}

cell_from! {
    i64 => |value| Cell::Int(value),
    u32 => |value| Cell::Int(value.into()),
    usize => |value| Cell::Int(value as i64),
    f64 => |value| Cell::Real { value, unrounded: value },
    &'a str => |text| Cell::Text(text.into()),
    String => |text| Cell::Text(text.into()),
    Cow<'a, str> => |text| Cell::Text(text),
}

impl<'a, T: Into<Cell<'a>>> From<Option<T>> for Cell<'a> {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// An array of cells from values of mixed types.
#[macro_export]
macro_rules! cells {
    ($($value:expr),* $(,)?) => { [$($crate::Cell::from($value)),*] };
}

/// Rows that are made when asked for, in any order and on any thread, so that a long report never exists as cells.
pub struct Rows<'v> {
    len: usize,
    source: Box<dyn RowProducer + 'v>,
}

/// Produces the cells of a row on demand. See [`Rows::with_tails`].
trait RowProducer: Send + Sync {
    fn head<'a>(&'a self, index: usize, cells: &mut Vec<Cell<'a>>) -> Option<u32>;

    fn tail<'a>(&'a self, tail: u32, cells: &mut Vec<Cell<'a>>);
}

impl<D: Send + Sync, H, T> RowProducer for (D, H, T)
where
    H: for<'a> Fn(&'a D, usize, &mut Vec<Cell<'a>>) -> Option<u32> + Send + Sync,
    T: for<'a> Fn(&'a D, u32, &mut Vec<Cell<'a>>) + Send + Sync,
{
    fn head<'a>(&'a self, index: usize, cells: &mut Vec<Cell<'a>>) -> Option<u32> {
        self.1(&self.0, index, cells)
    }

    fn tail<'a>(&'a self, tail: u32, cells: &mut Vec<Cell<'a>>) {
        self.2(&self.0, tail, cells);
    }
}

impl<'v> Rows<'v> {
    /// Makes rows on demand. `fill` appends the cells of one row, and can borrow their text from `data`.
    pub fn lazy<D: Send + Sync + 'v>(
        len: usize,
        data: D,
        fill: impl for<'a> Fn(&'a D, usize, &mut Vec<Cell<'a>>) + Send + Sync + 'v,
    ) -> Self {
        Self::with_tails(
            len,
            data,
            move |data, index, cells| {
                fill(data, index, cells);
                None
            },
            |_, _, _| {},
        )
    }

    /// Makes rows of which many end in the same cells, so that a writer can format each such tail once. `head` appends
    /// the first cells of a row and, unless those are all, returns the number for which `tail` appends the rest.
    pub fn with_tails<D: Send + Sync + 'v>(
        len: usize,
        data: D,
        head: impl for<'a> Fn(&'a D, usize, &mut Vec<Cell<'a>>) -> Option<u32> + Send + Sync + 'v,
        tail: impl for<'a> Fn(&'a D, u32, &mut Vec<Cell<'a>>) + Send + Sync + 'v,
    ) -> Self {
        Self { len, source: Box::new((data, head, tail)) }
    }

    pub fn empty() -> Self {
        Self::lazy(0, (), |(), _, _| {})
    }
}

/// Holds the cells, for short reports.
impl<'v, R: IntoIterator<Item = Cell<'v>>> FromIterator<R> for Rows<'v> {
    fn from_iter<I: IntoIterator<Item = R>>(rows: I) -> Self {
        let rows: Vec<Vec<Cell<'v>>> = rows.into_iter().map(Vec::from_iter).collect();
        Self::lazy(rows.len(), rows, |rows, index, cells| cells.extend(rows[index].iter().map(Cell::borrowed)))
    }
}

/// The columns and rows that a report produced.
pub struct Table<'v> {
    pub columns: Vec<Column>,
    rows: Rows<'v>,
}

impl<'v> Table<'v> {
    pub fn new(columns: Vec<Column>, rows: Rows<'v>) -> Self {
        Self { columns, rows }
    }

    pub fn len(&self) -> usize {
        self.rows.len
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the table has no rows, or only nulls and zeros.
    pub fn is_blank(&self) -> bool {
        self.rows().flatten().all(|cell| matches!(cell, Cell::Null | Cell::Int(0)))
    }

    /// Replaces `cells` with those of one row.
    pub fn read_row<'a>(&'a self, index: usize, cells: &mut Vec<Cell<'a>>) {
        if let Some(tail) = self.read_head(index, cells) {
            self.append_tail(tail, cells);
        }
        debug_assert_eq!(cells.len(), self.columns.len());
    }

    /// Like [`read_row`](Self::read_row), but leaves out a tail that other rows share, and gives its number.
    pub fn read_head<'a>(&'a self, index: usize, cells: &mut Vec<Cell<'a>>) -> Option<u32> {
        cells.clear();
        self.rows.source.head(index, cells)
    }

    pub fn append_tail<'a>(&'a self, tail: u32, cells: &mut Vec<Cell<'a>>) {
        self.rows.source.tail(tail, cells);
    }

    pub fn rows(&self) -> impl Iterator<Item = Vec<Cell<'_>>> {
        (0..self.len()).map(|index| {
            let mut cells = Vec::new();
            self.read_row(index, &mut cells);
            cells
        })
    }
}
