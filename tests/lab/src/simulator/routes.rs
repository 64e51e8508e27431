//! From a request to what it asks of one simulated cluster.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};

use super::control::Fleet;
use super::selector::Selector;
use super::store::{Store, key};
use super::write::Write;
use super::{Failure, watch};
use crate::{User, lock};

pub type Reply = http::Response<UnsyncBoxBody<Bytes, Infallible>>;

const DISCOVERY_TAG: HeaderValue = HeaderValue::from_static("\"1\"");

pub struct Query(HashMap<String, String>);

impl Query {
    /// Empty if absent.
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }
}

pub fn reply(status: u16, body: impl Into<Bytes>) -> Reply {
    let mut reply = Reply::new(Full::new(body.into()).boxed_unsync());
    *reply.status_mut() = StatusCode::from_u16(status).unwrap_or_default();
    (reply.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    reply
}

pub fn answer(
    fleet: &Arc<Fleet>,
    cluster: usize,
    head: &Parts,
    body: &[u8],
) -> Result<Reply, Failure> {
    let is_caller = |user: &User| {
        let expected = format!("Bearer {}", user.token(&fleet.secret));
        head.headers
            .get(AUTHORIZATION)
            .is_some_and(|given| *given == expected)
    };
    let user = User::ALL
        .into_iter()
        .find(is_caller)
        .ok_or((401, "Unauthorized".into()))?;
    let missing = || {
        (
            404,
            "the server could not find the requested resource".to_owned(),
        )
    };
    let segments: Vec<_> = head.uri.path().split('/').skip(1).collect();
    let (api_version, rest) = match &segments[..] {
        ["version"] => {
            return Ok(reply(
                200,
                json!({"gitVersion": format!("v{}.0", crate::aws::KUBERNETES_VERSION)}).to_string(),
            ));
        }
        [
            "api",
            "v1",
            "namespaces",
            _,
            "services",
            _,
            "proxy",
            "metrics",
        ] => {
            static PAGE: LazyLock<String> = LazyLock::new(crate::price_metrics);
            return Ok(reply(200, PAGE.as_str()));
        }
        ["apis"] => return Ok(discover(fleet, head)),
        ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
        ["api", version, rest @ ..] => ((*version).into(), rest),
        _ => return Err(missing()),
    };
    let (namespace, plural, rest) = match rest {
        ["namespaces", namespace, plural, rest @ ..] => (Some(*namespace), *plural, rest),
        [plural, rest @ ..] => (None, *plural, rest),
        [] => return Err(missing()),
    };
    let schema = fleet
        .catalogue
        .schema(&api_version, plural)
        .ok_or_else(missing)?;
    let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    let query = Query(query.into_owned().collect());
    let is_product = usize::from(user == User::Product);

    if head.method == Method::GET && rest.is_empty() {
        let within = namespace.map(|name| format!("metadata.namespace={name}"));
        let fields = format!(
            "{},{}",
            query.get("fieldSelector"),
            within.unwrap_or_default()
        );
        let selector = Selector::parse(query.get("labelSelector"), &fields)?;
        if matches!(query.get("watch"), "1" | "true") {
            return Ok(watch::stream(fleet, cluster, plural, selector, &query));
        }
        lock(&fleet.counts).lists += is_product;
        if plural == "pods" && !fields.contains("status.phase=Pending") {
            lock(&fleet.counts).pod_lists += is_product;
        }
        return Ok(reply(
            200,
            list(&lock(&fleet.stores[cluster]), plural, &selector, &query),
        ));
    }

    let mut store = lock(&fleet.stores[cluster]);
    let existing = rest.first().map(|name| {
        let found = store.get(plural, &key(namespace, name)).cloned();
        found.ok_or((404, format!("{plural} \"{name}\" not found")))
    });
    let (existing, version) = (existing.transpose()?, store.version);
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let write = Write {
        is_status: rest.get(1) == Some(&"status"),
        is_strict: query.get("fieldValidation") == "Strict",
        is_dry_run: query.get("dryRun") == "All" || body["dryRun"][0] == "All",
        manager: query.get("fieldManager"),
        store: &mut store,
        plural,
        schema,
    };
    let reply = match (&head.method, existing) {
        (&Method::GET, Some(object)) => reply(200, object.json.clone()),
        (&Method::POST, None) => reply(201, write.create(body)?),
        (&Method::PATCH, Some(object)) => reply(200, write.patch(&object.value(), body)?),
        (&Method::DELETE, Some(object)) => reply(200, write.delete(object.value(), &body)?),
        _ => return Err((405, "the simulator does not do this".into())),
    };
    if store.version > version
        && let Some(name) = rest.first()
    {
        acknowledge(&mut store, plural, &key(namespace, name));
    }
    if store.version > version && user == User::Product {
        let mut counts = lock(&fleet.counts);
        (counts.writes, counts.last_write) = (counts.writes + 1, jiff::Timestamp::now());
    }
    Ok(reply)
}

/// Karpenter's part: it answers a new generation with conditions that speak of it.
fn acknowledge(store: &mut Store, plural: &str, key: &str) {
    let Some(mut object) = store.get(plural, key).map(|stored| stored.value()) else {
        return;
    };
    let (generation, mut is_news) = (object["metadata"]["generation"].clone(), false);
    let conditions = object
        .pointer_mut("/status/conditions")
        .and_then(Value::as_array_mut);
    for seen in conditions
        .into_iter()
        .flatten()
        .filter_map(|it| it.get_mut("observedGeneration"))
    {
        is_news |= std::mem::replace(seen, generation.clone()) != generation;
    }
    if is_news {
        store.put(plural, object);
    }
}

fn discover(fleet: &Fleet, head: &Parts) -> Reply {
    let mut reply = match head.headers.get(IF_NONE_MATCH) == Some(&DISCOVERY_TAG) {
        true => reply(304, ""),
        false => reply(200, fleet.catalogue.discovery.clone()),
    };
    reply.headers_mut().insert(ETAG, DISCOVERY_TAG);
    reply
}

/// Every page gives the first one's version, so a watch from there misses nothing.
fn list(store: &Store, plural: &str, selector: &Selector, query: &Query) -> String {
    let present = store.version.to_string();
    let (version, after) = query
        .get("continue")
        .split_once(':')
        .unwrap_or((&present, ""));
    let mut chosen = (store.all(plural))
        .filter(|(key, object)| key.as_str() > after && selector.matches(&object.facts));
    let page = Vec::from_iter(
        chosen
            .by_ref()
            .take(query.get("limit").parse().unwrap_or(usize::MAX)),
    );
    let mut metadata = json!({"resourceVersion": version});
    if let Some(((last, _), _)) = page.last().zip(chosen.next()) {
        metadata["continue"] = format!("{version}:{last}").into();
    }
    let items = Vec::from_iter(page.iter().map(|(_, object)| object.json.as_str()));
    format!(r#"{{"metadata":{metadata},"items":[{}]}}"#, items.join(","))
}
