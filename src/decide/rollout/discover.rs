//! Works out where a cluster stands when we have no record of it: on a first start, after the data
//! is lost, and in every `sync`. Nothing is written to it until then.

use std::collections::BTreeSet;

use super::look::{Detail, Touch};
use super::novelty::Novelty;
use super::state::{Footing, Known};
use super::{Key, Kind, Phase, Print, Run, Seq};
use crate::model::snapshot::ancestor;

/// Each is a render of the whole fleet.
const MAX_STEPS_BACK: usize = 8;

impl<'a> Run<'a> {
    pub(super) fn discover(&mut self) {
        for name in self.world.rules.clusters() {
            if self.member(name).footing == Footing::Undiscovered {
                self.place(name);
            }
        }
    }

    fn place(&mut self, name: &str) -> Option<()> {
        let newest = self.world.newest;
        self.ask(name, newest);
        let detail = self.detail_or_say(name)?;
        let found = self.find(name, detail)?;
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

    /// The revision whose render the cluster has. `None` until that can be told.
    fn find(&mut self, name: &str, detail: &'a Detail) -> Option<Option<&'a Key>> {
        let (newest, mut has_lost_objects) = (self.world.newest, false);
        for key in [newest].into_iter().chain(last_revisions(detail)) {
            match self.lacks(name, detail, key)? {
                Some([]) => return Some(Some(key)),
                Some(touches) if key != newest => {
                    has_lost_objects |= touches
                        .iter()
                        .all(|it| !detail.marks.contains_key(&it.object));
                }
                _ => {}
            }
        }
        // A commit that only deletes leaves no mark.
        let Some(newest) = self.fetch(newest)?.filter(|_| has_lost_objects) else {
            return Some(None);
        };
        for back in 1..=MAX_STEPS_BACK {
            let Some(earlier) = self.fetch(&ancestor(&newest.revision.id, back))? else {
                break;
            };
            if let Some([]) = self.lacks(name, detail, &earlier.revision.id)? {
                return Some(Some(&earlier.revision.id));
            }
        }
        Some(None)
    }

    /// What a revision would change, if it has a render of this cluster. `None` until that can be told.
    fn lacks(&mut self, name: &str, detail: &'a Detail, key: &Key) -> Option<Option<&'a [Touch]>> {
        let print = self.fetch(key)?.and_then(|it| it.prints.get(name));
        if !print.is_some_and(Print::is_render) {
            return Some(None);
        }
        self.ask(name, key);
        Some(Some(&detail.previews.get(key)?.touches))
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
            novelty: Novelty::default(),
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
