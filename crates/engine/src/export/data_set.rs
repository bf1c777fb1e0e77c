//! Writes the files of a job as one Parquet data set of `TABLE/rank=N/part.parquet`, which Spark and DuckDB read as
//! partitions.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use gpuscope_interop::nsys::TableSelection;
use gpuscope_interop::write_parquet;
use gpuscope_model::{Loss, Trace};
use gpuscope_stats::Progress;
use gpuscope_stats::readable::describe_loss;
use gpuscope_timeline::job::fill_in_ranks;

use crate::derived_tables::WithDerivedTables;
use crate::job::{for_each_file, rank_of};
use crate::open::open_redacted;
use crate::{Error, ErrorCause, Result, StagedOutput};

/// Writes the data set, and returns a warning for each file or record that it lacks. It fails if no file can be read,
/// or if the output cannot be written.
pub fn write_data_set(
    files: &[PathBuf],
    staging: &StagedOutput,
    tables: &TableSelection,
    includes_output: bool,
    progress: &Progress,
) -> Result<Vec<String>> {
    let scratch = |index: usize| staging.folder().join(index.to_string());
    let results = Vec::from_iter(files.iter().map(|_| OnceLock::new()));
    for_each_file(files, progress, |index, path| {
        results[index].get_or_init(|| {
            let trace = open_redacted(path)?.for_export(includes_output).map_err(|cause| Error::new(path, cause))?;
            convert(&WithDerivedTables::new(Arc::new(trace)), path, &scratch(index), tables, staging.output())
        });
    });
    let mut written = Vec::new();
    let mut failures = Vec::new();
    let mut warnings = Vec::new();
    for (index, result) in results.into_iter().enumerate().filter_map(|(index, own)| Some((index, own.into_inner()?))) {
        match result {
            Ok((rank, loss)) => {
                warnings.extend(describe_loss(&loss).iter().map(|loss| format!("{}: {loss}", files[index].display())));
                written.push((index, rank));
            }
            Err(error) if error.path == files[index] => failures.push(error),
            Err(error) => return Err(error),
        }
    }
    if written.is_empty() && !failures.is_empty() {
        return Err(failures.swap_remove(0));
    }
    warnings.extend(failures.iter().map(|error| format!("{} is left out: {}", error.path.display(), error.cause)));

    let ranks = fill_in_ranks(&Vec::from_iter(written.iter().map(|(_, rank)| *rank)));
    let mut seen = BTreeSet::new();
    for ((index, _), rank) in written.into_iter().zip(ranks) {
        // String ids are valid only within one file, so two files cannot share a partition.
        if !seen.insert(rank) {
            return Err(Error::new(&files[index], ErrorCause::RepeatedRank(rank)));
        }
        move_into_partitions(&scratch(index), &staging.draft(), rank)
            .map_err(|cause| Error::new(staging.output(), cause))?;
    }
    staging.publish().map(|()| warnings)
}

fn convert(
    trace: &dyn Trace,
    path: &Path,
    folder: &Path,
    tables: &TableSelection,
    output: &Path,
) -> Result<(Option<i64>, Loss)> {
    let with_path = |cause: ErrorCause| Error::new(if cause.is_from_reading() { path } else { output }, cause);
    write_parquet(trace, folder, tables).map_err(|cause| with_path(cause.into()))?;
    rank_of(trace, path).and_then(|rank| Ok((rank, Loss::load(trace)?))).map_err(|cause| with_path(cause.into()))
}

fn move_into_partitions(tables: &Path, data_set: &Path, rank: i64) -> std::io::Result<()> {
    create_folder(data_set)?;
    for table in tables.read_dir()? {
        let table = table?.path();
        let table_folder = data_set.join(table.file_stem().unwrap_or_default());
        let partition = table_folder.join(format!("rank={rank}"));
        create_folder(&table_folder)?;
        create_folder(&partition)?;
        fs::rename(&table, partition.join("part.parquet"))?;
    }
    Ok(())
}

/// Creates a folder but not its parents, as that would bring back a scratch folder that a signal has just removed.
fn create_folder(path: &Path) -> std::io::Result<()> {
    if path.is_dir() { Ok(()) } else { fs::create_dir(path) }
}
