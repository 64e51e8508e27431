//! One cluster's time at the gate: everything since the last revision that it passed.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Seq;
use super::look::{Detail, Error, Mark, Node, Preview, Touch};

/// Each keeps a rendered revision in memory.
const MAX_STEPS: usize = 16;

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
    /// In the first wave, a pool with no node is not excused its proof.
    pub is_canary: bool,
    /// Nor is it in a later one, for the objects that this cluster is the scout of.
    pub duties: BTreeSet<String>,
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
    /// The objects whose change a node here has proved, each with the revision that changed it.
    pub tried: BTreeMap<String, Seq>,
    /// Those of `to_prove` that need no node unless a cluster that could not be read lacks them.
    pub doubts: BTreeSet<String>,
    /// Since when it has lacked only the proof of pools that have no node.
    pub bare_since: Option<Timestamp>,
    /// When one of the awaited claims last went.
    pub last_gone: Option<Timestamp>,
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
    /// The revision that last changed the object, or zero for a change that was found.
    pub seq: Seq,
    /// If not, the next revision can take the change back with no node the wiser.
    pub is_written: bool,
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
        let is_old = |error: &Error| mark.follows(error.since);
        (self.before.errors).retain(|key| detail.errors.get(key).is_none_or(is_old));
        self.before.unready.remove(object);
        self.changed.insert(object.into());

        let claims = || detail.claims_in(&mark.pools);
        for (name, _) in claims() {
            self.before.drifted.remove(name);
        }
        if needs_a_node(mark, detail, may_launch) {
            let old = claims().filter(|(_, node)| node.drifted || mark.follows(node.created));
            let proof = Proof {
                pools: mark.pools.clone(),
                old: old.map(|(name, _)| name.clone()).collect(),
                seq: 0,
                is_written: true,
            };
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

        // Of what was never written, only the new forecast counts.
        self.to_prove.retain(|_, proof| proof.is_written);
        (self.awaited).retain(|name, marked| *marked || !detail.unwritten.doomed.contains(name));
        for touch in preview.touches.iter().filter(|touch| touch.launches) {
            self.tried.remove(&touch.object);
            self.doubts.remove(&touch.object);
            if let Some(proof) = self.to_prove.get_mut(&touch.object) {
                proof.seq = seq;
            }
        }
        self.bare_since = None;
        for (object, pools) in &preview.to_prove {
            let old: BTreeSet<_> = detail
                .claims_in(pools)
                .map(|(name, _)| name.clone())
                .collect();
            // The new forecast replaces the old one, of which a revert may have spared some.
            self.awaited
                .retain(|name, marked| *marked || !old.contains(name));
            let proof = self.to_prove.entry(object.clone()).or_default();
            (proof.pools, proof.old, proof.seq) = (pools.clone(), old, seq);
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
        if self.steps.len() >= MAX_STEPS {
            let dropped = self.steps.pop().into_iter();
            step.touches
                .extend(dropped.flat_map(|dropped| dropped.touches));
            step.touches.dedup();
        }
        self.steps.push(step);
    }

    /// An operator vouches for all that no node has proved.
    pub fn waive(&mut self) {
        let proofs = std::mem::take(&mut self.to_prove).into_iter();
        (self.tried).extend(proofs.map(|(object, proof)| (object, proof.seq)));
    }

    pub fn revisions(&self) -> impl Iterator<Item = Seq> {
        self.steps.iter().map(|step| step.seq)
    }

    /// What it counts for against the fleet's cap.
    pub fn load(&self) -> usize {
        self.awaited.len() + self.possible
    }
}

/// Whether a change that was found in place has to be proved by a new node.
pub fn needs_a_node(mark: &Mark, detail: &Detail, may_launch: bool) -> bool {
    let nodes = || detail.claims_in(&mark.pools).map(|(_, node)| node);
    let is_sound = |node: &Node| node.registered && !node.drifted;
    // Old nodes that stay unmarked show that a pool's change was not about launching. Of a class
    // they show nothing, since Karpenter can take minutes to look its images up.
    let has_spared = nodes().any(|node| is_sound(node) && mark.follows(node.created));
    let is_harmless = match may_launch {
        true => has_spared && !mark.is_class,
        false => has_spared || nodes().all(is_sound),
    };
    !mark.pools.is_empty() && !is_harmless
}
