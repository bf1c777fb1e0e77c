//! What a page is made from: its place, its file and its baseline.

use std::collections::BTreeSet;

use gpuscope_engine::IndexedLaunch;
use gpuscope_engine::stats::readable::shorten;
use maud::{Markup, Render, html};

use crate::place::Place;
use crate::site::File;
use crate::{Result, Site, not_found};

/// The characters of a kernel's name in a table.
pub const NAME_WIDTH: usize = 64;

pub struct Visit<'v, 's> {
    pub site: &'v Site<'s>,
    pub file: &'v File<'s>,
    pub place: Place,
    /// The anchors of all pages, if they go into one file.
    exported: Option<&'v BTreeSet<String>>,
    pub base_file: Option<&'v File<'s>>,
    base_launch: Option<u32>,
}

impl<'v, 's> Visit<'v, 's> {
    pub fn new(site: &'v Site<'s>, place: Place) -> Result<Self> {
        let file = site.file(place.file.unwrap_or(0))?;
        let (mut base_file, mut base_launch) = (None, None);
        if let Some(base) = &place.base {
            let unknown = |_| not_found(format_args!("baseline {base}"));
            let (index, launch) = base.split_once('.').map_or((&**base, None), |(file, launch)| (file, Some(launch)));
            base_file = Some(site.file(index.parse().map_err(unknown)?)?);
            base_launch = launch.map(str::parse).transpose().map_err(unknown)?;
        }
        Ok(Self { site, file, place, exported: None, base_file, base_launch })
    }

    /// As one of these exported pages.
    pub fn among(self, anchors: &'v BTreeSet<String>) -> Self {
        Self { exported: Some(anchors), ..self }
    }

    pub fn is_served(&self) -> bool {
        self.exported.is_none()
    }

    /// `None` for a page that an export lacks.
    pub fn href(&self, place: &Place) -> Option<String> {
        match self.exported {
            None => Some(place.url()),
            Some(anchors) => anchors.get(&place.anchor()).map(|anchor| format!("#{anchor}")),
        }
    }

    /// Plain text for a page that an export lacks.
    pub fn link(&self, place: &Place, text: impl Render) -> Markup {
        html! {
            @if let Some(href) = self.href(place) {
                a href=(href) { (text) }
            } @else { (text) }
        }
    }

    /// That of the place, or else the one with the most to gain.
    pub fn launch(&self) -> Result<&'v IndexedLaunch> {
        let counters = self.file.counters()?;
        match self.place.launch {
            Some(id) => counters.launch(id).ok_or_else(|| no_launch(id)),
            None => counters.ranked().first().copied().ok_or_else(|| not_found("launch with counters in this file")),
        }
    }

    /// The launch that the baseline names, or its file's launch of the same kernel.
    pub fn baseline_of(&self, advised: &IndexedLaunch) -> Result<Option<&'v IndexedLaunch>> {
        let Some(file) = self.base_file else { return Ok(None) };
        match self.base_launch {
            Some(id) => file.counters()?.launch(id).ok_or_else(|| no_launch(id)).map(Some),
            None => Ok(file.counters()?.partner_of(advised)),
        }
    }

    pub fn base_timeline(&self) -> Option<&'v File<'s>> {
        self.base_file.filter(|file| file.has_timeline())
    }
}

fn no_launch(id: u32) -> crate::Error {
    not_found(format_args!("launch {id}"))
}

/// Short, and whole on hover.
pub fn symbol(name: &str) -> Markup {
    html! {
        span.symbol title=(name) { (shorten(name, NAME_WIDTH)) }
    }
}
