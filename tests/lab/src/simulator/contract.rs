//! What Fleetwright relies on in an API server. The real one and the simulator must both pass.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{Api, Kind, Simulator, net};

const POOLS: Kind = Kind::NODE_POOL;

#[test]
fn the_real_server_keeps_the_contract() -> Result<()> {
    contract(&*crate::cluster()?)
}

#[test]
fn the_simulator_keeps_the_contract() -> Result<()> {
    contract(&Simulator::embedded(1)?.api(0))
}

fn contract(api: &Api) -> Result<()> {
    [
        discovery,
        creating,
        patching,
        attribution,
        deleting,
        listing,
        selecting_fields,
        watching,
    ]
    .iter()
    .try_for_each(|part| part(api))
}

fn pool(name: &str) -> Value {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "general"});
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name},
        "spec": {"weight": 1, "template": {"spec": {"nodeClassRef": class, "requirements": []}}},
    })
}

fn get(api: &Api, path: &str) -> Result<Value> {
    api.request("GET", path, None)?.json()
}

fn names(list: &Value) -> Vec<&str> {
    let items = list["items"].as_array().into_iter().flatten();
    items
        .filter_map(|item| item["metadata"]["name"].as_str())
        .collect()
}

fn discovery(api: &Api) -> Result<()> {
    let accept = (
        "accept",
        "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList",
    );
    let request = api.prepare("GET", "/apis", accept, "")?;
    let first = net::send(&api.client, request.clone())?;
    let groups = first.json()?["items"].take();
    let group = groups
        .as_array()
        .into_iter()
        .flatten()
        .find(|it| it["metadata"]["name"] == "karpenter.sh");
    let preferred = &group.unwrap()["versions"][0];
    let pools = preferred["resources"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["resource"] == "nodepools")
        .unwrap();
    assert_eq!(
        json!([
            preferred["version"],
            pools["scope"],
            pools["responseKind"]["kind"]
        ]),
        json!(["v1", "Cluster", "NodePool"])
    );
    let mut again = request;
    again
        .headers_mut()
        .insert("if-none-match", first.headers["etag"].clone());
    assert_eq!(net::send(&api.client, again)?.status, 304);

    let name = "nodepools.karpenter.sh";
    assert_eq!(
        api.get(Kind::CRD, name)?["spec"]["names"]["kind"],
        "NodePool"
    );
    let one = get(
        api,
        &format!("{}?fieldSelector=metadata.name%3D{name}", Kind::CRD.path()),
    )?;
    assert_eq!(names(&one), [name]);
    assert_eq!(
        api.request("GET", "/apis/absent.example/v1/things", None)?
            .status,
        404
    );
    let stranger = Api::new(api.client.clone(), api.url(), "no-such-token");
    assert_eq!(stranger.request("GET", &POOLS.path(), None)?.status, 401);
    Ok(())
}

fn creating(api: &Api) -> Result<()> {
    let tried = api.dry_run(&pool("made"))?;
    assert_eq!((tried.status, api.try_get(POOLS, "made")?), (201, None));
    let made = api.create(&pool("made"))?;
    assert_eq!(made["spec"], tried.json()?["spec"]);
    assert_eq!(
        made["spec"]["disruption"]["budgets"],
        json!([{"nodes": "10%"}])
    );
    assert_eq!(made["metadata"]["generation"], 1);
    assert_eq!(api.dry_run(&pool("made"))?.status, 409);
    let mut misspelt = pool("misspelt");
    misspelt["spec"]["wieght"] = 1.into();
    let refusal = api.dry_run(&misspelt)?;
    assert!(
        refusal.status == 400 && refusal.body.contains("spec.wieght"),
        "{refusal:?}"
    );
    Ok(())
}

