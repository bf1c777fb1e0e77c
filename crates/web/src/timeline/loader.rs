//! Reads the events that are more than a row of a table, and keeps their slices in memory: NVTX ranges and marks, the
//! intervals on a CPU, and samples.

use gpuscope_engine::model::codes::nvtx_event;
use gpuscope_engine::model::event_sources::EventRole;
use gpuscope_engine::model::tables::{context_switch, nvtx};
use gpuscope_engine::stats::nvtx::{NvtxRange, NvtxRanges};
use gpuscope_engine::stats::scheduling::{self, CpuInterval};
use gpuscope_engine::stats::stacks::{StackSample, Stacks};
use gpuscope_engine::stats::summary::Summary;
use gpuscope_engine::stats::{Result, View};
use rustc_hash::FxHashMap;

use super::parts::Labels;
use super::sources::{SliceSource, ViewerTrack};
use super::stacking::Slice;
use crate::samples::Samples;

/// The slices by track, before they are stacked into lanes.
#[derive(Default)]
pub struct LoadedSlices<'s> {
    pub tracks: FxHashMap<ViewerTrack, Vec<Slice>>,
    /// For each table, by its name, the number of each part's first row and the part's position.
    pub first_rows: FxHashMap<&'static str, Vec<(u32, usize)>>,
    pub labels: Labels<'s>,
    /// The ranges that can launch work, each with the label of its projection in place of its own.
    pub launching_ranges: Vec<NvtxRange>,
}

impl<'s> LoadedSlices<'s> {
    pub fn load(view: &'s View<'s>, samples: &Samples) -> Result<Self> {
        let mut loaded = Self::default();
        for source in SliceSource::all() {
            match source.role {
                EventRole::Annotation => {
                    loaded.add_ranges(view, source)?;
                    loaded.add_marks(view, source.marks())?;
                }
                EventRole::Scheduling => {
                    loaded.add_cpu_slices(view, source)?;
                    samples.kinds().for_each(|kind| loaded.add_samples(samples.of(kind), source.samples(kind)));
                }
                _ => {}
            }
        }
        Ok(loaded)
    }

    fn push(&mut self, track: ViewerTrack, slice: Slice) {
        self.tracks.entry(track).or_default().push(slice);
    }

    fn add_ranges(&mut self, view: &View, source: SliceSource) -> Result<()> {
        let ranges = NvtxRanges::load(view)?;
        let mut known = FxHashMap::default();
        for range in &ranges.all {
            let [label, of_projection] = *known.entry(range.label).or_insert_with(|| {
                let name = ranges.name(range).trim_start_matches(':');
                [source, source.projections()].map(|source| self.labels.number(source, name.to_owned().into()))
            });
            let slice = Slice { start: range.start, end: range.end, label, row: range.id - 1 };
            self.push(ViewerTrack::Thread { thread: range.thread, source }, slice);
            if !range.ends_on_another_thread {
                self.launching_ranges.push(NvtxRange { label: of_projection, ..*range });
            }
        }
        Ok(())
    }

    /// Adds a slice for each interval in which a thread ran on a CPU.
    fn add_cpu_slices(&mut self, view: &'s View<'s>, source: SliceSource) -> Result<()> {
        let table = source.table();
        let mut first_row = 0;
        let counts = view.trace().map_batches(table, &[context_switch::CPU.name], |batch| batch.len() as u32)?;
        for (part, rows) in counts.into_iter().enumerate() {
            self.first_rows.entry(table.name).or_default().push((first_row, part));
            first_row += rows;
        }
        let strings = view.strings()?;
        for CpuInterval { start, end, thread, cpu, row, .. } in scheduling::cpu_intervals(view)? {
            let label = self.labels.of_key(source, cpu, strings);
            self.push(ViewerTrack::Thread { thread, source }, Slice { start, end, label, row });
        }
        Ok(())
    }

    /// Adds a slice for each sample, named after the function that was running. It lasts the usual time between two
    /// samples, and its row is the sample's index.
    fn add_samples(&mut self, stacks: &Stacks, source: SliceSource) {
        let mut order = Vec::from_iter((0..).zip(&stacks.samples));
        order.sort_by_key(|(_, sample)| (sample.thread, sample.time));
        let gap = |at: usize| {
            let ((_, own), (_, next)) = (order[at], order.get(at + 1)?);
            (own.thread == next.thread).then(|| next.time.saturating_sub(own.time))
        };
        let period =
            Summary::of(&mut Vec::from_iter((0..order.len()).filter_map(gap))).map_or(0, |gaps| gaps.median as i64);
        let mut labels = FxHashMap::default();
        for (at, (row, StackSample { time, thread, stack })) in order.iter().enumerate() {
            let running = stack[stack.len() - 1];
            let label = *labels
                .entry(running)
                .or_insert_with(|| self.labels.number(source, stacks.name(running).to_owned().into()));
            let end = time.saturating_add(gap(at).unwrap_or(period).min(period));
            self.push(ViewerTrack::Thread { thread: *thread, source }, Slice { start: *time, end, label, row: *row });
        }
    }

    fn add_marks(&mut self, view: &'s View<'s>, source: SliceSource) -> Result<()> {
        let strings = view.strings()?;
        let columns = [source.role.track_columns(), &source.description().naming.columns()].concat();
        let parts = view.scan_open_ended(nvtx::TABLE, &columns, i64::MIN, |events| {
            let (types, threads) = (events.column(nvtx::EVENT_TYPE), events.column(nvtx::THREAD));
            let (texts, registered) = (events.text(nvtx::TEXT), events.column(nvtx::REGISTERED_TEXT));
            let marks = events.iter().filter(|event| types.value(event.row) == nvtx_event::MARK).map(|mark| {
                let text = registered.get(mark.row).and_then(|id| strings.get(id)).or(texts.get(mark.row));
                (mark, threads.value(mark.row), text.unwrap_or_default().to_owned())
            });
            (Vec::from_iter(marks), events.len() as u32)
        })?;
        let mut first_row = 0;
        for (part, (marks, rows)) in parts.into_iter().enumerate() {
            for (mark, thread, text) in marks {
                let label = self.labels.number(source, text.into());
                let slice = Slice { start: mark.start, end: mark.end, label, row: first_row + mark.row as u32 };
                self.push(ViewerTrack::Thread { thread, source }, slice);
            }
            self.first_rows.entry(nvtx::TABLE.name).or_default().push((first_row, part));
            first_row += rows;
        }
        Ok(())
    }
}
