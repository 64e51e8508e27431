//! The API against its own OpenAPI document, and the report that stands alone.

use fleetwright_lab::{self as lab, Kind};
use serde_json::{Value, json};

use crate::support::*;

/// Whether a value has the type, the required keys and no others than a schema gives.
fn fits(value: &Value, schema: &Value, document: &Value) -> bool {
    if let Some(reference) = schema["$ref"].as_str() {
        return fits(value, document.pointer(&reference[1..]).unwrap(), document);
    }
    let list = |key: &str| schema[key].as_array().map(|items| items.iter());
    if let Some(mut choices) = list("anyOf")
        .or(list("oneOf"))
        .filter(|_| schema["properties"].is_null())
    {
        return choices.any(|choice| fits(value, choice, document));
    }
    let types = schema["type"].to_string();
    let is = |name: &str| schema["type"].is_null() || types.contains(name);
    match value {
        Value::Null => is("null"),
        Value::Bool(_) => is("boolean"),
        Value::Number(number) => is("number") || (is("integer") && !number.is_f64()),
        Value::String(_) => {
            let mut named = list("enum")
                .into_iter()
                .flatten()
                .chain(schema.get("const"))
                .peekable();
            is("string") && (named.peek().is_none() || named.any(|name| name == value))
        }
        Value::Array(items) => {
            is("array") && items.iter().all(|it| fits(it, &schema["items"], document))
        }
        Value::Object(fields) => {
            let is_known = |(key, field): (&String, &Value)| match schema["properties"].as_object()
            {
                Some(known) => known.get(key).is_some_and(|it| fits(field, it, document)),
                None => fits(field, &schema["additionalProperties"], document),
            };
            let mut required = list("required").into_iter().flatten();
            is("object")
                && fields.iter().all(is_known)
                && required.all(|key| fields.contains_key(key.as_str().unwrap()))
        }
    }
}

#[test]
fn each_answer_is_as_the_openapi_document_says() -> Result {
    let dev = lab::cluster()?;
    let stand_in = dev.start_stand_in()?;
    stand_in.demand("web", 2);
    stand_in.pause_replacing();
    let project = Project::synced(&dev);
    stand_in.settle()?;
    project
        .configure("clusters: [{name: dev, labels: {env: test}}, {name: lost}]")
        .push();
    let hub = project.hub();
    let edit = json!({"spec": {"template": {"spec": {"expireAfter": "1h"}}}});
    dev.as_manager("a-colleague")
        .merge_patch(Kind::NODE_POOL, "web", &edit)?;
    hub.await_cluster("status", "dev", |status| {
        status["pools"][0]["driftedNodes"] == 2
    });

    let document = hub.report("openapi.json");
    let mut checked = 0;
    for (path, methods) in document["paths"].as_object().unwrap() {
        let schema = &methods["get"]["responses"]["2XX"]["content"]["application/json"]["schema"];
        if schema.is_object() {
            let query = if path.ends_with("rollout/plan") {
                "?cluster=dev"
            } else {
                ""
            };
            let answer = hub
                .get(&(path.replace("{cluster}", "dev").replace("{pool}", "web") + query))
                .json()?;
            assert!(
                fits(&answer, schema, &document),
                "{path} answered {answer:#}"
            );
            assert!(!fits(
                &with(answer, json!({"unheardOf": 1})),
                schema,
                &document
            ));
            checked += 1;
        }
    }
    assert_eq!(checked, 12);

    let fleet = hub.report("fleet");
    let concerns = fleet["attention"].as_array().unwrap().iter();
    let concerns = Value::from_iter(concerns.map(|it| json!([it["what"], it["clusters"]])));
    assert_eq!(
        concerns,
        json!([["unreachable", ["lost"]], ["drifted", ["dev"]]])
    );
    let pool = hub.report("clusters/dev/pools/web");
    assert_eq!(pool["nodes"][1]["drift"], "NodePoolDrifted");
    let mut fields = pool["manifest"].as_array().unwrap().iter();
    assert!(fields.any(|it| it["path"] == "spec.limits.cpu" && it["file"] == "policies/web.yaml"));
    assert!(
        hub.get("/api/v1/clusters/deb")
            .body
            .contains("did you mean `dev`")
    );

    let file = project
        .read(&["drift", "-o", "html"])
        .exits(2)
        .says("a-colleague")
        .stdout;
    assert!(
        file.starts_with("<!DOCTYPE html>") && !file.contains("src=") && !file.contains("href=")
    );
    Ok(())
}

#[test]
fn what_would_seem_to_narrow_a_request_is_refused() {
    let project = Project::with_contexts(&["dev"], &fleetwright_lab::Kubeconfig::default());
    let hub = project.hub();
    for (action, key) in [
        ("pause", "cluster"),
        ("resume", "cluster"),
        ("rollback", "clusters"),
    ] {
        let order = serde_json::json!({"by": "ci", "action": action, key: ["dev"]});
        let answer = hub.post(
            "/api/v1/rollout",
            &[("Content-Type", "application/json")],
            &order.to_string(),
        );
        assert!(
            answer.body.contains(&format!("unknown field `{key}`")),
            "{answer:?}"
        );
    }
    assert_eq!(hub.get("/api/v1/fleet?q=dev").status, 400);
    assert_eq!(hub.get("/api/v1/typo").body, "there is no such route\n");
}
