//! nsys's tables and columns, and what each is in the model. Import, export and SQL all follow this one mapping.
//!
//! Columns are listed in nsys's order. Tables and columns that are not listed are passed through unread.

mod cuda;
mod graphics;
mod metrics;
mod network;
mod os;
mod parallel;
mod ranges;
mod recording;
mod target;
mod wddm;

use std::sync::LazyLock;

use gpuscope_model::{TableDef, tables};

use super::mapping::{ColumnMap, ColumnMeaning, TableMap};

const GROUPS: &[fn() -> Vec<TableMap>] = &[
    recording::tables,
    target::tables,
    cuda::tables,
    ranges::tables,
    metrics::tables,
    os::tables,
    parallel::tables,
    graphics::tables,
    wddm::tables,
    network::tables,
];

static TABLES: LazyLock<Vec<TableMap>> = LazyLock::new(|| {
    let mut maps: Vec<TableMap> = GROUPS.iter().flat_map(|group| group()).collect();
    let ours: Vec<_> = tables::all().filter(|table| maps.iter().all(|map| map.model.name != table.name)).collect();
    maps.extend(ours.into_iter().map(own_table));
    maps
});

pub(crate) fn tables() -> &'static [TableMap] {
    &TABLES
}

pub(super) fn own_name(table: &str) -> String {
    format!("GPUSCOPE_{}", table.to_ascii_uppercase())
}

/// Maps a model table that nsys does not have to `GPUSCOPE_NAME`, with its columns unchanged.
fn own_table(table: &'static TableDef) -> TableMap {
    let columns = table.columns.iter().map(|column| ColumnMap::new(column.name, ColumnMeaning::Same(column.name)));
    TableMap::new(own_name(table.name), table).with(columns)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_model_column_has_a_place() {
        for table in gpuscope_model::tables::all() {
            let maps = tables().iter().filter(|map| map.model.name == table.name);
            let mut mapped: Vec<&str> = maps
                .flat_map(|map| {
                    map.columns.iter().filter_map(ColumnMap::target).chain(map.conditions.iter().map(|t| t.0))
                })
                .collect();
            let mut declared = table.column_names();
            mapped.sort_unstable();
            mapped.dedup();
            declared.sort_unstable();
            assert_eq!(mapped, declared, "{}", table.name);
        }
    }
}
