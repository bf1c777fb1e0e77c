//! Makes a long `.gsrep` file for the benchmarks, by repeating the CUDA and NVTX events of a short one end to end.
//!
//! Usage: `repeat IN.gsrep OUT.gsrep COPIES`. Each copy gets later times and new correlation ids. Times also get up to
//! 100 ns of noise, so that the result compresses no better than a recording.

use std::error::Error;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt32Type};
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use gpuscope_format::{EncodedFrame, Reader, Writer};
use gpuscope_model::Trace;
use gpuscope_model::tables::{api_call, kernel, memcpy, memset, nvtx, session, synchronization};
use rayon::prelude::*;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const REPEATED: [&str; 6] = [
    api_call::TABLE.name,
    kernel::TABLE.name,
    memcpy::TABLE.name,
    memset::TABLE.name,
    nvtx::TABLE.name,
    synchronization::TABLE.name,
];

/// Moves the events of a part by some nanoseconds, and its correlation ids by `ids`.
fn moved(part: &RecordBatch, nanoseconds: i64, ids: u32) -> Result<RecordBatch> {
    let Some(starts) = part.column_by_name(kernel::START.name) else { return Ok(part.clone()) };
    let noise = Vec::from_iter(starts.as_primitive::<Int64Type>().values().iter().map(|start| {
        let mut hasher = DefaultHasher::new();
        (start + nanoseconds).hash(&mut hasher);
        (hasher.finish() % 50) as i64
    }));
    let change = |column: &ArrayRef, change: &dyn Fn(i64, i64) -> i64| -> ArrayRef {
        let times = column.as_primitive::<Int64Type>().iter().zip(&noise);
        Arc::new(Int64Array::from_iter(times.map(|(time, noise)| Some(change(time?, *noise)))))
    };
    let columns = part.schema_ref().fields().iter().zip(part.columns()).map(|(field, column)| match &**field.name() {
        "start" => change(column, &|start, noise| start + nanoseconds + noise),
        "duration" => change(column, &|duration, noise| (duration - 2 * noise).max(0)),
        "correlation" => Arc::new(column.as_primitive::<UInt32Type>().unary::<_, UInt32Type>(|id| id + ids)),
        _ => column.clone(),
    });
    Ok(RecordBatch::try_new(part.schema(), columns.collect())?)
}

fn main() -> Result<()> {
    let [_, input, output, copies] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: repeat IN.gsrep OUT.gsrep COPIES".into());
    };
    let (trace, copies): (&dyn Trace, u32) = (&Reader::open(Path::new(input))?, copies.parse()?);
    let mut whole = trace.rows::<session::Row>()?.pop().unwrap_or_default();
    let period = whole.duration.ok_or("the trace does not say how long it is")?;
    let ids = trace.rows::<api_call::Row>()?.iter().filter_map(|call| call.correlation).max().unwrap_or(0);
    whole.duration = Some(period * i64::from(copies));

    let mut writer = Writer::new(File::create(output)?)?;
    writer.write_rows(&[whole])?;
    for table in trace.tables().iter().filter(|table| *table != session::TABLE.name) {
        let fields = trace.columns(table)?;
        let columns = Vec::from_iter(fields.iter().map(|field| field.name().as_str()));
        let parts = (0..trace.part_count(table)).map(|part| Ok(trace.read_part(table, part, &columns)?));
        let parts: Vec<RecordBatch> = parts.collect::<Result<_>>()?;
        if !REPEATED.contains(&table.as_str()) {
            parts.iter().try_for_each(|part| writer.write_batch(table, part))?;
            continue;
        }
        for copy in 0..copies {
            let encode = |part| Ok(EncodedFrame::encode(table, &moved(part, period * i64::from(copy), ids * copy)?)?);
            let frames: Vec<_> = parts.par_iter().map(encode).collect::<Result<_>>()?;
            frames.into_iter().flatten().try_for_each(|frame| writer.append(frame))?;
        }
    }
    writer.close()?;
    Ok(())
}
