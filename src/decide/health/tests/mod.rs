//! A cluster as plain JSON, to edit and assess.

mod conformance;
mod drift;
mod moved_pods;
mod not_ready;
mod pending;
mod provisioning;
mod readiness;
pub mod recordings;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::SignedDuration;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;
use crate::decide::plan::fixtures::{self, NOW, Server, desired, with};
use crate::model::cluster::HealthSignals;
use crate::model::humanize::name_of;
use crate::model::karpenter::{Claim, Event, GroupKind, Lease};
use crate::repo::render::Desired;

pub struct World {
    pub observed: Observed,
    dead: DeadClaims,
    pub now: Timestamp,
    git: Option<Desired>,
}

fn typed<T: DeserializeOwned>(object: &Value) -> Arc<T> {
    Arc::new(T::deserialize(object).unwrap())
}

fn store<T: DeserializeOwned>(
    part: &mut Knowledge<BTreeMap<String, Arc<T>>>,
    object: &Value,
    keep: bool,
) {
    let name = object["metadata"]["name"].as_str().unwrap().to_owned();
    let part = part.as_mut().unwrap();
    part.remove(&name);
    part.extend(keep.then(|| (name, typed(object))));
}

impl World {
    fn empty() -> Self {
        let health_signals = HealthSignals {
            warnings: Ok(BTreeMap::new()),
            blocks: Ok(BTreeMap::new()),
            pending_pods: Ok(BTreeMap::new()),
            pods: Some(Ok(BTreeMap::new())),
            leases: Ok(BTreeMap::new()),
            controllers: Ok(BTreeMap::new()),
        };
        Self {
            observed: Observed {
                health_signals,
                ..Server::default().observed()
            },
            dead: DeadClaims::default(),
            now: NOW,
            git: None,
        }
    }

    /// With the class `general` and the pool `web`, both ready.
    fn new() -> Self {
        let mut world = Self::empty();
        world
            .put(ready(fixtures::class("general")))
            .put(pool("web"));
        world
    }

    fn configure(&mut self, settings: &str) -> &mut Self {
        self.git = Some(desired(settings, &[]));
        self
    }

    fn put(&mut self, object: Value) -> &mut Self {
        self.apply(&object, true);
        self
    }

    fn delete(&mut self, object: &Value) -> &mut Self {
        self.apply(object, false);
        if object["kind"] == "NodeClaim" {
            self.dead.record(&[typed::<Claim>(object)], self.now);
        }
        self
    }

    /// Keeps only what our selectors would get from a server.
    fn apply(&mut self, object: &Value, exists: bool) {
        let Observed {
            kinds,
            claims,
            nodes,
            health_signals,
            ..
        } = &mut self.observed;
        let kind = object["kind"].as_str().unwrap();
        let is_karpenters = exists
            && Event::SOURCES
                .iter()
                .any(|source| object["source"]["component"] == *source);
        match kind {
            "NodeClaim" => store(claims, object, exists),
            "Node" => store(
                nodes,
                object,
                exists && object["metadata"]["labels"]["karpenter.sh/nodepool"].is_string(),
            ),
            "Lease" => store(&mut health_signals.leases, object, exists),
            "Deployment" => store(&mut health_signals.controllers, object, exists),
            "Pod" => {
                let is_pending = exists && object["spec"]["nodeName"].is_null();
                store(&mut health_signals.pending_pods, object, is_pending);
                store(health_signals.pods.as_mut().unwrap(), object, exists);
            }
            "Event" if object["reason"] == Event::BLOCKED => {
                store(
                    &mut health_signals.blocks,
                    object,
                    exists && object["involvedObject"]["kind"] != "Node",
                );
            }
            "Event" => store(
                &mut health_signals.warnings,
                object,
                is_karpenters && object["type"] == "Warning",
            ),
            _ => {
                if let Some(view) = kinds.values_mut().find(|view| view.api.kind.kind == kind) {
                    store(&mut view.objects, object, exists);
                }
            }
        }
    }

    fn wait(&mut self, minutes: i64) -> &mut Self {
        self.now += SignedDuration::from_mins(minutes);
        self
    }

    fn assess(&self) -> Assessment {
        let policy = (self.git.as_ref())
            .map_or_else(Policy::default, |git| Policy::of(&git.fleet, &git.cluster));
        let observed = Ok(self.observed.clone());
        let at = |time| assess(&observed, policy, &self.dead, vec![], time);
        let assessment = at(self.now);
        // A hub does not look again before then.
        let last = (assessment.holds_until).min(self.now + SignedDuration::from_hours(24 * 400));
        // Or before its watch reports a Lease that is no longer renewed.
        let leases = self.observed.health_signals.leases.iter().flatten();
        let late = leases.filter_map(|(_, it)| Some(it.spec.renew_time? + Lease::ROUTINE_RENEWAL));
        let last = late.filter(|it| *it >= self.now).fold(last, Timestamp::min);
        if last > self.now {
            assert_eq!(at(last), assessment, "at {last}");
        }
        let findings = &assessment.findings;
        let identities: BTreeSet<_> = findings
            .iter()
            .map(|finding| (&finding.object, &finding.cause))
            .collect();
        assert_eq!(identities.len(), findings.len(), "{findings:#?}");
        assert!(findings.iter().all(|finding| !finding.advice.is_empty()));
        assessment
    }

