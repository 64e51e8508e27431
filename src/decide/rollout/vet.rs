//! What a cluster was found to run may never have passed a gate. Each change that other clusters
//! may have yet to get goes through one now.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use jiff::Timestamp;

use super::backlog::{Backlog, Laggard};
use super::look::{Detail, Mark};
use super::state::Footing;
use super::trial::{Step, Trial, needs_a_node};
use super::{Phase, Run, Sight};
use crate::model::snapshot::as_of;

impl<'a> Run<'a> {
    pub(super) fn vet(&mut self) {
        let mut unvetted = Vec::new();
        for (position, wave) in self.world.rules.waves.iter().enumerate() {
            for name in &wave.clusters {
                if self.member(name).footing == Footing::Unvetted {
                    self.ask(name, self.world.newest);
                    let detail = self.detail_or_say(name);
                    unvetted.extend(detail.map(|detail| (name, position, detail)));
                }
                self.settle_doubts(name, position);
            }
        }
        let first = unvetted.first().map(|(_, position, _)| *position);
        if let Some(backlog) = first.and_then(|first| self.backlog(first)) {
            for (name, position, detail) in unvetted {
                self.admit(name, position, detail, &backlog);
            }
        }
    }

    /// Whether a cluster that answers has yet to show how it fares with what it was found on.
    pub(super) fn awaits_a_verdict(&self) -> bool {
        self.state.clusters.iter().any(|(name, member)| {
            let phase = self.detail(name).err().map(|(phase, _)| phase);
            let is_found = member.trial.as_ref().is_some_and(|it| !it.has_started);
            phase != Some(Phase::Unreachable)
                && (member.footing == Footing::Unvetted || (is_found && phase.is_some()))
        })
    }

    /// Lets a cluster into the rollout: at rest, or at its gate. `None` while Git is being asked.
    fn admit(
        &mut self,
        name: &str,
        position: usize,
        detail: &Detail,
        backlog: &Backlog<'_>,
    ) -> Option<()> {
        let assigned = self.member(name).assigned;
        let suspects = self.suspects(name, position, detail, backlog);
        let retired = self.retired(name, position, detail, backlog);
        let mut trial = Trial::open(detail, self.world.now);
        for (object, mark) in &suspects {
            let may_launch = self.is_overtaken(name) || backlog.launching.contains(object);
            let is_unknown = backlog.last_silent.is_some();
            trial.suspect(object, mark, detail, may_launch || is_unknown);
            if trial.to_prove.contains_key(*object) && !needs_a_node(mark, detail, may_launch) {
                trial.doubts.insert(String::clone(object));
            }
        }
        trial.changed.extend(retired.iter().cloned());
        self.blame(&mut trial, position, detail, backlog)?;
        trial.is_canary = position == 0;
        trial.is_proof = (suspects.iter()).any(|(_, mark)| self.is_new(mark, position, backlog));
        // A pool that has gone cannot say when.
        if self.world.rules.trusts_the_past && retired.is_empty() {
            trial.quiet_since = last_event(detail, &suspects);
        }
        let member = self.member(name);
        // From here on it is written to, so an earlier look says nothing of its delivery.
        (member.footing, member.epoch) = (Footing::Known, member.epoch + 1);
        member.unproved.clone_from(&trial.changed);
        match (assigned, trial.changed.is_empty()) {
            (Some(seq), true) => member.pass(seq),
            (None, true) => {}
            (_, false) => {
                trial.steps.extend(assigned.map(|seq| Step {
                    seq,
                    ..Step::default()
                }));
                member.trial = Some(trial);
            }
        }
        Some(())
    }

