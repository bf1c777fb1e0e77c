//! Prints the findings of a timeline's phase, and the estimates that end a diagnosis.

use std::io;

use gpuscope_engine::Finding;
use gpuscope_engine::stats::readable::{factor, time};
use gpuscope_engine::timeline::{Analysis, Phase, describe_gain};

use crate::advice;
use crate::page::PageWriter;

/// Prints the first `max_findings` findings in full, and a line for each of the others.
pub fn print(phase: &Phase, max_findings: usize, page: &mut PageWriter) -> io::Result<()> {
    for (index, finding) in phase.findings.iter().enumerate() {
        let heading = format!("{}. {}: {}", index + 1, finding.rule, describe_gain(finding, index == 0));
        if index < max_findings {
            page.title(1, &heading)?;
            print_details(finding, page)?;
        } else {
            let place = finding.source.as_ref().map(|source| format!(" ({})", source.place())).unwrap_or_default();
            page.paragraph(1, &format!("{heading}{place}"))?;
        }
    }
    match phase.findings.len() > max_findings {
        true => page.paragraph(1, &format!("--findings {} explains them all.", phase.findings.len())),
        false => Ok(()),
    }
}

fn print_details(finding: &Finding, page: &mut PageWriter) -> io::Result<()> {
    if finding.library_source.is_some() {
        finding.source.iter().try_for_each(|source| advice::print_source(source, 2, page))?;
    }
    let innermost = finding.library_source.as_ref().or(finding.source.as_ref());
    advice::print_explanation(innermost, &finding.message, &finding.fix, 2, page)
}

/// Prints what all fixes give together, and the answers to `--what-if`.
pub fn print_conclusion(analysis: &Analysis, page: &mut PageWriter) -> io::Result<()> {
    let Some(conclusion) = analysis.conclusion() else { return Ok(()) };
    page.blank()?;
    page.paragraph(0, &conclusion)?;
    analysis.what_if.iter().try_for_each(|answer| {
        let (after, speedup) = (time(answer.time_after_ns), factor(answer.speedup));
        page.paragraph(0, &format!("With {} it would take {after}: {speedup} faster.", answer.question))
    })
}
