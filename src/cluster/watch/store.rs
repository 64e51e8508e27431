//! What one watch holds, and whether that can be believed.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;

use crate::cluster::kept::{Contents, Item};
use crate::cluster::{ClusterError, Knowledge, Unknown};

/// News for a [`Store`].
pub enum Update<T> {
    Listed(Contents<T>),
    Put(Item<T>),
    Deleted(Item<T>),
    /// The contents follow the server.
    Current,
    /// They no longer do.
    Broken(ClusterError),
}

enum Standing {
    Unanswered,
    Current,
    Broken(ClusterError),
}

/// The latest state of each object, never a queue of events: a storm costs no memory.
pub struct Store<T> {
    resource: String,
    contents: Contents<T>,
    standing: Standing,
    last_seen: Option<Timestamp>,
    /// The newest last.
    deleted: VecDeque<Arc<T>>,
    max_deleted: usize,
}

impl<T: PartialEq> Store<T> {
    /// Remembers up to `max_deleted` deleted objects until they are taken.
    pub fn new(resource: &str, max_deleted: usize) -> Self {
        Self {
            resource: resource.to_owned(),
            contents: Contents::default(),
            standing: Standing::Unanswered,
            last_seen: None,
            deleted: VecDeque::new(),
            max_deleted,
        }
    }

    /// Returns whether a reader would see a difference. `heard` is when the cluster last spoke.
    pub fn apply(&mut self, update: Update<T>, heard: Option<Timestamp>) -> bool {
        let before = self.state();
        let mut contents_changed = false;
        match update {
            Update::Listed(contents) => contents_changed = self.replace(contents),
            Update::Put(item) => contents_changed = self.contents.put(item),
            Update::Deleted(item) => contents_changed = self.delete(item),
            Update::Current => self.standing = Standing::Current,
            Update::Broken(error) => self.standing = Standing::Broken(error),
        }
        let after = self.state();
        if before == Some(Ok(())) {
            self.last_seen = heard;
        }
        before != after || (contents_changed && after == Some(Ok(())))
    }

    pub fn is_answered(&self) -> bool {
        !matches!(self.standing, Standing::Unanswered)
    }

    /// `None` before the first answer or failure.
    pub fn knowledge(&self) -> Option<Knowledge<BTreeMap<String, Arc<T>>>> {
        Some(match self.state()? {
            Ok(()) => Ok(self.contents.objects.clone()),
            Err(error) => Err(Unknown {
                last_seen: self.last_seen,
                ..error.into()
            }),
        })
    }

    pub fn take_deleted(&mut self) -> Vec<Arc<T>> {
        std::mem::take(&mut self.deleted).into()
    }

    fn state(&self) -> Option<Result<(), ClusterError>> {
        match &self.standing {
            Standing::Unanswered => None,
            Standing::Current => Some(self.contents.gap(&self.resource).map_or(Ok(()), Err)),
            Standing::Broken(error) => Some(Err(error.clone())),
        }
    }

    fn replace(&mut self, contents: Contents<T>) -> bool {
        let old = std::mem::replace(&mut self.contents, contents);
        let changed = old != self.contents;
        for (name, object) in old.objects {
            if !self.contents.contains(&name) {
                self.remember_deleted(object);
            }
        }
        changed
    }

    fn delete(&mut self, item: Item<T>) -> bool {
        // The event has the object's final state, which may be newer than ours.
        if let Ok(object) = item.object {
            self.remember_deleted(object);
        }
        self.contents.remove(&item.name)
    }

    fn remember_deleted(&mut self, object: Arc<T>) {
        self.deleted.push_back(object);
        if self.deleted.len() > self.max_deleted {
            self.deleted.pop_front();
        }
    }
}
