//! Sentences that say what a trace has lost.

use gpuscope_model::Loss;
use gpuscope_model::codes::IMPORT_NOTICE_PREFIX;
use gpuscope_model::tables::notice;

use crate::{Result, View};

/// One sentence for each kind of loss; none for a complete trace.
pub fn describe_loss(loss: &Loss) -> Vec<String> {
    let counted = [
        counted(loss.damaged_frames, "damaged frame was skipped", "damaged frames were skipped"),
        counted(loss.unreadable_bytes, "byte is in no intact frame", "bytes are in no intact frame"),
        counted(
            loss.unreadable_values,
            "value does not fit the type of its column, and is read as missing",
            "values do not fit the types of their columns, and are read as missing",
        ),
        counted(loss.dropped_records, "record was dropped while recording", "records were dropped while recording"),
        counted(
            loss.unfinished_processes,
            "process ended without handing over its last records",
            "processes ended without handing over their last records",
        ),
        counted(loss.untraced_processes, "process could not be traced", "processes could not be traced"),
        counted(
            loss.uninspected_processes,
            "process ended before gpuscope could tell whether it was recorded",
            "processes ended before gpuscope could tell whether they were recorded",
        ),
        counted(
            loss.broken_events,
            "event is broken in the file, and only what could be read of it is kept",
            "events are broken in the file, and only what could be read of them is kept",
        ),
        counted(
            loss.unknown_events,
            "event of a kind that gpuscope does not understand is left out",
            "events of kinds that gpuscope does not understand are left out",
        ),
        counted(
            loss.wrong_clocks,
            "GPU's clock disagreed with the host's, and its work was moved if a shift fitted",
            "GPUs' clocks disagreed with the host's, and their work was moved where a shift fitted",
        ),
        counted(
            loss.invalid_times,
            "event has invalid times and is left out",
            "events have invalid times and are left out",
        ),
    ];
    let unclosed = "the trace is incomplete: it is still being recorded, or was cut short";
    loss.unclosed.then(|| unclosed.to_owned()).into_iter().chain(counted.into_iter().flatten()).collect()
}

/// Sentences on the data that the reports which ran on `view` could not see, and on what an importer has repaired.
pub fn describe_gaps(view: &View) -> Result<Vec<String>> {
    let unclosed = counted(
        view.unclosed_ranges(),
        "range was never closed, and ends with the trace",
        "ranges were never closed, and end with the trace",
    );
    let notices = view.trace().rows::<notice::Row>()?;
    let repairs = notices.iter().filter_map(|notice| notice.text.strip_prefix(IMPORT_NOTICE_PREFIX)).map(str::to_owned);
    // The notices say more of these two than their counts do.
    let loss = Loss { unknown_events: 0, wrong_clocks: 0, ..view.loss()? };
    Ok(repairs.chain(describe_loss(&loss)).chain(unclosed).collect())
}

fn counted(count: u64, one: &str, many: &str) -> Option<String> {
    (count > 0).then(|| format!("{count} {}", if count == 1 { one } else { many }))
}
