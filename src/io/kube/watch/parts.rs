//! All that is followed in one cluster. To watch one more kind, add a part here.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::part::{Part, WatchOptions};
use super::{Signals, WatchSnapshot};
use crate::io::kube::collection::Collection;
use crate::io::kube::discovery::Served;
use crate::io::kube::health_signals::merged;
use crate::io::kube::{Connection, Packed, UnpackCache};
use crate::model::cluster::{ApiKind, ClusterError, HealthSignals, KindView, Observed};
use crate::model::karpenter::{Claim, Controller, Crd, Event, Lease, Node, ObjectId};
use crate::model::workload::Pod;

/// How many deleted claims wait to be taken. Past that, the oldest go.
const MAX_DELETED_CLAIMS: usize = 1000;

/// The parts for one answer of discovery.
pub struct Parts {
    kinds: Vec<Arc<Kind>>,
    claims: Result<(ApiKind, Arc<Part<Claim>>), ClusterError>,
    built_in: Arc<BuiltIn>,
}

/// What every cluster serves, whatever discovery says.
struct BuiltIn {
    nodes: Part<Node>,
    warnings: [Part<Event>; 2],
    blocks: Part<Event>,
    pending_pods: Part<Pod>,
    leases: Part<Lease>,
    controllers: Part<Controller>,
}

struct Kind {
    api: ApiKind,
    crd: Part<Crd>,
    objects: Part<Packed>,
}

impl Parts {
    /// Shares with `running` every part that is still served at the same place.
    pub(super) fn start(
        connection: &Connection,
        signals: &Arc<Signals>,
        served: &Served,
        running: Option<&Self>,
    ) -> Self {
        let kind = |api: &ApiKind| {
            let mut kinds = running.into_iter().flat_map(|parts| &parts.kinds);
            kinds
                .find(|kind| kind.api == *api)
                .cloned()
                .unwrap_or_else(|| Arc::new(Kind::start(connection, signals, api)))
        };
        let claims = |api: ApiKind| match running.map(|parts| &parts.claims) {
            Some(Ok(claims)) if claims.0 == api => claims.clone(),
            _ => {
                let duties = WatchOptions {
                    max_deleted: MAX_DELETED_CLAIMS,
                    ..WatchOptions::default()
                };
                let part = Part::start(connection, signals, Collection::of(&api), duties);
                (api, Arc::new(part))
            }
        };
        Self {
            kinds: served.kinds.iter().map(kind).collect(),
            claims: served.claims.clone().map(claims),
            built_in: match running {
                Some(parts) => parts.built_in.clone(),
                None => Arc::new(BuiltIn::start(connection, signals)),
            },
        }
    }

    pub fn are_answered(&self) -> bool {
        let kind =
            |kind: &Arc<Kind>| kind.crd.store().is_answered() && kind.objects.store().is_answered();
        self.kinds.iter().all(kind)
            && self
                .claims
                .iter()
                .all(|(_, part)| part.store().is_answered())
            && self.built_in.are_answered()
    }

    /// `None` until every part has had its first answer or failure.
    pub fn picture(&self, cache: &mut UnpackCache) -> Option<WatchSnapshot> {
        let (kinds, mut packed) = (self.kinds.iter(), Vec::new());
        let kinds = kinds.map(|kind| Some((kind.api.kind.clone(), kind.view(&mut packed, cache)?)));
        let observed = Ok(Observed {
            kinds: kinds.collect::<Option<_>>()?,
            claims: match &self.claims {
                Ok((_, part)) => part.store().knowledge()?,
                Err(error) => Err(error.clone().into()),
            },
            nodes: self.built_in.nodes.store().knowledge()?,
            health_signals: self.built_in.health_signals()?,
            workloads: None,
            kubernetes_version: None,
            catalog: None,
        });
        Some(WatchSnapshot { observed, packed })
    }

    pub fn versions(&self) -> BTreeMap<ObjectId, String> {
        let kinds = self.kinds.iter();
        let known = kinds.filter_map(|kind| kind.objects.store().knowledge()?.ok());
        let objects = known.flat_map(BTreeMap::into_values);
        objects.map(|object| object.id_and_version()).collect()
    }

    pub fn lease_renewed(&self) -> Option<Timestamp> {
        let leases = self.built_in.leases.store().knowledge()?.ok()?;
        leases.values().filter_map(|it| it.spec.renew_time).max()
    }

    pub fn take_deleted_claims(&self) -> Vec<Arc<Claim>> {
        let parts = self.claims.iter();
        parts
            .flat_map(|(_, part)| part.store().take_deleted())
            .collect()
    }
}

impl BuiltIn {
    fn start(connection: &Connection, signals: &Arc<Signals>) -> Self {
        let none = WatchOptions::default;
        Self {
            nodes: Part::start(connection, signals, Collection::nodes(), none()),
            warnings: Collection::warnings()
                .map(|source| Part::start(connection, signals, source, none())),
            blocks: Part::start(connection, signals, Collection::blocks(), none()),
            pending_pods: Part::start(connection, signals, Collection::pending_pods(), none()),
            leases: Part::start(connection, signals, Collection::leases(), none()),
            controllers: Part::start(connection, signals, Collection::controllers(), none()),
        }
    }

    fn are_answered(&self) -> bool {
        self.nodes.store().is_answered()
            && self.warnings.iter().all(|part| part.store().is_answered())
            && self.blocks.store().is_answered()
            && self.pending_pods.store().is_answered()
            && self.leases.store().is_answered()
            && self.controllers.store().is_answered()
    }

    fn health_signals(&self) -> Option<HealthSignals> {
        let warnings = self.warnings.iter().map(|part| part.store().knowledge());
        Some(HealthSignals {
            warnings: merged(warnings.collect::<Option<Vec<_>>>()?),
            blocks: self.blocks.store().knowledge()?,
            pending_pods: self.pending_pods.store().knowledge()?,
            pods: None,
            leases: self.leases.store().knowledge()?,
            controllers: self.controllers.store().knowledge()?,
        })
    }
}

impl Kind {
    fn start(connection: &Connection, signals: &Arc<Signals>, api: &ApiKind) -> Self {
        let of_objects = WatchOptions::default();
        let of_crd = WatchOptions {
            defines: Some(Arc::clone(&of_objects.defined_by)),
            ..WatchOptions::default()
        };
        Self {
            api: api.clone(),
            crd: Part::start(connection, signals, Collection::crd_of(api), of_crd),
            objects: Part::start(connection, signals, Collection::of(api), of_objects),
        }
    }

    fn view(&self, packed: &mut Vec<Arc<Packed>>, cache: &mut UnpackCache) -> Option<KindView> {
        let crd = self.crd.store().knowledge()?.and_then(|found| {
            found.into_values().next().ok_or_else(|| {
                let name = Collection::of(&self.api).resource;
                ClusterError::NotServed(format!("a CRD named {name}")).into()
            })
        });
        let objects = self.objects.store().knowledge()?;
        packed.extend(objects.iter().flat_map(BTreeMap::values).cloned());
        let unpack = |(name, object)| Ok((name, cache.unpack(object)?));
        Some(KindView {
            api: self.api.clone(),
            crd,
            objects: objects.and_then(|all| all.into_iter().map(unpack).collect()),
        })
    }
}
