//! The report of `compare`.

use serde::Serialize;

use super::field::texts;
use super::page::plain;
use super::{Page, Tone, Verdict};
use crate::decide::compare::{Disagreement, ObjectComparison};
use crate::decide::drift::{UserData, hide_user_data};
use crate::model::humanize::{count, list};

const MAX_NAMES: usize = 6;

/// A cluster that was to be compared.
#[derive(Clone, Debug, Serialize)]
pub struct Compared {
    pub name: String,
    /// What could not be read of it.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ComparisonReport {
    clusters: Vec<Compared>,
    objects: Vec<ObjectComparison>,
}

impl ComparisonReport {
    pub fn new(
        clusters: Vec<Compared>,
        mut objects: Vec<ObjectComparison>,
        user_data: UserData,
    ) -> Self {
        for Disagreement { path, variants } in objects.iter_mut().flat_map(|it| &mut it.fields) {
            for value in variants.iter_mut().flat_map(|it| &mut it.value) {
                *value = hide_user_data(path, value, user_data);
            }
        }
        Self { clusters, objects }
    }

    pub fn verdict(&self) -> Verdict {
        if self.clusters.iter().any(|it| it.error.is_some()) {
            Verdict::Incomplete
        } else if self.objects.iter().any(ObjectComparison::differs) {
            Verdict::Found
        } else {
            Verdict::Clean
        }
    }

    pub fn page(&self) -> Page {
        let mut page = Page::default();
        let (differing, alike): (Vec<_>, Vec<_>) = self.objects.iter().partition(|it| it.differs());
        for object in &differing {
            page.heading(&object.id);
            let line = |tone: Tone, label, names: &[String]| {
                (!names.is_empty()).then(|| [tone.on(label), plain(list(names, MAX_NAMES))])
            };
            let agreeing = object.groups.iter().filter(|group| group.len() > 1);
            let lines = (agreeing.map(|group| line(Tone::Good, "alike in", group))).chain([
                line(Tone::Warn, "absent from", &object.absent),
                line(Tone::Bad, "unknown in", &object.unknown),
            ]);
            lines.flatten().for_each(|words| page.item(words, []));
            let mut rows = Vec::new();
            for Disagreement { path, variants } in &object.fields {
                let values = texts(path, variants.iter().map(|it| it.value.as_ref()));
                for (index, (variant, value)) in variants.iter().zip(values).enumerate() {
                    let (tone, word) = match variant.odd {
                        true => (Tone::Warn, " (odd)"),
                        false => (Tone::Plain, ""),
                    };
                    rows.push(vec![
                        if index == 0 { plain(path) } else { plain("") },
                        tone.on(list(&variant.clusters, MAX_NAMES) + word),
                        plain(value).verbatim(),
                    ]);
                }
            }
            page.table(&["Field", "Clusters", "Value"], rows);
        }
        if !alike.is_empty() {
            let names = list(alike.iter().map(|object| &object.id), 20);
            page.paragraph(Tone::Quiet.on(format!("No difference found in {names}.")));
        }
        let mut unread = 0;
        for Compared { name, error } in &self.clusters {
            if let Some(error) = error {
                page.paragraph(Tone::Bad.on(format!("{name}: {error}")));
                unread += 1;
            }
        }
        let unread = match unread {
            0 => String::new(),
            some => format!(", of which {some} could not be read in full"),
        };
        page.paragraph(plain(format!(
            "Differences in {} of {}, across {}{unread}.",
            differing.len(),
            count(self.objects.len(), "object"),
            count(self.clusters.len(), "cluster"),
        )));
        page
    }
}