fn patching(api: &Api) -> Result<()> {
    let send = |name: &str, on: &Value, spec: &Value, flags: &str| {
        let steps = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": on["metadata"]["resourceVersion"]},
            {"op": "replace", "path": "/spec", "value": spec},
        ]);
        api.request(
            "PATCH",
            &format!("{}?fieldValidation=Strict{flags}", POOLS.path_of(name)),
            Some(&steps),
        )
    };
    let (made, mut spec) = (api.create(&pool("patched"))?, pool("")["spec"].take());
    assert_eq!(
        send("patched", &made, &spec, "")?.json()?,
        made,
        "the same spec is no change"
    );
    spec["weight"] = 2.into();
    assert_eq!(
        send("patched", &made, &spec, "&dryRun=All")?.json()?["spec"]["weight"],
        2
    );
    let changed = send("patched", &made, &spec, "")?.json()?;
    assert_eq!(changed["metadata"]["generation"], 2);
    assert_eq!(changed["spec"]["disruption"], made["spec"]["disruption"]);
    assert_eq!(send("patched", &made, &spec, "")?.status, 409);
    assert_eq!(send("absent", &made, &spec, "")?.status, 404);
    spec["wieght"] = 2.into();
    assert_eq!(send("patched", &changed, &spec, "")?.status, 422);

    let status = json!({"resources": {"cpu": "1"}});
    let labelled = api.merge_patch(
        POOLS,
        "patched",
        &json!({"metadata": {"labels": {"a": "b"}}, "status": status}),
    )?;
    assert!(labelled["status"]["resources"].is_null());
    let reported = api.merge_patch(
        POOLS,
        "patched/status",
        &json!({"spec": {"weight": 9}, "status": status}),
    )?;
    assert_eq!(
        json!([
            reported["metadata"]["generation"],
            reported["spec"]["weight"],
            reported["status"]["resources"]["cpu"]
        ]),
        json!([2, 2, "1"])
    );
    Ok(())
}

fn attribution(api: &Api) -> Result<()> {
    api.as_manager("first").create(&pool("edited"))?;
    let edited =
        api.as_manager("second")
            .merge_patch(POOLS, "edited", &json!({"spec": {"weight": 2}}))?;
    let owners = |field: &str| {
        let entries = edited["metadata"]["managedFields"]
            .as_array()
            .unwrap()
            .iter();
        let owners = entries
            .filter(|it| it["time"].is_string() && it["fieldsV1"]["f:spec"][field].is_object());
        Value::from_iter(owners.map(|entry| entry["manager"].clone()))
    };
    assert_eq!(
        [owners("f:weight"), owners("f:template")],
        [json!(["second"]), json!(["first"])]
    );
    let undo = json!({"spec": {"weight": null}});
    let undone = api
        .as_manager("second")
        .merge_patch(POOLS, "edited", &undo)?;
    assert!(
        !undone["metadata"]["managedFields"]
            .to_string()
            .contains("second")
    );
    Ok(())
}

fn deleting(api: &Api) -> Result<()> {
    let mut guarded = pool("guarded");
    guarded["metadata"]["finalizers"] = json!(["example.com/wait"]);
    let made = api.create(&guarded)?["metadata"].take();
    let delete = |version: &Value, dry_run: &[&str]| {
        let preconditions = json!({"uid": made["uid"], "resourceVersion": version});
        let options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": preconditions, "dryRun": dry_run});
        let status = api
            .request("DELETE", &POOLS.path_of("guarded"), Some(&options))?
            .status;
        anyhow::Ok((
            status,
            api.get(POOLS, "guarded")?["metadata"]["deletionTimestamp"].is_string(),
        ))
    };
    assert_eq!(delete(&"1".into(), &[])?, (409, false));
    assert_eq!(delete(&made["resourceVersion"], &["All"])?, (200, false));
    assert_eq!(delete(&made["resourceVersion"], &[])?, (200, true));
    api.merge_patch(POOLS, "guarded", &json!({"metadata": {"finalizers": null}}))?;
    assert_eq!(api.try_get(POOLS, "guarded")?, None);
    Ok(())
}

