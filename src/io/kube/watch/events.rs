//! One watch request, as a stream of events.

use std::borrow::Cow;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use http::header::ACCEPT_ENCODING;
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::io::kube::Connection;
use crate::io::kube::collection::{Collection, escape};
use crate::io::kube::connection::Status;
use crate::io::kube::heartbeat::Fingerprint;
use crate::io::kube::reduced::{Identifiers, Item, Reduced};
use crate::io::kube::transport::Streaming;
use crate::model::cluster::ClusterError;
use crate::model::karpenter::Text;

/// Several times what etcd will store as one object.
const MAX_EVENT_BYTES: usize = 16 << 20;

pub enum Event<T> {
    /// With the size of its JSON, in bytes.
    Put(Item<T>, usize),
    Deleted(Item<T>, usize),
    /// Nothing has changed up to this version.
    Bookmark(String),
}

impl Connection {
    /// What happens after `version`. The server ends the stream after `length`. An event whose
    /// fingerprint `is_known` becomes a bookmark, so the caller must apply each before it takes the next.
    pub(super) async fn events<T: Reduced, F: Fn(Fingerprint) -> bool>(
        &self,
        collection: &Collection,
        version: &str,
        length: Duration,
        is_known: F,
    ) -> Result<impl Stream<Item = Result<Event<T>, ClusterError>> + use<T, F>, ClusterError> {
        let query = format!(
            "watch=true&allowWatchBookmarks=true&resourceVersion={}&timeoutSeconds={}",
            escape(version),
            length.as_secs()
        );
        // Newer servers compress each event apart, and a decoder would stop after the first.
        let request = http::Request::get(collection.url(&query))
            .header(ACCEPT_ENCODING, "identity")
            .extension(Streaming::Watch);
        let action = Text::from(format!("watch {}", collection.resource));
        let body = self.call(&action, request, Vec::new()).await?.into_body();
        let bytes = body.into_data_stream();
        let mut unfinished = Vec::new();
        let events = bytes.map(move |chunk| match chunk {
            Ok(chunk) => whole_events(&mut unfinished, &chunk, &action, &is_known),
            Err(error) => vec![Err(error)],
        });
        Ok(events.flat_map(stream::iter))
    }
}

/// Keeps no buffer between events: a large fleet has ten thousand watches, nearly all of them idle.
fn whole_events<T: Reduced>(
    unfinished: &mut Vec<u8>,
    chunk: &[u8],
    action: &str,
    is_known: impl Fn(Fingerprint) -> bool,
) -> Vec<Result<Event<T>, ClusterError>> {
    let Some(end) = chunk.iter().rposition(|&byte| byte == b'\n') else {
        unfinished.extend_from_slice(chunk);
        let is_too_large = unfinished.len() > MAX_EVENT_BYTES;
        return Vec::from_iter(is_too_large.then(|| Err(malformed(action, "it is too large"))));
    };
    let whole = match std::mem::replace(unfinished, chunk[end + 1..].into()) {
        start if start.is_empty() => Cow::Borrowed(&chunk[..end]),
        start => Cow::Owned([&start, &chunk[..end]].concat()),
    };
    if let Some(events) = parse_fast(&whole, is_known) {
        return events.into_iter().map(Ok).collect();
    }
    let lines = serde_json::Deserializer::from_slice(&whole).into_iter();
    let parse = |line: serde_json::Result<_>| line.and_then(|line| parse(line, action));
    (lines.map(|line| parse(line).unwrap_or_else(|error| Err(malformed(action, error))))).collect()
}

/// For a chunk that only adds or modifies objects, as nearly all do. `None` for any other.
fn parse_fast<T: Reduced>(
    json: &[u8],
    is_known: impl Fn(Fingerprint) -> bool,
) -> Option<Vec<Event<T>>> {
    // Each watch gets a bookmark a minute, and the attempts below would only fail.
    if json.starts_with(br#"{"type":"BOOKMARK""#) {
        return None;
    }
    // Only for a single event: in a longer chunk, an earlier one may change what is known.
    if let Some((fingerprint, version)) = T::FINGERPRINT_EVENT.and_then(|read| read(json))
        && is_known(fingerprint)
    {
        return Some(vec![Event::Bookmark(version)]);
    }
    let change = |line: &str| {
        let Line { kind, object } = serde_json::from_str(line).ok()?;
        matches!(kind, Kind::Added | Kind::Modified).then_some(Event::Put(object, line.len()))
    };
    str::from_utf8(json).ok()?.lines().map(change).collect()
}

