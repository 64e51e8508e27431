//! What a report could not take into account, told once for the clusters that share it.

use std::collections::BTreeMap;

use super::{Page, Tone};
use crate::model::humanize::list;

/// Each cluster's name, with its notes.
pub fn add_to<'a>(page: &mut Page, clusters: impl Iterator<Item = (&'a String, &'a Vec<String>)>) {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for (name, notes) in clusters {
        notes
            .iter()
            .for_each(|note| alike.entry(note).or_default().push(name));
    }
    for (note, names) in alike {
        page.paragraph(Tone::Quiet.on(format!("In {}, {note}", list(names, 4))));
    }
}
