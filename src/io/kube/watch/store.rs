//! What one watch holds, and whether that can be believed.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;

use crate::io::kube::contents::Contents;
use crate::io::kube::heartbeat::Fingerprint;
use crate::io::kube::reduced::{Item, Reduced};
use crate::model::cluster::{ClusterError, Knowledge, Unknown};
use crate::model::karpenter::Text;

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
    Broken(Box<ClusterError>),
}

/// The latest state of each object, never a queue of events: a storm costs no memory.
pub struct Store<T> {
    resource: Text,
    contents: Contents<T>,
    standing: Standing,
    last_seen: Option<Timestamp>,
    /// The newest last.
    deleted: VecDeque<Arc<T>>,
    max_deleted: usize,
}

impl<T: Reduced> Store<T> {
    /// Remembers up to `max_deleted` deleted objects until they are taken.
    pub fn new(resource: &str, max_deleted: usize) -> Self {
        Self {
            resource: resource.into(),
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
            Update::Broken(error) => self.standing = Standing::Broken(error.into()),
        }
        let after = self.state();
        if before == Some(Ok(())) {
            self.last_seen = heard;
        }
        before != after || (contents_changed && after == Some(Ok(())))
    }

    pub fn has_fingerprint(&self, fingerprint: Fingerprint) -> bool {
        self.contents.has_fingerprint(fingerprint)
    }

    pub fn is_answered(&self) -> bool {
        !matches!(self.standing, Standing::Unanswered)
    }

    /// `None` before the first answer or failure.
    pub fn knowledge(&self) -> Option<Knowledge<BTreeMap<String, Arc<T>>>> {
        Some(match self.state()? {
            Ok(()) => Ok(self.contents.to_map()),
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
            Standing::Broken(error) => Some(Err(ClusterError::clone(error))),
        }
    }

    fn replace(&mut self, contents: Contents<T>) -> bool {
        let old = std::mem::replace(&mut self.contents, contents);
        let changed = old != self.contents;
        for (name, object) in old.iter() {
            if !self.contents.contains(name) {
                self.remember_deleted(Arc::clone(object));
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::karpenter::{Lease, Node};
    use crate::model::workload::Pod;

    fn node(name: &str, condition: Value) -> Item<Node> {
        let json = json!({"metadata": {"name": name}, "status": {"conditions": [condition]}});
        Item::parse(json.to_string().as_bytes()).unwrap()
    }

    fn ready(name: &str) -> Item<Node> {
        node(name, json!({"type": "Ready", "status": "True"}))
    }

    fn at(second: i64) -> Option<Timestamp> {
        Timestamp::from_second(second).ok()
    }

    fn holding(name: &str) -> Store<Node> {
        let mut store = Store::new("nodes", 2);
        assert!(!store.apply(Update::Put(ready(name)), at(0)));
        assert_eq!(store.knowledge(), None);
        assert!(store.apply(Update::Current, at(0)));
        store
    }

    fn deleted(store: &mut Store<Node>) -> Vec<String> {
        let nodes = store.take_deleted().into_iter();
        nodes.map(|node| node.name().into()).collect()
    }

    #[test]
    fn a_heartbeat_is_no_change() {
        let mut store = holding("a");
        let beat =
            json!({"type": "Ready", "status": "True", "lastHeartbeatTime": "2026-01-01T00:00:00Z"});
        assert!(!store.apply(Update::Put(node("a", beat)), at(1)));
        let down = json!({"type": "Ready", "status": "False"});
        assert!(store.apply(Update::Put(node("a", down)), at(2)));
    }

    fn put<T: Reduced>(store: &mut Store<T>, mut object: Value) -> bool {
        object["metadata"] = json!({"name": "a"});
        store.apply(Update::Current, at(0));
        store.apply(
            Update::Put(Item::parse(object.to_string().as_bytes()).unwrap()),
            at(0),
        )
    }

    #[test]
    fn a_routine_renewal_is_kept_and_wakes_nobody() {
        let mut store = Store::<Lease>::new("leases", 0);
        let mut renew = |second| put(&mut store, json!({"spec": {"renewTime": at(second)}}));
        assert_eq!([0, 2, 300, 302].map(&mut renew), [true, false, true, false]);
        assert_eq!(
            store.knowledge().unwrap().unwrap()["a"].spec.renew_time,
            at(302)
        );
    }

    #[test]
    fn a_pending_pod_is_news_only_once_it_finds_no_node() {
        let mut store = Store::<Pod>::new("pods", 0);
        assert!(!put(&mut store, json!({})));
        let verdict = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        assert!(put(
            &mut store,
            json!({"status": {"conditions": [verdict]}})
        ));
    }

    #[test]
    fn a_broken_watch_hides_the_objects_and_keeps_when_they_were_last_known() {
        let mut store = holding("a");
        assert!(store.apply(Update::Broken(ClusterError::Unauthorized), at(5)));
        assert!(!store.apply(Update::Broken(ClusterError::Unauthorized), at(9)));
        assert!(!store.apply(Update::Put(ready("b")), at(9)));
        assert_eq!(store.knowledge().unwrap().unwrap_err().last_seen, at(5));
        assert!(store.apply(Update::Current, at(10)));
        assert_eq!(store.knowledge().unwrap().unwrap().len(), 2);
    }

    #[test]
    fn a_malformed_object_makes_its_kind_unknown_until_it_is_fixed_or_gone() {
        let bad = || node("bad", json!({"lastTransitionTime": "yesterday"}));
        for remedy in [Update::Put(ready("bad")), Update::Deleted(bad())] {
            let mut store = holding("a");
            assert!(store.apply(Update::Put(bad()), at(1)));
            let cause = store.knowledge().unwrap().unwrap_err().cause;
            let place = "cannot read nodes/bad: status.conditions[0].lastTransitionTime";
            assert!(cause.starts_with(place), "{cause}");
            assert!(store.apply(remedy, at(2)));
            assert!(store.knowledge().unwrap().unwrap().contains_key("a"));
        }
    }

    #[test]
    fn only_the_newest_deletions_wait_and_each_is_taken_once() {
        let mut store = holding("kept");
        for name in ["a", "b", "c"] {
            store.apply(Update::Put(ready(name)), at(1));
            assert!(store.apply(Update::Deleted(ready(name)), at(1)));
        }
        assert_eq!(deleted(&mut store), ["b", "c"]);
        assert!(deleted(&mut store).is_empty());
    }

    #[test]
    fn a_list_reveals_the_deletions_that_the_watch_missed() {
        let mut store = holding("a");
        assert!(store.apply(Update::Listed(Contents::default()), at(1)));
        assert_eq!(deleted(&mut store), ["a"]);
        assert!(!store.apply(Update::Listed(Contents::default()), at(2)));
    }
}
