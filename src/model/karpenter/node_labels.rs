//! The labels of a claim or node. Few nodes have all their labels in common, but many share those
//! of their pool, and many those of their machine.

use itertools::Itertools;
use serde::{Deserialize, Serialize, Serializer};

use super::shared::Entries;
use super::{Lookup, POOL_LABEL, Pairs, Provider, label};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Entries<'de>")]
pub struct NodeLabels {
    /// Those that follow from its pool.
    pool: Pairs,
    /// Those that follow from its instance type, capacity type and zone, in whichever cluster.
    machine: Pairs,
}

impl NodeLabels {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.pool.get(key).or_else(|| self.machine.get(key))
    }

    /// In the order of their keys.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pool.iter().merge(self.machine.iter())
    }

    /// Filters each half, so that the caller can memoize what nodes share.
    pub fn filtered(&self, mut filter: impl FnMut(&Pairs) -> Pairs) -> Self {
        Self {
            pool: filter(&self.pool),
            machine: filter(&self.machine),
        }
    }
}

impl Serialize for NodeLabels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl From<Entries<'_>> for NodeLabels {
    fn from(mut entries: Entries<'_>) -> Self {
        Self {
            pool: entries.extract(|key, _| !describes_machine(key)).into(),
            machine: entries.into(),
        }
    }
}

impl Lookup for NodeLabels {
    fn lookup(&self, key: &str) -> Option<&str> {
        self.get(key)
    }
}

/// Both halves are searched, so a label in the wrong one only costs memory.
fn describes_machine(key: &str) -> bool {
    let domain = label::domain(key);
    let is_well_known = domain == "karpenter.sh"
        || domain.ends_with("kubernetes.io")
        || domain.starts_with("topology.")
        || Provider::ALL.iter().any(|it| it.group == domain);
    is_well_known && key != POOL_LABEL && key != label::HOSTNAME
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nodes_share_the_labels_of_their_pool_and_those_of_their_machine() {
        let family = "karpenter.k8s.aws/instance-family";
        let [a, same_pool, same_machine] =
            [("web", "m5"), ("web", "c5"), ("batch", "m5")].map(|it| {
                let labels =
                    json!({POOL_LABEL: it.0, "team": it.0, family: it.1, label::OS: "linux"});
                NodeLabels::deserialize(labels).unwrap()
            });
        assert_eq!(
            (&a.pool, &a.machine),
            (&same_pool.pool, &same_machine.machine)
        );
        let found = [POOL_LABEL, family, "zone"].map(|key| a.get(key));
        assert_eq!(found, [Some("web"), Some("m5"), None]);
        assert!((a.iter().map(|it| it.0)).eq([family, POOL_LABEL, label::OS, "team"]));
    }
}
