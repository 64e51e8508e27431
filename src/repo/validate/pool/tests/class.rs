//! A pool beside its class, in Git and in a cluster.

use super::*;
use crate::decide::plan::fixtures::{Server, class, desired};
use crate::repo::validate::Against;

const POOL: &str = "NodePool/web";
const CLASS: &str = "EC2NodeClass/general";

fn against(server: &Server, git: &[Value]) -> Vec<String> {
    let findings =
        crate::repo::validate::check(&desired("", git), Against::Live(&server.observed()));
    let of_pools = (findings.iter()).filter(|it| it.object.as_ref().is_some_and(ObjectId::is_pool));
    let line = |it: &crate::repo::validate::Finding| {
        let (severity, code) = (humanize::name_of(it.severity), humanize::name_of(it.code));
        let help = it.help.as_deref().unwrap_or_default();
        format!("{severity} {code}: {} | {help}", it.message)
    };
    of_pools.map(line).collect()
}

fn with_family(spec: &Value, entries: &[&str]) -> Vec<String> {
    let class = with(class("general"), "/spec", spec.clone());
    against(&Server::default(), &[class, pool("web", entries)])
}

/// Its class has subnets in two zones, and only an amd64 image.
fn resolved() -> Server {
    let ready = |name| json!({"type": name, "status": "True", "observedGeneration": 1});
    let status = json!({
        "subnets": [
            {"id": "subnet-2", "zone": "us-east-1b", "zoneID": "use1-az2"},
            {"id": "subnet-1", "zone": "us-east-1a", "zoneID": "use1-az1"},
        ],
        "amis": [{"id": "ami-1", "requirements": [{"key": label::ARCH, "operator": "In", "values": ["amd64"]}]}],
        "conditions": [ready("SubnetsReady"), ready("AMIsReady")],
    });
    let class = with(class("general"), "/metadata/generation", 1);
    Server::holding([with(class, "/status", status)])
}

fn on_amd64(entries: &[&str]) -> Value {
    pool("web", &[&["arch In [amd64]"], entries].concat())
}

#[test]
fn the_classs_family_decides_the_operating_system() {
    let (windows, linux) = (
        "kubernetes.io/os In [windows]",
        "kubernetes.io/os In [linux]",
    );
    let custom = json!({"amiFamily": "Custom", "amiSelectorTerms": [{"id": "ami-1"}]});
    let alias = |alias| json!({"amiSelectorTerms": [{"alias": alias}]});
    let server_2022 = alias("windows2022@latest");
    for (class, entry, expected) in [
        (&custom, windows, "family, Custom,…os=linux"),
        (
            &alias("al2023@latest"),
            "kubernetes.io/os NotIn [linux]",
            "AL2023",
        ),
        (
            &custom,
            "node.kubernetes.io/windows-build Exists",
            "without",
        ),
        (&server_2022, linux, "family, Windows2022,…os=windows"),
        (
            &server_2022,
            "node.kubernetes.io/windows-build In [10.0.17763]",
            "10.0.20348",
        ),
        (&server_2022, "type In [m7g.large]", "only amd64"),
    ] {
        let expected = format!("error unsatisfiable…{expected}");
        assert_one(with_family(class, &[entry]), &expected);
    }
    assert_none(with_family(
        &custom,
        &["kubernetes.io/os In [linux, windows]"],
    ));
    assert_none(with_family(&server_2022, &[windows]));
    assert_none(with_family(&server_2022, &[]));
    let auto_mode = with(pool("web", &[windows]), GROUP, "eks.amazonaws.com");
    assert_one(lines(auto_mode, None), "error unsatisfiable…EKS Auto Mode");
    assert_none(lines(pool("web", &[windows]), None));
}

