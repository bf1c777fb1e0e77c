//! Reads any report as one side of a comparison.

use std::path::Path;

use gpuscope_kernel::diff::{Item, Kind, Side, Times, pool};
use gpuscope_kernel::rules::{Rulebook, diagnose};
use gpuscope_kernel::{Launch, Profile, Value};
use gpuscope_model::tables::{gpu, kernel};
use gpuscope_model::{Loss, StringId, Trace};
use gpuscope_stats::{Cell, Request, View, reports};
use rustc_hash::FxHashMap;

use crate::open::has_only_counters;
use crate::{Cause, Error, Result, open};

/// Also gives what the report is known to lack.
pub fn read_side(path: &Path, rules: &mut Rulebook) -> Result<(Side, Loss)> {
    let trace = open(path)?;
    let read = if has_only_counters(&*trace) { counters(&*trace, rules) } else { timeline(&*trace) };
    match read.map_err(|cause| Error::new(path, cause))? {
        (side, _) if side.items.is_empty() => Err(Error::new(path, Cause::NothingToCompare)),
        read => Ok(read),
    }
}

type Read = std::result::Result<(Side, Loss), Cause>;

fn counters(trace: &dyn Trace, rules: &mut Rulebook) -> Read {
    let launches = Profile::load(trace, Default::default(), &Rulebook::reads_instances_of)?.launches;
    let items = pool(diagnose(trace, &launches, rules)?.iter().filter_map(Item::diagnosed), |item| item.shape);
    let timed = |launch: &Launch| Some((launch.metrics.number("gpc__cycles_elapsed.max")?, launch.duration()?));
    let (cycles, nanoseconds) = launches.iter().filter_map(timed).fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1));
    let gpus = launches.iter().filter_map(|launch| match launch.metrics.get("device__attribute_display_name")? {
        Value::Text(name) => Some(name.to_string()),
        _ => None,
    });
    let side = Side {
        items,
        gpus: gpus.collect(),
        clock: (nanoseconds > 0.0).then(|| 1e9 * cycles / nanoseconds),
        clocks_locked: launches.iter().find_map(|launch| launch.row.clocks_locked).map(|locked| locked == 1),
        has_counters: true,
    };
    Ok((side, Loss::load(trace)?))
}

fn timeline(trace: &dyn Trace) -> Read {
    let view = View::new(trace, Default::default());
    let mut items = kernels(&view)?;
    for (kind, report) in [(Kind::Memory, "cuda_gpu_mem_time_sum"), (Kind::Range, "nvtx_sum")] {
        let table = Request::parse(report, reports::ALL)?.run(&view)?;
        let deviation = table.columns.iter().position(|column| column.name == "StdDev");
        items.extend(table.rows().filter_map(|row| match (row.as_slice(), &row[deviation?]) {
            ([_, Cell::Int(total), Cell::Int(count), .., Cell::Text(name)], Cell::Real(deviation)) => {
                let times = Times::from_summary(*count as u64, *total as f64, *deviation);
                Some(Item::named(kind, name.strip_prefix(':').unwrap_or(name), times))
            }
            _ => None,
        }));
    }
    let gpus = trace.rows::<gpu::Row>()?;
    let side = Side {
        items: pool(items, |item| item.shape),
        clock: gpus.iter().filter_map(|gpu| gpu.clock_rate).max().map(|hertz| hertz as f64),
        gpus: gpus.into_iter().filter_map(|gpu| gpu.name).collect(),
        ..Side::default()
    };
    Ok((side, view.loss()?))
}

fn kernels(view: &View) -> gpuscope_stats::Result<Vec<Item>> {
    type Key = (StringId, StringId, Option<StringId>, [[u32; 3]; 2]);
    let names = [kernel::DEMANGLED_NAME, kernel::SHORT_NAME, kernel::MANGLED_NAME];
    let shape = [[kernel::GRID_X, kernel::GRID_Y, kernel::GRID_Z], [kernel::BLOCK_X, kernel::BLOCK_Y, kernel::BLOCK_Z]];
    let columns =
        Vec::from_iter(names.map(|name| name.name).into_iter().chain(shape.concat().iter().map(|size| size.name)));
    let parts = view.scan(kernel::TABLE, &columns, |events| {
        let [demangled, short, mangled] = names.map(|name| events.column(name));
        let shape = shape.map(|sizes| sizes.map(|size| events.column(size)));
        let mut groups = FxHashMap::<Key, Times>::default();
        for event in events.iter() {
            let (row, shape) =
                (event.row, shape.each_ref().map(|sizes| sizes.each_ref().map(|size| size.value(event.row))));
            let key = (demangled.value(row), short.value(row), mangled.get(row), shape);
            groups.entry(key).or_default().add(Times::of(event.duration() as f64));
        }
        groups
    })?;
    let mut groups = FxHashMap::<Key, Times>::default();
    parts.into_iter().flatten().for_each(|(key, times)| groups.entry(key).or_default().add(times));
    let strings = view.strings()?;
    let item = |((demangled, short, mangled, shape), times): (Key, Times)| {
        Item::kernel(
            strings.text(demangled),
            strings.text(short),
            mangled.and_then(|id| strings.get(id)),
            Some(shape),
            times,
        )
    };
    Ok(groups.into_iter().map(item).collect())
}
