//! Maps the routes under `timeline/` to the functions that answer them.

use serde_json::Value;

use super::index::Timeline;
use super::query::TimelineQuery;
use super::{event, pixels, search, span};
use crate::Result;
use crate::page_context::PageContext;

impl Timeline<'_> {
    /// Answers a request, or returns `None` for a route that is not the timeline's.
    pub fn answer(route: &str, context: &PageContext, query: &TimelineQuery) -> Option<Result<Value>> {
        let handler: fn(&Timeline, &PageContext, &TimelineQuery) -> Result<Value> = match route {
            "timeline/rows" => |timeline, _, _| Ok(timeline.outline()),
            "timeline/completed" => {
                |timeline, context, _| context.file.complete_timeline().map(|()| timeline.outline())
            }
            "timeline/pixels" => pixels::answer,
            "timeline/event" => event::answer,
            "timeline/search" => search::answer,
            "timeline/span" => span::answer,
            _ => return None,
        };
        Some(context.file.timeline().and_then(|timeline| handler(timeline, context, query)))
    }
}
