//! The image versions that a cluster's nodes have run with healthy pods.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{ClassImages, ImageUse};
use crate::model::cluster::Observed;
use crate::model::humanize::list;
use crate::model::karpenter::{Claim, ImageTerm, Pin, Text};
use crate::model::workload::{Pod, PodState, WorkloadId};

/// The newest version that a cluster resolves of one family.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProvenImage {
    /// That of an alias, as in `al2023`, or else the whole selector.
    pub family: String,
    /// Of the images of that version.
    pub names: Vec<String>,
    pub version: String,
    /// Why it must not be taken, if it must not.
    pub refusal: Option<String>,
}

/// How each workload does on each image.
pub struct ImagePods<'a> {
    observed: &'a Observed,
    claims: HashMap<&'a str, &'a Claim>,
    /// A pod that has been unready since before this has failed.
    started_by: Timestamp,
    /// The ids of the images on which each has such a pod.
    ready: BTreeMap<WorkloadId, BTreeSet<Text>>,
    failing: BTreeMap<WorkloadId, BTreeSet<Text>>,
}

impl<'a> ImagePods<'a> {
    pub fn new(observed: &'a Observed, time_to_start: SignedDuration, now: Timestamp) -> Self {
        Self {
            claims: observed.claims_by_node(),
            started_by: now.checked_sub(time_to_start).unwrap_or(now),
            ready: BTreeMap::new(),
            failing: BTreeMap::new(),
            observed,
        }
    }

    pub fn add(&mut self, pod: &Pod) {
        let claim = pod.node.as_deref().and_then(|node| self.claims.get(node));
        let image = claim
            .and_then(|it| it.status.image_id.clone())
            .filter(|_| !pod.is_deleting);
        let (
            Some(image),
            PodState::Scheduled {
                is_ready,
                since,
                restarts,
                error,
            },
        ) = (image, &pod.state)
        else {
            return;
        };
        if *is_ready {
            self.ready
                .entry((*pod.workload).clone())
                .or_default()
                .insert(image);
        } else if error.is_some() || *restarts > 0 || since.is_some_and(|it| it < self.started_by) {
            self.failing
                .entry((*pod.workload).clone())
                .or_default()
                .insert(image);
        }
    }

    pub fn finish(&self) -> Vec<ProvenImage> {
        let classes = ClassImages::all(self.observed, |_| false);
        let mut families = BTreeMap::<String, BTreeMap<_, Vec<&ImageUse>>>::new();
        for class in &classes {
            let Some(live) = self.observed.get(&class.id).filter(|it| it.is_ready()) else {
                continue;
            };
            let family = ImageTerm::all(&live.spec)
                .find_map(|it| it.alias_family())
                .unwrap_or(&class.selector);
            for image in class.images.iter().filter(|it| it.resolved) {
                if let Some(pin) = image.version.as_deref().and_then(Pin::parse) {
                    let versions = families.entry(family.into()).or_default();
                    versions
                        .entry((pin.kind, pin.numbers()))
                        .or_default()
                        .push(image);
                }
            }
        }
        let superseded = BTreeSet::from_iter(
            classes
                .iter()
                .flat_map(|it| &it.images)
                .filter(|it| it.superseded)
                .map(|it| &it.id),
        );
        let newest = families.into_iter().filter_map(|(family, mut versions)| {
            let (_, images) = versions.pop_last()?;
            Some(ProvenImage {
                family,
                names: images
                    .iter()
                    .filter_map(|it| it.name.as_deref())
                    .map(String::from)
                    .collect(),
                version: images.first()?.version.clone()?,
                refusal: self.refusal(&images.iter().map(|it| &it.id).collect(), &superseded),
            })
        });
        newest.collect()
    }

    fn refusal(&self, ids: &BTreeSet<&Text>, superseded: &BTreeSet<&Text>) -> Option<String> {
        let claims = self.observed.claims.iter().flat_map(BTreeMap::values);
        let claims = Vec::from_iter(claims.filter(|it| {
            it.is_running()
                && it
                    .status
                    .image_id
                    .as_ref()
                    .is_some_and(|id| ids.contains(id))
        }));
        let is_late = |claim: &Claim| {
            claim
                .metadata
                .creation_timestamp
                .get()
                .is_some_and(|it| it < self.started_by)
        };
        let is_ready = |claim: &Claim| self.observed.node_of(claim).is_some_and(|it| it.is_ready());
        let unready = claims
            .iter()
            .filter(|it| !is_ready(it) && (is_late(it) || self.observed.is_dead(it)));
        let unready = Vec::from_iter(unready.map(|it| it.display_name()));
        let has =
            |pods: &BTreeMap<WorkloadId, BTreeSet<Text>>, workload, images: &BTreeSet<&Text>| {
                pods.get(workload)
                    .is_some_and(|on| on.iter().any(|id| images.contains(id)))
            };
        // One that was broken on the earlier images says nothing of this one.
        let was_broken =
            |it| has(&self.failing, it, superseded) && !has(&self.ready, it, superseded);
        let failing = Vec::from_iter(
            self.failing
                .keys()
                .filter(|it| has(&self.failing, *it, ids) && !was_broken(*it)),
        );
        // A DaemonSet's pod runs on a node that can run nothing else.
        let is_used = self
            .ready
            .keys()
            .any(|it| !it.is_bound_to_nodes() && has(&self.ready, it, ids));
        if claims.is_empty() {
            Some("no node runs it yet".into())
        } else if !unready.is_empty() {
            Some(format!(
                "some of its nodes are not Ready: {}",
                list(unready, 3)
            ))
        } else if !failing.is_empty() {
            Some(format!("pods fail on its nodes: {}", list(failing, 3)))
        } else {
            (!is_used).then(|| "no workload has a Ready pod on its nodes yet".into())
        }
    }
}
