//! Brings the state in line with the fleet: its newest revision, its clusters and its waves.

use std::collections::BTreeSet;

use super::state::{Footing, Freeze, Known, Member};
use super::{Print, Run, Seq, Sight};

/// Those that nothing refers to only tell a stale write from a new one.
const MAX_REVISIONS: usize = 200;

impl Run<'_> {
    pub(super) fn take_in(&mut self) {
        let rules = self.world.rules;
        let names: BTreeSet<_> = rules.clusters().collect();
        self.state.clusters.retain(|name, _| names.contains(name));
        let is_member = |name: &String| names.contains(name);
        (self.state.halts).retain(|halt| halt.cluster.iter().all(is_member));
        let waves = &mut self.state.waves;
        waves.retain(|name, _| rules.waves.iter().any(|wave| wave.name == *name));
        self.drop_what_is_lost();
        self.add_newest();
        for name in names {
            self.follow_orders(name);
        }
    }

    /// A revision can be lost with the hub's clone. Its clusters are then found anew.
    fn drop_what_is_lost(&mut self) {
        let is_lost = |known: &Known| matches!(self.world.outlines.get(&known.key), Some(None));
        let revisions = self.state.revisions.iter();
        let lost: BTreeSet<_> = revisions
            .filter(|(_, known)| is_lost(known))
            .map(|(seq, _)| *seq)
            .collect();
        let forget = |seq: &mut Option<Seq>| *seq = seq.filter(|seq| !lost.contains(seq));
        forget(&mut self.state.previous);
        for wave in self.state.waves.values_mut() {
            [&mut wave.target, &mut wave.passed]
                .into_iter()
                .for_each(forget);
        }
        for member in self.state.clusters.values_mut() {
            [&mut member.good, &mut member.found, &mut member.returning]
                .into_iter()
                .for_each(forget);
            member.cleared.retain(|seq| !lost.contains(seq));
            if member.assigned.is_some_and(|seq| lost.contains(&seq)) {
                *member = Member {
                    epoch: member.epoch + 1,
                    freeze: member.freeze.take(),
                    ..Member::default()
                };
            }
            if let Some(trial) = &mut member.trial {
                trial.steps.retain(|step| !lost.contains(&step.seq));
            }
        }
    }

    fn add_newest(&mut self) {
        let (key, last) = (self.world.newest, self.state.revisions.last_key_value());
        let last = last.filter(|(seq, _)| **seq > 0);
        let Some(Some(outline)) = self.world.outlines.get(key) else {
            return;
        };
        if last.is_some_and(|(_, known)| known.key == *key) {
            return;
        }
        let last = last.map(|(seq, _)| *seq);
        let known = Known {
            key: key.clone(),
            revision: outline.revision.clone(),
            novelty: self.novelty_of(outline, last),
        };
        self.state.revisions.insert(last.unwrap_or(0) + 1, known);
    }

    /// Keeps an operator's orders only as long as they mean something.
    fn follow_orders(&mut self, name: &str) {
        let (newest, gated) = (self.state.newest(), self.world.rules.gated);
        let is_observed = self.print(newest, name) == Some(&Print::Observed);
        let sight = self.world.sights.get(name);
        let member = self.member(name);
        if is_observed || !gated {
            member.footing = Footing::Known;
        }
        // Whoever says "stop writing" is obeyed at once, whatever the wave.
        if let Some(newest) = newest.filter(|_| is_observed && member.assigned != newest) {
            member.assign(newest);
            (member.good, member.trial, member.returning) = (Some(newest), None, None);
        }
        let Some(Sight::Seen(look)) = sight else {
            return;
        };
        if look.epoch == member.epoch {
            // One that is used up must not cover the same hand edit next week.
            (member.consents)
                .retain(|consent| look.held.iter().any(|held| held.is_met_by(consent)));
        }
        member.freeze = match (member.freeze.take(), &look.frozen) {
            (Some(Freeze::Off), None) => None,
            (None, Some(act)) => Some(Freeze::On(act.clone())),
            (order, _) => order,
        };
    }

    pub(super) fn forget_the_past(&mut self) {
        let waves = self.world.rules.waves.iter();
        let passed = |name: &String| self.state.waves.get(name).and_then(|wave| wave.passed);
        let passed: Vec<_> = waves.clone().map(|wave| passed(&wave.name)).collect();
        let settled = passed.last().copied().flatten();
        for (wave, passed) in waves.zip(passed) {
            for name in &wave.clusters {
                let member = self.member(name);
                member.cleared.retain(|seq| Some(*seq) >= passed);
                // A cluster that runs far ahead of a stuck one would keep every revision alive.
                while member.cleared.len() > 16 {
                    let second = member.cleared.iter().nth_back(1).copied();
                    member.cleared.retain(|seq| Some(*seq) != second);
                }
                member.found = member.found.filter(|_| settled.is_none());
            }
        }
        let used = self.state.in_use();
        let recent = self
            .state
            .revisions
            .keys()
            .rev()
            .nth(MAX_REVISIONS)
            .copied();
        let is_recent = |seq: Seq| seq > 0 && Some(seq) > settled.max(recent);
        (self.state.revisions).retain(|seq, _| used.contains(seq) || is_recent(*seq));
    }
}
