//! What leads from page to page: the header, and the heading of a launch.

use gpuscope_engine::IndexedLaunch;
use gpuscope_engine::stats::readable::{shorten, time, without_parameters};
use maud::{Markup, html};

use super::{has_samples, reports_with_data};
use crate::Result;
use crate::place::{Page, Place};
use crate::visit::Visit;

/// Of each file, in a list to choose from.
const MOST_CHOICES: usize = 500;
const CHOICE_WIDTH: usize = 48;

fn tab(visit: &Visit, place: &Place, is_current: bool) -> Markup {
    html! {
        @if let Some(href) = visit.href(place) {
            a href=(href) aria-current=[is_current.then_some("page")] { (place.page.title()) }
        }
    }
}

/// The fields of a form that keep a place.
pub fn hidden_fields(place: &Place) -> Markup {
    let fields: Vec<(String, String)> = serde_urlencoded::from_str(&place.query()).unwrap_or_default();
    html! {
        @for (name, value) in fields {
            input type="hidden" name=(name) value=(value);
        }
    }
}

/// A list that opens `place` with the chosen value in its field `name`.
fn chooser(label: &str, name: &str, place: &Place, options: Markup) -> Markup {
    html! {
        form.chooser action=(place.page.route()) {
            (hidden_fields(place))
            label {
                (label)
                " "
                select name=(name) { (options) }
            }
            noscript {
                button { "Go" }
            }
        }
    }
}

fn choice(advised: &IndexedLaunch) -> String {
    let duration = advised.launch.duration().map(time).unwrap_or_default();
    format!(
        "[{}] {} · {duration}",
        advised.id(),
        shorten(&without_parameters(&advised.launch.simple_name()), CHOICE_WIDTH)
    )
}

/// The first of a file's launches, and the one that is chosen.
fn choices(
    launches: &[IndexedLaunch],
    is_chosen: impl Fn(&IndexedLaunch) -> bool,
) -> impl Iterator<Item = &IndexedLaunch> {
    launches
        .iter()
        .enumerate()
        .filter(move |(at, advised)| *at < MOST_CHOICES || is_chosen(advised))
        .map(|(_, advised)| advised)
}

fn baselines(visit: &Visit) -> Result<Option<Markup>> {
    let (place, mut options) = (&visit.place, Vec::new());
    let is_of_counters = place.page == Page::Kernels || place.page.is_of_one_launch() || !visit.file.has_timeline();
    for (index, file) in visit.site.files.iter().enumerate() {
        if index != place.file.unwrap_or(0) && if is_of_counters { file.has_counters() } else { file.has_timeline() } {
            options.push((index.to_string(), file.name.to_owned()));
        }
        if is_of_counters && file.has_counters() {
            let value = |advised: &IndexedLaunch| format!("{index}.{}", advised.id());
            let of_file = if visit.site.files.len() > 1 { format!(" · {}", file.name) } else { String::new() };
            let launches = choices(&file.counters()?.launches, |advised| place.base == Some(value(advised)));
            options.extend(launches.map(|advised| (value(advised), choice(advised) + of_file.as_str())));
        }
    }
    let list = html! {
        option value="" { "None" }
        @for (value, text) in &options {
            option value=(value) selected[place.base.as_ref() == Some(value)] { (text) }
        }
    };
    let applies = !options.is_empty() && !matches!(place.page, Page::Timeline);
    Ok(applies.then(|| chooser("Baseline", "base", &Place { base: None, ..place.clone() }, list)))
}

pub fn header(visit: &Visit) -> Result<Markup> {
    let (file, place) = (visit.file, &visit.place);
    let first_report =
        (!visit.is_served()).then(|| reports_with_data(file).first().map(|report| report.name.to_owned()));
    let pages = [
        (Page::Overview, true),
        (Page::Timeline, file.has_timeline()),
        (Page::Reports, file.has_timeline()),
        (Page::Flame, has_samples(file)),
        (Page::Kernels, file.has_counters()),
    ];
    let files = html! {
        @for (index, file) in visit.site.files.iter().enumerate() {
            option value=(index) selected[index == place.file.unwrap_or(0)] { (file.name) }
        }
    };
    Ok(html! {
        header {
            strong.brand { "gpuscope" }
            nav aria-label="Pages" {
                @for (page, _) in pages.into_iter().filter(|(_, has)| *has) {
                    @let report = first_report.clone().flatten().filter(|_| page == Page::Reports);
                    @let is_current = page == place.page || page == Page::Kernels && place.page.is_of_one_launch();
                    (tab(visit, &Place { report, ..place.on(page) }, is_current))
                }
            }
            @if visit.site.files.len() > 1 { (chooser("File", "file", &Place::default(), files)) } @else {
                span.file title=(file.name) { (file.name) }
            }
            @if visit.is_served() && let Some(baselines) = baselines(visit)? { (baselines) }
        }
    })
}

/// The kernel, its shape, and its three pages.
pub fn launch_heading(visit: &Visit, advised: &IndexedLaunch, base: Option<&IndexedLaunch>) -> Result<Markup> {
    let (launch, [grid, block], place) = (&advised.launch, advised.shape_texts(), &visit.place);
    let launches = html! {
        @for other in choices(&visit.file.counters()?.launches, |other| other.id() == advised.id()) {
            option value=(other.id()) selected[other.id() == advised.id()] { (choice(other)) }
        }
    };
    let ranges = Vec::from_iter(launch.ranges.iter().map(|range| range.name.as_str())).join(" / ");
    Ok(html! {
        h1.symbol title=(launch.row.demangled_name) { (shorten(&launch.simple_name(), 110)) }
        p.muted {
            "Launch "
            (advised.id())
            @if !grid.is_empty() { " · grid " (grid) " · block " (block) }
            @if let Some(capability) = launch.compute_capability() { " · compute capability " (capability) }
            @if !ranges.is_empty() { " · inside " (ranges) }
        }
        @match base {
            Some(base) => p.legend {
                span.key.baseline {}
                "Baseline: "
                (choice(base))
                ". Its values, and the change from them, are in "
                span.base { "this colour" }
                "."
            },
            None if visit.base_file.is_some() => p.warning {
                "The baseline has no launch of this kernel. Choose one of its launches."
            },
            None => {}
        }
        .toolbar {
            nav.tabs aria-label="Pages of this launch" {
                @for page in [Page::Details, Page::Source, Page::Raw] {
                    (tab(visit, &place.of_launch(page, advised.id()), page == place.page))
                }
            }
            @if visit.is_served() {
                (chooser("Launch", "launch", &Place { launch: None,..place.on(place.page) }, launches))
            }
        }
    })
}

/// Hides the rows of the next table that lack its text.
pub fn row_filter(visit: &Visit, label: &str) -> Markup {
    html! {
        input.filter type="search" placeholder=(label) aria-label=(label) value=[&visit.place.q];
    }
}

/// One that sorts the rows of its table in the browser.
pub fn sortable(title: &str, help: &str, is_number: bool) -> Markup {
    html! {
        th.number[is_number] title=[Some(help).filter(|help| !help.is_empty())] {
            button.sort type="button" { (title) }
        }
    }
}

/// Help text, with what stands in backticks as code.
pub fn prose(text: &str) -> Markup {
    html! {
        p.muted.prose {
            @for (index, part) in text.split('`').enumerate() {
                @if index % 2 == 1 {
                    code { (part) }
                } @else { (part) }
            }
        }
    }
}
