//! A change that no cluster has passed yet goes to one cluster of the wave first: its scout.

use std::collections::BTreeMap;

use super::observation::{FieldChange, Preview};
use super::{History, Release, ReleaseKey, Step};
use crate::model::karpenter::{FieldPath, ObjectId};

type Field = (ObjectId, Option<FieldPath>);

/// What has been tested of one wave's release, and what is being.
#[derive(Default)]
pub struct Scouts {
    /// By field, the releases at which a gate passed it, and whether a new node proved it.
    tested: BTreeMap<Field, BTreeMap<ReleaseKey, bool>>,
    /// By field, a cluster of the wave that has it at its gate.
    under_test: BTreeMap<Field, String>,
}

fn field(change: &FieldChange) -> Field {
    (change.object.clone(), change.path.clone())
}

impl Scouts {
    pub fn of(step: &Step<'_>, position: usize, target: &Release) -> Self {
        let mut scouts = Self::default();
        for (place, wave) in step.world.rules.waves[..=position].iter().enumerate() {
            for (name, record) in wave
                .clusters
                .iter()
                .filter_map(|name| Some((name, step.record(name)?)))
            {
                let good = record
                    .last_good()
                    .filter(|it| target.digest(name) == Some(&it.digest));
                if let Some(tested) = good.and_then(|it| it.tested.as_ref()) {
                    for change in &tested.changes {
                        let releases = scouts.tested.entry(field(change)).or_default();
                        *releases.entry(tested.release.clone()).or_default() |= change.launches;
                    }
                }
                if let Some(gate) = record.state.gate().filter(|_| place == position) {
                    scouts.send(name, &gate.changes);
                }
            }
        }
        scouts
    }

    pub fn send<'c>(&mut self, name: &str, changes: impl IntoIterator<Item = &'c FieldChange>) {
        for change in changes {
            self.under_test
                .entry(field(change))
                .or_insert_with(|| name.into());
        }
    }

    /// A test counts if the release that it was of gives this cluster the same value as the target.
    pub fn untested<'p>(
        &self,
        name: &str,
        preview: &'p Preview,
        target: &Release,
        history: &History,
    ) -> Vec<&'p FieldChange> {
        let is_tested = |change: &FieldChange| {
            let needs_node = change.launches && preview.to_prove.contains_key(&change.object);
            let value = |release: &Release| Some(change.value_in(release.desired_for(name)?));
            let is_same = |key: &ReleaseKey| {
                *key == target.key
                    || history
                        .get(key)
                        .is_some_and(|it| value(it) == value(target))
            };
            let mut tests = self.tested.get(&field(change)).into_iter().flatten();
            tests.any(|(key, by_node)| (*by_node || !needs_node) && is_same(key))
        };
        preview
            .changes
            .iter()
            .filter(|change| !is_tested(change))
            .collect()
    }

    /// Another cluster that is testing one of these.
    pub fn ahead_of(&self, name: &str, untested: &[&FieldChange]) -> Option<&String> {
        let mut testers = untested
            .iter()
            .filter_map(|change| self.under_test.get(&field(change)));
        testers.find(|tester| *tester != name)
    }
}
