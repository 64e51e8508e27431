//! Changes that we lay over Git for a while. They are recorded on their object, so that any later
//! run carries them on or takes them back, and none reads as config drift.

mod command;
mod expedite;
mod in_force;
mod zone;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use self::command::Edit;
pub use self::expedite::Expedite;
pub use self::in_force::{InForce, InForceKind};
pub use self::zone::{AvoidedZone, Narrowing, Zones, zones_of};
use crate::model::audit::Act;
use crate::model::humanize::{count, list};
use crate::model::karpenter::{LiveObject, Quantity};

pub const MARK: &str = "fleetwright.dev/intervention";

const BUDGETS: &str = "/disruption/budgets";
const REQUIREMENTS: &str = "/template/spec/requirements";

type Spec = Map<String, Value>;

/// The value of the `intervention` mark.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Interventions {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub churn_breaker: Option<Breaker>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub freeze: Option<Freeze>,
    /// Since when a halted rollout has frozen it. Its budget is zero for every reason, since
    /// consolidation too would replace good nodes with ones of the failed spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halt: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stages: Option<Stages>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept_limits: Option<KeptLimits>,
    /// In the order in which they were given, as are the zones.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub expedites: Vec<Expedite>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub avoided_zones: Vec<AvoidedZone>,
    /// The merge patch that takes them all off the spec. Git cannot do that for an ignored field.
    undo: Spec,
}

/// A cap on `limits.nodes`, which stops a static pool from asking for nodes that it cannot get.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Breaker {
    pub since: Timestamp,
    pub nodes: usize,
    /// How often one more node has been tried in vain.
    pub failures: u32,
    /// When one more node is let through, or was.
    pub try_at: Timestamp,
    pub trying: bool,
}

/// A budget of zero for `Drifted`, beside the pool's own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Freeze {
    pub since: Timestamp,
    pub by: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}

/// The limits that an automatic rollback would have lowered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeptLimits {
    /// The one that the pool was rolled back to. They end with the next.
    pub revision: String,
    /// A merge patch of `limits`, in which null stands for no limit.
    pub limits: Spec,
}

/// Steps on the way to a change that cannot safely be made in one write.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stages {
    pub goal: Goal,
    pub since: Timestamp,
    /// The steps so far, as one merge patch.
    pub patch: Spec,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Goal {
    /// The pool left Git, with consent, and is being emptied.
    Retire,
    /// A static pool launches nothing more, so that its `replicas` can be lowered safely.
    Shrink,
}

impl Interventions {
    /// None where the mark is absent or damaged.
    pub fn on(live: &LiveObject) -> Self {
        let mark = live.metadata.annotations.get(MARK);
        mark.and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.are(&Self::default())
    }

    /// Whether they are the same ones, whatever lies beneath them.
    pub fn are(&self, other: &Self) -> bool {
        self.churn_breaker == other.churn_breaker
            && self.freeze == other.freeze
            && self.halt == other.halt
            && self.stages == other.stages
            && self.kept_limits == other.kept_limits
            && self.expedites == other.expedites
            && self.avoided_zones == other.avoided_zones
    }

    /// With only those that change what the object is meant to launch.
    pub fn amend(&self, mut spec: Spec) -> Spec {
        spec = (self.expedites.iter()).fold(spec, |spec, it| it.lay_over(spec));
        if let Some(KeptLimits { limits, .. }) = &self.kept_limits {
            spec = merged(spec, &json!({"limits": limits}));
        }
        (self.avoided_zones.iter()).fold(spec, |spec, it| it.lay_over(spec))
    }

    pub fn lay_over(&self, spec: Spec) -> Spec {
        let mut spec = self.amend(spec);
        if let Some(Breaker { nodes, .. }) = self.churn_breaker {
            let limit = spec.get("limits").map(|limits| &limits["nodes"]);
            let limit = limit.and_then(Quantity::from_json);
            if limit.is_none_or(|limit| limit > Quantity::units(nodes)) {
                spec = merged(spec, &json!({"limits": {"nodes": nodes.to_string()}}));
            }
        }
        let added = self.budgets();
        if !added.is_empty() {
            let mut disruption = spec
                .get("disruption")
                .cloned()
                .unwrap_or_else(usual_disruption);
            let budgets = disruption["budgets"].as_array().cloned();
            let budgets = budgets.unwrap_or_else(|| vec![json!({"nodes": "10%"})]);
            json_patch::merge(
                &mut disruption,
                &json!({"budgets": ([budgets, added].concat())}),
            );
            spec.insert("disruption".into(), disruption);
        }
        match &self.stages {
            Some(stages) => merged(spec, &stages.patch.clone().into()),
            None => spec,
        }
    }

    /// An object's spec without them. A field that someone has changed since keeps that value.
    pub fn beneath(&self, live: &LiveObject) -> Spec {
        let spec = live.spec.as_object().cloned().unwrap_or_default();
        let undone = merged(spec.clone(), &self.undo.clone().into());
        let edits = patch_between(&self.lay_over(undone.clone()), &spec);
        let edits = Value::from(edits);
        let mut beneath = Value::from(merged(undone, &edits));
        // A list is edited as a whole, so the edit has our entries in it.
        let zones = self.avoided_zones.iter().map(AvoidedZone::requirement);
        for (list, ours) in [(BUDGETS, self.budgets()), (REQUIREMENTS, zones.collect())] {
            if edits.pointer(list).is_some() {
                take_out(beneath.pointer_mut(list), ours);
            }
        }
        beneath.as_object().cloned().unwrap_or_default()
    }

