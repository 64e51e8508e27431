//! Which revision a wave takes, and when it has passed it.

use super::rules::Wave;
use super::state::Progress;
use super::{Kind, Phase, Print, Run, Seq};

impl Run<'_> {
    pub(super) fn advance(&mut self, position: usize) {
        let wave = &self.world.rules.waves[position];
        self.settle(position);
        let offered = match position.checked_sub(1) {
            None => self.state.newest(),
            Some(before) => self.progress(&self.world.rules.waves[before]).passed,
        };
        let held = self.progress(wave).target;
        if position > 0 && offered > held && !self.is_free(position) {
            // Only trying tells whether it is stuck.
            self.start_clusters(position);
        }
        if offered > held && (position == 0 || self.is_free(position)) {
            let progress = self.progress(wave);
            (progress.target, progress.begun) = (offered, false);
        }
        self.start_clusters(position);
        self.settle(position);
    }

    pub(super) fn progress(&mut self, wave: &Wave) -> &mut Progress {
        self.state.waves.entry(wave.name.clone()).or_default()
    }

    /// A wave finishes one revision before it takes the next, unless it cannot: then the next may
    /// be the fix.
    fn is_free(&mut self, position: usize) -> bool {
        let wave = &self.world.rules.waves[position];
        let Progress {
            target,
            passed,
            begun,
        } = *self.progress(wave);
        let Some(target) = target.filter(|_| begun && target != passed) else {
            return true;
        };
        let phases = wave
            .clusters
            .iter()
            .filter_map(|name| self.outcome.standings.get(name));
        let phases: Vec<_> = phases.map(|standing| standing.phase).collect();
        let is_stuck = phases.iter().any(|phase| phase.needs_help())
            && !phases.iter().any(|phase| phase.is_moving());
        let has_work = |name: &String| {
            let member = self.state.clusters.get(name);
            let is_busy = member.is_none_or(|it| it.assigned < Some(target) || it.trial.is_some());
            is_busy && self.print(Some(target), name).is_some()
        };
        self.bar(target).is_some() || is_stuck || !wave.clusters.iter().any(has_work)
    }

    /// Notes the newest revision that all its clusters have passed.
    fn settle(&mut self, position: usize) {
        let waves = &self.world.rules.waves;
        let (wave, is_last) = (&waves[position], position + 1 == waves.len());
        let Progress { target, passed, .. } = *self.progress(wave);
        let open = self.state.revisions.keys().rev().copied();
        let open = open.filter(|seq| Some(*seq) > passed && *seq > 0 && Some(*seq) <= target);
        let mut open = open
            .filter(|seq| (position == 0 || Some(*seq) == target) && self.outline(*seq).is_some());
        let has_passed = |seq: &Seq| {
            let names = || wave.clusters.iter();
            let is_done = |name: &String| self.is_done(name, *seq, position);
            // Nothing waits for the last wave, and one cluster that is away for months must not
            // make a rollback go back that far.
            let is_excused = |name: &String| {
                let phase = self
                    .outcome
                    .standings
                    .get(name)
                    .map(|standing| standing.phase);
                matches!(
                    phase,
                    Some(Phase::Unreachable | Phase::Blocked | Phase::NeedsOperator)
                )
            };
            let lenient = is_last && Some(*seq) == target && self.has_proved(wave, *seq);
            names().all(|name| is_done(name) || (lenient && is_excused(name)))
                && self.bar(*seq).is_none()
        };
        let Some(seq) = open.find(has_passed) else {
            return;
        };
        self.progress(wave).passed = Some(seq);
        let changes = |name: &String| self.print(passed, name) != self.print(Some(seq), name);
        let is_news = passed.is_some() && wave.clusters.iter().any(changes);
        if is_last && self.world.rules.clusters().any(changes) {
            let mut found = self
                .state
                .clusters
                .values()
                .filter_map(|member| member.found);
            self.state.previous = passed.or(found.find(|found| *found < seq));
        }
        if is_news && self.world.rules.gated {
            let message = format!("wave {} passed {}", wave.name, self.short(seq));
            self.tell(Kind::WavePassed, Some(seq), None, message);
            let told = self.outcome.happenings.last_mut();
            told.into_iter()
                .for_each(|told| told.wave = Some(wave.name.clone()));
        }
    }

    fn has_proved(&self, wave: &Wave, seq: Seq) -> bool {
        let mut members = wave
            .clusters
            .iter()
            .filter_map(|name| self.state.clusters.get(name));
        members.any(|member| member.cleared.contains(&seq))
    }

    /// Whether a wave need not wait for this cluster to pass that revision.
    pub(super) fn is_done(&self, name: &str, seq: Seq, position: usize) -> bool {
        let Some(member) = self.state.clusters.get(name) else {
            return false;
        };
        // A cluster can be ahead of its wave: it was moved there, or found so. That says nothing of
        // another render, which the next wave would get.
        let is_last = position + 1 == self.world.rules.waves.len();
        let is_ahead = position > 0
            && member.good > Some(seq)
            && member.trial.is_none()
            && (is_last || self.print(member.good, name) == self.print(Some(seq), name));
        member.cleared.contains(&seq)
            || is_ahead
            || self.print(Some(seq), name).is_none()
            || self.print(self.state.newest(), name) == Some(&Print::Observed)
    }
}
