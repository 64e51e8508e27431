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
use crate::io::kube::reduced::{Identifiers, Item, Reduced, in_one_pass};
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
    /// What happens after `version`. The server ends the stream after `length`.
    pub(super) async fn events<T: Reduced>(
        &self,
        collection: &Collection,
        version: &str,
        length: Duration,
    ) -> Result<impl Stream<Item = Result<Event<T>, ClusterError>> + use<T>, ClusterError> {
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
            Ok(chunk) => whole_events(&mut unfinished, &chunk, &action),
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
    // Nearly always, one object has changed.
    if let Some(Line {
        kind: Kind::Added | Kind::Modified,
        object,
    }) = in_one_pass(&whole)
    {
        return vec![Ok(Event::Put(object, whole.len()))];
    }
    let lines = serde_json::Deserializer::from_slice(&whole).into_iter();
    let parse = |line: serde_json::Result<_>| line.and_then(|line| parse(line, action));
    (lines.map(|line| parse(line).unwrap_or_else(|error| Err(malformed(action, error))))).collect()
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
