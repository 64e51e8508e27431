use std::sync::Arc;

use axum::Json;
use axum::response::IntoResponse;
use fleetwright_lab::{CrdSet, Kind, Proxy, User, Verdict, cluster, clusters, in_parallel};

use super::imitation::{Imitation, is_for_claims};
use super::*;

#[tokio::test]
async fn pools_claims_and_karpenters_nodes_are_read() {
    let cluster = cluster().unwrap();
    let unmanaged = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "other"}});
    for object in [pool("general"), claim("general-1"), node("one"), unmanaged] {
        cluster.create(&object).unwrap();
    }
    let (karpenter, status) = (
        cluster.as_manager("karpenter"),
        json!({"resources": {"cpu": "4"}}),
    );
    karpenter
        .patch_status(Kind::NODE_POOL, "general", &status)
        .unwrap();

    let connection = connect(cluster.context());
    let observed = read_whole(&connection).await;
    let kinds: Vec<_> = observed
        .kinds
        .keys()
        .map(|kind| kind.kind.as_str())
        .collect();
    assert!(
        kinds.contains(&"EC2NodeClass") && !kinds.contains(&"NodeClaim"),
        "{kinds:?}"
    );
    assert!(
        pools(&observed)
            .crd
            .as_ref()
            .unwrap()
            .schema("v1")
            .is_some()
    );
    let general = &pools(&observed).objects.as_ref().unwrap()["general"];
    assert_eq!(general.status.resources["cpu"], "4");
    let managers = general
        .metadata
        .managed_fields
        .iter()
        .map(|entry| &entry.manager);
    assert_eq!(managers.collect::<Vec<_>>(), ["lab"]);
    assert_eq!(
        observed.claims.unwrap()["general-1"].pool(),
        Some("general")
    );
    assert_eq!(
        observed.nodes.unwrap().into_keys().collect::<Vec<_>>(),
        ["one"]
    );

    let mark = cluster.mark().unwrap();
    let config = connection.observe(Scope::Config).await.unwrap();
    assert_eq!(config.nodes.unwrap_err().kind, UnknownKind::OutOfScope);
    let requests = cluster.requests_since(mark).unwrap();
    let (discovery, version, claims) = (1, 1, 1);
    assert_eq!(
        requests.len(),
        discovery + version + claims + 2 * config.kinds.len(),
        "{requests:?}"
    );
}

#[tokio::test]
async fn a_long_list_comes_whole_in_compressed_pages() {
    let cluster = cluster().unwrap();
    let create = |first| {
        (first..first + 130).try_for_each(|n| cluster.create(&node(&format!("n{n}"))).map(drop))
    };
    in_parallel([0, 130, 260, 390], create).unwrap();
    let observed = read_whole(&connect(cluster.context())).await;
    assert_eq!(observed.nodes.unwrap().len(), 520);
    let requests = cluster.requests().unwrap();
    assert_eq!(
        requests
            .iter()
            .filter(|request| request.resource == "nodes")
            .count(),
        2
    );

    // The server compresses only a large answer, and the decoder leaves no trace. So check both
    // that this one is large enough, and that gzip is asked for.
    assert!(
        cluster
            .request("GET", "/api/v1/nodes?limit=500", None)
            .unwrap()
            .body
            .len()
            > 128 << 10
    );
    let server = Imitation::start(|_| None).await;
    read_whole(&connect(server.context())).await;
    assert_eq!(server.requests()[0].headers["accept-encoding"], "gzip");
}

#[tokio::test]
async fn clusters_share_equal_crds() {
    let [a, b] = clusters().unwrap();
    let a = read_whole(&connect(a.context())).await;
    let b = read_whole(&connect(b.context())).await;
    let crd = |view: &KindView| view.crd.clone().unwrap();
    assert!(Arc::ptr_eq(&crd(pools(&a)), &crd(pools(&b))));
    assert!(crd(pools(&a)) != crd(b.kinds.values().next().unwrap()));
}

#[tokio::test]
async fn a_cluster_without_karpenter_says_so() {
    let cluster = cluster().unwrap();
    cluster.set_crds(CrdSet::None).unwrap();
    let unknown = why_unknown(&connect(cluster.context())).await;
    assert_eq!(unknown.kind, UnknownKind::KarpenterMissing);
    assert!(unknown.cause.starts_with("Karpenter is not installed"));
}

