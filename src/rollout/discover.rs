//! Works out where a cluster stands when we have no record of it: on a first start, after the data
//! is lost, and in every `sync`. Nothing is written to it until then.

use std::collections::{BTreeMap, BTreeSet};

use super::look::{Detail, Mark, Touch};
use super::state::{Footing, Known, Scouts};
use super::trial::{Step, Trial};
use super::{Key, Kind, Phase, Print, Run, Seq};

/// The changes that clusters have yet to get.
#[derive(Default)]
struct Backlog<'a> {
    /// By object, the revisions that those clusters have it at, and the last wave that has each.
    objects: BTreeMap<&'a String, BTreeMap<Option<&'a String>, usize>>,
    /// The last wave that is behind, or may be.
    last_wave: Option<usize>,
    /// The objects whose change bears on how those clusters' nodes launch.
    launching: BTreeSet<&'a String>,
    /// Whether some cluster could not say.
    is_partial: bool,
}

impl<'a> Run<'a> {
    pub(super) fn discover(&mut self) {
        let rules = self.world.rules;
        for name in rules.clusters() {
            if self.member(name).footing == Footing::Undiscovered {
                self.place(name);
            }
        }
        let mut unvetted = Vec::new();
        for (position, wave) in rules.waves.iter().enumerate() {
            for name in &wave.clusters {
                if self.member(name).footing == Footing::Unvetted {
                    self.ask(name, self.world.newest);
                    unvetted.extend(
                        self.detail_or_say(name)
                            .map(|detail| (name, position, detail)),
                    );
                }
            }
        }
        let backlog = unvetted
            .first()
            .and_then(|(_, first, _)| self.backlog(*first));
        if let Some(backlog) = backlog {
            for (name, position, detail) in unvetted {
                self.vet(name, position, detail, &backlog);
            }
        }
    }

