//! The hubs among which a fleet is divided, by its clusters' labels.

use url::Url;

use super::Selector;
use crate::model::karpenter::StringMap;

#[derive(Clone, Debug)]
pub struct Shard {
    pub name: String,
    pub selector: Selector,
    /// Of its dashboard.
    pub url: Option<Url>,
}

#[derive(Clone, Debug)]
pub struct Shards {
    /// The name of this hub's.
    pub own: String,
    pub all: Vec<Shard>,
}

impl Shards {
    /// Only a cluster that exactly one selects has an owner.
    pub fn selecting(&self, name: &str, labels: &StringMap) -> Vec<&Shard> {
        self.all
            .iter()
            .filter(|it| it.selector.matches_named(name, labels))
            .collect()
    }

    pub fn is_own(&self, name: &str, labels: &StringMap) -> bool {
        matches!(self.selecting(name, labels)[..], [only] if only.name == self.own)
    }

    pub fn others(&self) -> impl Iterator<Item = &Shard> {
        self.all.iter().filter(|it| it.name != self.own)
    }
}
