//! Which clusters must prove a revision alone, because no earlier wave tries what it does to them.

use std::collections::{BTreeMap, BTreeSet};

use super::state::Scouts;
use super::{Outline, Print, Run, Seq};

impl Run<'_> {
    pub(super) fn choose_scouts(&self, newest: &Outline, last: Option<Seq>) -> Scouts {
        let Some(before) = last.and_then(|last| self.outline(last)) else {
            return Scouts::Anyone;
        };
        let waves = &self.world.rules.waves;
        // A commit can take the canary out of a change that it has yet to prove.
        let proved = waves
            .first()
            .and_then(|wave| self.state.waves.get(&wave.name)?.passed);
        let proved = proved.and_then(|seq| self.outline(seq));
        // After a failure, a canary that passes may only have been spared what failed.
        let trusts_the_canary = self.state.halts.iter().all(|halt| halt.cluster.is_none());

        // By the object whose launching changes, or `None` for any change at all.
        let mut first_to_try = BTreeMap::<_, (usize, BTreeSet<&String>)>::new();
        for (position, wave) in waves.iter().enumerate() {
            for name in &wave.clusters {
                let print = newest.prints.get(name);
                let changes = print != before.prints.get(name) && print != Some(&Print::Observed);
                let relaunched = newest.relaunched(proved.unwrap_or(before), name);
                let relaunched = relaunched.filter(|_| position > 0 || trusts_the_canary);
                for change in relaunched.map(Some).chain(changes.then_some(None)) {
                    let (first, names) =
                        first_to_try.entry(change).or_insert((position, [].into()));
                    names.extend((*first == position).then_some(name));
                }
            }
        }
        let later = first_to_try
            .into_values()
            .filter(|(position, _)| *position > 0);
        let names: BTreeSet<_> = later.flat_map(|(_, names)| names).cloned().collect();
        if names.is_empty() {
            Scouts::Nobody
        } else {
            Scouts::OneOf(names)
        }
    }

    /// The revisions up to this one need no other scout in this cluster's wave.
    pub(super) fn vouch(&mut self, name: &str, seq: Seq) {
        let wave = self.world.rules.wave_of(name);
        for (_, known) in self.state.revisions.range_mut(..=seq) {
            match &mut known.scouts {
                Scouts::OneOf(names) if names.contains(name) => {
                    names.retain(|other| wave.is_some_and(|wave| !wave.clusters.contains(other)));
                }
                Scouts::Anyone => known.scouts = Scouts::Nobody,
                _ => {}
            }
        }
    }
}
