//! Finds the rank that the others wait for, from the calls of NCCL that each has made and finished.

use std::collections::{BTreeMap, BTreeSet};

use gpuscope_model::tables::entered_collective::Row as NcclCall;
use gpuscope_stats::readable::size;
use serde::Serialize;

use super::contents::{CodePlace, HungProcess};

/// A rank's usual order of calls is that of this many steps, as the first steps of a job make more calls.
const RECENT_STEPS: usize = 8;

/// A rank that a hang is traced to.
#[derive(Clone, Debug, Serialize)]
pub struct Suspect {
    /// `never-entered`, `entered-another` or `no-dump`.
    pub cause: &'static str,
    pub rank: Option<u32>,
    pub pid: Option<u32>,
    pub host: Option<String>,
    /// The function that the others wait in, with its communicator and its number there.
    pub collective: String,
    pub communicator: String,
    pub sequence: i64,
    /// The line of the call that it has left out or made instead, or else the line that it is at.
    pub source: Option<CodePlace>,
    pub message: String,
}

/// How a peer keeps a call from finishing.
#[derive(Clone, Copy, PartialEq)]
enum Obstacle<'p> {
    NotEntered,
    /// It has made the call, behind an earlier one that does not finish.
    Queued,
    Entered(&'p NcclCall),
}

/// A call that waits for a peer. Ranks are positions in the list of processes.
struct WaitEdge<'p> {
    waiter: usize,
    call: &'p NcclCall,
    peer: usize,
    obstacle: Obstacle<'p>,
}

/// The ranks of a hang, with who waits for whom.
pub struct WaitGraph<'p> {
    processes: &'p [HungProcess],
    edges: Vec<WaitEdge<'p>>,
    /// The calls that wait for members of their communicator that no dump has, each with those members.
    absent: Vec<(&'p NcclCall, Vec<u32>)>,
}

fn is_send(call: &NcclCall) -> bool {
    call.function.contains("Send")
}

fn is_alike(a: &NcclCall, b: &NcclCall) -> bool {
    (&a.communicator, &a.function, a.bytes, a.peer) == (&b.communicator, &b.function, b.bytes, b.peer)
}

fn place_of(call: &NcclCall) -> Option<CodePlace> {
    Some(CodePlace { file: call.file.clone()?, line: Some(call.line?), function: None, code: call.code.clone() })
}

pub fn describe_call(call: &NcclCall) -> String {
    let bytes = call.bytes.map(|bytes| format!(" of {}", size(bytes as f64))).unwrap_or_default();
    let peer = call
        .peer
        .map(|peer| format!(" {} member {peer}", if is_send(call) { "to" } else { "from" }))
        .unwrap_or_default();
    format!("{}{bytes}{peer} (number {} of communicator {})", call.function, call.sequence, call.communicator)
}

/// The calls that a process waits in: its first unfinished one, with the sends and receives that were grouped with it.
pub fn blocked_calls(process: &HungProcess) -> &[NcclCall] {
    let rest = &process.collectives[process.collectives.iter().take_while(|call| call.is_finished != 0).count()..];
    let transfers = rest.iter().take_while(|call| call.is_finished == 0 && call.peer.is_some()).count();
    &rest[..transfers.max(1).min(rest.len())]
}

/// The calls of a peer that are counted together with this one: collectives, or the other ends of its transfers.
fn counterparts<'p>(
    call: &NcclCall,
    peer: &'p HungProcess,
) -> impl DoubleEndedIterator<Item = (usize, &'p NcclCall)> + Clone {
    peer.collectives.iter().enumerate().filter(move |(_, other)| {
        let is_other_end = call.peer.is_none() == other.peer.is_none()
            && (call.peer.is_none() || (other.peer == call.member && is_send(other) != is_send(call)));
        other.sequence > 0 && other.communicator == call.communicator && is_other_end
    })
}

