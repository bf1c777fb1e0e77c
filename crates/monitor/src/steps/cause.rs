//! Says what differed between a slow step and a normal one.

use std::cmp::Reverse;
use std::ops::Range;

use gpuscope_record::{StackFrame, quote_line};
use gpuscope_stats::readable::count;
use gpuscope_wire::monitor::Detail;
use rustc_hash::FxHashMap;

use super::step::{Step, WorkTotal};
use crate::time::readable;

/// CUDA queues about this many launches. A step with more can block in a launch, which only a record of it would show.
const QUEUE_DEPTH: u64 = 1000;

/// The cause of a slow step.
pub struct SlowCause {
    /// The same for slow steps of one kind, such as those that stall at one line.
    pub signature: String,
    pub sentences: Vec<String>,
    /// Whether the host took the time, outside any call of the driver.
    pub is_on_host: bool,
    /// Whether the process seems only to have waited, for its GPU or for another rank.
    pub is_waiting: bool,
    /// The detail that would tell more of the next such step.
    pub wanted_detail: Option<Detail>,
}

/// The facts from which a cause is found.
pub struct Comparison<'a> {
    pub slow: &'a Step,
    pub typical: &'a Step,
    pub added: u64,
    pub launches_per_step: u64,
    /// The Python samples of the process, with their times.
    pub samples: &'a [(u64, StackFrame)],
}

/// A place in the code, with its text where that can be read.
pub fn describe_place(frame: &StackFrame) -> String {
    let code = frame.line.and_then(|line| quote_line(&frame.file, line)).map(|code| format!(": {code}"));
    format!("{}:{} in {}{}", frame.file, frame.line.unwrap_or(0), frame.function, code.unwrap_or_default())
}

