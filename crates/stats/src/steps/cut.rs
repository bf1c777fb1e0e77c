//! Cuts a periodic stretch of launches into steps, at the point of the period where the program's loop begins.

use std::ops::Range;

use super::content::Role;
use super::period::Period;
use super::sequence::Sequence;

/// Runs of fewer steps than this are chance, if a step has fewer than [`SHORT_STEP`] launches.
const MIN_SHORT_RUN: usize = 3;
const SHORT_STEP: usize = 8;
/// At most this many launches that only some steps have are skipped at the end of a step.
const MAX_OPTIONAL: usize = 16;

/// The offset from the anchor at which a step begins.
fn natural_offset(sequence: &Sequence, span: &Range<usize>, period: &Period, typical: &Range<usize>) -> usize {
    let length = typical.len();
    let at = |offset: usize| sequence.at(typical.start + offset % length);
    let mut samples = period.samples();
    samples.retain(|sample| sample.len() == length);
    samples.push(typical.clone());
    let gaps = Vec::from_iter((0..length).map(|offset| {
        let mut gaps = Vec::from_iter(samples.iter().map(|sample| sequence.host_gap(sample.start + offset)));
        *gaps.select_nth_unstable((samples.len() - 1) / 2).1 as f64
    }));
    let longest = gaps.iter().copied().fold(1.0, f64::max);

    let mut scores = Vec::from_iter((0..length).map(|offset| {
        let (before, after) = (&at(offset + length - 1).content, &at(offset).content);
        let begins_input = after.has(Role::Input) && !before.has(Role::Input);
        let ends_readback = before.has(Role::Readback) && !after.has(Role::Readback);
        2.0 * gaps[offset] / longest
            + 1.5 * f64::from(begins_input)
            + f64::from(ends_readback)
            + 0.5 * f64::from(after.has(Role::Embedding) && !after.has(Role::Backward))
    }));
    // The optimizer ends where the longest stretch without it begins.
    let updates = Vec::from_iter((0..length).filter(|offset| at(*offset).content.has(Role::Optimizer)));
    let following = updates.iter().skip(1).copied().chain(updates.first().map(|first| first + length));
    if let Some((last, _)) = updates.iter().zip(following).max_by_key(|(update, next)| next - *update) {
        scores[(last + 1) % length] += 2.5;
    }

    // A loop that was recorded whole begins and ends at the same point of its period.
    let (first, last) =
        period.repetitions().fold((usize::MAX, 0), |(first, _), span| (first.min(span.start), span.end));
    let matches = |position: usize, offset: usize| sequence.at(position).class == at(offset).class;
    let before = (1..=length.min(first - span.start)).take_while(|back| matches(first - back, length - back)).count();
    let after = (0..length.min(span.end - last)).take_while(|ahead| matches(last + ahead, *ahead)).count();
    let (begin, end) = ((length - before) % length, after % length);
    scores[begin] += if begin == end { 6.0 } else { 1.0 };
    scores[end] += 1.0;
    (0..length).rev().max_by(|a, b| scores[*a].total_cmp(&scores[*b])).unwrap_or(0)
}

