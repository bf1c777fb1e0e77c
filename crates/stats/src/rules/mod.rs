//! nsys's expert rules, one file each. They are reports that list only the events that are likely to be a problem.

mod blocking;
mod cuda_api_sync;
mod cuda_memcpy_async;
mod cuda_memcpy_sync;
mod cuda_memset_sync;
mod dx12_mem_ops;
mod gpu_gaps;
mod gpu_time_util;
mod gpu_usage;
mod rule;
mod scope;

pub use rule::ExpertRule;

use crate::Report;

/// Every rule, in the order in which they run by default.
pub static ALL: [&ExpertRule; 7] = [
    &cuda_memcpy_async::RULE,
    &cuda_memcpy_sync::RULE,
    &cuda_memset_sync::RULE,
    &cuda_api_sync::RULE,
    &gpu_gaps::RULE,
    &gpu_time_util::RULE,
    &dx12_mem_ops::RULE,
];

/// The advice of the rule that a report belongs to, or `None` if it belongs to no rule.
pub fn advice(report: &Report) -> Option<&'static str> {
    ALL.iter().find(|rule| std::ptr::eq(&rule.report, report)).map(|rule| rule.advice)
}
