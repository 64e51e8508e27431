//! Turns a server's JSON into the little that we keep of it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::lock;
use crate::model::karpenter::{
    Claim, Controller, Crd, Event, Lease, LiveObject, Node, NodeMetadata,
};
use crate::model::workload::{DisruptionBudget, Pod, PodController, PodState, Volume, VolumeClaim};

/// A type that can be listed and watched. Two values that are equal are no change.
pub trait Reduced: DeserializeOwned + PartialEq + Send + Sync + 'static {
    /// For the kinds that make up nearly all that a cluster sends. With their own metadata, they are
    /// read in one pass, and not first split, then named and then parsed.
    const METADATA: Option<fn(&Self) -> &NodeMetadata> = None;

    fn keep(self) -> Arc<Self> {
        Arc::new(self)
    }

    fn read(json: &[u8]) -> serde_json::Result<Arc<Self>> {
        serde_json::from_slice(json).map(Self::keep)
    }

    /// Whether a change is worth waking the reader for. Otherwise it can go unseen for minutes,
    /// unless the cluster has a finding.
    fn is_news(_before: Option<&Self>, _after: Option<&Self>) -> bool {
        true
    }
}

impl Reduced for Claim {
    const METADATA: Option<fn(&Self) -> &NodeMetadata> = Some(|claim| &claim.metadata);

    fn keep(mut self) -> Arc<Self> {
        self.metadata.resource_version = None;
        Arc::new(self)
    }
}

impl Reduced for Controller {}

impl Reduced for Node {
    const METADATA: Option<fn(&Self) -> &NodeMetadata> = Some(|node| &node.metadata);

    fn keep(mut self) -> Arc<Self> {
        self.metadata.resource_version = None;
        Arc::new(self)
    }
}

impl Reduced for Event {
    /// Every node that cannot be consolidated is said to be blocked every few minutes.
    fn is_news(before: Option<&Self>, after: Option<&Self>) -> bool {
        before.is_none()
            || after
                .or(before)
                .is_some_and(|it| it.reason != Self::BLOCKED)
    }
}

impl Reduced for Pod {
    /// Every pod is pending for a moment, and a large cluster always has one starting. A container
    /// that cannot start is rare, and a roll has to stop for it quickly.
    fn is_news(before: Option<&Self>, after: Option<&Self>) -> bool {
        let trouble = |pod: Option<&Self>| match pod.map(|pod| (pod, &pod.state)) {
            Some((
                _,
                PodState::Scheduled {
                    error: Some(_),
                    restarts,
                    ..
                },
            )) => (false, Some(*restarts)),
            other => (
                other.is_some_and(|(pod, _)| pod.unschedulable().is_some()),
                None,
            ),
        };
        trouble(before) != trouble(after)
    }
}

impl Reduced for PodController {}
impl Reduced for DisruptionBudget {}
impl Reduced for Volume {}
impl Reduced for VolumeClaim {}

impl Reduced for Lease {
    fn is_news(before: Option<&Self>, after: Option<&Self>) -> bool {
        let gap = || {
            Some(
                after?
                    .spec
                    .renew_time?
                    .duration_since(before?.spec.renew_time?),
            )
        };
        gap().is_none_or(|gap| gap.abs() > Self::ROUTINE_RENEWAL)
    }
}

impl Reduced for LiveObject {
    fn keep(mut self) -> Arc<Self> {
        self.trim();
        Arc::new(self)
    }
}

impl Reduced for Crd {
    /// A fleet runs a few releases of Karpenter on many clusters, so equal CRDs are stored once.
    fn keep(self) -> Arc<Self> {
        static IN_USE: Mutex<Vec<Weak<Crd>>> = Mutex::new(Vec::new());
        let mut in_use = lock(&IN_USE);
        in_use.retain(|crd| crd.strong_count() > 0);
        let mut known = in_use.iter().filter_map(Weak::upgrade);
        known.find(|crd| **crd == self).unwrap_or_else(|| {
            let crd = Arc::new(self);
            in_use.push(Arc::downgrade(&crd));
            crd
        })
    }

    /// Nor is one that has the same text parsed again, which takes milliseconds.
    fn read(json: &[u8]) -> serde_json::Result<Arc<Self>> {
        #[derive(Deserialize)]
        struct Unparsed<'a> {
            #[serde(borrow)]
            spec: &'a RawValue,
        }
        static BY_TEXT: Mutex<BTreeMap<[u8; 32], Weak<Crd>>> = Mutex::new(BTreeMap::new());
        let text: [u8; 32] =
            Sha256::digest(serde_json::from_slice::<Unparsed<'_>>(json)?.spec.get()).into();
        if let Some(known) = lock(&BY_TEXT).get(&text).and_then(Weak::upgrade) {
            return Ok(known);
        }
        let crd = serde_json::from_slice(json).map(Self::keep)?;
        let mut by_text = lock(&BY_TEXT);
        by_text.retain(|_, crd| crd.strong_count() > 0);
        by_text.insert(text, Arc::downgrade(&crd));
        Ok(crd)
    }
}

/// The object, or where and why it does not parse.
pub fn decode<T: Reduced>(json: &[u8]) -> Result<Arc<T>, String> {
    T::read(json).map_err(|error| {
        // Tracking the path is slow, so only a failure pays for it.
        let again = &mut serde_json::Deserializer::from_slice(json);
        match serde_path_to_error::deserialize::<_, T>(again) {
            Err(located) => located.to_string(),
            Ok(_) => error.to_string(),
        }
    })
}

/// One object of a list or a watch.
pub struct Item<T> {
    pub name: String,
    pub resource_version: String,
    pub object: Result<Arc<T>, String>,
    /// Of its JSON, in bytes.
    pub size: usize,
}

/// What every object and list has.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Identifiers {
    pub name: String,
    pub namespace: Option<String>,
    pub resource_version: String,
}

impl Identifiers {
    pub fn of(json: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Identifiers,
        }
        serde_json::from_slice(json).map(|Object { metadata }| metadata)
    }
}

/// The whole of some JSON in one pass, if its objects allow that. After a fault, the caller reads them one by one.
pub fn in_one_pass<T: Reduced, Whole: DeserializeOwned>(json: &[u8]) -> Option<Whole> {
    T::METADATA?;
    serde_json::from_str(str::from_utf8(json).ok()?).ok()
}

impl<T: Reduced> Item<T> {
    /// Of an object that was read [`in_one_pass`].
    pub fn of(object: T, size: usize) -> Option<Self> {
        let metadata = T::METADATA?(&object);
        Some(Self {
            name: metadata.name.clone(),
            resource_version: metadata.resource_version.as_ref()?.to_string(),
            object: Ok(object.keep()),
            size,
        })
    }

    /// Fails only if the object cannot even be named.
    pub fn parse(json: &[u8]) -> serde_json::Result<Self> {
        let identifiers = Identifiers::of(json)?;
        Ok(Self {
            name: match identifiers.namespace {
                Some(namespace) => format!("{namespace}/{}", identifiers.name),
                None => identifiers.name,
            },
            resource_version: identifiers.resource_version,
            object: decode(json),
            size: json.len(),
        })
    }
}
