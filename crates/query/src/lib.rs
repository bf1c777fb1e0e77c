//! SQL on any trace, under nsys's table and column names.

mod error;
mod functions;
mod index;
mod part;
mod plan;
mod scan;
mod virtual_table;

use std::sync::Arc;

use gpuscope_interop::sql_tables::{nsys_tables, quoted};
use gpuscope_model::Trace;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::limits::Limit;
use rusqlite::{Batch, Connection, Statement};

pub use error::QueryError;
pub use rusqlite::types::ValueRef as SqlValue;

use error::Result;
use scan::ScannedTable;

/// A trace as an in-memory database. Its tables are read as a query needs them, and never written.
pub struct Database {
    connection: Connection,
    tables: Vec<Arc<ScannedTable>>,
}

/// A query that is ready to run.
pub struct Query<'d> {
    database: &'d Database,
    statement: Statement<'d>,
}

impl Database {
    pub fn new(trace: Arc<dyn Trace>) -> Result<Self> {
        let connection = Connection::open_in_memory()?;
        // Without attached databases, no statement can open or write a file.
        connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        functions::register(&connection)?;
        let tables: Vec<_> = nsys_tables(&*trace)?
            .into_iter()
            .map(|source| Arc::new(ScannedTable::new(trace.clone(), source)))
            .collect();
        virtual_table::register(&connection, tables.clone())?;
        for (number, table) in tables.iter().enumerate() {
            let name = quoted(&table.schema().name);
            connection
                .execute(&format!("CREATE VIRTUAL TABLE {name} USING {}({number})", virtual_table::MODULE), [])?;
        }
        Ok(Self { connection, tables })
    }

    /// Runs all statements of `sql` but the last, and prepares the last.
    pub fn prepare(&self, sql: &str) -> Result<Query<'_>> {
        let mut statements = Batch::new(&self.connection, sql);
        while let Some(mut statement) = statements.next().map_err(|error| self.describe_error(error))? {
            if !statement.readonly() && !is_definition(&statement) {
                return Err(QueryError::NotReadOnly);
            }
            if statement.column_count() > 0 {
                return match statements.next().map_err(|error| self.describe_error(error))? {
                    Some(next) if !next.readonly() => Err(QueryError::NotReadOnly),
                    Some(_) => Err(QueryError::SeveralResults),
                    None => Ok(Query { database: self, statement }),
                };
            }
            statement.execute([]).map_err(|error| self.describe_error(error))?;
        }
        Err(QueryError::NoResult)
    }

    fn describe_error(&self, error: rusqlite::Error) -> QueryError {
        let message = match error {
            rusqlite::Error::SqlInputError { msg, .. } | rusqlite::Error::SqliteFailure(_, Some(msg)) => msg,
            error => error.to_string(),
        };
        if ["may not be modified", "may not be altered", "too many attached"].iter().any(|sign| message.contains(sign))
        {
            return QueryError::NotReadOnly;
        }
        let schemas = self.tables.iter().map(|table| table.schema());
        let hint = if let Some(name) = message.strip_prefix("no such table: ") {
            let listing = || "SELECT name FROM sqlite_master lists them".to_owned();
            Some(suggest(name, schemas.map(|table| &table.name)).unwrap_or_else(listing))
        } else {
            let columns = schemas.flat_map(|table| &table.columns).map(|column| &column.name);
            message.strip_prefix("no such column: ").and_then(|name| suggest(name.rsplit('.').next()?, columns))
        };
        QueryError::Sql(hint.map_or_else(|| message.clone(), |hint| format!("{message} ({hint})")))
    }
}

/// Whether a statement only adds a view, table or index, which lives in memory until the query ends.
fn is_definition(statement: &Statement) -> bool {
    let sql = statement.expanded_sql().unwrap_or_default();
    let mut rest = sql.as_str();
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == ';');
        let after = |open, close| Some(rest.strip_prefix(open)?.split_once(close)?.1);
        match after("--", "\n").or_else(|| after("/*", "*/")) {
            Some(after_comment) => rest = after_comment,
            None => return rest.get(..6).is_some_and(|word| word.eq_ignore_ascii_case("CREATE")),
        }
    }
}

fn suggest<'a>(name: &str, known: impl Iterator<Item = &'a String>) -> Option<String> {
    const LIKELY: f64 = 0.7;
    let name = name.to_ascii_lowercase();
    let likeness = |known: &str| match known.to_ascii_lowercase() {
        known if known.ends_with(&format!("_{name}")) => 0.99,
        known => strsim::normalized_damerau_levenshtein(&name, &known),
    };
    let (best, score) = known.map(|known| (known, likeness(known))).max_by(|a, b| a.1.total_cmp(&b.1))?;
    (LIKELY..1.0).contains(&score).then(|| format!("did you mean {best}?"))
}

impl Query<'_> {
    pub fn column_names(&self) -> Vec<&str> {
        self.statement.column_names().collect()
    }

    /// Hands each row to `take`, until that fails.
    pub fn for_each_row<E: From<QueryError>>(
        mut self,
        mut take: impl FnMut(&mut dyn Iterator<Item = SqlValue>) -> Result<(), E>,
    ) -> Result<(), E> {
        let width = self.statement.column_count();
        let mut rows = self.statement.query([]).map_err(|error| self.database.describe_error(error))?;
        while let Some(row) = rows.next().map_err(|error| self.database.describe_error(error))? {
            take(&mut (0..width).map(|column| row.get_ref(column).unwrap_or(SqlValue::Null)))?;
        }
        Ok(())
    }
}
