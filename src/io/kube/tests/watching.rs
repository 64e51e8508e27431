use fleetwright_lab::{CrdSet, Kind, MetricsService, Proxy, User, Verdict, cluster, price_metrics};
use futures::FutureExt;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::*;
use crate::model::karpenter::{Catalog, Lease};

#[tokio::test]
async fn a_watch_follows_every_part_with_no_further_list() {
    let cluster = cluster().unwrap();
    let connection = connect(cluster.context());
    // The server may log a list after its answer has been read, so the first ones count too.
    let mark = cluster.mark().unwrap();
    let watch = connection.watch(CancellationToken::new());
    assert!(watch.observed().is_none());
    assert!(is_whole(&until(&watch, Result::ok).await));

    for object in [pool("general"), claim("general-1"), node("one")] {
        cluster.create(&object).unwrap();
    }
    let has_all = |view: &Observed| {
        let pools = pools(view).objects.as_ref().unwrap().len();
        (
            pools,
            view.claims.as_ref().unwrap().len(),
            view.nodes.as_ref().unwrap().len(),
        ) == (1, 1, 1)
    };
    let watched = until(&watch, |view| view.ok().filter(has_all)).await;
    let requests = cluster.requests_since(mark).unwrap();
    let lists = Vec::from_iter(
        requests
            .iter()
            .filter(|it| it.verb == "list")
            .map(|it| &it.uri),
    );
    // The Leases are read once more, for the namespace of Karpenter's metrics.
    let distinct = std::collections::BTreeSet::from_iter(&lists).len();
    let leases = lists.iter().filter(|it| it.contains("/leases?")).count();
    assert!(
        matches!(leases, 1 | 2) && distinct == lists.len() + 1 - leases,
        "{lists:?}"
    );
    assert!(watched == read_whole(&connection).await);
}

#[tokio::test]
async fn prices_wake_the_reader_of_a_cluster_in_which_nothing_else_happens() {
    let cluster = cluster().unwrap();
    let (_service, unblock) = MetricsService::start_blocked(&cluster, price_metrics).unwrap();
    let watch = connect(cluster.context()).watch(CancellationToken::new());
    assert_eq!(until_whole(&watch).await.catalog, None);
    unblock();
    let signal = tokio::time::timeout(PATIENCE, watch.prices_changed());
    signal.await.unwrap();
    let catalog = watch.observed().unwrap().unwrap().catalog;
    assert!(catalog.is_some());
    assert_eq!(Ok(catalog), Catalog::of_metrics(&price_metrics()));
}

#[tokio::test]
async fn a_claim_that_came_and_went_unseen_is_passed_on() {
    let cluster = cluster().unwrap();
    let watch = connect(cluster.context()).watch(CancellationToken::new());
    until_whole(&watch).await;
    cluster.create(&claim("brief")).unwrap();
    cluster.delete(Kind::NODE_CLAIM, "brief").unwrap();
    let taken = |_| Some(watch.take_deleted_claims()).filter(|claims| !claims.is_empty());
    let deleted = until(&watch, taken).await;
    assert_eq!(deleted.len(), 1);
    assert_eq!(deleted[0].name(), "brief");
    assert!(
        watch
            .observed()
            .unwrap()
            .unwrap()
            .claims
            .unwrap()
            .is_empty()
    );
}

#[tokio::test]
async fn a_lease_that_is_no_longer_renewed_is_reported_even_under_throttling() {
    let cluster = cluster().unwrap();
    let renewed = Timestamp::now();
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": Lease::NAME, "namespace": "default"},
        "spec": {"renewTime": format!("{renewed:.6}")},
    });
    cluster.create(&lease).unwrap();
    let proxy = Proxy::start(&cluster).unwrap();
    let [direct, throttled] = [cluster.context(), cluster.context().server(proxy.url())]
        .map(|context| connect(context).watch(CancellationToken::new()));
    until_whole(&throttled).await;
    proxy.intercept(|request| match request.query.contains("watch") {
        true => Verdict::Forward,
        false => Verdict::Throttle(300),
    });
    let is_late = |view: Knowledge<_>| {
        view.ok()?;
        (renewed.duration_until(Timestamp::now()) > Lease::ROUTINE_RENEWAL).then_some(())
    };
    tokio::join!(until(&direct, is_late), until(&throttled, is_late));
}

