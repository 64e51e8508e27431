//! One pod. A cluster can have 150,000, so what pods have in common is kept once.

use internment::ArcIntern;
use jiff::Timestamp;
use serde::Deserialize;

use super::spec::{Metadata, PodSpec};
use super::{Needs, PodRevision, WorkloadId};
use crate::model::karpenter::{Condition, Conditions, Pairs, Text, parse_duration};

/// A pod that has not finished.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Served")]
pub struct Pod {
    pub name: Box<str>,
    pub workload: ArcIntern<WorkloadId>,
    pub revision: PodRevision,
    pub needs: ArcIntern<Needs>,
    /// The one that it is bound to, or the only one that it can be.
    pub node: Option<Text>,
    pub is_deleting: bool,
    pub state: PodState,
    pub labels: Pairs,
    pub(super) volume_claims: Box<[Text]>,
    /// Until when `do-not-disrupt` protects it.
    pub(super) protected_until: Option<Box<Timestamp>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PodState {
    /// With the scheduler's verdict, if it has found no node.
    Unscheduled(Option<Box<Condition>>),
    Scheduled {
        is_ready: bool,
        /// When it became ready, or ceased to be.
        since: Option<Timestamp>,
        /// Of the container that has had most, among those that are not ready if there are any.
        restarts: u32,
        /// Why a container cannot start, as in `ImagePullBackOff`.
        error: Option<Text>,
    },
}

impl Pod {
    pub fn is_ready(&self) -> bool {
        matches!(self.state, PodState::Scheduled { is_ready: true, .. })
    }

    /// The scheduler's verdict, if it found no node and a new one could help.
    pub fn unschedulable(&self) -> Option<&Condition> {
        match &self.state {
            _ if self.is_deleting || self.workload.is_bound_to_nodes() => None,
            PodState::Unscheduled(verdict) => verdict.as_deref(),
            PodState::Scheduled { .. } => None,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Served {
    metadata: Metadata,
    spec: PodSpec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    start_time: Option<Timestamp>,
    conditions: Conditions,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    ready: bool,
    restart_count: u32,
    state: ContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Waiting,
}

#[derive(Default, Deserialize)]
struct Waiting {
    reason: Option<Text>,
}

impl From<Served> for Pod {
    fn from(served: Served) -> Self {
        let (state, protected_until) = (served.state(), served.protected_until());
        let Served { metadata, spec, .. } = served;
        let workload = WorkloadId::of_pod(&metadata);
        let containers = spec.containers.iter().chain(&spec.init_containers);
        Self {
            revision: PodRevision::of(&workload, &metadata, containers.map(|it| &*it.image)),
            workload: workload.into(),
            node: spec.node(),
            volume_claims: spec.volume_claims().cloned().collect(),
            needs: Needs::of(spec, &metadata.labels).into(),
            is_deleting: metadata.deletion_timestamp.is_some(),
            name: metadata.name.into(),
            labels: metadata.labels,
            protected_until: protected_until.map(Box::new),
            state,
        }
    }
}

impl Served {
    fn state(&self) -> PodState {
        let (status, created) = (&self.status, self.metadata.creation_timestamp);
        let scheduled = status.conditions.get("PodScheduled");
        let verdict = scheduled.filter(|it| it.reason == "Unschedulable");
        if self.spec.node().is_none() {
            return PodState::Unscheduled(verdict.map(|verdict| {
                Box::new(Condition {
                    last_transition_time: verdict.last_transition_time.get().or(created).into(),
                    ..verdict.clone()
                })
            }));
        }
        let is_ready = status.conditions.is_true("Ready");
        let containers = (status.init_container_statuses.iter())
            .chain(&status.container_statuses)
            .filter(|it| is_ready || !it.ready);
        let mut reasons = containers.clone().flat_map(|it| &it.state.waiting.reason);
        let changed = status.conditions.get("Ready").or(scheduled);
        PodState::Scheduled {
            is_ready,
            since: changed
                .and_then(|it| it.last_transition_time.get())
                .or(created),
            restarts: containers.map(|it| it.restart_count).max().unwrap_or(0),
            error: reasons
                .find(|it| !matches!(it.as_str(), "ContainerCreating" | "PodInitializing"))
                .cloned()
                .or_else(|| verdict.map(|it| it.reason.as_str().into())),
        }
    }

    /// The annotation is `true`, or a time that counts from the pod's start.
    fn protected_until(&self) -> Option<Timestamp> {
        match self.metadata.annotations.do_not_disrupt.as_deref()? {
            "true" => Some(Timestamp::MAX),
            time => {
                let time = parse_duration(time)?;
                let ends = (self.status.start_time).and_then(|it| it.checked_add(time).ok());
                Some(ends.unwrap_or(Timestamp::MAX))
            }
        }
    }
}
