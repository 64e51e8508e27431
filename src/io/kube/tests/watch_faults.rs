use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use tokio_util::sync::CancellationToken;

use super::imitation::{Imitation, event, is_for_claims, is_watch, list, open_watch};
use super::*;

/// Gives these answers to the calls for claims, in order.
async fn answering<const N: usize>(answers: [Response; N]) -> (Imitation, Watch) {
    let mut answers = answers.into_iter();
    let server =
        Imitation::start(move |request| is_for_claims(request).then(|| answers.next())?).await;
    let watch = connect(server.context()).watch(CancellationToken::new());
    (server, watch)
}

async fn until_claim(watch: &Watch, name: &str) -> Vec<String> {
    let claims =
        |view: Knowledge<Observed>| view.ok()?.claims.ok().filter(|all| all.contains_key(name));
    until(watch, claims).await.into_keys().collect()
}

#[tokio::test]
async fn an_ended_watch_resumes_from_its_bookmark_with_no_list() {
    let ended = event("ADDED", claim("a"), "2") + "\n" + &event("BOOKMARK", json!({}), "9");
    let resumed = open_watch(event("ADDED", claim("b"), "10"));
    let (server, watch) = answering([list("1", &[]), ended.into_response(), resumed]).await;
    assert_eq!(until_claim(&watch, "b").await, ["a", "b"]);
    assert_eq!(server.calls_for_claims(), ["list", "watch 1", "watch 9"]);
}

#[tokio::test]
async fn gone_or_garbage_lists_again_and_passes_on_what_was_missed() {
    let gone = event("ERROR", json!({"kind": "Status", "code": 410}), "");
    for fault in [
        open_watch(gone),
        StatusCode::GONE.into_response(),
        open_watch("<html>\n".into()),
    ] {
        let (server, watch) =
            answering([list("1", &[claim("a")]), fault, list("7", &[claim("b")])]).await;
        assert_eq!(until_claim(&watch, "b").await, ["b"]);
        assert_eq!(server.calls_for_claims()[..3], ["list", "watch 1", "list"]);
        assert_eq!(watch.take_deleted_claims()[0].name(), "a");
    }
}

#[tokio::test]
async fn a_watch_closed_at_once_is_unknown_and_not_reopened_in_a_loop() {
    let script =
        |request: &_| (is_for_claims(request) && is_watch(request)).then(|| ().into_response());
    let server = Imitation::start(script).await;
    let watch = connect(server.context()).watch(CancellationToken::new());
    let unknown = until(&watch, |view| view.unwrap().claims.err()).await;
    assert!(
        unknown
            .cause
            .contains("keeps ending the watch of nodeclaims"),
        "{unknown}"
    );
    assert!(server.calls_for_claims().len() < 10);
}

#[tokio::test]
async fn a_retry_after_beyond_the_deadline_reaches_the_error() {
    let busy = || (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "700")]).into_response();
    let server = Imitation::start(move |_| Some(busy())).await;
    let error = connect(server.context())
        .get("list nodes", "/")
        .await
        .unwrap_err();
    assert_eq!(error.retry_after(), Some(Duration::from_secs(700)));
    assert_eq!(
        error.to_string(),
        "cannot list nodes (429 Too Many Requests)"
    );
    assert_eq!(server.requests().len(), 1);
}

#[tokio::test]
async fn a_429_or_5xx_with_retry_after_is_retried_ten_times() {
    for (code, header, failures, requests) in [
        (429, "retry-after", 10, 11),
        (503, "retry-after", 1, 2),
        (429, "retry-after", 99, 11),
        (429, "other", 1, 1),
        (403, "retry-after", 1, 1),
    ] {
        let status = StatusCode::from_u16(code).unwrap();
        let mut answers = (0..failures).map(move |_| (status, [(header, "0")]).into_response());
        let server = Imitation::start(move |_| answers.next()).await;
        let answer = connect(server.context()).get("list nodes", "/").await;
        assert_eq!(server.requests().len(), requests, "{code} {header}");
        assert_eq!(answer.is_ok(), requests > failures, "{answer:?}");
    }
}

#[tokio::test]
async fn a_storm_leaves_only_the_last_state_and_a_bounded_tail_of_deletions() {
    let life = |n| {
        let claim = claim(&format!("c{n}"));
        event("ADDED", claim.clone(), "2") + &event("DELETED", claim, "3")
    };
    let storm = (0..3000).map(life).collect::<String>() + &event("ADDED", claim("last"), "4");
    let (_server, watch) = answering([list("1", &[]), open_watch(storm)]).await;
    assert_eq!(until_claim(&watch, "last").await, ["last"]);
    let deleted = watch.take_deleted_claims();
    assert_eq!((deleted.len(), deleted[999].name()), (1000, "c2999"));
}

#[tokio::test]
async fn discovery_notices_an_outage_that_open_http1_watches_hide() {
    let is_down = Arc::new(AtomicBool::new(false));
    let script = {
        let is_down = is_down.clone();
        move |_: &_| {
            is_down
                .load(Ordering::SeqCst)
                .then(|| StatusCode::BAD_GATEWAY.into_response())
        }
    };
    let server = Imitation::start(script).await;
    let watch = connect(server.context()).watch(CancellationToken::new());
    until_whole(&watch).await;

    is_down.store(true, Ordering::SeqCst);
    tokio::time::pause();
    for _ in 0..15 {
        tokio::time::advance(Duration::from_secs(1)).await;
    }
    tokio::time::resume();
    let unknown = until(&watch, Result::err).await;
    assert!(
        unknown.cause.contains("502") && unknown.last_seen.is_some(),
        "{unknown:?}"
    );

    is_down.store(false, Ordering::SeqCst);
    until_whole(&watch).await;
}

#[tokio::test]
async fn a_panic_makes_one_collection_unknown_and_spares_the_others() {
    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Panics;
    impl reduced::Reduced for Panics {
        fn read(_: &[u8]) -> serde_json::Result<Arc<Self>> {
            panic!("on purpose")
        }
    }
    let script = |request: &_| {
        (is_for_claims(request) && !is_watch(request)).then(|| list("1", &[claim("a")]))
    };
    let server = Imitation::start(script).await;
    let connection = connect(server.context());
    let watch = connection.watch(CancellationToken::new());
    let claims = collection::Collection::built_in("/apis/karpenter.sh/v1", "nodeclaims");
    let part = watch.follow::<Panics>(&connection, claims);
    let has_both = |view: Knowledge<_>| is_whole(&view.ok()?).then(|| part.store().knowledge())?;
    let cause = until(&watch, has_both).await.unwrap_err().cause;
    assert_eq!(cause, "cannot read nodeclaims: its watch panicked");
}
