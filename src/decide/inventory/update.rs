//! Which pins `images update` changes, and to what.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::ProvenImage;
use crate::model::humanize::list;
use crate::model::karpenter::{ImageTerm, Minor, Pin, PinKind};
use crate::repo::image_pins::{PinChanges, PinPlace, for_each_term};
use crate::repo::render::Desired;

pub enum NewImage {
    /// A version, and perhaps the one family of aliases that it is for.
    Given {
        family: Option<String>,
        version: String,
    },
    Proven(Evidence),
}

/// What the clusters say for `--from`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Evidence {
    pub source: String,
    pub images: Vec<ProvenImage>,
    /// Each cluster's version, or why it is unknown.
    pub kubernetes: BTreeMap<String, Result<Minor, String>>,
}

#[derive(Debug, Default)]
pub struct PinUpdate {
    pub changes: PinChanges,
    /// Why pins stay as they are, with the classes that have each reason.
    pub kept: BTreeMap<String, BTreeSet<String>>,
}

impl NewImage {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (family, version) = text
            .rsplit_once('@')
            .map_or((None, text), |(family, version)| (Some(family), version));
        let pin = Pin::parse(version).filter(|it| it.is_plausible()).ok_or_else(|| {
            format!(
                "`{text}` is not a version like v20260202 or bottlerocket@v1.52.0, nor an AMI's id"
            )
        })?;
        Ok(Self::Given {
            family: family.map(String::from),
            version: pin.text.into(),
        })
    }

    /// `is_chosen` picks the clusters and classes. An error means that no pin may change.
    pub fn choose(
        &self,
        renders: &[Desired],
        is_chosen: impl Fn(&PinPlace) -> bool,
    ) -> Result<PinUpdate, String> {
        let (mut update, mut refusals, mut matched) = (PinUpdate::default(), BTreeSet::new(), 0);
        for_each_term(renders, |place, term| {
            if !is_chosen(&place) || term.floats().is_some() {
                return;
            }
            let mut keep = |why: String| {
                update
                    .kept
                    .entry(why)
                    .or_default()
                    .extend([place.class.to_string()])
            };
            let Some((old, (new, refusal))) = term
                .replaceable_pin()
                .and_then(|old| Some((old, self.for_term(term, old)?)))
            else {
                return keep(format!("`{term}` is a pin of another family or form"));
            };
            matched += 1;
            match self {
                _ if old == new => {}
                Self::Proven(it) if new.numbers() < old.numbers() => {
                    keep(format!("`{term}` is newer than what {} runs", it.source))
                }
                _ => {
                    refusals.extend(refusal);
                    update
                        .changes
                        .insert(place, (old.text.into(), new.text.into()));
                }
            }
        });
        if matched == 0 {
            let reasons =
                String::from_iter(update.kept.keys().take(3).map(|why| format!("; {why}")));
            return Err(format!(
                "no chosen class has a pin that this version can replace{reasons}"
            ));
        }
        refusals.extend(self.refusal(&update.changes));
        match refusals.is_empty() {
            true => Ok(update),
            false => Err(Vec::from_iter(refusals).join("; ")),
        }
    }

    /// The new version for a term, and why it must not be taken.
    fn for_term(&self, term: &ImageTerm<'_>, old: Pin<'_>) -> Option<(Pin<'_>, Option<String>)> {
        let parse = |version| Pin::parse(version).filter(|it| it.kind == old.kind);
        match self {
            Self::Given { family, version } => family
                .as_deref()
                .is_none_or(|it| term.alias_family() == Some(it))
                .then_some((parse(version)?, None)),
            Self::Proven(Evidence { source, images, .. }) => {
                let candidates = images
                    .iter()
                    .filter_map(|image| Some((parse(&image.version)?, image)));
                let selected = candidates.filter(|(new, image)| match term.alias_family() {
                    Some(family) => family == image.family,
                    None => image.names.iter().any(|name| term.would_select(*new, name)),
                });
                let (new, image) =
                    selected.max_by_key(|(new, image)| (new.numbers(), image.refusal.is_some()))?;
                let refusal = image.refusal.as_ref().map(|why| {
                    format!(
                        "{source} has not proved {} {}: {why}",
                        image.family, image.version
                    )
                });
                Some((new, refusal))
            }
        }
    }

    /// What is wrong with the changes as a whole.
    fn refusal(&self, changes: &PinChanges) -> Option<String> {
        let Self::Proven(Evidence {
            source, kubernetes, ..
        }) = self
        else {
            let old = changes.values().map(|(old, _)| old);
            let ids = BTreeSet::from_iter(
                old.filter(|it| Pin::parse(it).is_some_and(|it| it.kind == PinKind::Id)),
            );
            return (ids.len() > 1).then(|| format!("an id is for one region and architecture, and the chosen classes pin {}: choose fewer", list(ids, 3)));
        };
        let own = kubernetes.get(source)?.as_ref().ok()?;
        let clusters = BTreeSet::from_iter(changes.keys().map(|it| &it.cluster));
        let others =
            Vec::from_iter(
                clusters
                    .into_iter()
                    .filter_map(|name| match kubernetes.get(name) {
                        Some(Ok(version)) => {
                            (version != own).then(|| format!("{name} runs {version}"))
                        }
                        Some(Err(cause)) => Some(format!("{name}'s version is unknown ({cause})")),
                        None => Some(format!("{name}'s version is unknown")),
                    }),
            );
        (!others.is_empty()).then(|| {
            format!("{source} runs Kubernetes {own}, but {}: the image may not exist there, so leave those out with -l or --cluster", list(others, 4))
        })
    }
}