#[derive(Deserialize)]
struct Line<T> {
    #[serde(rename = "type")]
    kind: Kind,
    object: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Kind {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

/// The inner error is the server's own.
fn parse<T: Reduced>(
    Line { kind, object }: Line<&RawValue>,
    action: &str,
) -> serde_json::Result<Result<Event<T>, ClusterError>> {
    let json = object.get().as_bytes();
    Ok(match kind {
        Kind::Added | Kind::Modified => Ok(Event::Put(Item::parse(json)?, json.len())),
        Kind::Deleted => Ok(Event::Deleted(Item::parse(json)?, json.len())),
        Kind::Bookmark => Ok(Event::Bookmark(Identifiers::of(json)?.resource_version)),
        Kind::Error => Err(serde_json::from_slice::<Status>(json)?.into_error(action)),
    })
}

fn malformed(action: &str, cause: impl ToString) -> ClusterError {
    ClusterError::malformed(format!("an event ({action})"), cause)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::fs::File;

    use serde_json::{Value, json};

    use super::*;
    use crate::io::kube::contents::Contents;
    use crate::model::karpenter::{DO_NOT_DISRUPT, Node};

    /// Applies the events as one chunk, and says whether they were skipped.
    fn apply(nodes: &mut Contents<Node>, events: &[(&str, &Value)]) -> bool {
        let line = |(kind, node): &_| format!("{}\n", json!({"type": kind, "object": node}));
        let chunk = String::from_iter(events.iter().map(line));
        let is_known = |it| nodes.has_fingerprint(it);
        for event in whole_events(&mut Vec::new(), chunk.as_bytes(), "watch", is_known) {
            match event.unwrap() {
                Event::Put(item, _) => nodes.put(item),
                Event::Deleted(item, _) => nodes.remove(&item.name),
                Event::Bookmark(version) => {
                    assert_eq!(events[0].1["metadata"]["resourceVersion"], version);
                    return true;
                }
            };
        }
        false
    }

    fn node_with(pointer: &str, value: &str) -> Value {
        let time = "2026-01-01T00:00:00Z";
        let mut node = json!({
            "metadata": {
                "name": "a", "resourceVersion": "1", "creationTimestamp": time, "deletionTimestamp": null,
                "labels": {"team": "web"}, "annotations": {DO_NOT_DISRUPT: "false"},
            },
            "status": {
                "conditions": [{
                    "type": "Ready", "status": "True", "reason": "KubeletReady", "message": "posting",
                    "lastHeartbeatTime": time, "lastTransitionTime": time,
                }],
                "nodeInfo": {"kubeletVersion": "v1.34.0", "osImage": "Bottlerocket"},
            },
        });
        *node.pointer_mut(pointer).unwrap() = value.into();
        node
    }

    #[test]
    fn a_node_event_is_skipped_only_if_nothing_that_we_keep_has_changed() {
        let is_skipped = |pointer: &str| {
            let mut nodes = Contents::default();
            apply(&mut nodes, &[("ADDED", &node_with("/metadata/name", "a"))]);
            let changed = node_with(pointer, "2027-01-01T00:00:00Z");
            apply(&mut nodes, &[("MODIFIED", &changed)])
        };
        assert!(is_skipped("/metadata/resourceVersion"));
        assert!(is_skipped("/status/conditions/0/lastHeartbeatTime"));
        for kept in [
            "/metadata/name",
            "/metadata/creationTimestamp",
            "/metadata/deletionTimestamp",
            "/metadata/labels/team",
            "/metadata/annotations/karpenter.sh~1do-not-disrupt",
            "/status/conditions/0/type",
            "/status/conditions/0/status",
            "/status/conditions/0/reason",
            "/status/conditions/0/message",
            "/status/conditions/0/lastTransitionTime",
            "/status/nodeInfo/kubeletVersion",
            "/status/nodeInfo/osImage",
        ] {
            assert!(!is_skipped(kept), "{kept}");
        }
    }

    #[test]
    fn a_node_that_returns_to_an_earlier_state_is_read_again() {
        let [ready, down] =
            ["True", "False"].map(|it| node_with("/status/conditions/0/status", it));
        let malformed = node_with("/metadata/creationTimestamp", "yesterday");
        let detours: [&[_]; 4] = [
            &[("MODIFIED", &down)],
            &[("MODIFIED", &ready), ("MODIFIED", &down)],
            &[("MODIFIED", &malformed)],
            &[("DELETED", &ready)],
        ];
        for detour in detours {
            let mut nodes = Contents::default();
            let steps = [&[("ADDED", &ready)], detour, &[("MODIFIED", &ready)]];
            assert_eq!(steps.map(|it| apply(&mut nodes, it)), [false; 3]);
            assert!(nodes.to_map()["a"].is_ready());
            assert!(apply(&mut nodes, &[("MODIFIED", &ready)]));
        }
    }

    #[test]
    fn the_events_of_one_chunk_are_applied_in_order() {
        let [ready, down] =
            ["True", "False"].map(|it| node_with("/status/conditions/0/status", it));
        let is_ready_after = |events: &[_]| {
            let mut nodes = Contents::default();
            apply(&mut nodes, &[("ADDED", &ready)]);
            apply(&mut nodes, events);
            nodes.to_map().get("a").map(|node| node.is_ready())
        };
        let (up, down, gone) = (
            ("MODIFIED", &ready),
            ("MODIFIED", &down),
            ("DELETED", &down),
        );
        assert_eq!(is_ready_after(&[up, down]), Some(false));
        assert_eq!(is_ready_after(&[down, up]), Some(true));
        assert_eq!(is_ready_after(&[down, gone]), None);
        assert_eq!(is_ready_after(&[gone, down]), Some(false));
    }

    #[test]
    #[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
    fn skipping_loses_no_change_in_a_recorded_roll() {
        let file = File::open(fleetwright_lab::reference().join("recordings/roll.jsonl.gz"));
        let text = std::io::read_to_string(flate2::read::GzDecoder::new(file.unwrap())).unwrap();
        let events = (text.lines()).map(|it| serde_json::from_str::<Value>(it).unwrap());
        let (mut nodes, mut expected, mut skipped) = (Contents::default(), BTreeMap::new(), 0);
        for event in events.filter(|it| it["object"]["kind"] == "Node") {
            let (kind, object) = (event["type"].as_str().unwrap(), &event["object"]);
            skipped += usize::from(apply(&mut nodes, &[(kind, object)]));
            let node = Node::deserialize(object).unwrap();
            match kind {
                "DELETED" => expected.remove(node.name()),
                _ => expected.insert(node.name().to_owned(), node.into()),
            };
            assert_eq!(nodes.to_map(), expected);
        }
        assert!(skipped > 0);
    }
}
