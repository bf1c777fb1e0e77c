//! Converts the records of Vulkan, OpenGL and video.

use gpuscope_model::codes::{event_class, graphics_api as table_api, video_library};
use gpuscope_model::tables::{gpu, graphics_work, khr_debug, opengl_call, video_call, vulkan_call};
use gpuscope_model::{LossKind, ProcessId, StringId, ThreadId};
use gpuscope_wire::host::{GraphicsCall, GraphicsWork, Record, graphics_api};
use rustc_hash::FxHashMap;

use super::debug_labels::LabelConverter;
use super::recording::Recording;
use super::values::lossy;
use crate::Problem;
use crate::system::gpu_numbers::uuid_text;
use crate::system::procfs;

/// More text than this for one record means that the record itself was dropped.
const MAX_TEXT_BYTES: usize = 8192;

/// The submissions of one process.
#[derive(Default)]
struct Submissions {
    /// What is added to the process's numbers, which start again after an `exec`.
    offset: i64,
    highest: i64,
    /// How many have been made, less those whose times have come.
    unread: i64,
}

/// The state that converting graphics and video needs.
#[derive(Default)]
pub struct GraphicsConverter {
    labels: LabelConverter,
    /// The start of the text of each thread's next record.
    text_parts: FxHashMap<ThreadId, Vec<u8>>,
    submissions: FxHashMap<u32, Submissions>,
    numbers: FxHashMap<[u8; 16], u32>,
    /// The GPUs that have no row yet. They get one at the end, unless CUDA, which knows more, has described them.
    undescribed: Vec<gpu::Row>,
}

impl GraphicsConverter {
    /// Notes that a process has started another program, or that its pid is reused.
    pub fn restart_process(&mut self, pid: u32) {
        self.submissions.entry(pid).and_modify(|own| own.offset = own.highest);
    }

    pub fn convert(&mut self, record: Record, text: &[u8], thread: ThreadId, recording: &mut Recording) {
        let mut joined = self.text_parts.remove(&thread);
        joined.iter_mut().for_each(|start| start.extend(text));
        let text = joined.as_deref().unwrap_or(text);
        match record {
            Record::TextPart(_) if text.len() <= MAX_TEXT_BYTES => _ = self.text_parts.insert(thread, text.to_vec()),
            Record::GraphicsCall(call) => {
                let correlation = self.correlation(thread.pid(), call.submission);
                correlation.inspect(|_| self.submissions.entry(thread.pid()).or_default().unread += 1);
                add_call(call, intern(text, recording), correlation, event_class::VULKAN_CALL, thread, recording);
            }
            Record::DebugLabel(label) => {
                let mut texts = text.splitn(2, |byte| *byte == 0);
                let function = intern(texts.next().unwrap_or_default(), recording);
                add_call(label.call, function, None, event_class::VULKAN_LABEL_CALL, thread, recording);
                self.labels.convert(label, function, texts.next().unwrap_or_default(), thread, recording);
            }
            Record::GraphicsDevice(device) if !self.numbers.contains_key(&device.uuid) => {
                let (name, uuid) = (Some(lossy(text)), Some(uuid_text(device.uuid)));
                let device = self.number(device.uuid, recording);
                self.undescribed.push(gpu::Row { device, name, uuid, ..Default::default() });
            }
            Record::GraphicsWork(work) => self.add_work(work, text, thread.process(), recording),
            Record::SubmissionRead(_) => self.submissions.entry(thread.pid()).or_default().unread -= 1,
            Record::GraphicsProblem(_) => {
                recording.report(Problem::IncompleteGraphics { pid: thread.pid(), details: lossy(text) });
            }
            _ => {}
        }
    }

    fn correlation(&mut self, pid: u32, submission: u32) -> Option<i64> {
        let own = (submission != 0).then(|| self.submissions.entry(pid).or_default())?;
        let correlation = own.offset + i64::from(submission);
        own.highest = own.highest.max(correlation);
        Some(correlation)
    }

    fn number(&mut self, uuid: [u8; 16], recording: &Recording) -> u32 {
        *self.numbers.entry(uuid).or_insert_with(|| {
            let number = recording.devices.numbers.of(uuid, None, None);
            recording.devices.numbers.note_used(number);
            number
        })
    }

    fn add_work(&mut self, work: GraphicsWork, text: &[u8], process: ProcessId, recording: &mut Recording) {
        // The times of work that an earlier file submitted can come late.
        if recording.clock.report_time(work.end) == 0 {
            return;
        }
        let (start, duration) = recording.clock.clamped_span(work.start, work.end);
        let thread = process.thread(work.tid);
        let name = intern(text, recording);
        let is_opengl = work.api == graphics_api::OPENGL;
        let row = graphics_work::Row {
            start,
            duration,
            thread,
            name,
            api: if is_opengl { table_api::OPENGL } else { table_api::VULKAN },
            device: Some(self.number(work.uuid, recording)),
            context: Some(work.queue as i64),
            correlation: self.correlation(process.pid(), work.submission),
            text: (work.is_label != 0).then_some(name),
        };
        if is_opengl && work.is_label != 0 {
            recording.pending.khr_debug.push(khr_debug::Row {
                start,
                duration: Some(duration),
                thread,
                event_class: event_class::KHR_GPU_RANGE,
                text: row.text.filter(|_| !text.is_empty()),
                id: Some(work.id.into()),
            });
        }
        recording.pending.graphics_work.push(row);
        recording.summary.counts.graphics_ranges += 1;
    }

    /// Ends the file. A process that still runs loses nothing: its pending work lies at or beyond the file's end.
    pub fn close(&mut self, recording: &mut Recording) {
        self.labels.close(recording);
        for (pid, own) in self.submissions.iter_mut().filter(|(pid, own)| own.unread > 0 && !procfs::is_running(**pid))
        {
            recording.count_loss(LossKind::UnfinishedProcesses, 1, Some(ProcessId::local(*pid)));
            own.unread = 0;
        }
        let unknown = self.undescribed.drain(..).filter(|gpu| !recording.devices.is_described(gpu.device));
        recording.pending.gpu.extend(unknown);
    }
}

fn intern(text: &[u8], recording: &mut Recording) -> StringId {
    recording.strings.intern(&String::from_utf8_lossy(text))
}

/// `event_class` is used only for Vulkan.
fn add_call(
    call: GraphicsCall,
    name: StringId,
    correlation: Option<i64>,
    event_class: u32,
    thread: ThreadId,
    recording: &mut Recording,
) {
    let (start, duration) = recording.clock.clamped_span(call.start, call.end);
    let context = (call.object != 0).then_some(call.object as i64);
    let (pending, counts) = (&mut recording.pending, &mut recording.summary.counts);
    match call.api {
        graphics_api::VULKAN => {
            pending.vulkan_call.push(vulkan_call::Row {
                start,
                duration,
                thread,
                name,
                event_class,
                correlation,
                context,
            });
            counts.graphics_calls += 1;
        }
        graphics_api::OPENGL => {
            pending.opengl_call.push(opengl_call::Row { start, duration, thread, name, correlation, context });
            counts.graphics_calls += 1;
        }
        video => {
            let library = if video == graphics_api::NVENC { video_library::ENCODER } else { video_library::DECODER };
            pending.video_call.push(video_call::Row { start, duration, thread, name, library });
            counts.video_calls += 1;
        }
    }
}
