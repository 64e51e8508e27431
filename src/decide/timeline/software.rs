//! What changes under a cluster with no commit: the images that its classes resolve, and Karpenter.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Entry, Event, Look};
use crate::model::cluster::Observed;

/// As the timeline last had them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Software {
    karpenter: Option<String>,
    /// By class, each image's id with how it is shown.
    images: BTreeMap<String, BTreeMap<String, String>>,
}

impl Software {
    pub fn look(&mut self, look: Look<'_>) -> Vec<Entry> {
        let mut events = Vec::from_iter(look.karpenter_version.and_then(|now| self.karpenter(now)));
        events.extend(
            look.observed
                .into_iter()
                .flat_map(|observed| self.images(observed)),
        );
        events.into_iter().map(|event| event.at(look.now)).collect()
    }

    fn karpenter(&mut self, version: &str) -> Option<Event> {
        // A range stands in while the exact version cannot be read, and is no sign of a change.
        let is_exact = |version: &str| !version.contains(' ') && version.split('.').count() > 2;
        let known = self.karpenter.as_deref();
        if known.is_some_and(|known| known == version || (is_exact(known) && !is_exact(version))) {
            return None;
        }
        Some(Event::ControllerChanged {
            from: self.karpenter.replace(version.into()),
            to: version.into(),
        })
    }

    fn images(&mut self, observed: &Observed) -> Vec<Event> {
        let (mut events, mut present) = (Vec::new(), BTreeSet::new());
        for class in observed.objects() {
            let object = class.id().to_string();
            present.insert(object.clone());
            let images = class.status.images.iter();
            let images: BTreeMap<_, _> = images
                .map(|image| (image.id.clone(), image.to_string()))
                .collect();
            // A class that resolves nothing has a finding, and its nodes keep the images they had.
            if images.is_empty() {
                continue;
            }
            let before = self.images.insert(object.clone(), images.clone());
            let before = before.unwrap_or_default();
            let (added, removed) = (only_in(&images, &before), only_in(&before, &images));
            if !added.is_empty() || !removed.is_empty() {
                events.push(Event::ImagesChanged {
                    object,
                    added,
                    removed,
                });
            }
        }
        if observed.kinds.values().all(|view| view.objects.is_ok()) {
            self.images.retain(|class, _| present.contains(class));
        }
        events
    }
}

fn only_in(these: &BTreeMap<String, String>, those: &BTreeMap<String, String>) -> Vec<String> {
    let only = these.iter().filter(|(id, _)| !those.contains_key(*id));
    only.map(|(_, shown)| shown.clone()).collect()
}