#[test]
fn a_pool_needs_a_subnet_in_one_of_its_zones() {
    let run = |entries| against(&resolved(), &[class("general"), on_amd64(entries)]);
    let cases: [(&[&str], &str); 5] = [
        (
            &["az In [us-east-1c]"],
            "only in us-east-1a and us-east-1b,…allow one",
        ),
        (&["az In [us-east1a]"], "did you mean `us-east-1a`?"),
        (&["az NotIn [us-east-1a, us-east-1b]"], "launches nothing"),
        (
            &["topology.k8s.aws/zone-id In [use1-az3]"],
            "us-east-1a (use1-az1)",
        ),
        (
            &[
                "az In [us-east-1a]",
                "topology.k8s.aws/zone-id In [use1-az2]",
            ],
            "zone-id In",
        ),
    ];
    for (entries, expected) in cases {
        assert_one(run(entries), &format!("error unsatisfiable…{expected}"));
    }
    assert_none(run(&["az In [us-east-1b, us-east-1c]"]));
    assert_none(run(&["topology.k8s.aws/zone-id In [use1-az2]"]));
}

#[test]
fn a_pool_needs_an_image_for_its_architectures() {
    let run = |entries| against(&resolved(), &[class("general"), pool("web", entries)]);
    assert_one(
        run(&["arch In [arm64]"]),
        "error unsatisfiable…arm64…launches nothing",
    );
    assert_one(run(&["aws:family In [m7g]"]), "error unsatisfiable…arm64");
    assert_one(
        run(&["arch In [amd64, arm64]"]),
        "warning unsatisfiable…arm64",
    );
    assert_one(run(&[]), "warning unsatisfiable…arm64");
    assert_none(run(&["arch In [amd64]"]));
    assert_none(run(&["type In [m5.large]"]));
    assert_none(run(&["aws:cpu-manufacturer In [intel, amd]"]));
}

#[test]
fn a_status_that_is_stale_or_empty_or_of_other_selectors_proves_nothing() {
    let faulty = [
        (
            on_amd64(&["az In [us-east-1c]"]),
            "/spec/subnetSelectorTerms",
            json!([{"id": "subnet-3"}]),
        ),
        (
            pool("web", &["arch In [arm64]"]),
            "/spec/amiSelectorTerms",
            json!([{"alias": "al2023@v20260202"}]),
        ),
    ];
    for (pool, selectors, changed) in faulty {
        let git = [class("general"), pool.clone()];
        assert_one(against(&resolved(), &git), "error unsatisfiable");
        let failing = |name| json!({"type": name, "status": "False"});
        for (pointer, value) in [
            ("/metadata/generation", json!(2)),
            ("/status", json!({"subnets": [], "amis": []})),
            ("/status/conditions", json!([])),
            (
                "/status/conditions",
                json!([failing("SubnetsReady"), failing("AMIsReady")]),
            ),
        ] {
            let mut server = resolved();
            server.edit(CLASS, pointer, value);
            assert_none(against(&server, &git));
        }
        let class = with(class("general"), selectors, changed);
        assert_none(against(&resolved(), &[class, pool]));
    }
}

#[test]
fn a_fault_that_the_live_pool_has_already_does_not_block_other_changes() {
    let stranded = on_amd64(&["az In [us-east-1c]"]);
    let mut server = resolved();
    server.put(stranded.clone());
    let git = [class("general"), with(stranded, "/spec/limits/cpu", 200)];
    assert_one(
        against(&server, &git),
        "warning unsatisfiable…launches nothing",
    );
    server.put(on_amd64(&["az In [us-east-1d]"]));
    assert_one(against(&server, &git), "error unsatisfiable");
    server.put(git[1].clone());
    server.edit(POOL, "/spec/template/spec/nodeClassRef/name", "other");
    assert_one(against(&server, &git), "error unsatisfiable");
}

#[test]
fn eks_provides_auto_modes_default_class_unless_the_cluster_lacks_it() {
    let on_class = |name| {
        let class = json!({"group": "eks.amazonaws.com", "kind": "NodeClass", "name": name});
        with(pool("web", &[]), "/spec/template/spec/nodeClassRef", class)
    };
    assert_none(offline_warnings(&[on_class("default")]));
    assert_one(offline_warnings(&[on_class("private")]), "missing-class");
    assert_one(
        against(&Server::default(), &[on_class("default")]),
        "error missing-class…built-in node pool",
    );
}
