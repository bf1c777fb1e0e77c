//! The report `network_congestion`: Network Devices Congestion.

use gpuscope_model::Trace;
use gpuscope_model::codes::network_equipment::SWITCH;
use gpuscope_model::tables::network_metric::{EQUIPMENT, LIST, METRIC, SOURCE, TABLE, VALUE};
use gpuscope_model::tables::{network_metric_name, nic, nic_model, nic_source};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Column, Report, ReportOption, ReportOptions, RequiredData, Result, Rows, Unit, View, cells};

const THRESHOLD: ReportOption =
    ReportOption::number("ticks_threshold", 10_000, "Show the samples with more than this many ticks a millisecond");

const SEND_WAITS: &str = "IB: Send waits";

pub static REPORT: Report = Report {
    name: "network_congestion",
    title: "Network Devices Congestion",
    help: "The samples in which an InfiniBand adapter or switch had data to send and was held back. The length of a \
           tick depends on the device, so compare rates only between devices of one kind.",
    options: &[THRESHOLD],
    columns: &[&[
        Column::new("Start", Unit::Timestamp, "When the sample began"),
        Column::new("End", Unit::Timestamp, "When it ended").with_detail(1),
        Column::new("Duration", Unit::Duration, "Its length"),
        Column::new("Send wait rate (ticks/ms)", Unit::Count, "The ticks spent waiting to send, for each millisecond"),
        Column::new("GUID", Unit::None, "The device's identifier, in hexadecimal"),
        Column::new("Device name", Unit::None, "An adapter's model; empty for a switch"),
    ]],
    needs: &[RequiredData { what: "network metrics", any_of: &[TABLE] }],
    run,
};

fn run<'v>(view: &'v View<'v>, options: &ReportOptions) -> Result<Rows<'v>> {
    let threshold = options.number(&THRESHOLD);
    let names = view.trace().rows::<network_metric_name::Row>()?;
    let send_waits: FxHashSet<_> =
        names.iter().filter(|row| row.name == SEND_WAITS).map(|row| (row.list, row.metric)).collect();
    let adapters = adapters(view.trace())?;

    let parts = view.scan(TABLE, &[EQUIPMENT.name, SOURCE.name, LIST.name, METRIC.name, VALUE.name], |samples| {
        let (equipment, sources) = (samples.column(EQUIPMENT), samples.column(SOURCE));
        let (lists, metrics, values) = (samples.column(LIST), samples.column(METRIC), samples.column(VALUE));
        let congested = samples.iter().filter(|sample| {
            values.value(sample.row) > threshold
                && send_waits.contains(&(lists.value(sample.row), metrics.value(sample.row)))
        });
        let identified = congested.filter_map(|sample| {
            let source = sources.value(sample.row);
            let device =
                if equipment.value(sample.row) == SWITCH { (source, None) } else { adapters.get(&source)?.clone() };
            Some((sample.start, sample.end, values.value(sample.row), device))
        });
        identified.collect::<Vec<_>>()
    })?;
    let mut samples = parts.concat();
    samples.sort_by_key(|(start, end, _, (guid, model))| (*start, model.is_none(), *end, *guid));
    Ok(Rows::lazy(samples.len(), samples, |samples, index, row| {
        let (start, end, rate, (guid, model)) = &samples[index];
        row.extend(cells![*start, *end, end - start, *rate, format!("{guid:x}"), model.as_deref()]);
    }))
}

/// The GUID and model of the adapter behind each source.
fn adapters(trace: &dyn Trace) -> Result<FxHashMap<i64, (i64, Option<String>)>> {
    let models: FxHashMap<_, _> =
        trace.rows::<nic_model::Row>()?.into_iter().map(|row| (row.model, row.name)).collect();
    let nics: FxHashMap<_, _> = trace.rows::<nic::Row>()?.into_iter().map(|row| (row.nic, row)).collect();
    let describe =
        |row: nic_source::Row| nics.get(&row.nic).map(|nic| (row.source, (nic.guid, models.get(&nic.model).cloned())));
    Ok(trace.rows()?.into_iter().filter_map(describe).collect())
}
