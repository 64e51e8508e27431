//! The labels of a claim or node. Few nodes of a cluster have the same labels, but each half of
//! them is the same on many.

use super::shared::Entries;
use super::{Lookup, Pairs, Provider, label};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeLabels {
    /// Those that follow from its pool.
    own: Pairs,
    /// Those that follow from its instance type and zone, in whichever cluster.
    machine: Pairs,
}

impl NodeLabels {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.own.get(key).or_else(|| self.machine.get(key))
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.own.iter().chain(self.machine.iter())
    }
}

impl From<Entries<'_>> for NodeLabels {
    fn from(mut entries: Entries<'_>) -> Self {
        Self {
            own: entries.extract(|key, _| !describes_machine(key)).into(),
            machine: entries.into(),
        }
    }
}

impl Lookup for NodeLabels {
    fn lookup(&self, key: &str) -> Option<&str> {
        self.get(key)
    }
}

/// A wrong guess only costs memory.
fn describes_machine(key: &str) -> bool {
    let domain = label::domain(key);
    (domain.ends_with("kubernetes.io") && key != label::HOSTNAME)
        || domain.starts_with("topology.")
        || Provider::ALL
            .iter()
            .any(|provider| provider.group == domain)
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;
    use crate::model::karpenter::POOL_LABEL;

    #[test]
    fn nodes_share_the_labels_of_their_pool_and_those_of_their_machine() {
        let family = "karpenter.k8s.aws/instance-family";
        let [a, same_pool, same_machine] =
            [("web", "m5"), ("web", "c5"), ("batch", "m5")].map(|it| {
                let labels =
                    json!({POOL_LABEL: it.0, "team": it.0, family: it.1, label::OS: "linux"});
                NodeLabels::from(Entries::deserialize(labels).unwrap())
            });
        assert_eq!(
            (&a.own, &a.machine),
            (&same_pool.own, &same_machine.machine)
        );
        let found = [POOL_LABEL, family, "zone"].map(|key| a.get(key));
        assert_eq!(found, [Some("web"), Some("m5"), None]);
        assert_eq!(a.iter().count(), 4);
    }
}
