//! The reporter against a server on loopback, which the test answers call by call.

use std::path::Path;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::*;
use crate::io::config::OperatorConfig;
use crate::io::git::Origin;
use crate::io::store::{Location, Retention, Store, Writer};

const CREATED: StatusCode = StatusCode::CREATED;
const GITHUB: &str = "type: github, repository: acme/infra";
const GITLAB: &str = "type: gitlab, repository: acme/ops/infra";

struct Call {
    path: String,
    headers: HeaderMap,
    body: Value,
    reply: oneshot::Sender<Response>,
}

struct Server {
    url: String,
    calls: mpsc::UnboundedReceiver<Call>,
}

struct Rig {
    updates: watch::Sender<Vec<CommitStatus>>,
    error: watch::Receiver<Option<String>>,
    task: JoinHandle<()>,
    writer: Writer,
}

impl Call {
    /// Gives the state that was posted.
    fn answer(self, response: impl IntoResponse) -> Value {
        self.reply.send(response.into_response()).unwrap();
        self.body["state"].clone()
    }
}

impl Server {
    async fn start() -> Self {
        async fn take(
            State(calls): State<mpsc::UnboundedSender<Call>>,
            uri: Uri,
            headers: HeaderMap,
            Json(body): Json<Value>,
        ) -> Response {
            let ((reply, response), path) = (oneshot::channel(), uri.path().into());
            calls
                .send(Call {
                    path,
                    headers,
                    body,
                    reply,
                })
                .ok();
            response.await.unwrap_or_default()
        }
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, calls) = mpsc::unbounded_channel();
        let routes = Router::new().fallback(take).with_state(sender);
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { url, calls }
    }

    async fn call(&mut self) -> Call {
        let call = tokio::time::timeout(std::time::Duration::from_mins(2), self.calls.recv());
        call.await.unwrap().unwrap()
    }

    /// A reporter with its data in `home`, set up as an operator would.
    async fn reporter(&self, home: &Path, fields: &str, path: &str) -> Rig {
        let section = format!("{{{fields}, token: s3cr3t, apiUrl: '{}{path}'}}", self.url);
        let text =
            format!("alerts: {{dashboardUrl: 'http://hub.invalid/'}}\ncommitStatus: {section}");
        std::fs::write(home.join("hub.yaml"), text).unwrap();
        let origin = Origin::Folder(home.into());
        let config = OperatorConfig::load(&home.join("hub.yaml"), &origin).unwrap();
        let opened = Store::open(
            Location::under(home),
            Retention::default(),
            Default::default(),
        )
        .await;
        let (store, writer) = opened.unwrap();
        let reporter = Reporter::new(config.commit_status.unwrap(), store);
        let updates = watch::Sender::new(Vec::new());
        Rig {
            error: reporter.error(),
            task: tokio::spawn(reporter.run(updates.subscribe())),
            updates,
            writer,
        }
    }
}

impl Rig {
    fn tell(&self, state: CommitState) {
        self.updates
            .send_replace(vec![status('a', state, "wave 1")]);
    }

    async fn stop(self) {
        drop(self.updates);
        self.task.await.unwrap();
        let stop = CancellationToken::new();
        stop.cancel();
        self.writer.run(stop).await;
    }
}

