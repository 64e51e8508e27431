//! The report of `import`.

use serde::Serialize;

use super::page::plain;
use super::{Page, Tone, Verdict};
use crate::model::humanize::{count, list};
use crate::model::karpenter::ObjectId;

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Imported {
    pub clusters: Vec<ClusterImport>,
    pub files: Vec<String>,
    pub left_out: Vec<LeftOut>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ClusterImport {
    pub name: String,
    pub error: Option<String>,
    /// Why it is not in the fleet, where that is no fault.
    pub skipped: Option<String>,
    pub objects: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct LeftOut {
    #[serde(flatten)]
    pub id: ObjectId,
    pub reason: String,
    pub clusters: Vec<String>,
}

impl Imported {
    pub fn verdict(&self) -> Verdict {
        match self.files.is_empty() || self.clusters.iter().any(|it| it.error.is_some()) {
            true => Verdict::Incomplete,
            false => Verdict::Clean,
        }
    }

    pub fn page(&self) -> Page {
        let mut page = Page::of_lines(self.files.iter().map(|path| format!("wrote {path}")));
        let row = |cluster: &ClusterImport| {
            let outcome = match (&cluster.error, &cluster.skipped) {
                (Some(error), _) => Tone::Bad.on(format!("nothing: {error}")),
                (_, Some(reason)) => Tone::Quiet.on(format!("nothing: {reason}")),
                _ => plain(count(cluster.objects, "object")),
            };
            vec![plain(&cluster.name), outcome]
        };
        let rows = self.clusters.iter().map(row);
        page.table(&["Cluster", "Imported"], rows.collect());
        let row = |it: &LeftOut| {
            vec![
                plain(&it.id),
                plain(list(&it.clusters, 4)),
                plain(&it.reason),
            ]
        };
        let rows = self.left_out.iter().map(row);
        page.table(&["Left out", "In", "Because"], rows.collect());
        for warning in &self.warnings {
            page.paragraph(Tone::Warn.on(format!("warning: {warning}")));
        }
        page.paragraph(match self.files.is_empty() {
            true => Tone::Bad.on("There is nothing to import, so no file was written."),
            false => plain(
                "The files render back to what is live, and the fleet is in `mode: observe`. \
                 Next, run `fleetwright drift` and `fleetwright plan` beside fleet.yaml.",
            ),
        });
        page
    }
}
