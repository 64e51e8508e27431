//! Works out where a cluster stands when we have no record of it: on a first start, after the data
//! is lost, and in every `sync`. Nothing is written to it until then.

use std::collections::BTreeSet;

use super::look::Detail;
use super::state::{Footing, Known, Scouts};
use super::{Key, Kind, Phase, Run, Seq};

impl<'a> Run<'a> {
    pub(super) fn discover(&mut self) {
        for name in self.world.rules.clusters() {
            if self.member(name).footing == Footing::Undiscovered {
                self.place(name);
            }
        }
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
            relaunches: [].into(),
        };
        self.state.revisions.insert(seq, known);
        Some(seq)
    }

    pub(super) fn detail_or_say(&mut self, name: &str) -> Option<&'a Detail> {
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