    /// A spec without the budget of any freeze.
    pub fn thawed(&self, mut spec: Spec) -> Spec {
        let budgets = spec
            .get_mut("disruption")
            .and_then(|it| it.get_mut("budgets"));
        take_out(budgets, self.budgets());
        spec
    }

    fn budgets(&self) -> Vec<Value> {
        let (freeze, halt) = (
            self.freeze.as_ref().map(|_| zero_budget()),
            self.halt.map(|_| json!({"nodes": "0"})),
        );
        freeze.into_iter().chain(halt).collect()
    }

    /// Ready to be recorded on an object whose spec would be this without them.
    pub fn over(self, beneath: &Spec) -> Self {
        Self {
            undo: patch_between(&self.lay_over(beneath.clone()), beneath),
            ..self
        }
    }

    /// Each in a sentence.
    pub fn describe(&self) -> Vec<String> {
        let breaker = self.churn_breaker.map(Breaker::describe);
        let freeze = self.freeze.as_ref().map(Freeze::describe);
        let stages = self.stages.as_ref().map(|stages| match stages.goal {
            Goal::Retire => format!("it has been retiring since {:.0}", stages.since),
            Goal::Shrink => "it launches nothing until `replicas` can safely fall".into(),
        });
        [breaker, freeze, self.halt.map(describe_halt), stages]
            .into_iter()
            .flatten()
            .chain(self.kept_limits.iter().map(KeptLimits::describe))
            .chain(self.active_expedites().map(Expedite::describe))
            .chain(self.avoided_zones.iter().map(AvoidedZone::describe))
            .collect()
    }

    pub fn active_expedites(&self) -> impl Iterator<Item = &Expedite> {
        self.expedites.iter().filter(|it| !it.has_landed)
    }
}

fn take_out(list: Option<&mut Value>, entries: Vec<Value>) {
    if let Some(Value::Array(list)) = list {
        for entry in entries {
            let ours = list.iter().rposition(|it| *it == entry);
            ours.map(|ours| list.remove(ours));
        }
    }
}

impl KeptLimits {
    pub fn describe(&self) -> String {
        format!("{} lasts until the next revision", self.name())
    }

    pub fn name(&self) -> String {
        let limit = |(resource, limit): (&String, &Value)| match limit {
            Value::Null => format!("an unlimited `limits.{resource}`"),
            Value::String(limit) => format!("`limits.{resource}` at {limit}"),
            limit => format!("`limits.{resource}` at {limit}"),
        };
        format!(
            "the rollback's exception for {}",
            list(self.limits.iter().map(limit), 3)
        )
    }
}

impl Breaker {
    pub fn describe(self) -> String {
        let next = match self.trying {
            true => "one more than it has, to see whether launches work".into(),
            false => format!("and tries one more at {:.0}", self.try_at),
        };
        format!(
            "the churn breaker caps it at {}, {next}",
            count(self.nodes, "node")
        )
    }
}

impl Freeze {
    pub fn describe(&self) -> String {
        let (Self { by, since, .. }, note) = (self, Act::from(self.clone()).note());
        format!("{by} froze it at {since:.0}{note}: no drifted node is replaced")
    }
}

impl From<Act> for Freeze {
    fn from(
        Act {
            by,
            at,
            reason,
            until,
        }: Act,
    ) -> Self {
        Self {
            since: at,
            by,
            reason,
            until,
        }
    }
}

impl From<Freeze> for Act {
    fn from(
        Freeze {
            since,
            by,
            reason,
            until,
        }: Freeze,
    ) -> Self {
        Self {
            by,
            at: since,
            reason,
            until,
        }
    }
}

pub fn describe_halt(since: Timestamp) -> String {
    format!(
        "the rollout halted at {since:.0}: no node is replaced until a fix, a rollback or a resume"
    )
}

/// The server gives no default to a part that we send.
fn usual_disruption() -> Value {
    json!({"consolidateAfter": "0s"})
}

fn zero_budget() -> Value {
    json!({"nodes": "0", "reasons": ["Drifted"]})
}

pub fn is_retiring(pool: &LiveObject) -> bool {
    let stages = Interventions::on(pool).stages;
    stages.is_some_and(|stages| stages.goal == Goal::Retire)
}

/// Whether a pool has a freeze, and nobody has taken its budget out.
pub fn is_frozen(pool: &LiveObject) -> bool {
    let budgets = pool.spec["disruption"]["budgets"].as_array();
    Interventions::on(pool).freeze.is_some()
        && budgets.is_some_and(|all| all.contains(&zero_budget()))
}

/// A spec with a JSON merge patch applied.
pub fn merged(spec: Spec, patch: &Value) -> Spec {
    let mut spec = Value::Object(spec);
    json_patch::merge(&mut spec, patch);
    match spec {
        Value::Object(fields) => fields,
        _ => Map::new(),
    }
}

/// The JSON merge patch that turns one spec into the other.
pub fn patch_between(from: &Spec, to: &Spec) -> Spec {
    let keys = from.keys().chain(to.keys());
    let changed = keys.filter(|key| from.get(*key) != to.get(*key));
    let entry = |key: &String| match (from.get(key), to.get(key)) {
        (Some(Value::Object(from)), Some(Value::Object(to))) => patch_between(from, to).into(),
        (_, to) => to.cloned().unwrap_or_default(),
    };
    changed.map(|key| (key.clone(), entry(key))).collect()
}
