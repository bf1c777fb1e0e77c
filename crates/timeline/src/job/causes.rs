//! Says why a rank's own work takes longer than another's.

use gpuscope_findings::Source;
use gpuscope_stats::readable::{count, percent, shorten, time};

use super::mean_steps::MeanStep;
use super::work_profile::{ItemTime, Line, WorkProfile};
use crate::host_activity::NAME_WIDTH;

/// An operator or module is named if it has this share of the kernels' extra time.
const MIN_SHARE_OF_EXCESS: f64 = 0.2;
const MAX_NAMED: usize = 3;

/// Why a rank is slow.
#[derive(Default)]
pub struct Cause {
    /// `compute`, `clock`, `shared-gpu`, `copies` or `host`.
    pub id: &'static str,
    pub explanation: String,
    pub fix: String,
    pub operator: Option<String>,
    pub module: Option<String>,
    pub source: Option<Source>,
}

/// A rank's step, and what it consists of.
#[derive(Clone, Copy)]
pub struct ComparedRank<'c> {
    pub pace: &'c MeanStep,
    pub profile: &'c WorkProfile,
}

impl Cause {
    pub fn of(own: ComparedRank, usual: ComparedRank) -> Self {
        let excess = |value: fn(&WorkProfile) -> f64| {
            value(own.profile) * own.pace.own_steps - value(usual.profile) * usual.pace.own_steps
        };
        let kernels = own.pace.work.busy - usual.pace.work.busy;
        let [queued, copies, host] = [excess(|own| own.queued), excess(|own| own.copies), excess(|own| own.host)];
        let idle = own.pace.work.idle - usual.pace.work.idle;
        if kernels >= idle {
            Self::of_kernels(own, usual, kernels, excess(|own| own.launches))
        } else if queued > host.max(copies) {
            Self {
                id: "shared-gpu",
                explanation: format!(
                    "Its GPU is held by other work: its kernels are launched in time, and wait {} longer for their turn.",
                    time(queued)
                ),
                fix: "Find the other process on that GPU with nvidia-smi, and give each rank a GPU of its own."
                    .to_owned(),
                ..Self::default()
            }
        } else if copies > host {
            Self {
                id: "copies",
                explanation: format!("Its copies to and from the host take {} longer.", time(copies)),
                fix: "Copy from pinned memory on a second stream. If the ranks copy the same, check that GPU's PCIe link \
                      and the process's NUMA node."
                    .to_owned(),
                ..Self::default()
            }
        } else {
            let work = own.profile.host_work.as_ref();
            let place = work.map_or("", |work| &work.description);
            let unknown = "Look for a slow data loader, logging or checkpoints, and for a shared CPU.";
            Self {
                id: "host",
                explanation: format!("Its host works {} longer without launching anything.{place}", time(idle)),
                fix: work.map_or(unknown, |work| &work.fix).to_owned(),
                source: work.and_then(|work| work.line.as_ref()).map(Line::source),
                ..Self::default()
            }
        }
    }

    fn of_kernels(own: ComparedRank, usual: ComparedRank, excess: f64, more_launches: f64) -> Self {
        let mut explanation = format!("Its kernels take {} longer", time(excess));
        let slowdown = excess / usual.pace.work.busy.max(1.0);
        let clocks = own.profile.clock_mhz.zip(usual.profile.clock_mhz);
        if let Some((own, usual)) = clocks.filter(|(own, usual)| usual / own - 1.0 >= slowdown / 2.0) {
            return Self {
                id: "clock",
                explanation: format!("{explanation}, as its GPU runs at {own:.0} MHz instead of {usual:.0} MHz."),
                fix: "Check that GPU's temperature, power limit and clock settings, with nvidia-smi -q -d PERFORMANCE."
                    .to_owned(),
                ..Self::default()
            };
        }
        let slower = |items: fn(&WorkProfile) -> &[ItemTime]| {
            let longer = items(own.profile).iter().map(|item| {
                let other = items(usual.profile).iter().find(|other| other.name == item.name);
                (item, item.time * own.pace.own_steps - other.map_or(0.0, |other| other.time * usual.pace.own_steps))
            });
            let mut longer = Vec::from_iter(longer.filter(|(_, more)| *more >= MIN_SHARE_OF_EXCESS * excess));
            longer.sort_by(|a, b| b.1.total_cmp(&a.1));
            longer.truncate(MAX_NAMED);
            longer
        };
        let (operators, modules) = (slower(|own| &own.operators), slower(|own| &own.modules));
        let describe = |items: &[(&ItemTime, f64)]| {
            let share = |more: f64| percent((more / excess).min(1.0));
            let named =
                items.iter().map(|(item, more)| format!("{} ({})", shorten(&item.name, NAME_WIDTH), share(*more)));
            Vec::from_iter(named).join(", ")
        };
        if !operators.is_empty() {
            explanation += &format!(", in {}", describe(&operators));
        }
        if !modules.is_empty() {
            explanation +=
                &format!("{} the module {}", if operators.is_empty() { ", in" } else { " and" }, describe(&modules));
        }
        explanation += ".";
        if more_launches > 0.05 * usual.profile.launches * usual.pace.own_steps {
            explanation += &format!(" It launches {} more of them.", count(more_launches.ceil()));
        }
        let operator = operators.first().filter(|_| !own.profile.lacks_operators).map(|(item, _)| *item);
        let module = modules.first().map(|(item, _)| *item);
        Self {
            id: "compute",
            explanation,
            fix: "Give the ranks equal work. If it is equal, check that GPU's clocks, temperature and other users."
                .to_owned(),
            operator: operator.map(|item| item.name.clone()),
            module: module.map(|item| item.name.clone()),
            source: module.or(operator).and_then(|item| item.line.as_ref()).map(Line::source),
        }
    }
}
