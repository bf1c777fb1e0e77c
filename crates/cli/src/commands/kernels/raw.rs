//! Prints the raw page, which lists metrics by name.

use std::collections::BTreeMap;
use std::io;

use gpuscope_engine::kernel::section::MetricEntry;
use gpuscope_engine::kernel::{Instance, Launch, MetricSelection, ScaledUnit, Value};
use gpuscope_engine::model::tables::missing;

use super::flags::InstanceMode;
use super::heading::{self, LaunchColumn};
use super::output::{KernelPageWriter, number_column, text_column};
use super::values;

pub fn print(launches: &[Launch], content: &MetricSelection, out: &mut KernelPageWriter) -> io::Result<()> {
    if out.flags.csv {
        return csv(launches, content, out);
    }
    for launch in launches {
        heading::print_launch(launch, out)?;
        out.blank()?;
        let row = |entry: MetricEntry| {
            let (value, unit) = out.show(&entry);
            let scale = out.unit(&entry.unit, entry.value.number());
            vec![entry.metric.clone(), value, unit, instances(launch, &entry.metric, &scale, out)]
        };
        let rows = content.raw(launch).into_iter().map(row).collect();
        out.full_width_table(1, vec![text_column(""), number_column(""), text_column(""), text_column("")], rows)?;
        out.blank()?;
    }
    Ok(())
}

/// Prints a line of metric names, a line of units, and then one line for each launch.
fn csv(launches: &[Launch], content: &MetricSelection, out: &mut KernelPageWriter) -> io::Result<()> {
    // Looking up a unit is much slower than looking up a value, so it is done once for each column.
    let value = |metric: &str, launch: &Launch| {
        launch.metrics.get(metric).cloned().unwrap_or_else(|| content.library.metric(metric, &launch.metrics).value)
    };
    let mut largest = BTreeMap::<&str, (String, f64)>::new();
    for launch in launches {
        for metric in content.raw_names(launch) {
            let (_, largest) =
                largest.entry(metric).or_insert_with(|| (content.library.metric(metric, &launch.metrics).unit, 0.0));
            *largest = largest.max(value(metric, launch).number().unwrap_or_default().abs());
        }
    }
    let units: Vec<ScaledUnit> = largest.values().map(|(unit, value)| out.unit(unit, Some(*value))).collect();
    let fields = LaunchColumn::all(launches);
    out.record(fields.iter().map(|(_, heading)| *heading).chain(largest.keys().copied()))?;
    out.record(fields.iter().map(|_| "").chain(units.iter().map(|unit| unit.name.as_str())))?;
    for launch in launches {
        let cell = |(metric, unit): (&&str, &ScaledUnit)| {
            let value = match value(metric, launch) {
                Value::Missing(reason) if &*reason != missing::NO_DATA => String::new(),
                // One unit serves a whole column, so its small values need more digits.
                value => values::text(&value, unit, if out.scales_units() { 6 } else { 2 }),
            };
            match instances(launch, metric, unit, out) {
                none if none.is_empty() => value,
                instances => format!("{value} {instances}").trim_start().to_owned(),
            }
        };
        let launch_columns = fields.iter().map(|(field, _)| field.of(launch, out));
        let cells: Vec<String> = launch_columns.chain(largest.keys().zip(&units).map(cell)).collect();
        out.record(cells)?;
    }
    Ok(())
}

fn instances(launch: &Launch, metric: &str, unit: &ScaledUnit, out: &KernelPageWriter) -> String {
    let show = |Instance { key, value }: &Instance| {
        let value = values::text(value, unit, 2);
        match out.flags.print_metric_instances {
            InstanceMode::Details => format!("{}: {value}", values::text(key, &ScaledUnit::base(""), 2)),
            _ => value,
        }
    };
    match launch.metrics.instances(metric) {
        [] => String::new(),
        instances => format!("({})", instances.iter().map(show).collect::<Vec<_>>().join("; ")),
    }
}
