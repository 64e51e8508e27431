//! A scripted server over plain HTTP/1.1, for answers that a real one gives only when in trouble.

use std::convert::Infallible;
use std::sync::Mutex;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use futures::{StreamExt, stream};
use http::request::Parts;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::*;

pub struct Imitation {
    pub url: String,
    requests: std::sync::Arc<Mutex<Vec<Parts>>>,
    _task: AbortOnDropHandle<()>,
}

impl Imitation {
    /// Where `script` gives no answer, this is an empty and quiet cluster with Karpenter.
    pub async fn start(script: impl FnMut(&Parts) -> Option<Response> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = std::sync::Arc::new(Mutex::new(Vec::new()));
        let (log, script) = (requests.clone(), std::sync::Arc::new(Mutex::new(script)));
        let router = Router::new().fallback(async move |request: Parts| {
            let response = script.lock().unwrap()(&request).unwrap_or_else(|| quiet(&request));
            log.lock().unwrap().push(request);
            response
        });
        let task = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self {
            url,
            requests,
            _task: AbortOnDropHandle::new(task),
        }
    }

    pub fn context(&self) -> Context {
        Context {
            cluster: json!({"server": self.url}),
            user: json!({}),
        }
    }

    pub fn requests(&self) -> Vec<Parts> {
        self.requests.lock().unwrap().clone()
    }

    /// Each call for the claims: `list`, or `watch` and the version that it starts from.
    pub fn calls_for_claims(&self) -> Vec<String> {
        let requests = self.requests().into_iter().filter(is_for_claims);
        let call = |request: Parts| match parameter(&request, "resourceVersion") {
            Some(version) => format!("watch {version}"),
            None => "list".to_owned(),
        };
        requests.map(call).collect()
    }
}

pub fn parameter<'a>(request: &'a Parts, name: &str) -> Option<&'a str> {
    let mut pairs = request.uri.query()?.split('&');
    pairs.find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

pub fn is_for_claims(request: &Parts) -> bool {
    request.uri.path().ends_with("/nodeclaims")
}

pub fn is_watch(request: &Parts) -> bool {
    parameter(request, "watch").is_some()
}

pub fn list(version: &str, items: &[Value]) -> Response {
    Json(json!({"metadata": {"resourceVersion": version}, "items": items})).into_response()
}

pub fn event(kind: &str, mut object: Value, version: &str) -> String {
    object["metadata"]["resourceVersion"] = version.into();
    format!("{}\n", json!({"type": kind, "object": object}))
}

/// A watch that sends this and stays open.
pub fn open_watch(events: String) -> Response {
    let events = stream::iter([Ok::<_, Infallible>(events)]);
    Body::from_stream(events.chain(stream::pending())).into_response()
}

fn quiet(request: &Parts) -> Response {
    let path = request.uri.path();
    let resource = |plural, kind| json!({"resource": plural, "scope": "Cluster", "responseKind": {"kind": kind}});
    if is_watch(request) {
        open_watch(event("BOOKMARK", json!({}), "1"))
    } else if path.ends_with("/apis") {
        let resources = [
            resource("nodepools", "NodePool"),
            resource("nodeclaims", "NodeClaim"),
        ];
        let versions = [json!({"version": "v1", "resources": resources})];
        let group = json!({"metadata": {"name": "karpenter.sh"}, "versions": versions});
        Json(json!({"kind": "APIGroupDiscoveryList", "items": [group]})).into_response()
    } else if path.contains("/customresourcedefinitions/") {
        Json(open_class_crd()).into_response()
    } else if path.ends_with("/customresourcedefinitions") {
        list("1", &[open_class_crd()])
    } else {
        list("1", &[])
    }
}
