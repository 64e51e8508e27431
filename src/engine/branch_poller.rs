//! Reads Git for a `sync`: earlier commits, and what its branch has moved on to.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::watch;

use super::fetch_trigger::{FetchTrigger, Triggers};
use super::pins::Pins;
use super::positions::Newest;
use super::release_cache::{ReleaseCache, ReleaseLoader, WantedReleases};
use crate::decide::rollout::Release;
use crate::io::git::{Relation, Source};
use crate::repo::fleet::Selection;

/// It also looks before each wave.
const POLL: Duration = Duration::from_secs(30);

/// Where a revert of the run's commit would show.
pub enum Branch {
    /// The run was given this branch.
    Followed,
    /// The run was given a commit. This is the default branch, which counts once it has that commit.
    Default(Box<Source>),
}

pub struct BranchPoller {
    loader: ReleaseLoader,
    branch: Option<Branch>,
    newest: Arc<Release>,
    /// The commit that the branch was last seen at, of those that count.
    tip: Option<String>,
    triggers: Triggers,
}

impl BranchPoller {
    pub fn new(
        source: Arc<Source>,
        branch: Option<Branch>,
        newest: Arc<Release>,
        selection: Selection,
    ) -> Self {
        let mut loader = ReleaseLoader::new(
            Pins {
                source,
                folder: None,
            },
            selection,
            true,
        );
        (loader.discovered, loader.newest_is) =
            (Arc::clone(&newest.fleet.discovered), Newest::Given);
        loader.offer(Arc::clone(&newest));
        Self {
            loader,
            branch,
            newest,
            tip: None,
            triggers: Triggers::new(),
        }
    }

    pub fn trigger(&self) -> FetchTrigger {
        self.triggers.sender()
    }

    /// Runs until nobody listens.
    pub fn run(
        mut self,
        out: &watch::Sender<Option<Arc<ReleaseCache>>>,
        mut wants: watch::Receiver<WantedReleases>,
    ) {
        // A run that is given an old commit must learn of a revert before its first write.
        let is_pinned = matches!(self.branch, Some(Branch::Default(_)));
        let mut looked = (!is_pinned).then(Instant::now);
        while !out.is_closed() {
            let wanted = wants.borrow_and_update().clone();
            let is_due = looked.is_none_or(|it| it.elapsed() >= POLL)
                || self.loader.needs_fetch(&wanted.wanted);
            if is_due {
                self.look();
                looked = Some(Instant::now());
            }
            if self.loader.serve(&wanted) || is_due || out.borrow().is_none() {
                out.send_replace(self.loader.cache.clone().map(Arc::new));
            }
            self.triggers.wait(POLL);
        }
    }

    fn look(&mut self) {
        let began = Timestamp::now();
        let moved = self.moved_to();
        self.loader.fetched(began);
        if let Some(cache) = &mut self.loader.cache {
            cache.history.fetch_error = moved.as_ref().err().cloned();
            if let Ok(Some(tip)) = moved {
                // A commit that changes no render may start no run of its own, so it stops none.
                cache.history.moved_to = (tip.renders != self.newest.renders).then_some(tip);
                cache.version += 1;
            }
        }
    }

    /// `None` if the branch is where it was.
    fn moved_to(&mut self) -> Result<Option<Arc<Release>>, String> {
        let (source, is_ours) = match &self.branch {
            None => return Ok(None),
            Some(Branch::Followed) => (&*self.loader.pins.source, true),
            Some(Branch::Default(source)) => (&**source, self.tip.is_some()),
        };
        let snapshot = source.snapshot().map_err(|error| error.to_string())?;
        let id = &snapshot.revision().id;
        if self.tip.as_ref() == Some(id) {
            return Ok(None);
        }
        let has_it = || {
            source
                .relation(&self.newest.revision.id, id)
                .map_err(|error| error.to_string())
        };
        if !is_ours && !matches!(has_it()?, Relation::Ancestor { .. }) {
            return Ok(None);
        }
        let tip = match *id == self.newest.revision.id {
            true => Arc::clone(&self.newest),
            false => Arc::new(
                self.loader
                    .render(&snapshot, &self.loader.discovered)
                    .map_err(|fault| fault.to_string())?,
            ),
        };
        self.tip = Some(id.clone());
        Ok(Some(tip))
    }
}
