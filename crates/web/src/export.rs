//! The pages of one file as one HTML document, which makes no request.

use std::collections::BTreeSet;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::place::{Page, Place};
use crate::visit::Visit;
use crate::{Result, Site, assets, pages};

/// A launch's pages take about half a megabyte, and a pull request takes 25.
const MOST_LAUNCHES: usize = 30;
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

fn places(site: &Site) -> Result<Vec<Place>> {
    let (file, home) = (site.file(0)?, Place::default());
    let mut places = vec![home.clone()];
    if file.has_timeline() {
        let report = |name: &str| Place { report: Some(name.to_owned()), ..home.on(Page::Reports) };
        places.extend(pages::reports_with_data(file).into_iter().map(|own| report(own.name)));
        places.extend(pages::has_samples(file).then(|| home.on(Page::Flame)));
    }
    if file.has_counters() {
        let counters = file.counters()?;
        let mut launches = counters.ranked();
        launches.sort_by_key(|advised| !advised.is_typical);
        launches.truncate(MOST_LAUNCHES);
        counters.load_code(&launches, site.config)?;
        places.push(home.on(Page::Kernels));
        for advised in launches {
            places.extend([Page::Details, Page::Source, Page::Raw].map(|page| home.of_launch(page, advised.id())));
        }
    }
    Ok(places)
}

/// Of the site's first file.
pub fn export(site: &Site) -> Result<String> {
    let places = places(site)?;
    let anchors: BTreeSet<String> = places.iter().map(Place::anchor).collect();
    let mut pages = Vec::new();
    for place in places {
        let visit = Visit::new(site, place)?.among(&anchors);
        pages.push(html! { .page id=(visit.place.anchor()) { (pages::body(&visit)?) } });
    }
    document(site, &pages)
}

/// What a notebook shows of the site's first file: its overview, or the rooflines of one launch.
pub fn excerpt(site: &Site, rooflines_of: Option<u32>) -> Result<String> {
    let (home, no_anchors) = (Place::default(), BTreeSet::new());
    let place = rooflines_of.map_or(home.clone(), |launch| home.of_launch(Page::Details, launch));
    let visit = Visit::new(site, place)?.among(&no_anchors);
    let content = if rooflines_of.is_some() { pages::rooflines(&visit) } else { pages::content(&visit) }?;
    document(site, &[html! { .page { main class=(visit.place.page.route()) { (content) } } }])
}

fn document(site: &Site, pages: &[Markup]) -> Result<String> {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                (pages::head(site.file(0)?.name))
                @for (_, sheet) in assets::STYLES {
                    style { (PreEscaped(sheet)) }
                }
            }
            body.exported {
                @for page in pages { (page) }
                @for (_, script) in assets::SCRIPTS {
                    script type="module" { (PreEscaped(script)) }
                }
            }
        }
    };
    Ok(document.into_string())
}
