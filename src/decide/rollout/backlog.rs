//! What the clusters still lack of the newest revision. With no record of the past, it is all that
//! shows which changes are on their way.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::look::{Detail, Mark, Preview, Touch};
use super::state::Footing;
use super::{Phase, Print, Run, Seq};

/// Waves are given by their positions.
#[derive(Default)]
pub struct Backlog<'a> {
    pub laggards: Vec<Laggard<'a>>,
    /// By object that clusters are behind on, where they stand with it, and the last wave to stand so.
    objects: BTreeMap<&'a String, BTreeMap<Lag<'a>, usize>>,
    /// By each pool whose retirement has yet to begin somewhere, and the revision that it is on
    /// there, the last such wave.
    pub retirements: BTreeMap<(&'a String, Option<Seq>), usize>,
    /// The last wave that is behind, or may be.
    pub last_wave: Option<usize>,
    /// The objects whose change bears on how those clusters' nodes launch.
    pub launching: BTreeSet<&'a String>,
    /// The last wave with a cluster that could not say.
    pub last_silent: Option<usize>,
    /// The last wave with a cluster that we have never written to.
    last_newcomer: Option<usize>,
    /// By the time and id of each commit that a mark names, the last wave that has it.
    reached: BTreeMap<(Option<Timestamp>, &'a String), usize>,
}

/// The commit that an object's mark names, and the revision that its cluster runs.
type Lag<'a> = (Option<&'a String>, Option<Seq>);

/// A cluster that the newest revision would change.
pub struct Laggard<'a> {
    pub name: &'a String,
    pub position: usize,
    pub runs: Option<Seq>,
    pub last_change: Option<Timestamp>,
    pub preview: &'a Preview,
}

impl<'a> Backlog<'a> {
    /// Whether this wave or a later one may have yet to get the change that a mark stands for.
    /// `has_changed_since` is of the marked object, in its own cluster.
    pub fn lacks(
        &self,
        object: &String,
        mark: &Mark,
        position: usize,
        has_changed_since: impl Fn(Seq) -> bool,
    ) -> bool {
        let mut behind = self.objects.get(object).into_iter().flatten();
        // A new cluster lacks everything, however long ago that passed.
        let is_for_newcomer =
            self.last_newcomer > Some(position) && !self.shows_passed(mark, position);
        is_for_newcomer
            || behind.any(|((theirs, runs), wave)| {
                *wave >= position
                    && *theirs != Some(&mark.revision)
                    && runs.is_none_or(&has_changed_since)
            })
    }

    /// Whether a later wave has got this commit or a newer one, which this wave must have passed.
    pub fn shows_passed(&self, mark: &Mark, position: usize) -> bool {
        self.reached.iter().any(|((committed, id), wave)| {
            let is_newer = mark.committed.is_some() && *committed > mark.committed;
            *wave > position && (is_newer || **id == mark.revision)
        })
    }

    fn add(&mut self, laggard: Laggard<'a>, detail: &'a Detail) {
        let (position, preview) = (laggard.position, laggard.preview);
        self.last_wave = Some(position);
        self.launching.extend(preview.to_prove.keys());
        if detail.marks.is_empty() {
            self.last_newcomer = Some(position);
        } else {
            for Touch { object, .. } in &preview.touches {
                let mark = detail.marks.get(object).map(|mark| &mark.revision);
                let revisions = self.objects.entry(object).or_default();
                revisions.insert((mark, laggard.runs), position);
            }
        }
        for pool in preview.retired_pools() {
            if !detail.marks.get(pool).is_some_and(|mark| mark.is_retiring) {
                self.retirements.insert((pool, laggard.runs), position);
            }
        }
        self.laggards.push(laggard);
    }
}

impl<'a> Run<'a> {
    /// Of the waves from this one on. `None` until all that answer have said.
    pub(super) fn backlog(&mut self, from: usize) -> Option<Backlog<'a>> {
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
                        let member = self.member(name);
                        is_whole &= member.footing != Footing::Undiscovered;
                        let laggard = Laggard {
                            name,
                            position,
                            runs: member.good,
                            last_change: detail.last_change(),
                            preview,
                        };
                        if !preview.touches.is_empty() {
                            backlog.add(laggard, detail);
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
}
