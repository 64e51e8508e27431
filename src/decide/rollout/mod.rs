//! Decides which revision each cluster is to run. The hub and `sync` both call [`step`].
//!
//! ```text
//! State ──┐           ┌──▶ State (stored first)
//!         ├──▶ step ──┼──▶ Orders (then acted on) ──▶ clusters ──Look──┐
//! World ──┘           └──▶ Standings, Happenings                       │
//!   ▲──────────────────────────────────────────────────────────────────┘
//! ```
//!
//! Revisions are ordered by when we first saw them, never by Git's history, so a force-push is just
//! another new revision.

mod approval;
mod backlog;
mod command;
mod discover;
mod gate;
mod halt;
mod intake;
mod judge;
mod look;
mod novelty;
mod observe;
mod outcome;
mod pace;
mod release;
mod rules;
mod scouts;
mod start;
mod state;
mod trial;
mod vet;
mod wave;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

pub use command::{Command, Refusal, apply};
pub use look::{Held, Look, Sight};
pub use observe::Scene;
pub use outcome::{Kind, Order, Outcome, Phase, RolloutEvent};
pub use release::{Key, Outline, Print, Release};
pub use rules::Rules;
pub use state::{Act, Freeze, Halt, State};
use state::{Member, Seq};

/// All that a decision depends on, besides the state.
#[derive(Clone, Copy, Debug)]
pub struct World<'a> {
    /// Those of the newest revision.
    pub rules: &'a Rules,
    pub newest: &'a Key,
    /// `None` for a revision that has been looked for, and cannot be had.
    pub outlines: &'a BTreeMap<Key, Option<Arc<Outline>>>,
    /// The revisions that a force-push has taken out of the history.
    pub withdrawn: &'a BTreeSet<Key>,
    pub sights: &'a BTreeMap<String, Sight>,
    pub now: Timestamp,
}

/// Moves the rollout on as far as the world allows. Every key of [`State::needs`] must be among
/// the world's outlines.
pub fn step(state: &mut State, world: World<'_>) -> Outcome {
    let mut run = Run::new(state, world);
    run.take_in();
    run.discover();
    run.vet();
    run.judge();
    run.roll_back();
    for position in 0..world.rules.waves.len() {
        run.advance(position);
    }
    run.finish()
}

/// One step in progress.
struct Run<'a> {
    state: &'a mut State,
    world: World<'a>,
    outcome: Outcome,
    /// The revisions that each cluster is asked to plan.
    previews: BTreeMap<String, BTreeSet<Key>>,
}

impl<'a> Run<'a> {
    fn new(state: &'a mut State, world: World<'a>) -> Self {
        Self {
            state,
            world,
            outcome: Outcome::default(),
            previews: BTreeMap::new(),
        }
    }

    fn member(&mut self, name: &str) -> &mut Member {
        self.state.clusters.entry(name.into()).or_default()
    }

    fn outline(&self, seq: Seq) -> Option<&'a Outline> {
        let outline = self
            .world
            .outlines
            .get(&self.state.revisions.get(&seq)?.key);
        outline?.as_deref()
    }

    /// `None` where the revision has no such cluster.
    fn print(&self, seq: Option<Seq>, name: &str) -> Option<&'a Print> {
        self.outline(seq?)?.prints.get(name)
    }

    fn short(&self, seq: Seq) -> String {
        let known = self.state.revisions.get(&seq);
        known
            .map(|known| known.revision.short())
            .unwrap_or_default()
    }

    fn tell(&mut self, kind: Kind, seq: Option<Seq>, cluster: Option<&str>, message: String) {
        let known = seq.and_then(|seq| self.state.revisions.get(&seq));
        let wave = cluster.and_then(|name| self.world.rules.wave_of(name));
        self.outcome.happenings.push(RolloutEvent {
            kind,
            revision: known.map(|known| known.revision.clone()),
            cluster: cluster.map(String::from),
            wave: wave.map(|wave| wave.name.clone()),
            actor: None,
            message,
        });
    }

    fn stand(&mut self, name: &str, phase: Phase, reason: impl Into<String>) {
        let standing = self.outcome.standings.entry(name.into()).or_default();
        (standing.phase, standing.reason) = (phase, reason.into());
    }
}
