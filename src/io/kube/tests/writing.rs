use fleetwright_lab::{Kind, Proxy, User, Verdict, cluster};

use super::*;
use crate::model::karpenter::LiveObject;

const USER_DATA: &str = "#!/bin/sh\njoin --token \"hunter2\" && echo '}: <done>'\n";

fn pool_api() -> ApiKind {
    ApiKind {
        kind: GroupKind::pool(),
        version: "v1".into(),
        plural: "nodepools".into(),
    }
}

fn class_api() -> ApiKind {
    ApiKind {
        kind: GroupKind::new("karpenter.k8s.aws", "EC2NodeClass"),
        version: "v1".into(),
        plural: "ec2nodeclasses".into(),
    }
}

fn class() -> Value {
    let terms = json!([{"tags": {"team": "a"}}]);
    json!({
        "apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "a"},
        "spec": {
            "role": "node", "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": terms, "securityGroupSelectorTerms": terms, "userData": USER_DATA,
        },
    })
}

fn patch(of: &LiveObject, operation: Value) -> Request {
    let version = &of.metadata.resource_version;
    let guard = json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version});
    Request::Patch(serde_json::from_value(json!([guard, operation])).unwrap())
}

fn set_weight(of: &LiveObject) -> Request {
    patch(of, json!({"op": "add", "path": "/spec/weight", "value": 5}))
}

fn delete(object: &LiveObject) -> Request {
    Request::Delete {
        uid: object.metadata.uid.clone(),
        resource_version: object.metadata.resource_version.clone(),
    }
}

async fn write(to: &Connection, request: &Request) -> Result<Option<LiveObject>, WriteError> {
    to.write(&pool_api(), "a", request, false).await
}

async fn create(to: &Connection) -> LiveObject {
    write(to, &Request::Create(pool("a")))
        .await
        .unwrap()
        .unwrap()
}

fn refusal(result: Result<Option<LiveObject>, WriteError>) -> String {
    match result {
        Err(WriteError::Refused(message)) => message,
        other => panic!("not refused: {other:?}"),
    }
}

#[tokio::test]
async fn an_object_is_created_patched_and_deleted_as_fleetwright() {
    let cluster = cluster().unwrap();
    let connection = connect(cluster.context());
    let created = create(&connection).await;
    assert_eq!(created.spec["template"]["spec"]["expireAfter"], "720h");
    let patched = write(&connection, &set_weight(&created))
        .await
        .unwrap()
        .unwrap();
    assert_eq!(patched.spec["weight"], 5);
    let managers = patched
        .metadata
        .managed_fields
        .iter()
        .map(|entry| &entry.manager);
    assert_eq!(managers.collect::<Vec<_>>(), ["fleetwright"]);
    assert_eq!(write(&connection, &delete(&patched)).await, Ok(None));
    assert_eq!(cluster.try_get(Kind::NODE_POOL, "a").unwrap(), None);
    assert_eq!(cluster.requests().unwrap().len(), 3);
}

#[tokio::test]
async fn a_dry_run_changes_nothing() {
    let cluster = cluster().unwrap();
    let connection = connect(cluster.context());
    let live = create(&connection).await;
    let before = cluster.list(Kind::NODE_POOL).unwrap();
    for (name, request) in [
        ("b", Request::Create(pool("b"))),
        ("a", set_weight(&live)),
        ("a", delete(&live)),
    ] {
        connection
            .write(&pool_api(), name, &request, true)
            .await
            .unwrap();
    }
    assert_eq!(cluster.list(Kind::NODE_POOL).unwrap(), before);
}

#[tokio::test]
async fn a_write_planned_on_an_older_state_is_stale() {
    let cluster = cluster().unwrap();
    let connection = connect(cluster.context());
    let mut manifest = pool("a");
    manifest["spec"]["weight"] = 1.into();
    let again = Request::Create(manifest);
    let old = write(&connection, &again).await.unwrap().unwrap();
    let edit = json!({"spec": {"weight": null}});
    let edited = cluster.merge_patch(Kind::NODE_POOL, "a", &edit).unwrap();

    let remove_what_is_gone = patch(&old, json!({"op": "remove", "path": "/spec/weight"}));
    let namesake = Request::Delete {
        uid: "another".into(),
        resource_version: edited["metadata"]["resourceVersion"]
            .as_str()
            .unwrap()
            .into(),
    };
    for request in [
        again,
        set_weight(&old),
        remove_what_is_gone,
        delete(&old),
        namesake,
    ] {
        assert_eq!(
            write(&connection, &request).await,
            Err(WriteError::Stale),
            "{request:?}"
        );
    }
    assert_eq!(cluster.get(Kind::NODE_POOL, "a").unwrap(), edited);

    cluster.delete(Kind::NODE_POOL, "a").unwrap();
    for request in [set_weight(&old), delete(&old)] {
        assert_eq!(write(&connection, &request).await, Err(WriteError::Stale));
    }
}

