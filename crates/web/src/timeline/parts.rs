//! Reads one part of a table of events as slices, by track.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use gpuscope_engine::model::codes::copy_kind;
use gpuscope_engine::model::event_sources::{EventNaming, EventRole};
use gpuscope_engine::model::tables::{api_call, context_switch, kernel, memcpy, nvtx};
use gpuscope_engine::model::{Col, StringId, Strings, ThreadId};
use gpuscope_engine::stats::{Event, Events, PartReader, Result, View};
use rustc_hash::FxHashMap;

use super::sources::{SliceLabel, SliceSource, ViewerTrack};
use super::stacking::{Slice, sort};

/// The name key of an event whose name is null. No string has this id.
const NO_NAME: u32 = u32::MAX;

/// Numbers the labels of a timeline.
#[derive(Default)]
pub struct Labels<'s> {
    numbers: FxHashMap<SliceLabel<'s>, u32>,
    by_key: FxHashMap<(SliceSource, u32), u32>,
}

impl<'s> Labels<'s> {
    pub fn number(&mut self, source: SliceSource, name: Cow<'s, str>) -> u32 {
        let next = self.numbers.len() as u32;
        *self.numbers.entry(SliceLabel { source, name }).or_insert(next)
    }

    /// The number of the label that a value of [`name_key_column`] stands for.
    pub fn of_key(&mut self, source: SliceSource, key: u32, strings: &'s Strings) -> u32 {
        self.by_key.get(&(source, key)).copied().unwrap_or_else(|| {
            let number = self.number(source, name_of_key(source, key, strings));
            *self.by_key.entry((source, key)).or_insert(number)
        })
    }

    /// Takes the labels, in the order of their numbers. The keys that were seen keep theirs.
    pub fn take(&mut self) -> Vec<SliceLabel<'s>> {
        let mut labels = Vec::from_iter(std::mem::take(&mut self.numbers));
        labels.sort_unstable_by_key(|(_, number)| *number);
        labels.into_iter().map(|(label, _)| label).collect()
    }
}

/// A part of a table in which each row is one slice.
pub struct Part {
    pub source: SliceSource,
    /// The part's position in its table.
    pub index: usize,
    /// No event of the part starts before this.
    pub earliest: i64,
    /// The number of its first row and the count of its rows with impossible times, once it has been read. Rows are
    /// numbered across tables, in the order in which their parts are first read.
    pub first_row_and_invalid: OnceLock<(u32, usize)>,
}

/// The sorted slices that one part has of each track.
pub type PartSlices = Vec<(ViewerTrack, Vec<Slice>)>;

/// The parts of all tables in which each row is one slice.
pub struct Parts<'s> {
    /// The parts, in the order of their sources and then as stored.
    pub all: Vec<Part>,
    readers: FxHashMap<SliceSource, PartReader<'s>>,
    strings: &'s Strings,
    labels: Mutex<Labels<'s>>,
    next_row: AtomicU32,
}

impl<'s> Parts<'s> {
    /// `labels` are those that other slices have already.
    pub fn new(view: &'s View<'s>, labels: Labels<'s>) -> Result<Self> {
        let (mut all, mut readers) = (Vec::new(), FxHashMap::default());
        let has_slice_for_row =
            |source: &SliceSource| !matches!(source.role, EventRole::Annotation | EventRole::Scheduling);
        for source in SliceSource::all().into_iter().filter(has_slice_for_row) {
            let places = source.role.track_columns().iter().copied().filter(|name| *name != kernel::CORRELATION.name);
            let name = name_key_column(source.description().naming).map(|column| column.name);
            let reader = view.reader(source.table(), &Vec::from_iter(places.chain(name)))?;
            all.extend(reader.parts().into_iter().map(|index| {
                let times = view.trace().times_in_part(source.table().name, index);
                let earliest = times.map_or(i64::MIN, |times| *times.start());
                Part { source, index, earliest, first_row_and_invalid: OnceLock::new() }
            }));
            readers.insert(source, reader);
        }
        Ok(Self { all, readers, strings: view.strings()?, labels: Mutex::new(labels), next_row: AtomicU32::new(0) })
    }

