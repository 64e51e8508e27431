//! Follows the repository on a thread of its own, and turns each revision into assignments.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::assign::{Assignment, Assignments};
use super::restore::restore;
use super::{Board, Config, HubError, journal};
use crate::fleet::{Fleet, Selection};
use crate::render::Desired;
use crate::source::{Origin, Snapshot, Source, SourceError};
use crate::yaml::Diagnostic;

/// The least time between two fetches, which bounds what a flood of cues costs the Git server.
const REST: Duration = Duration::from_millis(100);
/// An editor or a checkout changes a folder in several steps, and none but the last is meant.
const SETTLE: Duration = Duration::from_millis(300);

/// Asks for a fetch. Any number of cues before it starts make one fetch.
#[derive(Clone, Debug)]
pub struct Cue(SyncSender<()>);

impl Cue {
    pub fn give(&self) {
        // A full queue means that a fetch is due already.
        let _ = self.0.try_send(());
    }
}

pub struct Follower {
    source: Source,
    selection: Selection,
    writes: bool,
    poll: Duration,
    settles: bool,
    board: Arc<Board>,
    cue: Cue,
    cues: Receiver<()>,
    assignments: Assignments,
    /// The snapshot that the assignments were made from.
    newest: Option<Snapshot>,
}

impl Follower {
    pub fn new(source: Source, config: &Config, board: Arc<Board>) -> Self {
        let (cue, cues) = sync_channel(1);
        Self {
            source,
            selection: config.selection.clone(),
            writes: config.writes,
            poll: config.poll,
            settles: matches!(config.origin, Origin::Folder(_)),
            board,
            cue: Cue(cue),
            cues,
            assignments: Assignments::new(),
            newest: None,
        }
    }

    pub fn cue(&self) -> Cue {
        self.cue.clone()
    }

    /// Runs until nobody listens. Fails if the first read does and no earlier run left a revision.
    pub fn run(mut self, out: &watch::Sender<Arc<Assignments>>) -> Result<(), HubError> {
        let cue = self.cue();
        let _watcher = self.source.watch(move || cue.give()).inspect_err(|error| {
            tracing::warn!("changes will be noticed only by polling: {error}");
        });
        self.assignments = restore(&mut self.source, &self.selection);
        // Alerts need the fleet's name, even if Git cannot be reached.
        if let Some(restored) = self.assignments.values().find_map(|it| it.desired.as_ref()) {
            self.board.loaded(Ok(&restored.fleet));
        }
        match self.follow() {
            Err(error) if self.assignments.is_empty() => return Err(error),
            Ok(_) => self.check_selection()?,
            Err(_) => {}
        }
        self.publish(out);
        while !out.is_closed() {
            self.wait();
            if !matches!(self.follow(), Ok(false) | Err(HubError::Source(_))) {
                self.publish(out);
            }
        }
        Ok(())
    }

    fn wait(&self) {
        std::thread::sleep(REST);
        let cued = self
            .cues
            .recv_timeout(self.poll.saturating_sub(REST))
            .is_ok();
        if cued && self.settles {
            // Bounded, since a folder that never rests must still be read.
            let cues = std::iter::from_fn(|| self.cues.recv_timeout(SETTLE).ok());
            cues.take(10).for_each(|()| std::thread::sleep(SETTLE));
        }
    }

    /// Reads the newest revision, and says whether it is a new one.
    fn follow(&mut self) -> Result<bool, HubError> {
        let start = Instant::now();
        let snapshot = self
            .source
            .snapshot()
            .inspect_err(|error| self.board.fetch_failed(error))?;
        self.board.meters.fetched(start.elapsed());
        self.board.fetched(snapshot.revision());
        journal::fetched(&self.board.store, snapshot.revision());
        if self
            .newest
            .as_ref()
            .is_some_and(|newest| newest.same_as(&snapshot))
        {
            return Ok(false);
        }
        let assigned = self.assign(&snapshot);
        self.board.loaded(assigned.as_ref());
        if let Err(fault) = &assigned {
            for assignment in self.assignments.values_mut() {
                *assignment = assignment.clone().held_back(snapshot.revision(), fault);
            }
        }
        self.newest = Some(snapshot);
        Ok(assigned.map(|_| true)?)
    }

    fn assign(&mut self, snapshot: &Snapshot) -> Result<Arc<Fleet>, Diagnostic> {
        let fleet = Arc::new(Fleet::load(snapshot)?);
        let clusters = fleet.clusters.iter();
        let clusters: Vec<_> = clusters
            .filter(|cluster| self.selection.includes(cluster))
            .collect();
        let renders = Desired::render(snapshot, &fleet, &clusters);
        let previous = std::mem::take(&mut self.assignments);
        for (cluster, render) in clusters.into_iter().zip(renders) {
            // Stored before it is acted on, so that a restart never goes back on a delivery.
            if render.is_ok() {
                warn_if_unsaved(self.source.pin(&cluster.name, snapshot));
            }
            let last_good = previous.get(&cluster.name);
            let next = Assignment::next(last_good, cluster, snapshot.revision(), render);
            self.assignments.insert(cluster.name.clone(), next);
        }
        for dropped in previous
            .keys()
            .filter(|name| !self.assignments.contains_key(*name))
        {
            warn_if_unsaved(self.source.unpin(dropped));
        }
        Ok(fleet)
    }

    /// A mistyped `--cluster` is an error at the start; later, clusters may come and go.
    fn check_selection(&self) -> Result<(), HubError> {
        if let Some(snapshot) = &self.newest {
            self.selection.of(&Fleet::load(snapshot)?)?;
        }
        Ok(())
    }

    fn publish(&self, out: &watch::Sender<Arc<Assignments>>) {
        let mut assignments = self.assignments.clone();
        if !self.writes {
            for assignment in assignments.values_mut() {
                *assignment = assignment.clone().observing();
            }
        }
        out.send_replace(Arc::new(assignments));
    }
}

/// Delivery goes on: a full disk must not keep a fix from the clusters.
fn warn_if_unsaved(saved: Result<(), SourceError>) {
    if let Err(error) = saved {
        tracing::error!("cannot record the last good revision, so a restart may lose it: {error}");
    }
}