#[tokio::test]
async fn a_refusal_keeps_its_reason_and_never_quotes_the_object() {
    let cluster = cluster().unwrap();
    let connection = connect(cluster.context());
    let live: LiveObject = serde_json::from_value(cluster.create(&class()).unwrap()).unwrap();
    for (key, value, reason) in [
        ("rolle", json!("x"), r#"unknown field "spec.rolle""#),
        ("amiFamily", json!("Plan9"), r#"Unsupported value: "Plan9""#),
        ("userData", json!([USER_DATA]), "must be of type string"),
    ] {
        let mut manifest = class();
        manifest["metadata"]["name"] = "b".into();
        manifest["spec"][key] = value.clone();
        // This patch has no `userData` in it: the server quotes its own copy.
        let patch = patch(
            &live,
            json!({"op": "add", "path": format!("/spec/{key}"), "value": value}),
        );
        for (name, request) in [("b", Request::Create(manifest)), ("a", patch)] {
            let message = refusal(connection.write(&class_api(), name, &request, false).await);
            assert!(message.contains(reason), "{message}");
            assert!(
                !message.contains("hunter2") && !message.contains("SelectorTerms\\\""),
                "{message}"
            );
        }
    }
    let typo = json!([{"op": "add", "path": "/spec/rolle", "value": "x"}]);
    let path = format!(
        "{}?fieldValidation=Strict",
        Kind::EC2_NODE_CLASS.path_of("a")
    );
    let raw = cluster.request("PATCH", &path, Some(&typo)).unwrap();
    assert!(raw.body.contains("hunter2"), "the server does quote it");
}

#[tokio::test]
async fn a_forbidden_write_names_the_verb_and_resource() {
    let cluster = cluster().unwrap();
    let connection = connect(cluster.context().token(&cluster.token(User::Restricted)));
    let message = refusal(write(&connection, &Request::Create(pool("a"))).await);
    assert!(
        message.starts_with("forbidden to create nodepools.karpenter.sh/a: "),
        "{message}"
    );
}

#[tokio::test]
async fn a_name_that_would_address_the_collection_is_never_sent() {
    let server = imitation::Imitation::start(|_| None).await;
    let request = Request::Delete {
        uid: "u".into(),
        resource_version: "1".into(),
    };
    for name in ["", ".", "..", "a/status", "%2e"] {
        refusal(
            connect(server.context())
                .write(&pool_api(), name, &request, false)
                .await,
        );
    }
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn a_server_in_trouble_is_asked_once_and_a_webhooks_verdict_is_final() {
    let cluster = cluster().unwrap();
    let proxy = Proxy::start(&cluster).unwrap();
    let connection = connect(cluster.context().server(proxy.url()));
    let request = Request::Create(pool("a"));
    for code in [429, 500, 503] {
        let first = std::sync::Mutex::new(Some(Verdict::fail(code, "Trouble", "try later")));
        proxy.intercept(move |_| first.lock().unwrap().take().unwrap_or(Verdict::Forward));
        let error = write(&connection, &request).await.unwrap_err();
        assert!(matches!(error, WriteError::Failed(_)), "{error:?}");
    }
    let denial = r#"admission webhook "policy.example" denied the request: no"#;
    proxy.intercept(|_| Verdict::fail(409, "Conflict", denial));
    assert_eq!(refusal(write(&connection, &request).await), denial);
    assert_eq!(cluster.requests().unwrap(), []);
}

#[tokio::test]
async fn a_throttled_write_is_sent_again_and_lands_once() {
    let cluster = cluster().unwrap();
    let proxy = Proxy::start(&cluster).unwrap();
    let first = std::sync::Mutex::new(Some(Verdict::Throttle(1)));
    proxy.intercept(move |_| first.lock().unwrap().take().unwrap_or(Verdict::Forward));
    create(&connect(cluster.context().server(proxy.url()))).await;
    assert_eq!(cluster.writes().unwrap().len(), 1);
}

#[tokio::test]
async fn warnings_come_with_a_write_that_is_accepted_or_refused() {
    use axum::response::IntoResponse;

    for status in [http::StatusCode::CREATED, http::StatusCode::FORBIDDEN] {
        let answer = (
            status,
            [("warning", r#"299 - "set limits""#)],
            axum::Json(pool("a")),
        );
        let server =
            super::imitation::Imitation::start(move |_| Some(answer.clone().into_response())).await;
        let (connection, request) = (connect(server.context()), Request::Create(pool("a")));
        let (result, warnings) = connection
            .write_with_warnings(&pool_api(), "a", &request, true)
            .await;
        assert_eq!(result.is_ok(), status.is_success(), "{result:?}");
        assert_eq!(warnings, ["set limits"]);
    }
}

/// The server ends the connection with each 401, under whatever else is on its way.
#[tokio::test]
async fn requests_that_a_closing_connection_turns_away_go_again() {
    let cluster = cluster().unwrap();
    let connection = connect(cluster.context().token("revoked"));
    let keep_asking = async || {
        for _ in 0..25 {
            let unknown = why_unknown(&connection).await;
            assert_eq!(unknown.kind, UnknownKind::CredentialRefused, "{unknown:?}");
            let written = write(&connection, &Request::Create(pool("a"))).await;
            let error = written.unwrap_err().to_string();
            assert!(error.contains("401"), "{error}");
        }
    };
    futures::future::join_all((0..4).map(|_| keep_asking())).await;
}