    /// What the waves from this one on have yet to get. `None` until all that answer have said.
    fn backlog(&mut self, from: usize) -> Option<Backlog<'a>> {
        let (newest, mut backlog, mut is_whole) = (self.world.newest, Backlog::default(), true);
        for (position, wave) in self.world.rules.waves.iter().enumerate().skip(from) {
            for name in &wave.clusters {
                if !self
                    .print(self.state.newest(), name)
                    .is_some_and(Print::is_render)
                {
                    continue;
                }
                self.ask(name, newest);
                match self
                    .detail(name)
                    .map(|detail| (detail, detail.previews.get(newest)))
                {
                    Ok((detail, Some(preview))) => {
                        is_whole &= self.member(name).footing != Footing::Undiscovered;
                        backlog.launching.extend(preview.to_prove.keys());
                        for Touch { object, .. } in &preview.touches {
                            let mark = detail.marks.get(object).map(|mark| &mark.revision);
                            backlog
                                .objects
                                .entry(object)
                                .or_default()
                                .insert(mark, position);
                            backlog.last_wave = Some(position);
                        }
                    }
                    Err((Phase::Unreachable, _)) => {
                        (backlog.last_wave, backlog.is_partial) = (Some(position), true)
                    }
                    Ok((_, None)) | Err(_) => is_whole = false,
                }
            }
        }
        is_whole.then_some(backlog)
    }

    /// Finds the revision whose render the cluster has: the newest, or the last that its marks name.
    fn place(&mut self, name: &str) -> Option<()> {
        let newest = self.world.newest;
        self.ask(name, newest);
        let detail = self.detail_or_say(name)?;
        let mut found = None;
        for key in [newest].into_iter().chain(last_revisions(detail)) {
            let outline = self.fetch(key)?;
            if outline.is_some_and(|outline| {
                outline
                    .prints
                    .get(name)
                    .is_some_and(|print| print.is_render())
            }) {
                self.ask(name, key);
                if detail.previews.get(key)?.touches.is_empty() {
                    found = Some(key);
                    break;
                }
            }
        }
        self.halt_if_rejected(name, detail)?;
        let seq = found.and_then(|key| self.seq_of(key));
        let member = self.member(name);
        seq.into_iter().for_each(|seq| member.assign(seq));
        (member.good, member.found, member.footing) = (seq, seq, Footing::Unvetted);
        if let Some(seq) = seq {
            self.tell(
                Kind::Found,
                Some(seq),
                Some(name),
                format!("found on {}", self.short(seq)),
            );
        }
        Some(())
    }

    /// What the cluster runs may never have passed a gate. It goes through one now, for each object
    /// whose last change other clusters have yet to get.
    fn vet(&mut self, name: &str, position: usize, detail: &Detail, backlog: &Backlog<'_>) {
        let is_awaited = backlog.last_wave >= Some(position);
        let id = self
            .state
            .newest()
            .and_then(|seq| Some(&self.outline(seq)?.revision.id));
        let is_new = |mark: &Mark| is_awaited && Some(&mark.revision) == id;
        let is_ahead = |object: &String, mark: &Mark| {
            let mut behind = backlog.objects.get(object).into_iter().flatten();
            behind.any(|(theirs, wave)| *wave >= position && *theirs != Some(&mark.revision))
        };
        let suspects = detail.marks.iter();
        let suspects: Vec<_> = suspects
            .filter(|(object, mark)| is_new(mark) || is_ahead(object, mark))
            .collect();
        let mut trial = Trial::open(detail, self.world.now);
        for (object, mark) in &suspects {
            let may_launch = backlog.is_partial || backlog.launching.contains(object);
            trial.suspect(object, mark, detail, may_launch);
        }
        (trial.is_canary, trial.is_found) = (position == 0, true);
        trial.is_proof = suspects.iter().any(|(_, mark)| is_new(mark));
        if self.world.rules.trusts_the_past {
            trial.quiet_since = last_event(detail, &suspects);
        }
        let member = self.member(name);
        // From here on it is written to, so an earlier look says nothing of its delivery.
        (member.footing, member.epoch) = (Footing::Known, member.epoch + 1);
        match (member.assigned, suspects.is_empty()) {
            (Some(seq), true) => member.pass(seq),
            (None, true) => {}
            (assigned, false) => {
                trial.steps.extend(assigned.map(|seq| Step {
                    seq,
                    ..Step::default()
                }));
                member.trial = Some(trial);
            }
        }
    }

    /// The newest place of a revision in our order. One from before our time gets its own.
    fn seq_of(&mut self, key: &Key) -> Option<Seq> {
        let mut known = self.state.revisions.iter().rev();
        if let Some((seq, _)) = known.find(|(_, known)| known.key == *key) {
            return Some(*seq);
        }
        let first = self.state.revisions.keys().next();
        let seq = first.map_or(0, |first| (*first).min(0)) - 1;
        let known = Known {
            key: key.clone(),
            revision: self.world.outlines.get(key)?.as_ref()?.revision.clone(),
            scouts: Scouts::Nobody,
        };
        self.state.revisions.insert(seq, known);
        Some(seq)
    }

    fn detail_or_say(&mut self, name: &str) -> Option<&'a Detail> {
        let (phase, reason) = match self.detail(name) {
            Ok(_) => (Phase::Planning, "finding out what it runs".into()),
            Err(wait) => wait,
        };
        self.stand(name, phase, reason);
        self.detail(name).ok()
    }
}

/// Several, where commits share a second.
fn last_revisions(detail: &Detail) -> BTreeSet<&Key> {
    let last = detail.marks.values().map(|mark| mark.committed).max();
    let marks = detail
        .marks
        .values()
        .filter(|mark| Some(mark.committed) == last);
    marks.map(|mark| &mark.revision).collect()
}

/// The last write, or the last launch that it can have caused.
fn last_event(detail: &Detail, suspects: &[(&String, &Mark)]) -> Option<jiff::Timestamp> {
    let events = suspects.iter().flat_map(|(_, mark)| {
        let launches = detail.claims_in(&mark.pools).map(|(_, node)| node.created);
        launches.chain([mark.written])
    });
    events.max().flatten()
}
