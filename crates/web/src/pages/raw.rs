//! Every metric of one launch, by name.

use gpuscope_engine::kernel::{Content, explain};
use maud::{Markup, html};

use super::frame::{launch_heading, row_filter, sortable};
use crate::Result;
use crate::compare::Figure;
use crate::visit::Visit;

pub fn page(visit: &Visit) -> Result<Markup> {
    let (advised, library) = (visit.launch()?, visit.site.config.sections());
    let base = visit.baseline_of(advised)?;
    let entries = Content { library, sections: Vec::new(), metrics: Vec::new() }.raw(&advised.launch);
    Ok(html! {
        (launch_heading(visit, advised, base)?)
        .toolbar {
            (row_filter(visit, "Search metrics"))
            span.muted { (entries.len()) " metrics" }
        }
        .scroll {
            table {
                thead {
                    tr { (sortable("Metric", "", false)) (sortable("Value", "", true)) }
                }
                tbody {
                    @for entry in &entries {
                        @let before = base.map(|base| Figure::of(&library.metric(&entry.metric, &base.launch.metrics)));
                        // The explanations would double the size of an export.
                        tr {
                            td.symbol title=[explain(&entry.metric).filter(|_| visit.is_served())] { (entry.metric) }
                            (Figure::of(entry).beside(before).cell())
                        }
                    }
                }
            }
        }
    })
}
