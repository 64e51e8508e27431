//! One cluster's time at the gate: everything since the last revision that it passed.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Seq;
use super::look::{Detail, Mark, Preview, Touch};

/// Each keeps a rendered revision in memory.
const MOST_STEPS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Trial {
    /// The revisions that can still pass, oldest first. The last is the assigned one.
    pub steps: Vec<Step>,
    /// When it opened, or last passed a revision.
    pub since: Timestamp,
    pub last_start: Timestamp,
    /// For a change that was found in place: when its soak began, if it needs nothing else.
    pub quiet_since: Option<Timestamp>,
    /// No other cluster has proved the change, so this one needs a node to prove it on.
    pub is_canary: bool,
    /// Whether we know that it tries the assigned revision's own change.
    pub is_proof: bool,
    /// Whether we have given the cluster a revision in it.
    pub has_started: bool,
    pub failed: bool,
    pub before: Before,
    /// The errors of an earlier failure. They fail nothing at first, but must clear.
    pub lingering: BTreeSet<String>,
    pub changed: BTreeSet<String>,
    /// The claims that must go, and whether Karpenter has marked each.
    pub awaited: BTreeMap<String, bool>,
    pub replaced: usize,
    /// Nodes that may be marked yet. They count against the fleet's cap until the launch is proved.
    pub possible: usize,
    pub to_prove: BTreeMap<String, Proof>,
    /// Drifted claims that serve as proof if they stop being so, which shows a revert.
    pub witnesses: BTreeSet<String>,
    pub upgrade: Option<String>,
}

/// What was wrong already, and so does not block.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Before {
    pub errors: BTreeSet<String>,
    pub unready: BTreeSet<String>,
    pub drifted: BTreeSet<String>,
    pub versions: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    pub seq: Seq,
    pub touches: Vec<Touch>,
    /// When all but the soak was done.
    pub proved: Option<Timestamp>,
    /// A later revision has changed one of its fields again, perhaps to mend it.
    pub overwritten: bool,
}

/// A claim of one of these pools must register that is not one of the old ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Proof {
    pub pools: BTreeSet<String>,
    pub old: BTreeSet<String>,
}

impl Trial {
    /// On a cluster as it is before any write.
    pub fn open(detail: &Detail, now: Timestamp) -> Self {
        let drifted = detail.claims.iter().filter(|(_, node)| node.drifted);
        Self {
            since: now,
            last_start: now,
            before: Before {
                errors: detail.errors.keys().cloned().collect(),
                unready: detail.unready.keys().cloned().collect(),
                drifted: drifted.map(|(name, _)| name.clone()).collect(),
                versions: detail.versions.clone(),
            },
            ..Self::default()
        }
    }

    /// Takes on a change that was written with no gate of ours watching. Whatever has gone wrong
    /// since is put down to it. `may_launch` is false only where it is known to leave launching alone.
    pub fn suspect(&mut self, object: &str, mark: &Mark, detail: &Detail, may_launch: bool) {
        let is_earlier =
            |time: Option<Timestamp>| time.zip(mark.written).is_some_and(|(a, b)| a < b);
        let errors = &mut self.before.errors;
        errors.retain(|key| {
            detail
                .errors
                .get(key)
                .is_none_or(|error| is_earlier(error.since))
        });
        self.before.unready.remove(object);
        self.changed.insert(object.into());

        let claims = || detail.claims_in(&mark.pools);
        for (name, _) in claims() {
            self.before.drifted.remove(name);
        }
        let old = claims().filter(|(_, node)| node.drifted || is_earlier(node.created));
        let proof = Proof {
            pools: mark.pools.clone(),
            old: old.map(|(name, _)| name.clone()).collect(),
        };
        // Old nodes that stay unmarked show that a pool's change was not about launching. Of a
        // class they show nothing, since Karpenter can take minutes to look its images up.
        let is_spared = |name: &String| {
            let node = detail.claims.get(name);
            node.is_some_and(|node| node.registered && !node.drifted)
        };
        let is_harmless = proof.old.iter().any(is_spared) && !(mark.is_class && may_launch);
        if !mark.pools.is_empty() && !is_harmless {
            self.to_prove.insert(object.into(), proof);
        }
    }

    /// Adds a revision that changes the cluster. `is_sound` says that the ones before it lack only
    /// their nodes: otherwise this one may be what mends them, and they must not pass on its merit.
    pub fn add(&mut self, seq: Seq, preview: &Preview, detail: &Detail, is_sound: bool) {
        let launches = preview.touches.iter().any(|touch| touch.launches);
        let mut lost = false;
        let mut overwritten = false;
        self.steps.retain_mut(|step| {
            for touch in &preview.touches {
                let overlaps = step.touches.iter().any(|own| own.overlaps(touch));
                overwritten |= overlaps;
                lost |= overlaps && (touch.launches || touch.path.is_empty());
            }
            step.overwritten |= overwritten;
            !lost && (step.proved.is_some() || (is_sound && !launches))
        });
        self.push(Step {
            seq,
            touches: preview.touches.clone(),
            ..Step::default()
        });

        for (object, pools) in &preview.to_prove {
            let old: BTreeSet<_> = detail
                .claims_in(pools)
                .map(|(name, _)| name.clone())
                .collect();
            // The new forecast replaces the old one, of which a revert may have spared some.
            self.awaited
                .retain(|name, marked| *marked || !old.contains(name));
            let pools = pools.clone();
            self.to_prove.insert(object.clone(), Proof { pools, old });
        }
        self.foresee(preview, detail);
        self.changed
            .extend(preview.touches.iter().map(|touch| touch.object.clone()));
    }

    /// Takes in the forecast of what is yet to be written. Until it is, every node that launches is
    /// one more to replace, and no proof.
    pub fn foresee(&mut self, unwritten: &Preview, detail: &Detail) {
        for (object, pools) in &unwritten.to_prove {
            if let Some(proof) = self.to_prove.get_mut(object) {
                proof.old =
                    BTreeSet::from_iter(detail.claims_in(pools).map(|(name, _)| name.clone()));
            }
        }
        for name in &unwritten.doomed {
            self.awaited.entry(name.clone()).or_default();
        }
        let possible = unwritten.nodes.saturating_sub(unwritten.doomed.len());
        self.possible = self.possible.max(possible);
    }

    /// Adds a revision that wants the same of the cluster as the last one.
    pub fn add_unchanged(&mut self, seq: Seq) {
        let last = self.steps.last().cloned().unwrap_or_default();
        self.push(Step {
            seq,
            touches: Vec::new(),
            ..last
        });
    }

    /// When there are too many, the oldest stay, since they are the nearest to passing.
    fn push(&mut self, mut step: Step) {
        if self.steps.len() >= MOST_STEPS {
            let dropped = self.steps.pop().into_iter();
            step.touches
                .extend(dropped.flat_map(|dropped| dropped.touches));
            step.touches.dedup();
        }
        self.steps.push(step);
    }

    pub fn revisions(&self) -> impl Iterator<Item = Seq> {
        self.steps.iter().map(|step| step.seq)
    }

    /// What it counts for against the fleet's cap.
    pub fn load(&self) -> usize {
        self.awaited.len() + self.possible
    }
}
