//! The report `nvvideo_api_sum`: NvVideo API Summary.

use gpuscope_model::codes::video_library::{DECODER, ENCODER, JPEG};
use gpuscope_model::tables::video_call::{LIBRARY, NAME, TABLE};

use crate::named_events::NamedEvents;
use crate::summary::{time_columns, time_rows};
use crate::{Column, Report, ReportOptions, RequiredData, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "nvvideo_api_sum",
    title: "NvVideo API Summary",
    help: "The time that threads spent inside each function of NVENC, NVDEC and nvJPEG. It is not the time of the \
           video engines.",
    options: &[],
    columns: &[
        &time_columns("Num Calls"),
        &[
            Column::new("Event Type", Unit::None, "The library: Encoder, Decoder or JPEG"),
            Column::new("Name", Unit::None, "The function"),
        ],
    ],
    needs: &[RequiredData { what: "video or JPEG calls", any_of: &[TABLE] }],
    run,
};

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    let strings = view.strings()?;
    let summaries = NamedEvents { table: TABLE, code: LIBRARY, name: NAME }.summarize(view)?;
    Ok(time_rows(summaries, |(library, name)| cells![label(library), strings.text(name)]))
}

fn label(library: u32) -> Option<&'static str> {
    match library {
        ENCODER => Some("Encoder"),
        DECODER => Some("Decoder"),
        JPEG => Some("JPEG"),
        _ => None,
    }
}
