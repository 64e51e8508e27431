//! The report of `release`.

use serde::Serialize;

use super::page::plain;
use super::{Page, Section, Tone, Verdict};
use crate::model::humanize::{name_of, tally};
use crate::model::karpenter::ObjectId;

#[derive(Clone, Debug, Default, Serialize)]
pub struct ClusterRelease {
    pub name: String,
    pub error: Option<String>,
    /// Why its objects may not stay released.
    pub warning: Option<String>,
    pub objects: Vec<ObjectRelease>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ObjectRelease {
    #[serde(flatten)]
    pub id: ObjectId,
    pub state: ReleaseState,
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReleaseState {
    Released,
    Planned,
    Held,
    Failed,
}

impl ReleaseState {
    fn meaning(self) -> (Verdict, Tone) {
        match self {
            Self::Released => (Verdict::Clean, Tone::Good),
            Self::Planned => (Verdict::Found, Tone::Plain),
            Self::Held => (Verdict::Found, Tone::Warn),
            Self::Failed => (Verdict::Incomplete, Tone::Bad),
        }
    }
}

impl Section for ClusterRelease {
    fn verdict(&self) -> Verdict {
        let objects = self.objects.iter().map(|object| object.state.meaning().0);
        let error = self.error.as_ref().map(|_| Verdict::Incomplete);
        objects.chain(error).max().unwrap_or_default()
    }

    fn page(clusters: &[Self]) -> Page {
        let mut page = Page::default();
        for cluster in clusters {
            page.heading(&cluster.name);
            for ObjectRelease { id, state, message } in &cluster.objects {
                let words = [state.meaning().1.on(name_of(state)), plain(id)];
                page.item(words, Vec::from_iter(message.iter().map(plain)));
            }
            match &cluster.error {
                Some(error) => page.item([Tone::Bad.on("error:"), plain(error)], []),
                None if cluster.objects.is_empty() => {
                    page.item([Tone::Quiet.on("nothing to release")], []);
                }
                None => {}
            }
            if let Some(warning) = &cluster.warning {
                page.item([Tone::Warn.on("warning:"), plain(warning)], []);
            }
        }
        let objects = clusters.iter().flat_map(|cluster| &cluster.objects);
        let states = tally(objects.map(|object| object.state));
        if !states.is_empty() {
            page.paragraph(plain(format!("Objects: {states}.")));
        }
        page
    }
}
