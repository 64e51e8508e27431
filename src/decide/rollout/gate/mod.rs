//! Whether a cluster's nodes have proved a change. An object reads `Ready` long before they have.

mod blame;
mod checks;
mod progress;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::checks::{CheckResult, CheckVerdict};
pub use self::verdict::{Condition, Evidence, GateProgress, Verdict};
use super::observation::{Detail, ErrorKey, FieldChange, Node, Preview};
use super::record::Tested;
use super::{Halt, ReleaseKey};
use crate::decide::health::PodBaseline;
use crate::model::karpenter::ObjectId;

/// A record must fit in an annotation. Past this, a gate goes by Karpenter's own marks.
const MAX_NAMED_CLAIMS: usize = 500;

/// What a gate must remember. It covers everything since the cluster last passed one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Gate {
    pub changes: BTreeSet<FieldChange>,
    proofs: Vec<Proof>,
    /// The claims that were there at the start, and whether each is forecast to go.
    old_claims: BTreeMap<String, bool>,
    /// How many nodes go for certain, and how many may.
    replaces: usize,
    pub at_risk: usize,
    baseline: Baseline,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<PodBaseline>,
    /// The errors that an earlier release caused. They fail nothing at first, but must clear.
    lingering: BTreeSet<ErrorKey>,
    /// How often a newer release has started it again.
    restarts: usize,
    /// Whether it has come as far as its wave's checks.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_checking: bool,
    soaking_since: Option<Timestamp>,
}

/// What was wrong already, and so does not block.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Baseline {
    errors: BTreeSet<ErrorKey>,
    unready: BTreeSet<ObjectId>,
    versions: BTreeMap<String, String>,
}

/// A claim that is made in one of these pools after the object is written must initialize.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Proof {
    #[serde(flatten)]
    object: ObjectId,
    pools: BTreeSet<String>,
    /// By the API server's clock, as the claims' ages are. `None` until it is written.
    written: Option<Timestamp>,
    /// If so, pools that have no node are no excuse: the cluster goes first, and others rely on it.
    is_required: bool,
    /// If so, only consolidation would launch a node, and the gate can pass with none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_optional: bool,
}

impl Gate {
    /// On a cluster as it is before any write.
    pub fn open(detail: &Detail) -> Self {
        let unready = detail
            .objects
            .iter()
            .filter(|(_, it)| it.is_ready != Some(true));
        let baseline = Baseline {
            errors: detail.error_keys(),
            unready: unready.map(|(id, _)| id.clone()).collect(),
            versions: detail.versions.as_ref().clone(),
        };
        Self {
            baseline,
            ..Self::default()
        }
    }

    /// For a newer release. A revert to the last good one has nothing left to prove.
    pub fn restarted(mut self, is_revert: bool) -> Self {
        if is_revert {
            (self.changes, self.proofs, self.old_claims) = Default::default();
        }
        self.proofs.retain(|proof| proof.written.is_some());
        Self {
            restarts: self.restarts.saturating_add(1),
            is_checking: false,
            soaking_since: None,
            ..self
        }
    }

    /// For another try after a halt, with a fix or without.
    pub fn retried(mut self, halt: &Halt) -> Self {
        let errors = halt.errors();
        self.baseline.errors.retain(|key| !errors.contains(key));
        Self {
            lingering: errors,
            restarts: 0,
            is_checking: false,
            soaking_since: None,
            ..self
        }
    }