#[tokio::test]
async fn each_server_is_told_in_its_own_words() {
    let usual = ["pending", "pending", "success", "failure", "error"];
    let gitlab = ["pending", "running", "success", "failed", "canceled"];
    let (bearer, private) = (
        ("authorization", "Bearer s3cr3t"),
        ("private-token", "s3cr3t"),
    );
    for (fields, base, place, (header, credential), name, words) in [
        (GITHUB, "", "/repos/acme/infra", bearer, "context", usual),
        (
            GITHUB,
            "/api/v3/",
            "/api/v3/repos/acme/infra",
            bearer,
            "context",
            usual,
        ),
        (
            GITLAB,
            "",
            "/api/v4/projects/acme%2Fops%2Finfra",
            private,
            "name",
            gitlab,
        ),
        (
            "type: gitlab, repository: 42",
            "/api/v4",
            "/api/v4/projects/42",
            private,
            "name",
            gitlab,
        ),
        (
            "type: gitea, repository: acme/infra",
            "/git",
            "/git/api/v1/repos/acme/infra",
            ("authorization", "token s3cr3t"),
            "context",
            usual,
        ),
    ] {
        let (mut server, home) = (Server::start().await, TempDir::new().unwrap());
        let reporter = server.reporter(home.path(), fields, base).await;
        for (state, word) in [Pending, Running, Success, Failure, Superseded]
            .into_iter()
            .zip(words)
        {
            reporter.tell(state);
            let call = server.call().await;
            assert_eq!(call.path, format!("{place}/statuses/{}", "a".repeat(40)));
            assert_eq!(call.headers[header], credential);
            let link = "http://hub.invalid/";
            let mut expected = json!({"state": word, name: "fleetwright", "description": "wave 1", "target_url": link});
            if words == gitlab {
                expected["ref"] = "fleetwright-rollout".into();
            }
            assert_eq!(call.body, expected);
            call.answer(CREATED);
        }
    }
}

#[tokio::test]
async fn gitlab_can_be_told_to_use_a_branchs_own_pipeline() {
    let (mut server, home) = (Server::start().await, TempDir::new().unwrap());
    let fields = format!("{GITLAB}, ref: main");
    let reporter = server.reporter(home.path(), &fields, "").await;
    reporter.tell(Pending);
    assert_eq!(server.call().await.body["ref"], "main");
}

#[tokio::test]
async fn a_restart_repeats_nothing_unless_the_destination_changed() {
    let (mut server, home) = (Server::start().await, TempDir::new().unwrap());
    let renamed = format!("{GITHUB}, context: prod");
    for (fields, newest, expected) in [
        (GITHUB, 'b', "ab"),
        (GITHUB, 'c', "c"),
        (&renamed, 'c', "ac"),
    ] {
        let reporter = server.reporter(home.path(), fields, "").await;
        let truth = ['a', newest].map(|digit| status(digit, Success, "done"));
        reporter.updates.send_replace(truth.into());
        for digit in expected.chars() {
            let call = server.call().await;
            assert!(call.path.ends_with(digit), "{} for {digit}", call.path);
            call.answer(CREATED);
        }
        reporter.stop().await;
    }
}

#[tokio::test]
async fn a_failure_shows_without_the_token_and_the_retry_sends_the_latest_truth() {
    let (mut server, home) = (Server::start().await, TempDir::new().unwrap());
    let mut reporter = server.reporter(home.path(), GITHUB, "").await;
    reporter.tell(Running);
    let call = server.call().await;
    reporter.tell(Failure);
    reporter.tell(Success);
    let moved = [("location", format!("{}/elsewhere", server.url))];
    call.answer((StatusCode::TEMPORARY_REDIRECT, moved, "s3cr3t"));
    let error = reporter
        .error
        .wait_for(Option::is_some)
        .await
        .unwrap()
        .clone();
    let advice = "redirects are not followed, so check `apiUrl` and `repository`";
    assert_eq!(
        error,
        Some(format!("it answered 307 Temporary Redirect; {advice}"))
    );

    assert_eq!(server.call().await.answer(CREATED), "success");
    reporter.error.wait_for(Option::is_none).await.unwrap();
}

#[tokio::test]
async fn gitlab_refusing_a_step_back_is_no_fault_but_any_other_refusal_is() {
    let (mut server, home) = (Server::start().await, TempDir::new().unwrap());
    let mut reporter = server.reporter(home.path(), GITLAB, "").await;
    let refusal = |message| (StatusCode::BAD_REQUEST, Json(json!({"message": message})));
    reporter.tell(Pending);
    let call = server.call().await;
    reporter.tell(Running);
    call.answer(refusal(
        "Cannot transition status via :enqueue from :running",
    ));
    let call = server.call().await;
    assert!(!reporter.error.has_changed().unwrap());

    assert_eq!(call.answer(refusal("target_url is blocked")), "running");
    reporter.error.wait_for(Option::is_some).await.unwrap();
}