impl Comparison<'_> {
    pub fn cause(&self) -> SlowCause {
        self.gpu_work().or_else(|| self.long_call()).or_else(|| self.host_work()).unwrap_or_else(|| self.untraced_gpu())
    }

    /// A value of the typical step, for as many steps as the slow one stands for.
    fn usual(&self, value: u64) -> u64 {
        value * self.slow.count / self.typical.count.max(1)
    }

    fn explains(&self, time: u64) -> bool {
        2 * time >= self.added
    }

    fn is_traced(&self) -> bool {
        self.slow.is_traced() && self.typical.is_traced()
    }

    fn gpu_work(&self) -> Option<SlowCause> {
        self.is_traced().then_some(())?;
        let usual =
            |key| self.typical.work.get(key).map_or((0, 0), |own| (self.usual(own.count), self.usual(own.time)));
        let mut changes = Vec::from_iter(self.slow.work.iter().map(|(key, own)| (own, usual(key))));
        let excess = |(own, (_, usual)): &(&WorkTotal, (u64, u64))| own.time.saturating_sub(*usual);
        changes.sort_by_key(|change| Reverse(excess(change)));
        let (total, first) = (changes.iter().map(excess).sum::<u64>(), changes.first()?);
        self.explains(total).then_some(())?;
        let describe = |(own, (runs, usual)): &(&WorkTotal, (u64, u64))| {
            let (name, time, usual) = (own.name.readable(), readable(own.time), readable(*usual));
            match *runs {
                0 => format!("{name}, which a normal step does not run, took {time}."),
                runs if runs == own.count => format!("{name} took {time}, and takes {usual} in a normal step."),
                runs => format!(
                    "{name} ran {} times for {time}, and runs {runs} times for {usual} in a normal step.",
                    own.count
                ),
            }
        };
        let kind = match first {
            (own, _) if own.name.is_collective => "A collective waited for other ranks",
            _ if 5 * excess(first) < 2 * total => "The GPU had more work",
            (own, _) if own.name.is_graph() => "A graph took longer",
            (own, (runs, _)) if own.count == *runs => "A longer kernel",
            _ => "More kernels",
        };
        let mut sentences = vec![format!("{kind}: {}", describe(first))];
        sentences.extend(changes[1..].iter().take(2).filter(|change| 10 * excess(change) >= total).map(describe));
        let wanted_detail = first.0.name.is_graph().then_some(Detail::GraphNodes);
        Some(SlowCause {
            signature: first.0.name.demangled.clone(),
            sentences,
            is_on_host: false,
            is_waiting: first.0.name.is_collective,
            wanted_detail,
        })
    }

    fn long_call(&self) -> Option<SlowCause> {
        let (duration, target) = self.slow.longest_call.as_ref()?;
        let usual = self.typical.longest_call.as_ref().map_or(0, |(duration, _)| *duration);
        self.explains(duration.saturating_sub(usual)).then_some(())?;
        let mut sentences = vec![format!("A long call: {} took {}.", target.function, readable(*duration))];
        sentences.extend(self.python_place(&self.slow.host_span, 2).map(|(sentence, _)| sentence));
        Some(SlowCause {
            signature: target.function.clone(),
            sentences,
            is_on_host: false,
            is_waiting: false,
            wanted_detail: None,
        })
    }

    fn host_work(&self) -> Option<SlowCause> {
        let (own, usual) = (self.slow.host_work(), self.usual(self.typical.host_work()));
        self.explains(own.saturating_sub(usual)).then_some(())?;
        let (slow, gap) = (self.slow, &self.slow.longest_gap);
        let usual_launches = self.launches_per_step * slow.count;
        let has_gap = slow.has_every_launch() && self.explains(gap.end - gap.start);
        let times = format!("{}, and {} in a normal step", readable(own), readable(usual));
        let mut sentences = vec![match has_gap {
            true => format!("A host stall: the program made no CUDA call for {}.", readable(gap.end - gap.start)),
            false if slow.has_every_launch() && 2 * slow.launches > 3 * usual_launches => {
                format!(
                    "More work: the host made {} launches, and makes {} in a normal step.",
                    count(slow.launches as f64),
                    count(usual_launches as f64)
                )
            }
            false if slow.has_every_launch() || usual_launches < QUEUE_DEPTH => {
                format!("A host stall: the host's own work took {times}.")
            }
            false => format!("A host stall, or launches that waited for the GPU: they took {times}."),
        }];
        let place = if has_gap { self.python_place(gap, 1) } else { self.python_place(&slow.host_span, 2) };
        let (sentence, signature) = place.unzip();
        sentences.extend(sentence);
        let wanted_detail = (!slow.has_every_launch()).then_some(Detail::Calls);
        Some(SlowCause {
            signature: signature.unwrap_or_else(|| "host".to_owned()),
            sentences,
            is_on_host: true,
            is_waiting: false,
            wanted_detail,
        })
    }

    /// The line that the most samples of a span have, if it has at least `fewest` and a third of them.
    fn python_place(&self, span: &Range<u64>, fewest: usize) -> Option<(String, String)> {
        let mut counts = FxHashMap::<&StackFrame, usize>::default();
        let within = self.samples.iter().filter(|(time, _)| span.contains(time));
        within.for_each(|(_, frame)| *counts.entry(frame).or_default() += 1);
        let all = counts.values().sum::<usize>();
        let (frame, own) =
            counts.into_iter().max_by_key(|(_, own)| *own).filter(|(_, own)| *own >= fewest && 3 * own >= all)?;
        let place = describe_place(frame);
        Some((format!("In {own} of {all} samples, Python was at {place}"), place))
    }

    fn untraced_gpu(&self) -> SlowCause {
        let cause = |signature: &str, sentence: String, wanted_detail| SlowCause {
            signature: signature.to_owned(),
            sentences: vec![sentence],
            is_on_host: false,
            is_waiting: true,
            wanted_detail,
        };
        let usual = self.typical.longest_segment.as_ref().map_or(0, |segment| segment.gpu_time);
        let segment =
            self.slow.longest_segment.as_ref().filter(|own| self.explains(own.gpu_time.saturating_sub(usual)));
        if self.is_traced() {
            let sentence = match segment {
                Some(_) => "The GPU did not run work that had been launched, as when another process has the GPU.",
                None => {
                    "A wait returned late: the GPU was idle, and its work took the usual time. The thread may have had no CPU."
                }
            };
            return cause(sentence, sentence.to_owned(), None);
        }
        match segment.map(|own| (own, own.last.readable(), readable(own.gpu_time))) {
            Some((own, name, time)) if own.last.is_collective && own.launches == 1 => {
                cause(&name, format!("A collective waited for other ranks: {name} took {time}."), None)
            }
            Some((own, name, time)) if own.launches == 1 => {
                let kind = if own.last.is_graph() { "A graph took longer" } else { "A longer kernel" };
                cause(
                    &name,
                    format!("{kind}: {name} took {time}, between two events."),
                    own.last.is_graph().then_some(Detail::GraphNodes),
                )
            }
            Some((own, name, time)) => {
                let sentence = format!(
                    "The GPU took longer: {} launches up to {name} took {time}. Their kernels were not traced.",
                    own.launches
                );
                cause("segment", sentence, Some(Detail::Kernels))
            }
            None => cause(
                "gpu",
                "The GPU took longer, and the host did not. The step's kernels were not traced.".to_owned(),
                Some(Detail::Kernels),
            ),
        }
    }
}