    /// Adds what is about to be written. `is_first` says which objects no other cluster has proved.
    pub fn add(
        &mut self,
        preview: &Preview,
        detail: &Detail,
        is_first: impl Fn(&ObjectId) -> bool,
    ) {
        // The new forecast replaces the old one, of which a revert may spare some.
        let is_forecast = preview.changes.iter().any(|change| change.launches);
        let written = self.pools();
        self.old_claims.retain(|name, _| {
            !is_forecast
                && detail
                    .claims
                    .get(name)
                    .is_some_and(|it| written.contains(it.pool.as_str()))
        });
        self.changes.extend(preview.changes.iter().cloned());
        for (object, pools) in &preview.to_prove {
            self.add_proof(object, pools, None, is_first(object));
        }
        for (object, pools) in &preview.to_prove_if_launched {
            self.proofs
                .retain(|it| it.object != *object || !it.is_optional);
            if self.proofs.iter().all(|it| it.object != *object) {
                self.proofs.push(Proof {
                    object: object.clone(),
                    pools: pools.clone(),
                    written: None,
                    is_required: false,
                    is_optional: true,
                });
            }
        }
        match (&mut self.pods, &preview.pods) {
            (Some(earlier), Some(later)) => earlier.extend(later),
            (None, later) => self.pods.clone_from(later),
            (Some(_), None) => {}
        }
        let proving = preview
            .to_prove
            .values()
            .chain(preview.to_prove_if_launched.values());
        let pools = proving.flatten().cloned().collect();
        let is_touched = |name: &String, node: &Node| {
            preview.replaced.contains(name) || BTreeSet::contains(&pools, node.pool.as_str())
        };
        let mut old = Vec::from_iter(
            detail
                .claims
                .iter()
                .filter(|(name, node)| is_touched(name, node)),
        );
        // Ages are to the second, so only by name can the youngest be told from their replacements.
        old.sort_by_key(|(_, node)| std::cmp::Reverse(node.created.get()));
        let old = old.into_iter().take(MAX_NAMED_CLAIMS);
        (self.old_claims)
            .extend(old.map(|(name, _)| (name.clone(), preview.replaced.contains(name))));
        (self.replaces, self.at_risk) = (preview.replaced.len(), preview.at_risk);
    }

    /// Adds a change that was written with no gate watching. Errors since then are put down to it.
    pub fn add_written(&mut self, change: FieldChange, detail: &Detail, is_first: bool) {
        let Some(object) = detail.objects.get(&change.object) else {
            return;
        };
        for error in detail
            .errors
            .iter()
            .filter(|it| it.since.is_none() || it.since >= object.written)
        {
            self.baseline.errors.remove(&error.key);
        }
        self.baseline.unready.remove(&change.object);
        if change.launches && !object.pools.is_empty() {
            self.add_proof(&change.object, &object.pools, object.written, is_first);
        }
        self.changes.insert(change);
    }

    fn add_proof(
        &mut self,
        object: &ObjectId,
        pools: &BTreeSet<String>,
        written: Option<Timestamp>,
        is_first: bool,
    ) {
        let earlier = self
            .proofs
            .extract_if(.., |proof| proof.object == *object)
            .next();
        self.proofs.push(Proof {
            object: object.clone(),
            pools: pools.clone(),
            written,
            is_required: is_first || earlier.is_some_and(|proof| proof.is_required),
            is_optional: false,
        });
    }

    /// The pools whose nodes it is about.
    pub fn pools(&self) -> BTreeSet<String> {
        self.proofs
            .iter()
            .flat_map(|proof| &proof.pools)
            .cloned()
            .collect()
    }

    /// What passing it vouches for. With no `detail` an operator has skipped it, and vouches for all.
    pub fn tested(&self, release: &ReleaseKey, detail: Option<&Detail>) -> Tested {
        let is_proved = |object: &ObjectId| {
            let proof = self.proofs.iter().find(|proof| proof.object == *object);
            detail.is_none_or(|detail| proof.is_some_and(|proof| self.is_proved(proof, detail)))
        };
        let tested = |change: &FieldChange| FieldChange {
            launches: is_proved(&change.object),
            ..change.clone()
        };
        Tested {
            release: release.clone(),
            changes: self.changes.iter().map(tested).collect(),
        }
    }

    fn is_proved(&self, proof: &Proof, detail: &Detail) -> bool {
        self.new_claims(proof, detail)
            .any(|(_, node)| node.initialized && !node.is_dead)
    }

    fn new_claims<'a>(
        &'a self,
        proof: &'a Proof,
        detail: &'a Detail,
    ) -> impl Iterator<Item = (&'a String, &'a Node)> {
        let claims = detail.claims_in(&proof.pools);
        claims.filter(|(name, node)| self.came_after(proof, name, node))
    }

    fn came_after(&self, proof: &Proof, name: &str, node: &Node) -> bool {
        let is_since = proof.written.is_some() && node.created.get() >= proof.written;
        is_since && !node.drifted && !self.old_claims.contains_key(name)
    }
}
