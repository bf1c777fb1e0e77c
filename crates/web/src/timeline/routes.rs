//! Maps the routes under `timeline/` to the functions that answer them.

use serde_json::Value;

use super::index::Timeline;
use super::query::TimelineQuery;
use super::{event, pixels, search, span};
use crate::Result;
use crate::visit::Visit;

impl Timeline<'_> {
    /// Answers a request, or returns `None` for a route that is not the timeline's.
    pub fn answer(route: &str, visit: &Visit, query: &TimelineQuery) -> Option<Result<Value>> {
        let handler: fn(&Timeline, &Visit, &TimelineQuery) -> Result<Value> = match route {
            "timeline/rows" => |timeline, _, _| Ok(timeline.outline()),
            "timeline/pixels" => pixels::answer,
            "timeline/event" => event::answer,
            "timeline/search" => search::answer,
            "timeline/span" => span::answer,
            _ => return None,
        };
        Some(visit.file.timeline().and_then(|timeline| handler(timeline, visit, query)))
    }
}
