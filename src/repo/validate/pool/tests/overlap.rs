use super::*;

const TAINTS: &str = "/spec/template/spec/taints";

fn payments() -> Value {
    let strict = pool(
        "payments",
        &[
            "arch In [amd64]",
            "capacity In [on-demand]",
            "kubernetes.io/os In [linux]",
        ],
    );
    with(strict, LABELS, json!({"team": "payments", "env": "prod"}))
}

fn between(first: Value, second: Value) -> Vec<String> {
    let pools = [first, second].map(Manifest::from_json);
    let found = overlaps(&[&pools[0], &pools[1]]);
    assert_eq!(found, overlaps(&[&pools[1], &pools[0]]), "order matters");
    found
        .iter()
        .map(|(id, problem)| format!("{id} {}", line(problem)))
        .collect()
}

#[test]
fn the_looser_pool_is_told_what_differs_and_who_wins() {
    let open = |name| pool(name, &["team Exists"]);
    assert_one(
        between(payments(), open("default")),
        "NodePool/default warning overlapping-pools at requirements[0]: pods that select team=payments\
         …(arch arm64 and capacity-type spot); `payments` wins by name",
    );
    assert_one(between(payments(), open("shared")), "`shared` wins by name");
    let heavy = with(open("default"), "/spec/weight", 10);
    assert_one(
        between(payments(), heavy),
        "`default` wins by weight (10 against 0)",
    );
}

#[test]
fn two_pools_that_each_allow_more_give_one_problem_on_the_winner() {
    let arm = pool(
        "zeta",
        &[
            "team In [payments, ads]",
            "arch In [arm64]",
            "capacity In [on-demand]",
        ],
    );
    assert_one(between(payments(), arm), "NodePool/zeta…(arch arm64)");
}

#[test]
fn pools_that_share_no_label_or_differ_in_nothing_do_not_overlap() {
    let cases: [&[&str]; 4] = [
        &[],
        &["team NotIn [payments]"],
        &["team In [ads]", "env In [prod]"],
        &[
            "team Exists",
            "type In [m5.large]",
            "capacity NotIn [spot, reserved]",
        ],
    ];
    for entries in cases {
        assert_none(between(payments(), pool("other", entries)));
    }
}

#[test]
fn only_a_hard_taint_that_the_teams_pods_do_not_tolerate_keeps_them_off() {
    let taint = |pool, effect| with(pool, TAINTS, json!([{"key": "batch", "effect": effect}]));
    let open = || pool("other", &["team Exists"]);
    assert_none(between(payments(), taint(open(), "NoSchedule")));
    for (first, second) in [
        (payments(), taint(open(), "PreferNoSchedule")),
        (taint(payments(), "NoSchedule"), open()),
        (taint(payments(), "NoSchedule"), taint(open(), "NoSchedule")),
    ] {
        assert_one(between(first, second), "NodePool/other");
    }
}

#[test]
fn a_static_pool_offers_only_the_values_that_it_names() {
    let fixed = |entry| with(pool("base", &[entry]), "/spec/replicas", 2);
    assert_none(between(payments(), fixed("team Exists")));
    assert_one(
        between(payments(), fixed("team In [payments]")),
        "`base` is static",
    );
}

fn among(pools: impl IntoIterator<Item = Value>) -> Vec<String> {
    let pools = Vec::from_iter(pools.into_iter().map(Manifest::from_json));
    let found = overlaps(&Vec::from_iter(&pools));
    (found.iter().map(|(id, it)| format!("{id} {}", line(it)))).collect()
}

#[test]
fn a_label_that_many_pools_set_is_reported_once_and_not_at_all_if_every_pool_does() {
    let marked = |pool| with(pool, LABELS, json!({"by": "karpenter"}));
    let three = || {
        ["m5", "m6g", "c5"].map(|name| marked(pool(name, &[&format!("aws:family In [{name}]")])))
    };
    assert_none(among(three()));
    let with_more = |more: Vec<Value>| among(three().into_iter().chain(more));
    assert_one(with_more(vec![pool("plain", &[])]), "select by=karpenter");
    assert_one(
        with_more(vec![
            marked(payments()),
            marked(pool("open", &["team Exists"])),
        ]),
        "NodePool/open…select team=payments",
    );
}

#[test]
fn a_providers_own_labels_belong_to_no_pool() {
    for (group, key) in [
        ("karpenter.k8s.gcp", "cloud.google.com/gke-accelerator"),
        ("karpenter.k8s.gcp", "disk-type.gke.io/pd-ssd"),
        ("oci.oraclecloud.com", "oci.oraclecloud.com/instance-shape"),
        ("karpenter-ibm.sh", "karpenter-ibm.sh/instance-family"),
    ] {
        let [first, second] = ["spot", "on-demand"].map(|name| {
            let (own, capacity) = (format!("{key} In [x]"), format!("capacity In [{name}]"));
            with(pool(name, &[&own, &capacity]), GROUP, group)
        });
        assert_none(lines(first.clone(), None));
        assert_none(between(first, second));
    }
}