fn listing(api: &Api) -> Result<()> {
    for name in ["c", "a", "b"] {
        let mut listed = pool(name);
        listed["metadata"]["labels"] = json!({"listed": name});
        api.create(&listed)?;
    }
    let page = |query: &str| {
        get(
            api,
            &format!("{}?limit=2&labelSelector=listed{query}", POOLS.path()),
        )
    };
    let first = page("")?;
    let second = page(&format!(
        "&continue={}",
        first["metadata"]["continue"].as_str().unwrap()
    ))?;
    assert_eq!([names(&first), names(&second)], [vec!["a", "b"], vec!["c"]]);
    assert!(
        second["metadata"]["continue"]
            .as_str()
            .is_none_or(str::is_empty)
    );
    assert_eq!(
        second["metadata"]["resourceVersion"],
        first["metadata"]["resourceVersion"]
    );
    assert_eq!(names(&page("%3Db")?), ["b"]);
    Ok(())
}

fn selecting_fields(api: &Api) -> Result<()> {
    for (name, source, kind) in [
        ("a", "karpenter", "NodePool"),
        ("b", "karpenter", "Node"),
        ("c", "kubelet", "NodePool"),
    ] {
        api.create(&json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": name, "namespace": "default"},
            "type": "Warning", "reason": "Why", "source": {"component": source}, "involvedObject": {"kind": kind, "name": "x"},
        }))?;
    }
    let fields = "source%3Dkarpenter,type%3DWarning,reason%3DWhy,involvedObject.kind!%3DNode";
    assert_eq!(
        names(&get(
            api,
            &format!("/api/v1/events?fieldSelector={fields}")
        )?),
        ["a"]
    );
    for (name, node) in [("waits", ""), ("placed", "a-node")] {
        api.create(&json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default"},
            "spec": {"nodeName": node, "containers": [{"name": "main", "image": "none"}]}, "status": {"phase": "Pending"},
        }))?;
    }
    let pods = get(
        api,
        "/api/v1/pods?fieldSelector=status.phase%3DPending,spec.nodeName%3D",
    )?;
    assert_eq!(names(&pods), ["waits"]);
    Ok(())
}

fn watching(api: &Api) -> Result<()> {
    let watch = |from: &str, seconds: u32| {
        let query = format!(
            "watch=true&allowWatchBookmarks=true&labelSelector=seen&resourceVersion={from}&timeoutSeconds={seconds}"
        );
        let lines = api
            .request("GET", &format!("{}?{query}", POOLS.path()), None)?
            .body;
        anyhow::Ok(Vec::from_iter(
            lines
                .lines()
                .map(|line| serde_json::from_str::<Value>(line).unwrap()),
        ))
    };
    let start = api.create(&pool("watched"))?["metadata"]["resourceVersion"].take();
    for label in [json!("1"), json!("2"), Value::Null, json!("3")] {
        api.merge_patch(
            POOLS,
            "watched",
            &json!({"metadata": {"labels": {"seen": label}}}),
        )?;
    }
    api.delete(POOLS, "watched")?;
    let (bookmarks, events): (Vec<_>, Vec<_>) = watch(start.as_str().unwrap(), 5)?
        .into_iter()
        .partition(|it| it["type"] == "BOOKMARK");
    let kinds = Vec::from_iter(events.iter().map(|event| &event["type"]));
    assert_eq!(kinds, ["ADDED", "MODIFIED", "DELETED", "ADDED", "DELETED"]);
    // A real server may skip a bookmark, so only those that come are held to anything.
    assert!(
        bookmarks
            .iter()
            .all(|it| it["object"]["metadata"]["resourceVersion"].is_string())
    );
    let stale = watch("1", 5)?;
    assert_eq!(
        json!([stale[0]["type"], stale[0]["object"]["code"]]),
        json!(["ERROR", 410])
    );
    Ok(())
}
