//! Takes a hub's alerts, on loopback.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use fleetwright_lab::wait_for;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

/// Accepts JSON at any path, until it is dropped.
pub struct Receiver {
    url: String,
    inbox: Arc<Mutex<Inbox>>,
    _runtime: Runtime,
}

/// One request, and how it was answered.
#[derive(Clone, Debug)]
pub struct Call {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
    pub status: StatusCode,
}

#[derive(Default)]
struct Inbox {
    calls: Vec<Call>,
    answer: StatusCode,
}

impl Receiver {
    pub fn start() -> Self {
        let inbox = Arc::<Mutex<Inbox>>::default();
        let routes = Router::new().fallback(take).with_state(Arc::clone(&inbox));
        let (url, runtime) = serve(routes);
        Self {
            url,
            inbox,
            _runtime: runtime,
        }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// A hub's config file that sends every `error` here as plain JSON, and clears it after 1 s.
    pub fn config(&self) -> String {
        let receiver = format!("{{name: test, type: webhook, url: '{}'}}", self.url);
        format!("alerts: {{clearAfter: 1s, receivers: [{receiver}]}}")
    }

    /// The status that later calls get.
    pub fn answer(&self, status: u16) {
        self.inbox.lock().unwrap().answer = StatusCode::from_u16(status).unwrap();
    }

    /// Oldest first, the refused ones too.
    pub fn calls(&self) -> Vec<Call> {
        self.inbox.lock().unwrap().calls.clone()
    }

    /// The bodies that were accepted, oldest first. For plain JSON, each is one alert:
    /// `{status: firing | resolved, key, code, severity, clusters, findings, …}`.
    pub fn messages(&self) -> Vec<Value> {
        let calls = self.calls().into_iter();
        let accepted = calls.filter(|call| call.status.is_success());
        accepted.map(|call| call.body).collect()
    }

    /// Waits for an accepted body that meets a condition, and gives it.
    #[track_caller]
    pub fn await_message(&self, condition: impl Fn(&Value) -> bool) -> Value {
        let found = wait_for("an alert", || self.messages().into_iter().find(&condition));
        found.unwrap_or_else(|error| panic!("{error}\n{:#?}", self.calls()))
    }
}

/// Serves on loopback, at that URL, until the runtime is dropped.
pub fn serve(routes: Router) -> (String, Runtime) {
    let mut builder = Builder::new_multi_thread();
    let runtime = builder.worker_threads(1).enable_all().build().unwrap();
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(axum::serve(listener, routes).into_future());
    (url, runtime)
}

async fn take(
    State(inbox): State<Arc<Mutex<Inbox>>>,
    uri: Uri,
    headers: HeaderMap,
    axum::Json(body): axum::Json<Value>,
) -> StatusCode {
    let mut inbox = inbox.lock().unwrap();
    let status = inbox.answer;
    inbox.calls.push(Call {
        path: uri.path().into(),
        headers,
        body,
        status,
    });
    status
}
