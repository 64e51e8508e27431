//! The taints that a pool puts on its nodes.

use std::fmt;

use serde::Deserialize;

use super::PoolSpec;

/// One entry of `taints` or `startupTaints`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Taint {
    pub key: String,
    #[serde(default)]
    pub value: String,
    pub effect: String,
}

impl Taint {
    /// The one that Karpenter puts on a node before it drains it.
    pub fn disrupted() -> Self {
        Self {
            key: "karpenter.sh/disrupted".into(),
            value: String::new(),
            effect: "NoSchedule".into(),
        }
    }

    /// Whether it keeps off every pod that does not tolerate it.
    pub fn is_hard(&self) -> bool {
        self.effect != "PreferNoSchedule"
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value.as_str() {
            "" => write!(f, "{}:{}", self.key, self.effect),
            value => write!(f, "{}={value}:{}", self.key, self.effect),
        }
    }
}

/// One entry of a pod's `tolerations`. An empty key or effect matches any.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        (self.key.is_empty() || self.key == taint.key)
            && (self.effect.is_empty() || self.effect == taint.effect)
            && (self.operator == "Exists" || self.value == taint.value)
    }
}

impl<'a> PoolSpec<'a> {
    /// The well-formed entries of `taints` or `startupTaints`, each with its position.
    pub fn taints(self, field: &str) -> impl Iterator<Item = (usize, Taint)> + use<'a> {
        let entries = self.0["template"]["spec"][field].as_array();
        let entries = entries.into_iter().flatten().enumerate();
        entries.filter_map(|(at, entry)| Some((at, Taint::deserialize(entry).ok()?)))
    }
}
