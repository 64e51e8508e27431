//! Keeps a pool's new nodes out of one zone.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Spec, merged};
use crate::model::audit::Act;
use crate::model::cluster::Observed;
use crate::model::karpenter::{PoolSpec, Requirements, label};

/// Zones by name, each with its id where the cloud has those.
pub type Zones = BTreeMap<String, Option<String>>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AvoidedZone {
    pub zone: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(flatten)]
    pub act: Act,
    /// Those in which the pool's class has a subnet. Empty if it has never said.
    #[serde(default, skip_serializing_if = "Zones::is_empty")]
    pub among: Zones,
}

/// What avoiding a zone does to one spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Narrowing {
    Narrows,
    /// It cannot launch there anyway.
    NotThere,
    /// It would launch nothing, so it is left alone.
    TooFewLeft,
}

/// Those in which a pool's class has a subnet.
pub fn zones_of(pool: PoolSpec<'_>, observed: &Observed) -> Zones {
    let class = pool.class().and_then(|id| observed.get(&id));
    let subnets = class.iter().flat_map(|class| &class.status.subnets);
    let id = |id: &String| Some(id.clone()).filter(|id| !id.is_empty());
    subnets
        .map(|it| (it.zone.clone(), id(&it.zone_id)))
        .collect()
}

impl AvoidedZone {
    pub fn is_called(&self, name: &str) -> bool {
        self.zone == name || self.id.as_deref() == Some(name)
    }

    pub fn narrowing(&self, spec: &Value) -> Narrowing {
        let requirements = Requirements::of_pool(PoolSpec(spec));
        let constraints = [label::ZONE, label::ZONE_ID].map(|key| requirements.get(key));
        let allows = |name: &str, id: &Option<String>| {
            let mut values = constraints.iter().zip([Some(name), id.as_deref()]);
            values.all(|(constraint, value)| {
                value.is_none() || constraint.is_none_or(|it| it.allows(value))
            })
        };
        let is_resolved = !self.among.is_empty();
        if !allows(&self.zone, &self.id) || (is_resolved && !self.among.contains_key(&self.zone)) {
            return Narrowing::NotThere;
        }
        let constraints = constraints.iter().flatten();
        let allowed = match is_resolved {
            true => Some(
                self.among
                    .iter()
                    .filter(|(name, id)| allows(name, id))
                    .count(),
            ),
            false => constraints
                .clone()
                .filter_map(|it| Some(it.listed()?.len()))
                .min(),
        };
        let needed = constraints
            .flat_map(|it| it.entries())
            .filter_map(|it| it.min_values);
        match allowed.is_some_and(|allowed| allowed <= needed.fold(1, usize::max)) {
            true => Narrowing::TooFewLeft,
            false => Narrowing::Narrows,
        }
    }

    /// An entry beside the pool's own, so it can only narrow them.
    pub(super) fn lay_over(&self, spec: Spec) -> Spec {
        let whole = Value::Object(spec.clone());
        if self.narrowing(&whole) != Narrowing::Narrows {
            return spec;
        }
        let own = whole["template"]["spec"]["requirements"].as_array();
        let all = Vec::from_iter(
            own.into_iter()
                .flatten()
                .cloned()
                .chain([self.requirement()]),
        );
        merged(spec, &json!({"template": {"spec": {"requirements": all}}}))
    }

    pub(super) fn requirement(&self) -> Value {
        json!({"key": label::ZONE, "operator": "NotIn", "values": [self.zone]})
    }

    pub fn describe(&self) -> String {
        let Act { by, at, .. } = &self.act;
        format!(
            "zone {} is avoided, by {by} since {at:.0}{}",
            self.zone,
            self.act.note()
        )
    }
}