    /// Each finding as its severity and cause.
    #[track_caller]
    fn shows<const N: usize>(&mut self, expected: [&str; N]) -> &mut Self {
        let findings = self.assess().findings;
        let found = findings
            .iter()
            .map(|finding| format!("{} {}", name_of(finding.severity), finding.cause));
        assert_eq!(found.collect::<Vec<_>>(), expected, "{findings:#?}");
        self
    }

    /// In the first finding's message, evidence or advice.
    #[track_caller]
    fn says(&mut self, text: &str) -> &mut Self {
        let Finding {
            message,
            evidence,
            advice,
            ..
        } = self.assess().findings.remove(0);
        let all = format!("{message}\n{}\n{advice}", evidence.join("\n"));
        assert!(all.contains(text), "{all}");
        self
    }
}

/// Minutes before [`NOW`].
fn ago(minutes: i64) -> String {
    (NOW - SignedDuration::from_mins(minutes)).to_string()
}

/// Sets a condition, written as `Type=Status Reason message`, from that many minutes ago.
fn reporting(object: Value, condition: &str, minutes: i64) -> Value {
    let (name, rest) = condition.split_once('=').unwrap();
    let mut words = rest.splitn(3, ' ');
    let mut word = || words.next().unwrap_or_default();
    let condition = json!({
        "type": name, "status": word(), "reason": word(), "message": word(),
        "lastTransitionTime": ago(minutes), "observedGeneration": object["metadata"]["generation"],
    });
    let mut all = object["status"]["conditions"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    all.retain(|other| other["type"] != name);
    all.push(condition);
    with(object, "/status/conditions", all)
}

fn ready(object: Value) -> Value {
    let object = with(
        object,
        "/metadata",
        json!({"generation": 1, "creationTimestamp": ago(600)}),
    );
    reporting(object, "Ready=True", 600)
}

fn pool(name: &str) -> Value {
    ready(fixtures::pool(name))
}

/// As the server has it after a write to its spec, once Karpenter has found it ready.
fn edited(object: Value, minutes: i64) -> Value {
    let entry = json!({"manager": "kubectl", "time": ago(minutes), "fieldsV1": {"f:spec": {}}});
    let object = with(
        object,
        "/metadata",
        json!({"generation": 2, "managedFields": [entry]}),
    );
    reporting(object, "Ready=True", 600)
}

/// Of the pool that its name starts with, and made that many minutes ago.
fn unlaunched(name: &str, minutes: i64) -> Value {
    let claim = with(
        fixtures::claim(name, name.rsplit_once('-').unwrap().0),
        "/metadata/creationTimestamp",
        ago(minutes),
    );
    reporting(claim, "Launched=Unknown AwaitingReconciliation", minutes)
}

fn launched(name: &str, minutes: i64) -> Value {
    reporting(unlaunched(name, minutes), "Launched=True", minutes)
}

fn running(name: &str, minutes: i64) -> Value {
    let claim = with(
        launched(name, minutes),
        "/status/nodeName",
        format!("node-{name}"),
    );
    reporting(
        reporting(claim, "Registered=True", minutes),
        "Initialized=True",
        minutes,
    )
}

fn node_of(claim: &Value) -> Value {
    let metadata =
        json!({"name": claim["status"]["nodeName"], "labels": claim["metadata"]["labels"]});
    reporting(
        json!({"kind": "Node", "metadata": metadata}),
        "Ready=True",
        0,
    )
}

/// `about` is as in `Pod/a`.
fn event(about: &str, reason: &str, message: &str, minutes: i64) -> Value {
    let (kind, name) = about.split_once('/').unwrap();
    json!({
        "kind": "Event", "metadata": {"name": format!("{name}.{reason}")}, "source": {"component": "karpenter"},
        "involvedObject": {"kind": kind, "name": name, "namespace": "shop"},
        "type": "Warning", "reason": reason, "message": message, "lastTimestamp": ago(minutes),
    })
}

fn pending(name: &str, minutes: i64) -> Value {
    let pod = json!({"kind": "Pod", "metadata": {"name": name, "namespace": "shop"}});
    reporting(
        pod,
        "PodScheduled=False Unschedulable 0/2 nodes are available",
        minutes,
    )
}