impl<'p> WaitGraph<'p> {
    pub fn new(processes: &'p [HungProcess]) -> Self {
        let mut members = BTreeMap::<&str, BTreeMap<usize, Option<u32>>>::new();
        for (index, process) in processes.iter().enumerate() {
            process
                .collectives
                .iter()
                .for_each(|call| _ = members.entry(&call.communicator).or_default().insert(index, call.member));
        }
        let mut graph = Self { processes, edges: Vec::new(), absent: Vec::new() };
        // All ranks that wait in the same collective wait for the same peers, so one of them stands for all.
        let mut seen = BTreeSet::new();
        for (waiter, process) in processes.iter().enumerate() {
            for call in blocked_calls(process) {
                if seen.insert((
                    &call.communicator,
                    call.sequence,
                    &call.function,
                    call.bytes,
                    call.peer.map(|peer| (peer, call.member)),
                )) {
                    graph.add_waits(waiter, call, &members[call.communicator.as_str()]);
                }
            }
        }
        graph
    }

    fn add_waits(&mut self, waiter: usize, call: &'p NcclCall, members: &BTreeMap<usize, Option<u32>>) {
        let is_needed = |member: Option<u32>| call.peer.is_none() || call.peer == member;
        for (peer, _) in members.iter().filter(|(peer, member)| **peer != waiter && is_needed(**member)) {
            let process = &self.processes[*peer];
            let mut theirs = counterparts(call, process).map(|(_, other)| other);
            let obstacle = match theirs.clone().find(|other| other.sequence == call.sequence) {
                None if theirs.any(|other| other.sequence > call.sequence) => continue,
                None => Obstacle::NotEntered,
                Some(other) if call.peer.is_none() && !is_alike(call, other) => Obstacle::Entered(other),
                Some(other) if other.is_finished == 0 && !blocked_calls(process).contains(other) => Obstacle::Queued,
                Some(_) => continue,
            };
            self.edges.push(WaitEdge { waiter, call, peer: *peer, obstacle });
        }
        let present = BTreeSet::from_iter(members.values().flatten());
        // A damaged file could state any size.
        let absent = (0..call.members.unwrap_or(0).min(1 << 20))
            .filter(|member| !present.contains(member) && is_needed(Some(*member)));
        self.absent.extend(Some((call, Vec::from_iter(absent))).filter(|(_, absent)| !absent.is_empty()));
    }

    /// The ranks that are in no collective themselves; or else those that have left their usual order of calls; or else those
    /// that differ from the majority; or else those without a dump.
    pub fn suspects(&self) -> Vec<Suspect> {
        let is_free = |edge: &&WaitEdge| {
            edge.obstacle == Obstacle::NotEntered && blocked_calls(&self.processes[edge.peer]).is_empty()
        };
        let mut edges = Vec::from_iter(self.edges.iter().filter(is_free));
        if edges.is_empty() {
            edges.extend(self.edges.iter().filter(|edge| self.usual_call(edge).is_some()));
        }
        if edges.is_empty() {
            edges.extend(self.edges.iter().filter(|edge| self.is_outvoted(edge)));
        }
        edges.sort_by_key(|edge| edge.peer);
        edges.dedup_by_key(|edge| edge.peer);
        match edges.is_empty() {
            true => self.absent.iter().take(1).map(|(call, members)| without_dump(call, members)).collect(),
            false => edges.into_iter().map(|edge| self.suspect(edge)).collect(),
        }
    }