/// Where the steps of a period are, and a typical one of them.
pub(super) fn steps(sequence: &Sequence, span: &Range<usize>, period: &Period) -> (Vec<Range<usize>>, Range<usize>) {
    let typical = period.typical();
    let length = typical.len();
    // Launches may come and go between steps, so the ends of a step are found by counting launches of their own class.
    // What only some steps have, such as logging, cannot mark an end, and belongs to the step before.
    let class = |position: usize| sequence.at(position).class;
    let samples = period.samples();
    let is_usual = |offset: usize| {
        let wanted = class(typical.start + offset % length);
        4 * samples.iter().filter(|sample| (sample.start..sample.end).any(|at| class(at) == wanted)).count()
            > 3 * samples.len()
    };
    let natural = (natural_offset(sequence, span, period, &typical) + length - 1) % length + 1;
    let first = (natural..=length).take(MAX_OPTIONAL).find(|offset| is_usual(*offset)).unwrap_or(natural);
    let tail = (1..=natural).rev().take(MAX_OPTIONAL).find(|offset| is_usual(offset - 1)).unwrap_or(natural);
    let head = length - first;
    let (first_class, last_class) = (class(typical.start + first % length), class(typical.start + tail - 1));
    let firsts = (typical.start + first..typical.end).filter(|at| class(*at) == first_class).count();
    let lasts = (typical.start..typical.start + tail).filter(|at| class(*at) == last_class).count();
    let reach = if period.is_elastic { 5 } else { 2 };

    let anchors = Vec::from_iter(&period.anchors);
    let starts = Vec::from_iter((0..anchors.len()).map(|index| {
        let anchor = anchors[index] as usize;
        let floor = index.checked_sub(1).map_or(span.start, |previous| anchors[previous] as usize + 1);
        if head == 0 {
            return anchor;
        }
        let found = (floor..anchor).rev().take(reach * head + 8).filter(|at| class(*at) == first_class).nth(firsts - 1);
        found.unwrap_or(anchor.saturating_sub(head).max(floor))
    }));
    let mut steps = Vec::from_iter((0..anchors.len()).map(|index| {
        let (anchor, start) = (anchors[index] as usize, starts[index]);
        let next = starts.get(index + 1).copied();
        if let Some(next) = next.filter(|next| next - start == length) {
            return start..next;
        }
        let limit = next.unwrap_or(span.end);
        let found = (anchor..limit).take(reach * tail + 8).filter(|at| class(*at) == last_class).nth(lasts - 1);
        let end = found.map_or((anchor + tail).min(limit), |last| last + 1);
        // A little more work, such as logging, belongs to the step. A pass of a model does not.
        let extra = limit - end;
        let is_minor =
            extra <= (length / 4).max(4) || (extra <= length && !sequence.content(&(end..limit)).has(Role::Matrix));
        start..if next.is_some() && (is_minor || (period.is_elastic && period.fits(limit - start))) {
            limit
        } else {
            end
        }
    }));

    if length >= SHORT_STEP && !period.is_elastic {
        steps = with_neighbours(sequence, span, steps, &typical, [first_class, last_class]);
    }
    steps.retain(|step| {
        let is_at_edge = step.start == span.start || step.end == span.end;
        let is_cut_off = is_at_edge && period.regularity > 0.6 && step.len() < length - length / 16;
        let holds_typical = || sequence.common_classes(step, &typical) >= length - length / 10;
        let lacks_update = || {
            period.content.has(Role::Optimizer)
                && !step.clone().rev().any(|at| sequence.at(at).content.has(Role::Optimizer))
        };
        !is_cut_off && (period.are_alike(sequence, step, &typical) || holds_typical()) && !lacks_update()
    });
    // Where nearly all steps of inference run the same kernels, the few with others are something else, such as a prefill.
    let shares =
        Vec::from_iter(steps.iter().map(|step| sequence.common_symbols(step, &typical) as f64 / length as f64));
    let unlike = shares.iter().skip(1).filter(|share| **share < 0.9).count();
    if steps.len() > 3 && 10 * unlike < steps.len() && !period.content.has(Role::Optimizer) {
        steps = steps.into_iter().zip(shares).filter(|(_, share)| *share >= 0.8).map(|(step, _)| step).collect();
    }
    if length < SHORT_STEP {
        let runs = steps.chunk_by(|a, b| a.end == b.start).filter(|run| run.len() >= MIN_SHORT_RUN);
        steps = runs.flatten().cloned().collect();
    }
    (steps, typical)
}

/// Adds the steps next to the known ones that lack the anchor, as the first and the last do if it spans two steps.
/// `ends` are the classes of a step's first and last launch.
fn with_neighbours(
    sequence: &Sequence,
    span: &Range<usize>,
    steps: Vec<Range<usize>>,
    typical: &Range<usize>,
    ends: [u32; 2],
) -> Vec<Range<usize>> {
    let length = typical.len();
    let is = |end: usize| move |at: &usize| sequence.at(*at).class == ends[end];
    let [firsts, lasts] = [0, 1].map(|end| typical.clone().filter(is(end)).count());
    let is_step = |step: &Range<usize>| sequence.common_classes(step, typical) >= length - length / 16;
    let mut all = Vec::<Range<usize>>::with_capacity(steps.len() + 2);
    for next in steps.into_iter().map(Some).chain([None]) {
        let mut free =
            all.last().map_or(span.start, |step| step.end)..next.as_ref().map_or(span.end, |step| step.start);
        let last = free.clone().take(2 * length).filter(is(1)).nth(lasts - 1).filter(|_| !all.is_empty());
        if let Some(step) = last.map(|last| free.start..last + 1).filter(is_step) {
            free.start = step.end;
            all.push(step);
        }
        let first = free.clone().rev().take(2 * length).filter(is(0)).nth(firsts - 1).filter(|_| next.is_some());
        all.extend(first.map(|first| first..free.end).filter(is_step));
        all.extend(next);
    }
    all
}
