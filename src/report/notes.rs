//! What many clusters say alike, told once.

use std::collections::BTreeMap;

use super::page::plain;
use super::{Page, Tone};
use crate::model::humanize::list;

/// Each distinct text, with the clusters that have it.
pub fn shared<'a, T: Ord>(
    clusters: impl Iterator<Item = (&'a String, impl IntoIterator<Item = T>)>,
) -> impl Iterator<Item = (T, String)> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for (name, texts) in clusters {
        texts
            .into_iter()
            .for_each(|text| all.entry(text).or_default().push(name));
    }
    all.into_iter().map(|(text, names)| (text, list(names, 4)))
}

pub fn add_to<'a>(page: &mut Page, clusters: impl Iterator<Item = (&'a String, &'a Vec<String>)>) {
    for (note, names) in shared(clusters) {
        page.paragraph(Tone::Quiet.on(format!("In {names}, {note}")));
    }
}

pub fn add_shared<'a>(
    page: &mut Page,
    heading: &str,
    tone: Tone,
    clusters: impl Iterator<Item = (&'a String, Vec<String>)>,
) {
    let mut all = shared(clusters).peekable();
    if all.peek().is_some() {
        page.heading(heading);
    }
    all.for_each(|(text, names)| page.item([plain(format!("{names}:")), tone.on(text)], []));
}

pub fn errors<'a>(
    clusters: impl Iterator<Item = (&'a String, &'a Option<String>)>,
) -> impl Iterator<Item = String> {
    shared(clusters).map(|(error, names)| format!("{names}: {error}"))
}

pub fn add_errors<'a>(
    page: &mut Page,
    clusters: impl Iterator<Item = (&'a String, &'a Option<String>)>,
) {
    errors(clusters).for_each(|error| page.paragraph(Tone::Bad.on(error)));
}
