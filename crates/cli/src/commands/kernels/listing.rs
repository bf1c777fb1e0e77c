//! Lists the available sets, sections, rules, chips and metrics.

use std::path::Path;

use anyhow::Result;
use gpuscope_engine::Chips;
use gpuscope_engine::kernel::section::{Section, SectionLibrary};
use gpuscope_engine::kernel::{MetricSelection, unit_of};
use gpuscope_engine::rules::{RuleKind, RuleRegistry};

use super::flags::{ListArgs, QueryMode};
use super::output::{KernelPageWriter, text_column};
use crate::message;

/// Prints the listing that the flags ask for, and returns false if they ask for none.
pub fn print(
    args: &ListArgs,
    cupti: Option<&Path>,
    content: &MetricSelection,
    out: &mut KernelPageWriter,
) -> Result<bool> {
    let chips = || Chips::load(cupti);
    if args.list_sets {
        sets(content.library, out)?;
    } else if args.list_sections {
        sections(content.library, out)?;
    } else if args.list_chips {
        out.table(
            0,
            vec![text_column("Chip")],
            chips()?.names()?.iter().map(|name| vec![name.to_lowercase()]).collect(),
        )?;
    } else if args.query_metrics {
        query(&chips()?, args, content, out)?;
    } else if args.list_metrics {
        let content = content.or_set(SectionLibrary::DEFAULT_SET)?;
        match args.chips.as_slice() {
            [] => metrics(&content, out)?,
            names => plans(&chips()?, names, &content, out)?,
        }
    } else {
        return Ok(false);
    }
    Ok(true)
}

/// Lists the rules that `kernels` can apply.
pub fn rules(registry: &RuleRegistry, out: &mut KernelPageWriter) -> Result<()> {
    let rows = registry.all().iter().filter(|rule| matches!(rule.kind, RuleKind::Kernel)).map(|rule| {
        let file = rule.path.as_ref().map_or("built in".to_owned(), |path| path.display().to_string());
        vec![rule.id.clone(), rule.title.clone(), file]
    });
    Ok(out.full_width_table(
        0,
        vec![text_column("Identifier"), text_column("Description"), text_column("File")],
        rows.collect(),
    )?)
}

fn sets(library: &SectionLibrary, out: &mut KernelPageWriter) -> Result<()> {
    let ids = |sections: &[&Section]| sections.iter().map(|section| &*section.id).collect::<Vec<_>>().join(", ");
    if out.flags.csv {
        let rows = library.sets().into_iter().map(|(set, sections)| vec![set.to_owned(), ids(&sections)]);
        return Ok(out.table(0, vec![text_column("Identifier"), text_column("Sections")], rows.collect())?);
    }
    for (set, sections) in library.sets() {
        out.title(0, set)?;
        out.paragraph(1, &ids(&sections))?;
    }
    Ok(())
}

fn sections(library: &SectionLibrary, out: &mut KernelPageWriter) -> Result<()> {
    let row = |section: &Section| {
        let file = section.path.as_ref().map_or_else(|| "built in".to_owned(), |path| path.display().to_string());
        vec![section.id.clone(), section.title.clone(), section.sets.join(" "), file]
    };
    let columns = vec![
        text_column("Identifier"),
        text_column("Display Name").with_detail(2),
        text_column("Sets"),
        text_column("File").with_detail(1),
    ];
    Ok(out.table(0, columns, library.sections().iter().map(row).collect())?)
}

fn metrics(content: &MetricSelection, out: &mut KernelPageWriter) -> Result<()> {
    let names = content.library.all_metrics(&content.sections).into_iter().map(str::to_owned);
    let rows =
        names.chain(content.metrics.iter().map(ToString::to_string)).map(|name| vec![name.clone(), unit_of(&name)]);
    Ok(out.full_width_table(0, vec![text_column("Metric Name"), text_column("Metric Unit")], rows.collect())?)
}

fn plans(chips: &Chips, names: &[String], content: &MetricSelection, out: &mut KernelPageWriter) -> Result<()> {
    let mut rows = Vec::new();
    let mut totals = Vec::new();
    for chip in names {
        let plan = chips.plan(chip, content)?;
        for (source, metrics) in
            [("counter", &plan.counters), ("launch", &plan.launch_metrics), ("unavailable", &plan.unavailable)]
        {
            rows.extend(metrics.iter().map(|metric| vec![chip.clone(), source.to_owned(), metric.clone()]));
        }
        let passes = if plan.passes == 1 { "pass" } else { "passes" };
        totals.push(format!("{chip}: {} {passes} for {} of the chip's metrics", plan.passes, plan.counters.len()));
    }
    out.full_width_table(0, vec![text_column("Chip"), text_column("Source"), text_column("Metric Name")], rows)?;
    out.flush()?;
    totals.into_iter().for_each(message::note);
    Ok(())
}

fn query(chips: &Chips, args: &ListArgs, content: &MetricSelection, out: &mut KernelPageWriter) -> Result<()> {
    let mut rows = Vec::new();
    let names = if args.chips.is_empty() { Vec::from_iter(chips.present()?) } else { args.chips.clone() };
    for chip in &names {
        let metrics = chips.query(chip, &content.metrics, args.query_metrics_mode == QueryMode::Suffix)?;
        if metrics.is_empty() {
            message::warning(format_args!("{chip} has none of these metrics"));
        }
        rows.extend(
            metrics.into_iter().map(|it| vec![chip.clone(), it.name, it.kind.to_owned(), it.unit, it.description]),
        );
    }
    let headings = ["Chip", "Metric Name", "Metric Type", "Metric Unit", "Metric Description"];
    Ok(out.full_width_table(0, headings.map(text_column).into(), rows)?)
}
