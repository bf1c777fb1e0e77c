//! The raw page, which lists every metric of one launch by name.

use gpuscope_engine::kernel::{MetricSelection, explain};
use maud::{Markup, html};

use super::common::{launch_heading, row_filter, sortable};
use crate::Result;
use crate::display_value::DisplayValue;
use crate::page_context::PageContext;

pub fn page(context: &PageContext) -> Result<Markup> {
    let indexed = context.launch()?;
    let library = context.file_set.config.sections();
    let base = context.baseline_of(indexed)?;
    let entries = MetricSelection { library, sections: Vec::new(), metrics: Vec::new() }.raw(&indexed.launch);
    Ok(html! {
        (launch_heading(context, indexed, base)?)
        .toolbar {
            (row_filter(context, "Search metrics"))
            span.muted { (entries.len()) " metrics" }
        }
        .scroll {
            table {
                thead {
                    tr { (sortable("Metric", "", false)) (sortable("Value", "", true)) }
                }
                tbody {
                    @for entry in &entries {
                        @let baseline = base
                            .map(|base| DisplayValue::of(&library.metric(&entry.metric, &base.launch.metrics)));
                        // An export omits the descriptions, which would double its size.
                        tr {
                            td.symbol title=[explain(&entry.metric).filter(|_| context.is_served())] { (entry.metric) }
                            (DisplayValue::of(entry).with_baseline(baseline).cell())
                        }
                    }
                }
            }
        }
    })
}
