//! One watch request, as a stream of events.

use std::future::ready;
use std::io;
use std::time::Duration;

use futures::{Stream, StreamExt, TryStreamExt};
use http::header::ACCEPT_ENCODING;
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;

use crate::cluster::collection::{Collection, escape};
use crate::cluster::connection::{Status, from_kube};
use crate::cluster::kept::{Identifiers, Item, Kept};
use crate::cluster::transport::Streaming;
use crate::cluster::{ClusterError, Connection};

/// Several times what etcd will store as one object.
const MAX_EVENT_BYTES: usize = 16 << 20;

pub enum Event<T> {
    Put(Item<T>),
    Deleted(Item<T>),
    /// Nothing has changed up to this version.
    Bookmark(String),
}

impl Connection {
    /// What happens after `version`. The server ends the stream after `length`.
    pub(super) async fn events<T: Kept>(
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
        // Newer servers compress each event apart, and the decoder would stop after the first.
        let request = http::Request::get(collection.url(&query))
            .header(ACCEPT_ENCODING, "identity")
            .extension(Streaming);
        let action = format!("watch {}", collection.resource);
        let body = self.call(&action, request, Vec::new()).await?.into_body();
        let bytes = body.into_data_stream();
        let reader = StreamReader::new(bytes.map_err(|error| io::Error::other(from_kube(error))));
        let codec = LinesCodec::new_with_max_length(MAX_EVENT_BYTES);
        let lines = FramedRead::with_capacity(reader, codec, 0);
        let lines = lines.try_filter(|line| ready(!line.trim().is_empty()));
        Ok(lines.map(move |line| match line {
            Ok(line) => {
                parse(&line, &action).unwrap_or_else(|error| Err(malformed(&action, error)))
            }
            Err(LinesCodecError::Io(error)) => Err(error
                .downcast()
                .unwrap_or_else(|error| malformed(&action, error))),
            Err(error) => Err(malformed(&action, error)),
        }))
    }
}

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: Kind,
    #[serde(borrow)]
    object: &'a RawValue,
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
fn parse<T: Kept>(line: &str, action: &str) -> serde_json::Result<Result<Event<T>, ClusterError>> {
    let Line { kind, object } = serde_json::from_str(line)?;
    let json = object.get().as_bytes();
    Ok(match kind {
        Kind::Added | Kind::Modified => Ok(Event::Put(Item::parse(json)?)),
        Kind::Deleted => Ok(Event::Deleted(Item::parse(json)?)),
        Kind::Bookmark => Ok(Event::Bookmark(Identifiers::of(json)?.resource_version)),
        Kind::Error => Err(serde_json::from_slice::<Status>(json)?.into_error(action)),
    })
}

fn malformed(action: &str, cause: impl ToString) -> ClusterError {
    ClusterError::malformed(format!("an event ({action})"), cause)
}
