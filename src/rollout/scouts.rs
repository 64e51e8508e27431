//! Which clusters must prove a revision alone, because no earlier wave has tried what it does to them.

use std::collections::{BTreeMap, BTreeSet};

use super::state::{Relaunch, Scouts};
use super::{Outline, Phase, Print, Run, Seq};

impl<'a> Run<'a> {
    pub(super) fn choose_scouts(&self, newest: &Outline, before: Option<&Outline>) -> Scouts {
        let Some(before) = before else {
            return Scouts::Anyone;
        };
        let changes = |name: &&String| {
            let print = newest.prints.get(*name);
            print != before.prints.get(*name) && print != Some(&Print::Observed)
        };
        let waves = self.world.rules.waves.iter();
        let changed =
            waves.map(|wave| BTreeSet::from_iter(wave.clusters.iter().filter(changes).cloned()));
        match changed.enumerate().find(|(_, names)| !names.is_empty()) {
            Some((1.., names)) => Scouts::OneOf(names),
            _ => Scouts::Nobody,
        }
    }

    /// With no revision before it, any object may have changed anywhere.
    pub(super) fn relaunches(
        &self,
        newest: &Outline,
        before: Option<&Outline>,
    ) -> BTreeMap<String, Relaunch> {
        let Some(before) = before else {
            let objects = newest.launches.values().flat_map(BTreeMap::keys);
            let objects = BTreeSet::from_iter(objects).into_iter();
            return objects
                .map(|it| (it.clone(), Relaunch::default()))
                .collect();
        };
        let waves = &self.world.rules.waves;
        // A commit can take the canary out of a change that it has yet to prove.
        let proved = waves
            .first()
            .and_then(|wave| self.state.waves.get(&wave.name)?.passed);
        let proved = proved.and_then(|seq| self.outline(seq)).unwrap_or(before);
        // After a failure, a canary that passes may only have been spared what failed.
        let distrusts_the_canary = self.state.halts.iter().any(|halt| halt.cluster.is_some());

        let mut first_to_try = BTreeMap::<&String, (usize, Relaunch)>::new();
        for (position, wave) in waves.iter().enumerate().skip(distrusts_the_canary.into()) {
            for name in &wave.clusters {
                for object in newest.relaunched(proved, name) {
                    let entry = first_to_try.entry(object);
                    let (wave, change) = entry.or_insert((position, Relaunch::default()));
                    let is_first = *wave == position && position > 0;
                    change.first.extend(is_first.then(|| name.clone()));
                }
            }
        }
        let objects = first_to_try.into_iter();
        objects
            .map(|(it, (_, change))| (it.clone(), change))
            .collect()
    }

    /// The clusters of a later wave of which one must pass before any other starts.
    pub(super) fn scouts(
        &mut self,
        position: usize,
        target: Seq,
        busy: &BTreeSet<&'a String>,
        waiting: &[&'a String],
    ) -> Option<BTreeSet<&'a String>> {
        let involved = || busy.iter().chain(waiting).copied();
        let stakes = busy.iter().map(|name| (*name, Some(self.on_trial(name))));
        let mut stakes = Vec::from_iter(stakes);
        stakes.extend(waiting.iter().map(|name| (*name, self.due(name, target))));
        let revisions = self.state.revisions.range(..=target);
        let mut groups = revisions.flat_map(|(seq, known)| {
            let of_revision = match &known.scouts {
                Scouts::Nobody => BTreeSet::new(),
                Scouts::OneOf(names) => involved().filter(|name| names.contains(*name)).collect(),
                Scouts::Anyone => involved().collect(),
            };
            let (run, stakes) = (&*self, &stakes);
            let untried = known.relaunches.iter();
            let untried = untried.filter(|(_, it)| it.proved.is_none_or(|seq| seq > target));
            let of_objects = untried.map(move |(object, Relaunch { first, .. })| {
                let is_open = run.is_behind_us(first, position);
                let can_try = |(name, objects): &&(&String, Option<BTreeSet<String>>)| {
                    (is_open || first.contains(*name))
                        && objects.as_ref().is_none_or(|it| it.contains(object))
                        && !run.has_passed(name, *seq)
                };
                let names = stakes.iter().filter(can_try);
                names.map(|(name, _)| *name).collect()
            });
            [of_revision].into_iter().chain(of_objects)
        });
        groups.find(|names| !names.is_empty())
    }

    /// The revisions up to this one need no other scout for what this cluster has proved.
    pub(super) fn vouch(&mut self, name: &str, seq: Seq, objects: &BTreeMap<String, Seq>) {
        let mut waves = self.world.rules.waves.iter();
        let Some(position) = waves.position(|wave| wave.clusters.contains(name)) else {
            return;
        };
        let mut revisions = std::mem::take(&mut self.state.revisions);
        for (_, known) in revisions.range_mut(..=seq) {
            for (object, Relaunch { first, proved }) in &mut known.relaunches {
                let counts = |_: &&Seq| first.contains(name) || self.is_behind_us(first, position);
                let here = objects.get(object).filter(counts);
                *proved = proved.iter().chain(here).min().copied();
            }
            if !matches!(&known.scouts, Scouts::OneOf(names) if !names.contains(name)) {
                known.scouts = Scouts::Nobody;
            }
        }
        self.state.revisions = revisions;
    }

    /// The objects at stake at a cluster's present gate.
    fn on_trial(&self, name: &str) -> BTreeSet<String> {
        let trial = self.state.clusters.get(name).map(|it| &it.trial);
        let trial = trial.into_iter().flatten();
        trial.flat_map(|it| it.at_stake().into_keys()).collect()
    }

    /// Those that the target would have it prove. `None` until it has said.
    fn due(&mut self, name: &str, target: Seq) -> Option<BTreeSet<String>> {
        match self.preview(name, target) {
            Ok(preview) => Some(preview.to_prove.keys().cloned().collect()),
            Err((Phase::Unreachable, _)) => Some(BTreeSet::new()),
            Err(_) => None,
        }
    }

    /// Whether the clusters that were to be first have had their turn, before this wave.
    fn is_behind_us(&self, first: &BTreeSet<String>, position: usize) -> bool {
        let mut waves = self.world.rules.waves.iter().skip(position);
        waves.all(|wave| wave.clusters.is_disjoint(first))
    }

    fn has_passed(&self, name: &str, seq: Seq) -> bool {
        let member = self.state.clusters.get(name);
        member.is_some_and(|member| member.good >= Some(seq) && member.unproved.is_empty())
    }
}
