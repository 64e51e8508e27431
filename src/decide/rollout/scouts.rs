//! Which clusters must go ahead of their wave, because no earlier one has tried what they get.

use std::collections::{BTreeMap, BTreeSet};

use super::gate::Wait;
use super::novelty::{Novelty, Place};
use super::trial::Trial;
use super::{Outline, Phase, Run, Seq};
use crate::model::humanize::list;

/// What is untried in one wave.
#[derive(Default)]
pub struct Scouting<'a> {
    /// By object, or `None` for a revision as a whole. Each needs one scout.
    groups: BTreeMap<Option<String>, Group<'a>>,
    /// The choice waits for every plan, so that it does not depend on who is quick.
    is_planning: bool,
}

#[derive(Default)]
struct Group<'a> {
    waiting: BTreeSet<&'a String>,
    /// Those of them that have nodes to prove it on.
    able: BTreeSet<&'a String>,
    /// The clusters that have it at their gates.
    ahead: BTreeSet<&'a String>,
}

impl<'a> Scouting<'a> {
    pub fn lets_start(&self, name: &String) -> Result<(), Wait> {
        let groups = || self.groups.values().filter(|it| it.waiting.contains(name));
        // Two that are each the better scout for something must not wait for each other.
        let is_needed = groups().any(|group| group.able.contains(name));
        let in_front = groups().find_map(|group| {
            let ahead = Vec::from_iter(group.ahead.iter().filter(|other| **other != name));
            let better = (!is_needed).then(|| Vec::from_iter(&group.able));
            [ahead].into_iter().chain(better).find(|it| !it.is_empty())
        });
        match in_front {
            Some(who) => Err((Phase::Queued, format!("{} must pass first", list(who, 2)))),
            None if self.is_planning && groups().next().is_some() => {
                Err((Phase::Planning, "choosing a cluster to go first".into()))
            }
            None => Ok(()),
        }
    }

    /// Notes that a cluster starts, and gives the objects that its nodes are to prove for the wave.
    pub fn send(&mut self, name: &'a String) -> BTreeSet<String> {
        let mut duties = BTreeSet::new();
        for (object, group) in &mut self.groups {
            if group.waiting.contains(name) {
                group.ahead.insert(name);
                let is_best = group.able.is_empty() || group.able.contains(name);
                duties.extend(object.clone().filter(|_| is_best));
            }
        }
        duties
    }
}

impl<'a> Run<'a> {
    pub(super) fn novelty_of(&self, newest: &Outline, last: Option<Seq>) -> Novelty {
        let waves = &self.world.rules.waves;
        let passed = waves
            .first()
            .and_then(|it| self.state.waves.get(&it.name)?.passed);
        let [before, proved] = [last, passed].map(|seq| self.outline(seq?));
        Novelty {
            doubts_the_canary: self.state.halts.iter().any(|halt| halt.cluster.is_some()),
            ..before.map_or_else(Novelty::unknown, |before| {
                Novelty::of(newest, before, proved.unwrap_or(before), waves)
            })
        }
    }

    pub(super) fn scouting(
        &mut self,
        position: usize,
        target: Seq,
        waiting: &[&'a String],
    ) -> Scouting<'a> {
        let mut scouting = Scouting::default();
        for name in &self.world.rules.waves[position].clusters {
            let Some(member) = self.state.clusters.get(name) else {
                continue;
            };
            if let Some((trial, assigned)) = member.trial.as_ref().zip(member.assigned) {
                let on_node =
                    |it: &String| trial.tried.contains_key(it) || trial.to_prove.contains_key(it);
                let objects = trial.changed.iter().map(|it| (it, on_node(it)));
                for what in self.untried(name, position, assigned, target, objects) {
                    scouting.groups.entry(what).or_default().ahead.insert(name);
                }
            }
        }
        for name in waiting {
            let (preview, detail) = match (self.preview(name, target), self.detail(name)) {
                (Ok(preview), Ok(detail)) => (preview, detail),
                (Err((Phase::Unreachable, _)), _) => continue,
                _ => {
                    scouting.is_planning = true;
                    continue;
                }
            };
            let objects = preview.touches.iter().map(|touch| &touch.object);
            let objects = objects.map(|it| (it, preview.to_prove.contains_key(it)));
            for what in self.untried(name, position, target, target, objects) {
                let pools = what.as_ref().and_then(|it| preview.to_prove.get(it));
                let is_able = pools.is_some_and(|it| detail.claims_in(it).next().is_some());
                let group = scouting.groups.entry(what).or_default();
                group.waiting.insert(name);
                group.able.extend(is_able.then_some(name));
            }
        }
        scouting
    }

    /// The groups that a cluster is in for the revisions up to `last`. Each object comes with
    /// whether a node is to prove it.
    fn untried<'o>(
        &self,
        name: &str,
        position: usize,
        last: Seq,
        target: Seq,
        objects: impl Iterator<Item = (&'o String, bool)>,
    ) -> Vec<Option<String>> {
        let member = self.state.clusters.get(name);
        let passed = member.and_then(|it| it.good.filter(|_| it.unproved.is_empty()));
        let revisions = self.state.revisions.range(..=last);
        let revisions = revisions.filter(|(seq, _)| Some(**seq) > passed);
        let news = || revisions.clone().map(|(_, known)| &known.novelty);
        let waves = &self.world.rules.waves[position..];
        let place = Place { name, waves };
        let objects = objects.filter(|(object, on_node)| {
            news().any(|novelty| novelty.has_untried(object, place, target, *on_node))
        });
        let whole = news().any(|novelty| novelty.is_new_at(place, target));
        let objects = objects.map(|(object, _)| Some(object.clone()));
        objects.chain(whole.then_some(None)).collect()
    }

    /// The revisions up to this one need no other scout for what this cluster has tried.
    pub(super) fn vouch(&mut self, name: &str, seq: Seq, trial: &Trial) {
        let all = &self.world.rules.waves;
        let Some(position) = all.iter().position(|wave| wave.clusters.contains(name)) else {
            return;
        };
        let waves = &all[position..];
        for (_, known) in self.state.revisions.range_mut(..=seq) {
            if position > 0 || !known.novelty.doubts_the_canary {
                known.novelty.credit(Place { name, waves }, seq, trial);
            }
        }
    }
}