    /// The objects whose last change may have passed no gate.
    fn suspects<'d>(
        &self,
        name: &str,
        position: usize,
        detail: &'d Detail,
        backlog: &Backlog<'_>,
    ) -> Vec<(&'d String, &'d Mark)> {
        let is_blind = self.is_overtaken(name) || backlog.last_silent > Some(position);
        let leads = position + 1 < self.world.rules.waves.len();
        let is_in_doubt = |mark: &Mark| {
            let is_rolling = || detail.claims_in(&mark.pools).any(|(_, node)| node.drifted);
            let may_be = (is_blind || is_rolling()) && !backlog.shows_passed(mark, position);
            leads && (may_be || mark.is_retiring)
        };
        // On an earlier revision than the newest, it is ahead only of those who lack some of that.
        let found = self.state.clusters.get(name).and_then(|it| it.assigned);
        let is_ahead_of = |other: &Laggard<'_>| {
            other.position >= position
                && other.last_change <= detail.last_change()
                && self.print(found, other.name) != self.print(other.runs, other.name)
        };
        let is_ahead = LazyCell::new(|| {
            found.is_none_or(|seq| seq > 0) || backlog.laggards.iter().any(is_ahead_of)
        });
        let suspects = detail.marks.iter().filter(|(object, mark)| {
            let content = |seq| self.outline(seq)?.content(name, object);
            let has_changed_since = |seq| found.is_none_or(|found| content(seq) != content(found));
            self.is_new(mark, position, backlog)
                || is_in_doubt(mark)
                || (backlog.lacks(object, mark, position, has_changed_since) && *is_ahead)
        });
        suspects.collect()
    }

    /// The pools that it has had and retired, and that others have yet to.
    fn retired(
        &self,
        name: &str,
        position: usize,
        detail: &Detail,
        backlog: &Backlog<'_>,
    ) -> BTreeSet<String> {
        let retirements = backlog.retirements.iter().filter(|((pool, then), wave)| {
            let had_it = |seq| {
                self.launches(seq, name)
                    .is_some_and(|it| it.contains_key(*pool))
            };
            let has_it = detail.marks.get(*pool).is_some_and(|it| !it.is_retiring);
            **wave >= position && !has_it && !detail.marks.is_empty() && then.is_none_or(had_it)
        });
        retirements
            .map(|((pool, _), _)| String::clone(pool))
            .collect()
    }

    /// A mark dates only an object's last change, and a retired pool has none. So an error that is
    /// older than the marks is excused only if, when it began, Git had nothing that others still lack.
    fn blame(
        &mut self,
        trial: &mut Trial,
        position: usize,
        detail: &Detail,
        backlog: &Backlog<'_>,
    ) -> Option<()> {
        let newest = &self.outline(self.state.newest()?)?.revision.id;
        let mut excused = BTreeSet::new();
        for key in &trial.before.errors {
            let since = detail.errors.get(key).and_then(|error| error.since);
            let lacks_it = |other: &&Laggard<'_>| {
                let mut touches = other.preview.touches.iter();
                other.position >= position
                    && (since.is_none() || other.last_change <= since)
                    && touches.any(|touch| trial.changed.contains(&touch.object))
            };
            let mut others = backlog.laggards.iter().filter(lacks_it).peekable();
            let then = match since.filter(|_| others.peek().is_some()) {
                Some(since) => self.fetch(&as_of(newest, since))?,
                None => None,
            };
            if others.all(|other| {
                then.is_some_and(|it| {
                    it.prints.get(other.name) == self.print(other.runs, other.name)
                })
            }) {
                excused.insert(key.clone());
            }
        }
        trial.before.errors = excused;
        Some(())
    }

    /// Once every later cluster has said what it lacks, no node need prove anything else.
    fn settle_doubts(&mut self, name: &str, position: usize) -> Option<()> {
        let member = self.state.clusters.get(name)?;
        let later = self.world.rules.waves.iter().skip(position + 1);
        let mut sights =
            (later.flat_map(|wave| &wave.clusters)).map(|it| self.world.sights.get(it));
        if member.trial.as_ref()?.doubts.is_empty()
            || member.assigned != self.state.newest()
            || !sights.all(|sight| matches!(sight, Some(Sight::Seen(_))))
        {
            return None;
        }
        let backlog = self.backlog(position + 1);
        let backlog = backlog.filter(|backlog| backlog.last_silent.is_none())?;
        let trial = self.member(name).trial.as_mut()?;
        for object in std::mem::take(&mut trial.doubts) {
            if !backlog.launching.contains(&object) {
                trial.to_prove.remove(&object);
            }
        }
        Some(())
    }

    /// The backlog is that of the newest revision, and the next wave can be offered this one's.
    fn is_overtaken(&self, name: &str) -> bool {
        let assigned = self.state.clusters.get(name).and_then(|it| it.assigned);
        assigned > Some(0) && assigned != self.state.newest()
    }

    /// Whether the newest commit made this change, and has further to go.
    fn is_new(&self, mark: &Mark, position: usize, backlog: &Backlog<'_>) -> bool {
        let newest = self.state.newest().and_then(|seq| self.outline(seq));
        backlog.last_wave >= Some(position)
            && newest.is_some_and(|newest| newest.revision.id == mark.revision)
    }
}

/// The last write, or the last launch that it can have caused.
fn last_event(detail: &Detail, suspects: &[(&String, &Mark)]) -> Option<Timestamp> {
    let events = suspects.iter().flat_map(|(_, mark)| {
        let launches = detail.claims_in(&mark.pools).map(|(_, node)| node.created);
        launches.chain([mark.written])
    });
    events.max().flatten()
}