    /// The peer's earlier call that the waiter's stands for, if the peer's own history shows that it should have made it by now.
    fn usual_call(&self, WaitEdge { call, peer, obstacle, .. }: &WaitEdge<'p>) -> Option<&'p NcclCall> {
        let process = &self.processes[*peer];
        let theirs = Vec::from_iter(counterparts(call, process));
        let (earlier, later) = theirs.split_at(theirs.partition_point(|(_, other)| other.sequence < call.sequence));
        let (last_position, last) = earlier.last()?;
        let stands_for =
            |other: &NcclCall| other.bytes == call.bytes && (call.peer.is_some() || other.function == call.function);
        let after_last = earlier.windows(2).filter(|pair| is_alike(pair[0].1, last));
        let mut usual = after_last.clone().filter(|pair| stands_for(pair[1].1));
        let has_departed = match obstacle {
            Obstacle::Entered(instead) => !after_last.clone().any(|pair| is_alike(pair[1].1, instead)),
            // It has made more calls of other communicators since its last one than it lately did before this call.
            _ => {
                let next_position = later.first().map_or(process.collectives.len(), |(position, _)| *position);
                next_position - last_position
                    > usual.clone().rev().take(RECENT_STEPS).map(|pair| pair[1].0 - pair[0].0).max()?
            }
        };
        Some(usual.next_back().filter(|_| has_departed)?[1].1)
    }

    /// Whether the peer has entered another collective than most of the ranks.
    fn is_outvoted(&self, edge: &WaitEdge) -> bool {
        let Obstacle::Entered(instead) = edge.obstacle else { return false };
        let votes = |call: &NcclCall| {
            let blocked = self.processes.iter().flat_map(blocked_calls);
            blocked.filter(|other| other.sequence == call.sequence && is_alike(call, other)).count()
        };
        votes(instead) < votes(edge.call)
    }

    fn suspect(&self, edge: &WaitEdge<'p>) -> Suspect {
        let (process, call) = (&self.processes[edge.peer], edge.call);
        let (name, waiter) = (process.name(), self.processes[edge.waiter].name().to_lowercase());
        let skipped = self.usual_call(edge).and_then(place_of);
        let usually =
            skipped.as_ref().map(|place| format!(" It usually makes that call at {place}")).unwrap_or_default();
        let (cause, message, source) = match edge.obstacle {
            Obstacle::Entered(instead) => {
                let at = place_of(instead).map(|place| format!(" at {place}")).unwrap_or_default();
                let message = format!(
                    "{name} entered another collective: where {waiter} waits in {}, it called {}{at}",
                    describe_call(call),
                    describe_call(instead)
                );
                (
                    "entered-another",
                    if usually.is_empty() {
                        message
                    } else {
                        format!("{message};{}", usually.replacen(" It", " it", 1))
                    },
                    skipped.or(place_of(instead)),
                )
            }
            _ => {
                let next = blocked_calls(process)
                    .first()
                    .map(|next| format!(" It went on to {}.", describe_call(next)))
                    .unwrap_or_default();
                let at = process
                    .place()
                    .filter(|_| skipped.is_none())
                    .map(|place| format!(" It is at {place}"))
                    .unwrap_or_default();
                let message = format!(
                    "{name} never entered {}, in which {waiter} waits.{next}{usually}{at}",
                    describe_call(call)
                );
                ("never-entered", message, skipped.or(process.place().cloned()))
            }
        };
        Suspect {
            cause,
            rank: process.rank,
            pid: Some(process.pid),
            host: process.host.clone(),
            source,
            message,
            ..about(call)
        }
    }
}

fn about(call: &NcclCall) -> Suspect {
    Suspect {
        cause: "no-dump",
        rank: None,
        pid: None,
        host: None,
        collective: call.function.clone(),
        communicator: call.communicator.clone(),
        sequence: call.sequence,
        source: None,
        message: String::new(),
    }
}

fn without_dump(call: &NcclCall, members: &[u32]) -> Suspect {
    let message = format!(
        "No dump here has {} {} of the communicator of {}. Analyze the dumps of all hosts together; `gpuscope dump` gets a missing one.",
        if members.len() == 1 { "member" } else { "members" },
        list_numbers(members),
        describe_call(call)
    );
    Suspect { message, ..about(call) }
}

/// Lists rising numbers, as in `0-3, 8`.
pub fn list_numbers(numbers: &[u32]) -> String {
    let runs = numbers.chunk_by(|a, b| a.wrapping_add(1) == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    Vec::from_iter(runs).join(", ")
}
