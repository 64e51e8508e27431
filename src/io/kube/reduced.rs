//! Turns a server's JSON into the little that we keep of it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::heartbeat::{self, Fingerprint, FingerprintEvent};
use super::lock;
use crate::model::karpenter::{
    Claim, Controller, Crd, Event, Lease, LeaseSpec, LiveObject, Node, Served, ServedClaim,
    ServedNode,
};
use crate::model::workload::{DisruptionBudget, Pod, PodController, PodState, Volume, VolumeClaim};

/// A type that can be listed and watched. Two values that are equal are no change.
pub trait Reduced: DeserializeOwned + PartialEq + Send + Sync + 'static {
    /// For a cluster-scoped kind that holds its own name, which then need not be stored beside it.
    const NAME: Option<fn(&Self) -> &str> = None;

    /// For a kind whose events mostly change nothing that we keep. Its [`Item`]s have fingerprints.
    const FINGERPRINT_EVENT: Option<FingerprintEvent> = None;

    /// Only for the kinds that make up most of what a cluster sends. For other kinds, and for a
    /// list or event that fails here, each object goes through [`Item::parse`].
    fn read_in_one_pass<'de, D: Deserializer<'de>>(_: D) -> Result<Item<Self>, D::Error> {
        Err(D::Error::custom("this kind is not read in one pass"))
    }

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
    const NAME: Option<fn(&Self) -> &str> = Some(Self::name);

    fn read_in_one_pass<'de, D: Deserializer<'de>>(from: D) -> Result<Item<Self>, D::Error> {
        ServedClaim::deserialize(from).map(Item::from)
    }
}

impl Reduced for Node {
    const NAME: Option<fn(&Self) -> &str> = Some(Self::name);
    const FINGERPRINT_EVENT: Option<FingerprintEvent> = Some(heartbeat::fingerprint_node_event);

    fn read_in_one_pass<'de, D: Deserializer<'de>>(from: D) -> Result<Item<Self>, D::Error> {
        ServedNode::deserialize(from).map(|node| Item {
            fingerprint: Some(Fingerprint::of(&node)),
            ..node.into()
        })
    }
}

impl Reduced for Controller {}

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
    fn read_in_one_pass<'de, D: Deserializer<'de>>(from: D) -> Result<Item<Self>, D::Error> {
        #[derive(Deserialize)]
        struct Named {
            metadata: Identifiers,
            spec: LeaseSpec,
        }
        let Named { metadata, spec } = Named::deserialize(from)?;
        Ok(Item::new(metadata, Ok(Self { spec }.into())))
    }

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
        let unparsed = serde_json::from_slice::<UnparsedCrd<'_>>(json)?;
        if let Some(known) = unparsed.known() {
            return Ok(known);
        }
        let crd = serde_json::from_slice(json).map(Self::keep)?;
        let mut by_digest = lock(&CRDS_BY_DIGEST);
        by_digest.retain(|_, crd| crd.strong_count() > 0);
        by_digest.insert(unparsed.digest(), Arc::downgrade(&crd));
        Ok(crd)
    }

    fn read_in_one_pass<'de, D: Deserializer<'de>>(from: D) -> Result<Item<Self>, D::Error> {
        let unparsed = UnparsedCrd::deserialize(from)?;
        let known = unparsed.known();
        let crd = known.ok_or_else(|| D::Error::custom("this CRD has not been parsed yet"))?;
        Ok(Item::new(unparsed.metadata, Ok(crd)))
    }
}

/// The digest is of the text of `spec`.
static CRDS_BY_DIGEST: Mutex<BTreeMap<[u8; 32], Weak<Crd>>> = Mutex::new(BTreeMap::new());

#[derive(Deserialize)]
struct UnparsedCrd<'a> {
    metadata: Identifiers,
    #[serde(borrow)]
    spec: &'a RawValue,
}

impl UnparsedCrd<'_> {
    fn digest(&self) -> [u8; 32] {
        Sha256::digest(self.spec.get()).into()
    }

    fn known(&self) -> Option<Arc<Crd>> {
        let digest = self.digest();
        lock(&CRDS_BY_DIGEST).get(&digest)?.upgrade()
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
    pub fingerprint: Option<Fingerprint>,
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

/// A list or an event of [`Item`]s. If parsing fails, the caller reads its objects one by one.
pub fn in_one_pass<'a, Whole: Deserialize<'a>>(json: &'a [u8]) -> Option<Whole> {
    serde_json::from_str(str::from_utf8(json).ok()?).ok()
}

impl<T: Reduced> Item<T> {
    pub(super) fn new(identifiers: Identifiers, object: Result<Arc<T>, String>) -> Self {
        Self {
            name: match identifiers.namespace.filter(|_| T::NAME.is_none()) {
                Some(namespace) => [namespace, identifiers.name].join("/"),
                None => identifiers.name,
            },
            resource_version: identifiers.resource_version,
            object,
            fingerprint: None,
        }
    }

    /// Fails only if the object cannot even be named.
    pub fn parse(json: &[u8]) -> serde_json::Result<Self> {
        Ok(Self::new(Identifiers::of(json)?, decode(json)))
    }
}

impl<'de, T: Reduced> Deserialize<'de> for Item<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::read_in_one_pass(deserializer)
    }
}

impl<'a, T, Spec: Default, Status: Default> From<Served<'a, Spec, Status>> for Item<T>
where
    T: From<Served<'a, Spec, Status>>,
{
    fn from(served: Served<'a, Spec, Status>) -> Self {
        Self {
            name: served.name().into(),
            resource_version: served.resource_version().into(),
            object: Ok(Arc::new(served.into())),
            fingerprint: None,
        }
    }
}