#[tokio::test]
async fn kinds_come_change_and_go_under_a_watch() {
    let cluster = cluster().unwrap();
    cluster.set_crds(CrdSet::None).unwrap();
    let watch = connect(cluster.context()).watch(CancellationToken::new());
    let unknown = until(&watch, Result::err).await;
    assert_eq!(
        (unknown.kind, unknown.last_seen),
        (UnknownKind::KarpenterMissing, None)
    );

    cluster.set_crds(CrdSet::Default).unwrap();
    until_whole(&watch).await;

    let mark = cluster.mark().unwrap();
    cluster.install_crd(&open_class_crd()).unwrap();
    let crd = |view: Knowledge<Observed>| view.unwrap().kinds.remove(&open_class())?.crd.ok();
    let installed = until(&watch, crd).await;
    let requests = cluster.requests_since(mark).unwrap();
    let relisted = requests
        .iter()
        .filter(|one| one.verb == "list" && one.resource == "nodepools");
    assert_eq!(relisted.count(), 0);

    let name = "nodeclasses.eks.amazonaws.com";
    let path = "/spec/versions/0/schema/openAPIV3Schema/properties";
    let upgrade = json!([{"op": "add", "path": path, "value": {"spec": {"type": "object"}}}]);
    cluster.json_patch(Kind::CRD, name, &upgrade).unwrap();
    until(&watch, |view| crd(view).filter(|crd| *crd != installed)).await;

    cluster.delete(Kind::CRD, name).unwrap();
    until(&watch, |view| {
        view.ok()
            .filter(|view| !view.kinds.contains_key(&open_class()))
    })
    .await;
}

#[tokio::test]
async fn the_documented_permissions_suffice_and_a_part_without_them_is_unknown_until_granted() {
    let cluster = cluster().unwrap();
    let kinds = read_whole(&connect(cluster.context())).await.kinds;
    let crds = kinds
        .values()
        .map(|kind| format!("{}.{}", kind.api.plural, kind.api.kind.group));
    let groups: Vec<_> = kinds.keys().map(|kind| &kind.group).collect();
    let read = ["get", "list", "watch"];
    let rules = json!([
        {"apiGroups": groups, "resources": ["*"], "verbs": read},
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]},
        {"apiGroups": [""], "resources": ["pods", "events"], "verbs": ["list", "watch"]},
        {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["list", "watch"]},
        {
            "apiGroups": ["coordination.k8s.io"], "resources": ["leases"],
            "resourceNames": ["karpenter-leader-election"], "verbs": ["list", "watch"],
        },
        {
            "apiGroups": ["apiextensions.k8s.io"], "resources": ["customresourcedefinitions"],
            "resourceNames": crds.collect::<Vec<_>>(), "verbs": read,
        },
    ]);
    cluster.grant(&rules).unwrap();
    let connection = connect(cluster.context().token(&cluster.token(User::Restricted)));
    read_whole(&connection).await;

    let watch = connection.watch(CancellationToken::new());
    let unknown = until(&watch, |view| view.unwrap().nodes.err()).await;
    assert!(
        unknown.cause.starts_with("forbidden to watch nodes"),
        "{unknown}"
    );
    assert!(unknown.last_seen.is_some());
    let rule = json!({"apiGroups": [""], "resources": ["nodes"], "verbs": ["watch"]});
    cluster.grant(&rule).unwrap();
    until_whole(&watch).await;
}

#[tokio::test]
async fn pings_notice_a_silent_link_and_the_watch_recovers() {
    let cluster = cluster().unwrap();
    let proxy = Proxy::start(&cluster).unwrap();
    // With this timeout, only a ping can notice.
    let context = cluster.context().server(proxy.url());
    let watch = connect_within(context, Duration::from_secs(3600)).watch(CancellationToken::new());
    until_whole(&watch).await;

    proxy.go_silent();
    tokio::time::pause();
    let start = tokio::time::Instant::now();
    let is_dark = |view: &Observed| view.claims.is_err() && pools(view).objects.is_err();
    let dark = |view: Knowledge<Observed>| match view {
        Ok(view) => is_dark(&view).then(|| view.claims.unwrap_err()),
        Err(unknown) => Some(unknown),
    };
    let unknown = until(&watch, dark).await;
    assert!(
        start.elapsed() < Duration::from_secs(30),
        "by the paused clock"
    );
    tokio::time::resume();
    assert_eq!(unknown.kind, UnknownKind::Unreachable);
    assert!(
        unknown.cause.ends_with("it stopped answering pings"),
        "{unknown}"
    );
    assert!(unknown.last_seen.is_some());

    cluster.create(&pool("meanwhile")).unwrap();
    proxy.come_back();
    until_pool(&watch, "meanwhile").await;
}

#[tokio::test]
async fn a_cluster_that_goes_down_is_unknown_as_a_whole_since_it_was_last_heard() {
    let cluster = cluster().unwrap();
    let proxy = Proxy::start(&cluster).unwrap();
    let start = Timestamp::now();
    let watch = connect(cluster.context().server(proxy.url())).watch(CancellationToken::new());
    until_whole(&watch).await;
    drop(proxy);
    let unknown = until(&watch, Result::err).await;
    assert_eq!(unknown.kind, UnknownKind::Unreachable);
    assert!((start..Timestamp::now()).contains(&unknown.last_seen.unwrap()));
}

#[tokio::test]
async fn a_cancelled_watch_no_longer_claims_to_know() {
    let server = imitation::Imitation::start(|_| None).await;
    let cancel = CancellationToken::new();
    let watch = connect(server.context()).watch(cancel.clone());
    until_whole(&watch).await;
    watch.changed().now_or_never();
    cancel.cancel();
    tokio::task::yield_now().await;
    assert!(watch.observed().unwrap().is_err());
    assert_eq!(watch.changed().now_or_never(), None);
}
