//! Chooses how one loop of a query reads one table.

use gpuscope_interop::sql_tables::{Affinity, TableSchema};
use rusqlite::vtab::{IndexConstraintOp as Operator, IndexInfo};

/// The column number that stands for the rowid.
pub(super) const ROWID: usize = usize::MAX;

/// The columns to read, and the conditions that narrow the rows. SQLite checks every condition again.
///
/// A search gets its arguments in the order of the fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ScanPlan {
    pub columns: Vec<usize>,
    pub equal: Vec<usize>,
    /// The column that has a lower bound, and the one that has an upper bound.
    pub from: Option<usize>,
    pub to: Option<usize>,
}

/// A condition that the query planner offers.
#[derive(Clone, Copy)]
struct Condition {
    number: usize,
    column: usize,
    is_constant: bool,
}

impl ScanPlan {
    /// Picks among the constraints in `info`, and reports their estimated cost on a table of `rows` rows.
    pub fn choose(info: &mut IndexInfo, schema: &TableSchema, rows: f64) -> rusqlite::Result<Self> {
        let is_nearly_unique = |column: usize| {
            schema
                .columns
                .get(column)
                .is_none_or(|column| ["id", "correlationId", "graphNodeId"].contains(&&*column.name))
        };
        let mut equal = Vec::new();
        let mut lower = Vec::new();
        let mut upper = Vec::new();
        for (number, offered) in info.constraints().enumerate().filter(|(_, offered)| offered.is_usable()) {
            let column = usize::try_from(offered.column()).unwrap_or(ROWID);
            let affinity = schema.columns.get(column).map_or(Affinity::Integer, |column| column.affinity);
            let is_number = matches!(affinity, Affinity::Integer | Affinity::Real | Affinity::Numeric);
            let list = match offered.operator() {
                Operator::SQLITE_INDEX_CONSTRAINT_EQ | Operator::SQLITE_INDEX_CONSTRAINT_IS => &mut equal,
                Operator::SQLITE_INDEX_CONSTRAINT_GT | Operator::SQLITE_INDEX_CONSTRAINT_GE if is_number => &mut lower,
                Operator::SQLITE_INDEX_CONSTRAINT_LT | Operator::SQLITE_INDEX_CONSTRAINT_LE if is_number => &mut upper,
                _ => continue,
            };
            // A list of common values is cheaper to test in one pass than to search for one by one.
            let is_worth_it = !info.is_in_constraint(number)? || is_nearly_unique(column);
            if info.collation(number)?.eq_ignore_ascii_case("BINARY") && is_worth_it {
                list.push(Condition { number, column, is_constant: info.rhs_value(number)?.is_some() });
            }
        }
        let (from, to) = bounds(&lower, &upper);
        let used = equal.iter().chain(&from).chain(&to);
        for (argument, condition) in (1..).zip(used) {
            info.constraint_usage(condition.number).set_argv_index(argument);
        }

        let share = |condition: &Condition| match is_nearly_unique(condition.column) && !condition.is_constant {
            true => 1.0 / rows,
            false => 0.25,
        };
        let within = match (from, to) {
            (Some(from), Some(to)) if !from.is_constant && !to.is_constant => 0.001,
            (None, None) => 1.0,
            _ => 0.5,
        };
        let found = (rows * within * equal.iter().map(share).product::<f64>()).max(1.0);
        let is_search = equal.iter().chain(&from).chain(&to).any(|condition| !condition.is_constant);
        info.set_estimated_rows(found as i64);
        info.set_estimated_cost(if is_search { found + rows.log2() } else { rows + rows.log2() + 1.0 });

        // The last bit stands for that column and all after it.
        let is_read = |column: &usize| info.col_used() >> (*column).min(63) & 1 == 1;
        let equal: Vec<usize> = equal.iter().map(|condition| condition.column).collect();
        let [from, to] = [from, to].map(|bound| bound.map(|bound| bound.column));
        let is_key = |column: &usize| equal.contains(column) || [from, to].contains(&Some(*column));
        let columns = (0..schema.columns.len()).filter(|column| is_read(column) || is_key(column)).collect();
        Ok(Self { columns, equal, from, to })
    }

    /// The position of a column among those that the plan reads.
    pub fn slot(&self, column: usize) -> Option<usize> {
        self.columns.binary_search(&column).ok()
    }
}

/// Picks a lower and an upper bound. It prefers those of a join to constant ones, and then a pair on one column.
fn bounds(lower: &[Condition], upper: &[Condition]) -> (Option<Condition>, Option<Condition>) {
    let has_partner = |bound: &Condition| upper.iter().any(|other| other.column == bound.column && !other.is_constant);
    let from = lower.iter().copied().min_by_key(|bound| (bound.is_constant, !has_partner(bound)));
    let is_partner = |bound: &Condition| from.is_some_and(|from| from.column == bound.column);
    (from, upper.iter().copied().min_by_key(|bound| (bound.is_constant, !is_partner(bound))))
}
