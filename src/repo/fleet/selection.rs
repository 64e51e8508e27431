//! The clusters that an operator has chosen on the command line.

use super::{Cluster, Fleet, Selector, Shards};
use crate::model::karpenter::StringMap;
use crate::model::suggest;

/// `--cluster` and `-l`. With neither, every cluster.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub names: Vec<String>,
    pub selector: Option<Selector>,
    /// For a hub that is one shard of the fleet.
    pub shards: Option<Shards>,
}

/// A choice that would leave a command with nothing to do, and so report a false success.
#[derive(Debug, thiserror::Error)]
pub enum SelectionError {
    #[error("the fleet has no cluster `{name}`{}", hint.as_ref().map(|hint| format!(": did you mean `{hint}`?")).unwrap_or_default())]
    Unknown { name: String, hint: Option<String> },
    #[error("no cluster of the fleet matches the selection")]
    NoMatch,
    #[error(
        "the fleet has no clusters: list them under `clusters:` in fleet.yaml, or see that --discover finds some"
    )]
    NoClusters,
}

impl Selection {
    pub fn includes(&self, cluster: &Cluster) -> bool {
        self.includes_named((&cluster.name, &cluster.labels))
    }

    pub fn includes_named(&self, (name, labels): (&String, &StringMap)) -> bool {
        (self.names.is_empty() || self.names.contains(name))
            && (self.selector.iter()).all(|it| it.matches_named(name, labels))
            && self.shards.iter().all(|it| it.is_own(name, labels))
    }

    /// Choosing a cluster does not jump its queue, so those of earlier waves must be read too.
    pub fn with_earlier_waves<'a>(&self, fleet: &'a Fleet) -> Vec<&'a Cluster> {
        let wave_of = |cluster| fleet.rollout.as_ref().map(|it| it.wave_of(cluster));
        let clusters = fleet.clusters.iter();
        let last = clusters
            .clone()
            .filter(|it| self.includes(it))
            .filter_map(wave_of)
            .max();
        clusters
            .filter(|it| self.includes(it) || wave_of(it) < last)
            .collect()
    }

    /// The chosen clusters, in the fleet's order. Never empty.
    pub fn of<'a>(&self, fleet: &'a Fleet) -> Result<Vec<&'a Cluster>, SelectionError> {
        self.among(&fleet.clusters, |it| (&it.name, &it.labels))
    }

    /// The same, of anything with a cluster's name and labels.
    pub fn among<'a, T>(
        &self,
        all: &'a [T],
        describe: fn(&T) -> (&String, &StringMap),
    ) -> Result<Vec<&'a T>, SelectionError> {
        let known = || all.iter().map(|it| describe(it).0.as_str());
        if let Some(name) = self
            .names
            .iter()
            .find(|name| !known().any(|known| known == *name))
        {
            return Err(SelectionError::Unknown {
                name: name.clone(),
                hint: suggest::closest(name, known()).map(Into::into),
            });
        }
        let chosen = Vec::from_iter(all.iter().filter(|it| self.includes_named(describe(it))));
        match (chosen.is_empty(), all.is_empty()) {
            (false, _) => Ok(chosen),
            (true, false) => Err(SelectionError::NoMatch),
            (true, true) => Err(SelectionError::NoClusters),
        }
    }
}
