//! What happens to a revision that fails: it goes no further, and may be taken back.

use std::collections::BTreeSet;

use super::look::Detail;
use super::release::Launches;
use super::rules::Wave;
use super::{Halt, Kind, Member, Phase, Run, Seq};
use crate::model::code::Code;
use crate::model::humanize::{count, name_of};
use crate::repo::fleet::OnFailure;

/// No change to a limit or a budget mends these.
const OF_LAUNCHING: [Code; 4] = [
    Code::ClassNotReady,
    Code::ClaimChurn,
    Code::NoInstanceTypes,
    Code::RegistrationFailing,
];

impl Run<'_> {
    /// Why no cluster may start on a revision.
    pub(super) fn bar(&self, seq: Seq) -> Option<String> {
        let known = self.state.revisions.get(&seq)?;
        let short = known.revision.short();
        if self.world.withdrawn.contains(&known.key) {
            return Some(format!("{short} has been force-pushed away"));
        }
        let halt = self.state.halts.iter().find(|halt| self.bars(halt, seq))?;
        let bad = halt.revision.short();
        Some(match &halt.cluster {
            Some(cluster) if !halt.is_failure() => {
                format!("{short} still has the change that {cluster} was rolled back from")
            }
            Some(cluster) if seq > halt.seq => {
                format!("{short} does not mend {cluster}, which failed on {bad}")
            }
            Some(cluster) => format!("halted, since {cluster} failed on {bad}"),
            None => format!("{bad} was rolled back, since {}", halt.reason),
        })
    }

    fn bars(&self, halt: &Halt, seq: Seq) -> bool {
        let prints = |seq| self.outline(seq).map(|outline| &outline.prints);
        seq <= halt.seq
            || match &halt.cluster {
                Some(cluster) => {
                    self.print(Some(seq), cluster) == halt.print.as_ref()
                        || halt
                            .launches
                            .iter()
                            .any(|bad| self.launches(seq, cluster) == Some(bad))
                }
                None => prints(seq) == prints(halt.seq),
            }
    }

    /// Whether a cluster was found with a change that is being rolled back, and so cannot go back too.
    pub(super) fn keeps_a_rejected_change(&self, name: &str, member: &Member) -> bool {
        let Some(seq) = member.assigned.filter(|_| member.assigned == member.found) else {
            return false;
        };
        let mut halts = self.state.halts.iter().filter(|halt| halt.rolls_back);
        halts.any(|halt| {
            let failed = halt
                .cluster
                .as_ref()
                .and_then(|it| self.state.clusters.get(it));
            let good = failed.and_then(|failed| self.print(failed.good, name));
            seq == halt.seq && good.is_some() && good != self.print(Some(seq), name)
        })
    }

    pub(super) fn launches(&self, seq: Seq, name: &str) -> Option<&Launches> {
        self.outline(seq)?.launches.get(name)
    }

    pub(super) fn halt_for(
        &mut self,
        name: &str,
        wave: &Wave,
        errors: BTreeSet<String>,
        detail: &Detail,
    ) {
        let found = errors
            .iter()
            .filter_map(|key| Some((key, detail.errors.get(key)?)));
        let mut found: Vec<_> = found.collect();
        found.sort_by_key(|(_, error)| error.rank);
        let Some((key, first)) = found.first() else {
            return;
        };
        let others = found.iter().skip(1).map(|(key, _)| format!("also {key}"));
        let reason = format!("{key}: {}", first.message);
        let evidence = first
            .evidence
            .iter()
            .cloned()
            .chain(others.take(3))
            .collect();
        let (seq, good) = (self.member(name).assigned, self.member(name).good);
        let is_in_doubt = !self.member(name).unproved.is_empty();
        let passed = self.progress(wave).passed;
        let is_found = good == seq
            || good.or(passed).is_none()
            || (is_in_doubt && self.print(good, name) == self.print(seq, name));
        let is_of_launching = OF_LAUNCHING
            .iter()
            .any(|code| key.starts_with(&name_of(code)));
        let [launches, before] = [seq, good].map(|seq| self.launches(seq?, name));
        let launches = launches
            .filter(|_| is_of_launching && launches != before)
            .cloned();
        let Some(halt) = seq.and_then(|seq| self.new_halt(seq, Some(name), reason)) else {
            return;
        };
        let message = format!("failed on {}: {}", halt.revision.short(), halt.reason);
        self.tell(Kind::Failed, seq, Some(name), message);
        for (_, known) in self.state.revisions.range_mut(halt.seq + 1..) {
            known.novelty.doubts_the_canary = true;
        }
        let halts = &mut self.state.halts;
        halts.retain(|earlier| earlier.cluster != halt.cluster);
        halts.push(Halt {
            evidence,
            errors,
            floor: passed,
            launches,
            is_found,
            rolls_back: !is_found && self.world.rules.on_failure == OnFailure::Rollback,
            ..halt
        });
    }

    /// A rollback leaves a mark, so that the bad commit is not tried again after the state is lost.
    /// `None` until that can be told.
    pub(super) fn halt_if_rejected(&mut self, name: &str, detail: &Detail) -> Option<()> {
        let newest = self.state.newest()?;
        let preview = detail.previews.get(self.world.newest);
        let touches = || preview.iter().flat_map(|preview| &preview.touches);
        let relaunches = touches().any(|touch| touch.launches);
        let marks = detail.marks.iter().filter(|_| touches().next().is_some());
        for (object, commit) in marks.filter_map(|(it, mark)| Some((it, mark.rejected.as_ref()?))) {
            let bad = self.fetch(commit)?;
            let launches = self.launches(newest, name).filter(|_| relaunches);
            let cause = match bad {
                Some(bad) => {
                    let wants_the_same = bad.prints.get(name) == self.print(Some(newest), name)
                        || launches.is_some_and(|now| bad.launches.get(name) == Some(now));
                    wants_the_same.then(|| "and Git still has that change".into())
                }
                None => (touches().any(|touch| touch.object == *object))
                    .then(|| format!("which cannot be read, and Git changes {object} again")),
            };
            if let Some(cause) = cause {
                let reason = format!("it was rolled back from {commit:.7}, {cause}");
                let halt = Halt {
                    launches: launches.cloned(),
                    is_found: true,
                    ..self.new_halt(newest, Some(name), reason)?
                };
                self.state.halts.push(halt);
                break;
            }
        }
        Some(())
    }

    pub(super) fn new_halt(&self, seq: Seq, cluster: Option<&str>, reason: String) -> Option<Halt> {
        Some(Halt {
            since: self.world.now,
            seq,
            revision: self.state.revisions.get(&seq)?.revision.clone(),
            cluster: cluster.map(String::from),
            print: cluster
                .and_then(|name| self.print(Some(seq), name))
                .cloned(),
            launches: None,
            is_found: false,
            reason,
            evidence: Vec::new(),
            errors: BTreeSet::new(),
            floor: None,
            rolls_back: false,
            nodes_again: 0,
        })
    }

    /// No window, approval, pause or cap holds a rollback back.
    pub(super) fn roll_back(&mut self) {
        let halts = self.state.halts.clone();
        for halt in halts.iter().filter(|halt| halt.rolls_back) {
            self.reject(halt);
        }
        for name in self.world.rules.clusters() {
            if let Some(seq) = self.member(name).returning {
                self.give_back(name, seq);
            }
        }
        // An operator's "no" stands until Git says something else.
        let newest = self.state.newest().unwrap_or_default();
        let stands = |halt: &Halt| halt.cluster.is_some() || self.bars(halt, newest);
        let stands: Vec<_> = self.state.halts.iter().map(stands).collect();
        let mut stands = stands.into_iter();
        self.state.halts.retain(|_| stands.next().unwrap_or(true));
    }

    /// Sends back every cluster that has the bad change, and takes back every pass that it got.
    fn reject(&mut self, halt: &Halt) {
        let revisions = self.state.revisions.keys().copied();
        let barred: BTreeSet<_> = revisions.filter(|seq| self.bars(halt, *seq)).collect();
        let is_tainted = |seq: Seq| seq > 0 && Some(seq) > halt.floor && barred.contains(&seq);
        for wave in self.state.waves.values_mut() {
            if wave.passed.is_some_and(is_tainted) {
                wave.passed = halt.floor;
            }
            if wave.target.is_some_and(is_tainted) {
                (wave.target, wave.begun) = (wave.passed, false);
            }
        }
        let rules = self.world.rules;
        for name in rules
            .clusters()
            .filter(|name| !rules.read_only.contains(*name))
        {
            let member = self.member(name);
            member.cleared.retain(|seq| !is_tainted(*seq));
            if member.good.is_some_and(is_tainted) {
                member.good = halt.floor.or(member.found);
            }
            let failed_here =
                halt.cluster.as_ref() == Some(name) && member.assigned == Some(halt.seq);
            let is_touched = member.assigned.is_some_and(is_tainted) || failed_here;
            let good = member
                .good
                .filter(|good| is_touched && Some(*good) < member.assigned);
            if self
                .print(good, name)
                .is_some_and(|print| print.is_render())
            {
                self.member(name).returning = good;
            }
        }
    }

    fn give_back(&mut self, name: &str, seq: Seq) {
        let from = self.member(name).assigned;
        let mut nodes = None;
        if self.print(from, name) != self.print(Some(seq), name) {
            match self.preview(name, seq) {
                Ok(preview) => nodes = Some(preview.nodes),
                Err((phase, reason)) => {
                    let phase = if phase == Phase::Unreachable {
                        phase
                    } else {
                        Phase::RollingBack
                    };
                    return self.stand(
                        name,
                        phase,
                        format!("is to return to {}: {reason}", self.short(seq)),
                    );
                }
            }
        }
        let bad = from.and_then(|from| self.state.revisions.get(&from));
        let bad = bad
            .map(|bad| bad.revision.id.clone())
            .filter(|_| nodes.is_some());
        let member = self.member(name);
        member.assign(seq);
        (member.trial, member.returning, member.approval) = (None, None, None);
        member.rejected = bad.or(member.rejected.take());
        self.outcome.standings.remove(name);
        if let Some(nodes) = nodes {
            let halts = self.state.halts.iter_mut().filter(|halt| halt.rolls_back);
            let halt = halts.min_by_key(|halt| halt.cluster.as_deref() != Some(name));
            halt.into_iter().for_each(|halt| halt.nodes_again += nodes);
            let mut message = format!("rolled back to {}", self.short(seq));
            if nodes > 0 {
                message += &format!(", which replaces up to {} again", count(nodes, "node"));
            }
            self.tell(Kind::RolledBack, Some(seq), Some(name), message);
        }
    }
}
