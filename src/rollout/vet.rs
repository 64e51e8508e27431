//! What a cluster was found to run may never have passed a gate. Each change that other clusters
//! may have yet to get goes through one now.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::look::{Detail, Mark, Touch};
use super::state::Footing;
use super::trial::{Step, Trial};
use super::{Phase, Print, Run};

/// How far the clusters have got. Waves are given by their positions.
#[derive(Default)]
struct Backlog<'a> {
    /// By object that clusters are behind on, the revisions that they have it at, and the last wave
    /// that has each.
    objects: BTreeMap<&'a String, BTreeMap<Option<&'a String>, usize>>,
    /// The last wave that is behind, or may be.
    last_wave: Option<usize>,
    /// The objects whose change bears on how those clusters' nodes launch.
    launching: BTreeSet<&'a String>,
    /// The last wave with a cluster that could not say.
    last_silent: Option<usize>,
    /// By the time and id of each commit that a mark names, the last wave that has it.
    reached: BTreeMap<(Option<Timestamp>, &'a String), usize>,
}

impl Backlog<'_> {
    /// Whether this wave or a later one has the object at another revision, and is behind on it.
    fn lacks(&self, object: &String, mark: &Mark, position: usize) -> bool {
        let mut behind = self.objects.get(object).into_iter().flatten();
        behind.any(|(theirs, wave)| *wave >= position && *theirs != Some(&mark.revision))
    }

    /// Whether a later wave has got this commit or a newer one, which this wave must have passed.
    fn shows_passed(&self, mark: &Mark, position: usize) -> bool {
        self.reached.iter().any(|((committed, id), wave)| {
            let is_newer = mark.committed.is_some() && *committed > mark.committed;
            *wave > position && (is_newer || **id == mark.revision)
        })
    }
}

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
            }
        }
        let first = unvetted.first().map(|(_, position, _)| *position);
        if let Some(backlog) = first.and_then(|first| self.backlog(first)) {
            for (name, position, detail) in unvetted {
                self.admit(name, position, detail, &backlog);
            }
        }
    }

    /// Of the waves from this one on. `None` until all that answer have said.
    fn backlog(&mut self, from: usize) -> Option<Backlog<'a>> {
        let (newest, mut backlog, mut is_whole) = (self.world.newest, Backlog::default(), true);
        for (position, wave) in self.world.rules.waves.iter().enumerate().skip(from) {
            for name in &wave.clusters {
                let print = self.print(self.state.newest(), name);
                if !print.is_some_and(Print::is_render) {
                    continue;
                }
                self.ask(name, newest);
                let detail = self.detail(name);
                match detail.map(|detail| (detail, detail.previews.get(newest))) {
                    Ok((detail, Some(preview))) => {
                        is_whole &= self.member(name).footing != Footing::Undiscovered;
                        backlog.launching.extend(preview.to_prove.keys());
                        for Touch { object, .. } in &preview.touches {
                            let mark = detail.marks.get(object).map(|mark| &mark.revision);
                            let revisions = backlog.objects.entry(object).or_default();
                            revisions.insert(mark, position);
                            backlog.last_wave = Some(position);
                        }
                        for mark in detail.marks.values() {
                            let commit = (mark.committed, &mark.revision);
                            backlog.reached.insert(commit, position);
                        }
                    }
                    Err((Phase::Unreachable, _)) => {
                        (backlog.last_wave, backlog.last_silent) = (Some(position), Some(position));
                    }
                    Ok((_, None)) | Err(_) => is_whole = false,
                }
            }
        }
        is_whole.then_some(backlog)
    }

    /// Lets a cluster into the rollout: at rest, or at its gate.
    fn admit(&mut self, name: &str, position: usize, detail: &Detail, backlog: &Backlog<'_>) {
        let (assigned, newest) = (self.member(name).assigned, self.state.newest());
        // The backlog is that of the newest revision, and the next wave can be offered this one.
        let is_overtaken = assigned > Some(0) && assigned != newest;
        let is_blind = is_overtaken || backlog.last_silent > Some(position);
        let leads = position + 1 < self.world.rules.waves.len();
        let newest = newest.and_then(|seq| Some(&self.outline(seq)?.revision.id));
        let is_new =
            |mark: &Mark| backlog.last_wave >= Some(position) && Some(&mark.revision) == newest;
        let is_in_doubt = |mark: &Mark| {
            let is_rolling = || detail.claims_in(&mark.pools).any(|(_, node)| node.drifted);
            leads && (is_blind || is_rolling()) && !backlog.shows_passed(mark, position)
        };
        let suspects = detail.marks.iter().filter(|(object, mark)| {
            is_new(mark) || backlog.lacks(object, mark, position) || is_in_doubt(mark)
        });
        let suspects = Vec::from_iter(suspects);

        let mut trial = Trial::open(detail, self.world.now);
        for (object, mark) in &suspects {
            let is_unknown = is_overtaken || backlog.last_silent.is_some();
            let may_launch = is_unknown || backlog.launching.contains(object);
            trial.suspect(object, mark, detail, may_launch);
        }
        trial.is_canary = position == 0;
        trial.is_proof = suspects.iter().any(|(_, mark)| is_new(mark));
        if self.world.rules.trusts_the_past {
            trial.quiet_since = last_event(detail, &suspects);
        }
        let member = self.member(name);
        // From here on it is written to, so an earlier look says nothing of its delivery.
        (member.footing, member.epoch) = (Footing::Known, member.epoch + 1);
        member.unproved.clone_from(&trial.changed);
        match (assigned, suspects.is_empty()) {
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
