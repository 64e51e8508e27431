//! What a revision does that no cluster has tried yet.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::rules::Wave;
use super::trial::Trial;
use super::{Outline, Print, Seq};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Novelty {
    /// The revision as a whole, unless it changes the first wave.
    pub whole: Option<Change>,
    pub objects: BTreeMap<String, Change>,
    /// We never saw the revision before it, so it may change any object anywhere.
    pub is_unknown: bool,
    /// After a failure, a canary that passes may only have been spared what failed.
    pub doubts_the_canary: bool,
}

/// A later revision may mend a change, so what is shown at one counts only from that one on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    /// The clusters of the first wave that has it, unless that is the first of all.
    first: BTreeSet<String>,
    /// The earliest revision at which it has passed a gate.
    passed: Option<Seq>,
    /// The earliest at which a new node has proved it.
    proved: Option<Seq>,
}

/// A cluster, and the waves from its own on.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub name: &'a str,
    pub waves: &'a [Wave],
}

impl Novelty {
    pub fn unknown() -> Self {
        Self {
            whole: Some(Change::default()),
            is_unknown: true,
            ..Self::default()
        }
    }

    /// `proved` is what the first wave has passed. Objects are compared with that, since a commit
    /// can take the canary out of a change that it has yet to prove.
    pub fn of(newest: &Outline, before: &Outline, proved: &Outline, waves: &[Wave]) -> Self {
        let mut first_to_get = BTreeMap::<Option<&String>, (usize, Change)>::new();
        for (position, wave) in waves.iter().enumerate() {
            for name in &wave.clusters {
                let print = newest.prints.get(name);
                if print == Some(&Print::Observed) {
                    continue;
                }
                let whole = (print != before.prints.get(name)).then_some(None);
                let objects = newest.changed(proved, name).into_iter().map(Some);
                for what in objects.chain(whole) {
                    let entry = first_to_get.entry(what);
                    let (wave, change) = entry.or_insert((position, Change::default()));
                    let is_first = *wave == position && position > 0;
                    change.first.extend(is_first.then(|| name.clone()));
                }
            }
        }
        let mut novelty = Self::default();
        for (what, (position, change)) in first_to_get {
            match what {
                Some(object) => drop(novelty.objects.insert(object.clone(), change)),
                None => novelty.whole = (position > 0).then_some(change),
            }
        }
        novelty
    }

    /// Whether this cluster would be the first to get the revision at all.
    pub fn is_new_at(&self, place: Place<'_>, target: Seq) -> bool {
        (self.whole.iter()).any(|change| change.is_untried(place, target, false))
    }

    /// Whether it would be the first to get the change to this object, or to run a node with it.
    pub fn has_untried(&self, object: &str, place: Place<'_>, target: Seq, on_node: bool) -> bool {
        let change = self.objects.get(object);
        change.map_or(self.is_unknown, |it| it.is_untried(place, target, on_node))
    }

    /// Takes note of a trial in which a cluster has passed `seq`.
    pub fn credit(&mut self, place: Place<'_>, seq: Seq, trial: &Trial) {
        let earliest = |known: Option<Seq>, seq: Option<Seq>| known.into_iter().chain(seq).min();
        if let Some(whole) = self.whole.as_mut().filter(|it| it.reaches(place)) {
            whole.passed = earliest(whole.passed, Some(seq));
        }
        for object in &trial.changed {
            if self.is_unknown {
                self.objects.entry(object.clone()).or_default();
            }
            if let Some(change) = self.objects.get_mut(object).filter(|it| it.reaches(place)) {
                change.passed = earliest(change.passed, Some(seq));
                change.proved = earliest(change.proved, trial.tried.get(object).copied());
            }
        }
    }
}

impl Change {
    fn is_untried(&self, place: Place<'_>, target: Seq, on_node: bool) -> bool {
        let shown = if on_node { self.proved } else { self.passed };
        shown.is_none_or(|seq| seq > target) && self.reaches(place)
    }

    /// Whether the cluster is one of the first, or comes after them.
    fn reaches(&self, place: Place<'_>) -> bool {
        let mut waves = place.waves.iter();
        self.first.contains(place.name) || waves.all(|it| it.clusters.is_disjoint(&self.first))
    }
}
