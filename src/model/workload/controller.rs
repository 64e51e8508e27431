//! Anything that has a pod template: it tells what a workload needs while it has no pod.

use internment::ArcIntern;
use serde::Deserialize;

use super::spec::{Metadata, PodSpec};
use super::{Needs, WorkloadId};
use crate::model::karpenter::Text;

/// A StatefulSet's volumes are in a few zones, so this many of its pods stand for all.
const MAX_ORDINALS: usize = 100;

/// A Deployment, StatefulSet, DaemonSet, Job, CronJob or the like.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Served")]
pub struct PodController {
    /// The items of a list have no kind, so see [`PodController::of_kind`].
    pub(super) id: WorkloadId,
    pub(super) replicas: usize,
    pub(super) needs: ArcIntern<Needs>,
    /// The PersistentVolumeClaims of each of its pods.
    pub(super) volume_claims: Vec<Vec<Text>>,
}

impl PodController {
    pub fn of_kind(mut self, kind: &str) -> Self {
        self.id.kind = kind.into();
        self
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Served {
    kind: String,
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<usize>,
    template: Template,
    job_template: Option<Box<Served>>,
    volume_claim_templates: Vec<Named>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    metadata: Metadata,
    spec: PodSpec,
}

#[derive(Deserialize)]
struct Named {
    metadata: Metadata,
}

impl From<Served> for PodController {
    fn from(served: Served) -> Self {
        let (name, mut spec) = (&served.metadata.name, served.spec);
        if let Some(job) = spec.job_template.take() {
            spec = job.spec;
        }
        let (replicas, pod) = (spec.replicas.unwrap_or(1), spec.template);
        let claims_of = |ordinal| {
            let templates = spec.volume_claim_templates.iter();
            let own = templates.map(|it| format!("{}-{name}-{ordinal}", it.metadata.name));
            (own.map(|name| Text::from(&*name)))
                .chain(pod.spec.volume_claims().cloned())
                .collect()
        };
        let mut volume_claims = Vec::from_iter((0..replicas.clamp(1, MAX_ORDINALS)).map(claims_of));
        volume_claims.dedup();
        Self {
            id: WorkloadId::new(&served.kind, name, &served.metadata),
            needs: Needs::of(pod.spec, &pod.metadata.labels).into(),
            replicas,
            volume_claims,
        }
    }
}
