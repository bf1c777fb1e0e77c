//! What tells launches apart: the lines above a launch's values, and the first columns of CSV.

use std::io;

use gpuscope_engine::kernel::Launch;
use gpuscope_engine::model::tables::launch_range;

use super::flags::Name;
use super::output::Output;
use crate::table::shorten;

const PUSHED: &str = "thread Domain:Push/Pop_Range:PL_Type:PL_Value:CLR_Type:Color:Msg_Type:Msg";
const STARTED: &str = "Id:Domain:Start/Stop_Range:PL_Type:PL_Value:CLR_Type:Color:Msg_Type:Msg";

/// A column of CSV that describes a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Id,
    Pid,
    Process,
    Host,
    Pushed,
    Started,
    Kernel,
    Context,
    Stream,
    Block,
    Grid,
    Device,
    Capability,
}

impl Field {
    /// ncu's columns for these launches, with their headings.
    pub fn all(launches: &[Launch]) -> Vec<(Self, &'static str)> {
        let has_ranges = launches.iter().any(|launch| !launch.ranges.is_empty());
        let has_shapes = launches.iter().any(|launch| launch.grid().is_some());
        let fields = [
            (Self::Id, "ID", true),
            (Self::Pid, "Process ID", true),
            (Self::Process, "Process Name", true),
            (Self::Host, "Host Name", true),
            (Self::Pushed, PUSHED, has_ranges),
            (Self::Started, STARTED, has_ranges),
            (Self::Kernel, "Kernel Name", true),
            (Self::Context, "Context", true),
            (Self::Stream, "Stream", true),
            (Self::Block, "Block Size", has_shapes),
            (Self::Grid, "Grid Size", has_shapes),
            (Self::Device, "Device", true),
            (Self::Capability, "CC", true),
        ];
        fields.into_iter().filter(|(.., is_shown)| *is_shown).map(|(field, heading, _)| (field, heading)).collect()
    }

    pub fn of(self, launch: &Launch, out: &Output) -> String {
        let row = &launch.row;
        let number = |number: Option<u32>| number.map(|number| number.to_string());
        let shape = |shape: Option<[u32; 3]>| shape.map(|[x, y, z]| format!("({x}, {y}, {z})"));
        let text = match self {
            Self::Id => number(Some(row.launch)),
            Self::Pid => number(Some(row.thread.pid())),
            Self::Process => launch.process_name.rsplit(['/', '\\']).next().map(str::to_owned),
            Self::Host => Some(launch.host.clone()),
            Self::Pushed => Some(match ranges(launch, true) {
                ranges if ranges.is_empty() => ranges,
                ranges => format!("{} {ranges}", row.thread.tid()),
            }),
            Self::Started => Some(ranges(launch, false)),
            Self::Kernel => Some(match out.flags.print_kernel_base {
                Name::Function => row.short_name.clone(),
                Name::Demangled if out.flags.rename_kernels => launch.simple_name(),
                Name::Demangled => row.demangled_name.clone(),
                Name::Mangled => row.mangled_name.clone(),
            }),
            Self::Context => number(row.context),
            Self::Stream => number(row.stream),
            Self::Block => shape(launch.block()),
            Self::Grid => shape(launch.grid()),
            Self::Device => number(row.device),
            Self::Capability => launch.compute_capability(),
        };
        text.unwrap_or_else(|| "n/a".to_owned())
    }
}

/// In ncu's spelling. The six places are for a payload, a colour and a message, which are not read.
fn ranges(launch: &Launch, pushed: bool) -> String {
    let spell = |range: &launch_range::Row| {
        let id = range.range_id.map(|id| format!("{id}:")).unwrap_or_default();
        let domain = range.domain.as_deref().unwrap_or("<default domain>");
        format!(" \"{id}{domain}:{}{}\" ", range.name, ":none".repeat(6))
    };
    launch.ranges.iter().filter(|range| range.range_id.is_none() == pushed).map(spell).collect()
}

/// Prints `lead` and the kernel's name, then its shape and `facts`.
pub fn print(launch: &Launch, lead: &str, facts: &[(&str, String)], out: &mut Output) -> io::Result<()> {
    let room = out.medium.width.map_or(usize::MAX, |width| width.saturating_sub(lead.len() + 1).max(1));
    let name = shorten(&Field::Kernel.of(launch, out), room);
    out.title(0, &format!("{lead} {name}"))?;
    let field = |field: Field| field.of(launch, out);
    let process = format!("{} ({})", field(Field::Pid), field(Field::Process));
    let all =
        [&[("grid", field(Field::Grid)), ("block", field(Field::Block))], facts, &[("process", process)]].concat();
    let known = all.iter().filter(|(_, value)| value != "n/a").map(|(name, value)| format!("{name} {value}"));
    out.prose(1, &known.collect::<Vec<_>>().join(", "))
}

pub fn print_ranges(launch: &Launch, out: &mut Output) -> io::Result<()> {
    let name = |range: &launch_range::Row| match &range.domain {
        Some(domain) => format!("{domain}@{}", range.name),
        None => range.name.clone(),
    };
    let names: Vec<String> = launch.ranges.iter().map(name).collect();
    if names.is_empty() { Ok(()) } else { out.prose(1, &format!("inside {}", names.join(", "))) }
}

pub fn print_launch(launch: &Launch, out: &mut Output) -> io::Result<()> {
    let facts =
        [("context", Field::Context), ("stream", Field::Stream), ("GPU", Field::Device), ("CC", Field::Capability)];
    print(launch, &format!("[{}]", launch.row.launch), &facts.map(|(name, field)| (name, field.of(launch, out))), out)?;
    launch.rotation().into_iter().try_for_each(|rotated| out.prose(1, &rotated.describe()))?;
    print_ranges(launch, out)
}