#[tokio::test]
async fn a_forbidden_part_is_unknown_alone() {
    let cluster = cluster().unwrap();
    let rule =
        json!({"apiGroups": ["karpenter.sh"], "resources": ["nodepools"], "verbs": ["list"]});
    cluster.grant(&rule).unwrap();
    let connection = connect(cluster.context().token(&cluster.token(User::Restricted)));
    let observed = connection.observe(Scope::All).await.unwrap();
    assert!(pools(&observed).objects.is_ok());
    let crd = &pools(&observed).crd.as_ref().unwrap_err().cause;
    assert!(
        crd.starts_with("forbidden to get customresourcedefinitions/nodepools.karpenter.sh"),
        "{crd}"
    );
    let claims = observed.claims.unwrap_err();
    assert_eq!(claims.kind, UnknownKind::Forbidden);
    assert!(
        claims
            .cause
            .starts_with("forbidden to list nodeclaims.karpenter.sh: "),
        "{claims}"
    );
}

#[tokio::test]
async fn an_object_that_does_not_parse_makes_its_kind_unknown() {
    let cluster = cluster().unwrap();
    cluster.install_crd(&open_class_crd()).unwrap();
    let odd = json!({
        "apiVersion": "eks.amazonaws.com/v1", "kind": "NodeClass", "metadata": {"name": "odd"},
        "status": {"conditions": 7},
    });
    cluster.create(&odd).unwrap();
    let observed = connect(cluster.context())
        .observe(Scope::All)
        .await
        .unwrap();
    let cause = &observed.kinds[&open_class()]
        .objects
        .as_ref()
        .unwrap_err()
        .cause;
    assert!(
        cause.starts_with("cannot read nodeclasses.eks.amazonaws.com/odd: status.conditions"),
        "{cause}"
    );
    assert!(pools(&observed).objects.is_ok());
}

#[tokio::test]
async fn an_answer_that_is_not_a_whole_list_never_reads_as_an_empty_one() {
    let metadata = json!({"resourceVersion": "1"});
    for answer in [
        json!({}),
        json!({"kind": "Status", "metadata": {}}),
        json!({"metadata": metadata}),
        json!({"metadata": metadata, "items": [7]}),
    ] {
        let shown = answer.to_string();
        let script =
            move |request: &_| is_for_claims(request).then(|| Json(answer.clone()).into_response());
        let server = Imitation::start(script).await;
        let observed = connect(server.context())
            .observe(Scope::Config)
            .await
            .unwrap();
        assert!(observed.claims.is_err(), "{shown}");
    }
}

#[tokio::test]
async fn legacy_discovery_finds_the_same_despite_a_broken_group() {
    let cluster = cluster().unwrap();
    let mut groups = cluster
        .request("GET", "/apis", None)
        .unwrap()
        .json()
        .unwrap();
    let broken = json!({"name": "broken.example", "versions": [{"version": "v1"}]});
    groups["groups"].as_array_mut().unwrap().insert(0, broken);
    let proxy = Proxy::start(&cluster).unwrap();
    proxy.intercept(move |request| match request.path.as_str() {
        "/apis" => Verdict::Answer(200, groups.clone()),
        "/apis/broken.example/v1" => Verdict::fail(503, "ServiceUnavailable", "down"),
        _ => Verdict::Forward,
    });
    let legacy = read_whole(&connect(cluster.context().server(proxy.url()))).await;
    assert!(legacy == read_whole(&connect(cluster.context())).await);
}

#[tokio::test]
async fn a_repeated_discovery_is_answered_with_not_modified() {
    let cluster = cluster().unwrap();
    let connection = connect(cluster.context());
    // The server's document may still be settling after the lease's own changes to CRDs.
    for _ in 0..100 {
        let first = connection.discover(None).await.unwrap();
        let again = connection.discover(Some(&first)).await.unwrap();
        if cluster.requests().unwrap().last().unwrap().code == 304 {
            return assert!(again.same_kinds(&first));
        }
    }
    panic!("the whole document came every time");
}
