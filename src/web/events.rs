//! `/api/v1/events`: tells an open page when to fetch itself again.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::sse::{Event, Sse};
use futures::{Stream, StreamExt, stream};

use super::WebState;

/// A large fleet is never still, and each event costs a page.
const LEAST_GAP: Duration = Duration::from_secs(1);
/// A dead connection gives no error, so the page listens for these.
const HEARTBEAT: Duration = Duration::from_secs(5);
/// Then the page is told to ask `again`, so that its right to is checked again.
const LONGEST: Duration = Duration::from_mins(4);

/// The first event is a `change`, for whatever happened while the page was not listening.
pub async fn events(
    State(site): State<Arc<WebState>>,
) -> Sse<impl Stream<Item = Result<Event, Infallible>>> {
    let event = |name: &str| Ok(Event::default().event(name).data("{}"));
    let later = stream::unfold(site.fleet_state.changes(), move |mut changes| async move {
        tokio::time::sleep(LEAST_GAP).await;
        let name = match tokio::time::timeout(HEARTBEAT, changes.changed()).await {
            Ok(changed) => changed.ok().map(|()| "change")?,
            Err(_) => "alive",
        };
        Some((event(name), changes))
    });
    let events = stream::iter([event("change")]).chain(later);
    let events = events
        .take_until(tokio::time::sleep(LONGEST))
        .chain(stream::iter([event("again")]));
    Sse::new(events.take_until(site.stop.clone().cancelled_owned()))
}
