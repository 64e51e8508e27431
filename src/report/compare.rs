//! The report of `compare`.

use serde::Serialize;

use super::field::texts;
use super::page::plain;
use super::{Format, Page, Printout, Tone, Verdict};
use crate::decide::compare::{Disagreement, ObjectComparison, compare};
use crate::decide::drift::{UserData, hide_user_data};
use crate::model::cluster::{Knowledge, Observed};
use crate::model::humanize::{count, list};
use crate::model::karpenter::ObjectId;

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
    /// `names` chooses among the objects.
    pub fn of<'a>(
        read: impl Iterator<Item = (&'a str, &'a Knowledge<Observed>)>,
        names: &[String],
        user_data: UserData,
    ) -> Result<Self, String> {
        let (mut clusters, mut known) = (Vec::new(), Vec::new());
        for (name, observed) in read {
            known.extend(observed.iter().map(|it| (name, it)));
            let unread = observed.as_ref().map_or_else(Some, Observed::unread);
            clusters.push(Compared {
                name: name.into(),
                error: unread.map(ToString::to_string),
            });
        }
        if clusters.len() < 2 {
            return Err(
                "`compare` needs two clusters or more; `drift` compares one with Git".into(),
            );
        }
        let mut objects = compare(&known);
        if clusters.iter().all(|cluster| cluster.error.is_none()) {
            ObjectId::check_called(names, objects.iter().map(|it| it.id.clone()))?;
        }
        objects.retain(|object| object.id.is_among(names));
        for Disagreement { path, variants } in objects.iter_mut().flat_map(|it| &mut it.fields) {
            for value in variants.iter_mut().flat_map(|it| &mut it.value) {
                *value = hide_user_data(path, value, user_data);
            }
        }
        Ok(Self { clusters, objects })
    }

    pub fn printout(&self, format: Format) -> Result<Printout, String> {
        Ok(Printout::new(
            format.print(self, || self.page())?,
            self.verdict(),
        ))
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
