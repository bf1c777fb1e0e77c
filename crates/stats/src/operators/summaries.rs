//! The summaries of GPU time by operator and by line.

use std::collections::BTreeMap;
use std::hash::Hash;

use gpuscope_roofline::Signature;
use rustc_hash::FxHashMap;

use super::fused_names::fused_operators;
use super::{CallTotals, CodeLine, ModelTimes, Totals};

/// The work of one operator with one set of shapes and types.
pub struct OperatorSummary<'a> {
    pub signature: &'a Signature,
    pub totals: Totals,
    /// The class of its cost, or why it has none.
    pub model: String,
    /// The operators that it fuses, if it is a compiled kernel.
    pub fused: Vec<String>,
    /// The name of the kernel that took most of its time.
    pub kernel: &'a str,
}

/// The work that one line led to.
pub struct LineSummary<'a> {
    pub source: Option<&'a CodeLine>,
    pub library_source: Option<&'a CodeLine>,
    pub totals: Totals,
    /// The name of the operator that took most of its time.
    pub operator: &'a str,
}

impl<'a> ModelTimes<'a> {
    /// The operators with their shapes, the longest first.
    pub fn by_operator(&self) -> Vec<OperatorSummary<'a>> {
        let signature = |work: &CallTotals| self.attribution.signature(work.call);
        let groups = self.group(|work| {
            let Signature { name, inputs } = signature(work);
            let tensors = Vec::from_iter(inputs.iter().map(|input| (&input.shape, &input.list, input.dtype)));
            // One `copy_` may cross the link to the host, and another with the same shapes not.
            (name, tensors, work.class.is_some(), work.totals.roof().map(|(roof, _)| roof))
        });
        let summaries = groups.into_iter().map(|(totals, members)| {
            let first = members[0];
            OperatorSummary {
                signature: signature(first),
                totals,
                model: first.class.map_or_else(|| self.attribution.why_no_cost(first.index), |it| it.label().into()),
                fused: fused_operators(&signature(first).name, first.call.details.as_deref()),
                kernel: longest(&members, |work| work.kernel),
            }
        });
        summaries.collect()
    }

    /// The lines, the longest first. Operators without a line are one entry.
    pub fn by_line(&self) -> Vec<LineSummary<'a>> {
        let groups = self.group(|work| (&work.call.source, &work.call.library_source));
        let summaries = groups.into_iter().map(|(totals, members)| LineSummary {
            source: members[0].call.source.as_ref(),
            library_source: members[0].call.library_source.as_ref(),
            totals,
            operator: longest(&members, |work| &self.attribution.signature(work.call).name),
        });
        summaries.collect()
    }

    /// The calls with equal keys, each group with its sums, the longest first.
    pub fn group<K: Eq + Hash>(&self, key: impl Fn(&CallTotals<'a>) -> K) -> Vec<(Totals, Vec<&CallTotals<'a>>)> {
        let mut groups = FxHashMap::<K, (Totals, Vec<&CallTotals>)>::default();
        for work in &self.calls {
            let (totals, members) = groups.entry(key(work)).or_default();
            *totals += &work.totals;
            members.push(work);
        }
        let mut groups = Vec::from_iter(groups.into_values());
        groups.sort_by(|a, b| b.0.time().total_cmp(&a.0.time()).then(a.1[0].index.cmp(&b.1[0].index)));
        groups
    }
}

/// The name with the most time among some calls.
pub fn longest<'a>(calls: &[&CallTotals<'a>], name: impl Fn(&CallTotals<'a>) -> &'a str) -> &'a str {
    let mut times = BTreeMap::<&str, f64>::new();
    calls.iter().for_each(|work| *times.entry(name(work)).or_default() += work.totals.time());
    times.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map_or("", |(name, _)| name)
}
