//! A watch of a simulated cluster.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::control::Fleet;
use super::routes::{Query, Reply};
use super::selector::Selector;
use super::status;
use super::store::Change;
use crate::lock;

const BOOKMARK_EVERY: Duration = Duration::from_mins(1);
/// A real server sends a last one this long before the watch ends.
const LAST_BOOKMARK: Duration = Duration::from_secs(2);

struct Watcher {
    fleet: Arc<Fleet>,
    cluster: usize,
    plural: String,
    selector: Selector,
    /// It has been told of everything up to here. `None` once it has been told to give up.
    version: Option<u64>,
    changed: watch::Receiver<()>,
    next_bookmark: Instant,
    ends: Instant,
    wants_bookmarks: bool,
}

pub fn stream(
    fleet: &Arc<Fleet>,
    cluster: usize,
    plural: &str,
    selector: Selector,
    query: &Query,
) -> Reply {
    let mut store = lock(&fleet.stores[cluster]);
    let asked = query
        .get("resourceVersion")
        .parse()
        .ok()
        .filter(|&version| version > 0);
    let present = store
        .all(plural)
        .filter(|(_, it)| asked.is_none() && selector.matches(&it.facts));
    let present = String::from_iter(present.map(|(_, object)| event("ADDED", &object.json)));
    let length = Duration::from_secs(query.get("timeoutSeconds").parse().unwrap_or(1800));
    let watcher = Watcher {
        fleet: Arc::clone(fleet),
        plural: plural.into(),
        version: asked.or(Some(store.version)),
        changed: store.shelf(plural).changed.subscribe(),
        next_bookmark: Instant::now() + BOOKMARK_EVERY.min(length.saturating_sub(LAST_BOOKMARK)),
        ends: Instant::now() + length,
        wants_bookmarks: query.get("allowWatchBookmarks") == "true",
        cluster,
        selector,
    };
    let later = stream::unfold(watcher, |mut watcher| async {
        Some((watcher.next().await?, watcher))
    });
    let lines = stream::iter((!present.is_empty()).then_some(present)).chain(later);
    Reply::new(BodyExt::boxed_unsync(StreamBody::new(
        lines.map(|lines| Ok(Frame::data(lines.into()))),
    )))
}

impl Watcher {
    async fn next(&mut self) -> Option<String> {
        while Instant::now() < self.ends {
            let lines = self.news()?;
            if !lines.is_empty() {
                return Some(lines);
            }
            timeout_at(self.next_bookmark.min(self.ends), self.changed.changed())
                .await
                .ok();
        }
        None
    }

    fn news(&mut self) -> Option<String> {
        let mut store = lock(&self.fleet.stores[self.cluster]);
        let (told, version) = (self.version.take()?, store.version);
        let shelf = store.shelf(&self.plural);
        if told < shelf.complete_since {
            let gone = status(&(410, format!("too old resource version: {told}")));
            return Some(event("ERROR", &gone.to_string()));
        }
        self.version = Some(version);
        let first = shelf
            .changes
            .partition_point(|change| change.version <= told);
        let mut lines =
            String::from_iter(shelf.changes.range(first..).filter_map(|it| self.seen(it)));
        if Instant::now() >= self.next_bookmark {
            self.next_bookmark += BOOKMARK_EVERY;
            let bookmark = json!({"metadata": {"resourceVersion": version.to_string()}});
            lines.extend(
                self.wants_bookmarks
                    .then(|| event("BOOKMARK", &bookmark.to_string())),
            );
        }
        Some(lines)
    }

    /// An object that leaves the selection is deleted, as far as this watch can tell.
    fn seen(&self, change: &Change) -> Option<String> {
        let was = change
            .before
            .iter()
            .any(|it| self.selector.matches(&it.facts));
        let kind = match (
            was,
            !change.is_deletion && self.selector.matches(&change.after.facts),
        ) {
            (false, false) => return None,
            (false, true) => "ADDED",
            (true, true) => "MODIFIED",
            (true, false) => "DELETED",
        };
        Some(event(kind, &change.after.json))
    }
}

fn event(kind: &str, object: &str) -> String {
    format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n")
}