    pub fn labels(&self) -> MutexGuard<'_, Labels<'s>> {
        self.labels.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads the part at an index of `all`.
    pub fn read(&self, part: usize) -> Result<PartSlices> {
        let Part { source, index, first_row_and_invalid, .. } = &self.all[part];
        let (events, invalid) = self.readers[source].read(*index)?;
        let number_rows = || (self.next_row.fetch_add(events.len() as u32, Ordering::Relaxed), invalid);
        let (slices, is_sorted) = self.slices(*source, &events, first_row_and_invalid.get_or_init(number_rows).0);
        let mut tracks = by_track(*source, &events, slices);
        tracks.iter_mut().filter(|_| !is_sorted).for_each(|(_, slices)| sort(slices));
        Ok(tracks)
    }

    /// Returns the slices in stored order, and whether their starts rise.
    fn slices(&self, source: SliceSource, events: &Events, first_row: u32) -> (Vec<Slice>, bool) {
        let keys = name_key_column(source.description().naming).map(|column| events.column(column));
        let stored_keys = keys.and_then(|keys| keys.without_nulls()).unwrap_or_default();
        // A key has at most 32 bits, so the slots start with none.
        let (mut known, mut recent) = (FxHashMap::default(), [(u64::MAX, 0); 256]);
        let (mut slices, mut previous, mut is_sorted) = (Vec::with_capacity(events.len()), i64::MIN, true);
        for Event { row, start, end } in events.iter() {
            let key = stored_keys.get(row).copied().or_else(|| keys?.get(row)).unwrap_or(NO_NAME);
            let slot = &mut recent[key as usize % 256];
            if slot.0 != u64::from(key) {
                *slot =
                    (key.into(), *known.entry(key).or_insert_with(|| self.labels().of_key(source, key, self.strings)));
            }
            is_sorted &= std::mem::replace(&mut previous, start) < start;
            slices.push(Slice { start, end, label: slot.1, row: first_row.wrapping_add(row as u32) });
        }
        (slices, is_sorted)
    }
}

/// Divides the slices of some events, which are in the same order, among their tracks.
fn by_track(source: SliceSource, events: &Events, slices: Vec<Slice>) -> PartSlices {
    // All tables name these columns as kernels and calls do.
    let is_read = |name| source.role.track_columns().contains(&name);
    let [devices, streams] =
        [kernel::DEVICE, kernel::STREAM].map(|column| is_read(column.name).then(|| events.column(column)));
    let threads = is_read(api_call::THREAD.name).then(|| events.column(api_call::THREAD));
    let processes = is_read(kernel::PROCESS.name).then(|| events.column(kernel::PROCESS));
    let place_of = |row: usize| {
        let [device, stream] = [devices, streams].map(|column| column.map_or(0, |column| column.value(row)));
        (threads.map(|ids| ids.value(row)), processes.map(|ids| ids.value(row)).unwrap_or_default(), device, stream)
    };
    let track_at = |(thread, process, device, stream): (Option<ThreadId>, _, _, _)| match thread {
        Some(thread) if source.is_on_gpu() => ViewerTrack::Gpu { device, process: thread.process(), source },
        Some(thread) => ViewerTrack::Thread { thread, source },
        None if source.is_gpu_work() => ViewerTrack::Stream { device, process, stream },
        None => ViewerTrack::Gpu { device, process, source },
    };
    let is_one_track = [devices, streams].iter().flatten().all(|column| column.is_constant())
        && threads.is_none_or(|ids| ids.is_constant())
        && processes.is_none_or(|ids| ids.is_constant());
    if is_one_track && !slices.is_empty() {
        return vec![(track_at(place_of(0)), slices)];
    }
    let mut tracks = FxHashMap::<_, Vec<Slice>>::default();
    events.iter().zip(slices).for_each(|(event, slice)| tracks.entry(place_of(event.row)).or_default().push(slice));
    tracks.into_iter().map(|(place, slices)| (track_at(place), slices)).collect()
}

/// The column whose value stands for an event's name, so that a scan handles no text.
///
/// One column of names is enough, as the view fills in the missing names of kernels.
fn name_key_column(naming: EventNaming) -> Option<Col<u32>> {
    match naming {
        EventNaming::Columns(columns) => columns.first().map(|column| Col::new(column.name)),
        EventNaming::NvtxText => Some(Col::new(nvtx::REGISTERED_TEXT.name)),
        EventNaming::CopyKind => Some(memcpy::COPY_KIND),
        EventNaming::Cpu => Some(context_switch::CPU),
        EventNaming::Constant(_) => None,
    }
}

/// The name that a value of [`name_key_column`] stands for.
fn name_of_key(source: SliceSource, key: u32, strings: &Strings) -> Cow<'_, str> {
    match source.description().naming {
        EventNaming::Columns(_) if source.role == EventRole::CudaCall => {
            without_version(strings.text(StringId(key))).into()
        }
        EventNaming::Columns(_) | EventNaming::NvtxText => strings.text(StringId(key)).into(),
        EventNaming::CopyKind => copy_kind::operation_name(key).into(),
        EventNaming::Cpu => format!("CPU {key}").into(),
        EventNaming::Constant(name) => name.into(),
    }
}

/// Turns `cudaMalloc_v3020` into `cudaMalloc`.
pub fn without_version(call: &str) -> &str {
    let is_version = |digits: &str| digits.len() >= 4 && digits.bytes().all(|digit| digit.is_ascii_digit());
    call.rsplit_once("_v").filter(|(_, version)| is_version(version)).map_or(call, |(function, _)| function)
}
