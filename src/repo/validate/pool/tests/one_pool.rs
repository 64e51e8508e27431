use super::*;

fn aws(entries: &[&str]) -> Vec<String> {
    lines(pool("a", entries), None)
}

fn on(group: &str, entries: &[&str]) -> Vec<String> {
    lines(with(pool("a", entries), GROUP, group), None)
}

fn azure(entries: &[&str]) -> Vec<String> {
    on("karpenter.azure.com", entries)
}

fn labelled(key: &str, value: &str, entries: &[&str]) -> Vec<String> {
    lines(with(pool("a", entries), LABELS, json!({key: value})), None)
}

fn catalog() -> Catalog {
    let table = "node.kubernetes.io/instance-type,karpenter.k8s.aws/instance-cpu,karpenter.k8s.aws/instance-gpu-count\n\
                 m5.large,2,\nm5.xlarge,4,\nm6g.large,2,\ng5.xlarge,4,1";
    Catalog::parse(table.as_bytes()).unwrap()
}

#[test]
fn values_that_karpenter_refuses_make_the_pool_invalid() {
    for (entry, expected, near_miss) in [
        (
            "team In []",
            "[0].values: `team In` lists no value",
            "team NotIn []",
        ),
        (
            "team In [a] min 2",
            "[0].minValues: …only 1 valid value",
            "team Exists",
        ),
        (
            "type In [m5.large, c5.*]",
            "[0].values[1]: …no wildcards",
            "type In [m5.large]",
        ),
        (
            "aws:memory Gt 8Gi",
            "one whole number",
            "aws:memory Gt 8192",
        ),
        ("aws:cpu Gt -1", "one whole number", "aws:cpu Gte 0"),
        ("aws:cpu Lt 1, 2", "one whole number", "aws:cpu Lt 2"),
        (
            "capacity In [ondemand]",
            "did you mean `on-demand`?",
            "capacity In [ondemand, spot]",
        ),
        (
            "capacity In [spot, x] min 2",
            "only 1 valid value",
            "capacity In [spot, reserved] min 2",
        ),
        (
            "aws:tenancy In [host]",
            "default, dedicated",
            "aws:tenancy NotIn [host]",
        ),
    ] {
        assert_one(
            aws(&[entry]),
            &format!("error invalid-pool at requirements[0]…{expected}"),
        );
        assert_none(aws(&[near_miss]));
    }
    assert_one(azure(&["capacity In [reserved]"]), "error invalid-pool");
    assert_none(on("karpenter.oci.example", &["capacity In [preemptible]"]));
}

#[test]
fn reserved_and_malformed_keys_make_the_pool_invalid() {
    let long = "k".repeat(64);
    for (key, expected) in [
        ("karpenter.sh/nodepool", "is reserved"),
        ("kubernetes.io/hostname", "is reserved"),
        ("x.karpenter.sh/team", "a domain of your own"),
        (
            "karpenter.sh/instance-type",
            "`node.kubernetes.io/instance-type`?",
        ),
        (
            "karpenter.k8s.aws/instance-famliy",
            "`karpenter.k8s.aws/instance-family`?",
        ),
        (&long, "63"),
    ] {
        let expected = format!("error invalid-pool at …{expected}");
        assert_one(aws(&[&format!("{key} Exists")]), &expected);
        assert_one(labelled(key, "x", &[]), &expected);
    }
    assert_one(
        labelled("my team", "x", &[]),
        "labels.my team: …not a valid label key",
    );
    assert_none(aws(&[
        "agentpool Exists",
        "notkarpenter.sh/team Exists",
        &format!("{} Exists", &long[1..]),
    ]));
    assert_none(azure(&["kubernetes.azure.com/ebpf-dataplane In [cilium]"]));
}

#[test]
fn auto_mode_reserves_its_domain() {
    let auto_mode = |pool| lines(with(pool, GROUP, "eks.amazonaws.com"), None);
    for key in ["billing.eks.amazonaws.com/owner", "eks.amazonaws.com/owner"] {
        let pool = with(pool("a", &[]), LABELS, json!({key: "shop"}));
        assert_one(
            auto_mode(pool.clone()),
            "error invalid-pool…reserved domain eks.amazonaws.com",
        );
        assert_none(lines(pool, None));
    }
    let requiring = |entry| auto_mode(pool("a", &[entry]));
    assert_one(
        requiring("a.eks.amazonaws.com/b Exists"),
        "error invalid-pool",
    );
    assert_one(requiring("auto:quantum-bits Gt 1"), "warning invalid-pool");
    assert_none(requiring("eks.amazonaws.com/compute-type In [auto]"));
}

#[test]
fn a_key_that_only_some_releases_refuse_is_a_warning() {
    for key in [
        "accelerator",
        "agentpool",
        "storageprofile",
        "storagetier",
        "kubernetes.azure.com/agentpool",
    ] {
        assert_one(
            azure(&[&format!("{key} Exists")]),
            "warning invalid-pool…from 1.13 on",
        );
    }
    assert_one(
        labelled("node-role.kubernetes.io/worker", "", &[]),
        "warning invalid-pool…before 1.9",
    );
    assert_one(
        aws(&["aws:quantum-bits Gt 1"]),
        "warning invalid-pool…up to 1.14",
    );
    assert_none(labelled(
        "node-restriction.kubernetes.io/team",
        "a",
        &["beta.kubernetes.io/arch Exists"],
    ));
}

#[test]
fn a_taint_may_not_repeat_its_key_and_effect() {
    let tainted = |value: &str, effect: &str| {
        let taints = json!({
            "taints": [{"key": "gpu", "effect": "NoSchedule"}],
            "startupTaints": [{"key": "gpu", "value": value, "effect": effect}],
        });
        lines(with(pool("a", &[]), "/spec/template/spec", taints), None)
    };
    assert_one(
        tainted("x", "NoSchedule"),
        "error invalid-pool at startupTaints[0]: …twice",
    );
    assert_one(
        tainted(&"x".repeat(64), "NoExecute"),
        "startupTaints[0].value: …too long",
    );
    assert_none(tainted("x", "NoExecute"));
}

#[test]
fn near_misses_and_other_providers_keys_are_unknown_labels() {
    for (key, meant) in [
        ("kubernetes.io/arhc", label::ARCH),
        ("kubernetes.io/instance-type", label::INSTANCE_TYPE),
        ("karpenter.io/capacity-type", label::CAPACITY_TYPE),
        ("eks.amazonaws.com/capacityType", label::CAPACITY_TYPE),
        ("instance-family", "karpenter.k8s.aws/instance-family"),
        (
            "karpenter.k8.aws/instance-cpu",
            "karpenter.k8s.aws/instance-cpu",
        ),
        ("auto:category", "karpenter.k8s.aws/instance-category"),
    ] {
        let expected = format!("warning unknown-label at requirements[0].key…`{meant}`");
        assert_one(aws(&[&format!("{key} In [x]")]), &expected);
    }
    assert_one(
        on("eks.amazonaws.com", &["aws:cpu Gt 2"]),
        "use `eks.amazonaws.com/instance-cpu`",
    );
    assert_one(
        azure(&["aws:cpu Gt 2"]),
        "of Karpenter on AWS, not of Karpenter on Azure",
    );
}

#[test]
fn ordinary_custom_labels_are_left_alone() {
    for key in [
        "team",
        "os",
        "zone",
        "acme.example/arch",
        "acme.example/instance-type",
        "nvidia.com/gpu",
        "node.kubernetes.io/lifecycle",
    ] {
        assert_none(labelled(key, "x", &[&format!("{key} Exists")]));
    }
    assert_none(labelled("eks.amazonaws.com/capacityType", "SPOT", &[]));
    assert_none(labelled("instance-type", "big", &[]));
}

#[test]
fn requirements_that_no_node_meets_are_unsatisfiable() {
    let cases: [(&[&str], &str, &[&str]); 10] = [
        (
            &["arch In [amd64]", "beta.kubernetes.io/arch In [arm64]"],
            "[1]: no value passes",
            &["arch In [amd64]", "arch Exists"],
        ),
        (
            &["aws:cpu Gt 4", "aws:cpu Lt 5"],
            "launches nothing",
            &["aws:cpu Gte 4", "aws:cpu Lte 4"],
        ),
        (
            &["team Exists", "team DoesNotExist"],
            "ever has the label",
            &["team NotIn [a]", "team DoesNotExist"],
        ),
        (
            &["arch In [x86_64]"],
            "only values are amd64 and arm64",
            &["arch In [x86_64, amd64]"],
        ),
        (
            &["aws:family DoesNotExist"],
            "every node has",
            &["aws:gpu-count DoesNotExist"],
        ),
        (
            &["type In [m5.large]", "arch In [arm64]"],
            "[1]: …[arm64]` rules out m5.large",
            &["type In [m5.large, a1.large]", "arch In [arm64]"],
        ),
        (
            &["aws:family In [g5]", "arch In [arm64]"],
            "rules out family g5",
            &["aws:family In [g5g]", "arch In [arm64]"],
        ),
        (
            &[
                "aws:family In [m5, c7i]",
                "aws:generation Gt 5",
                "aws:category In [m]",
            ],
            "family c7i; …family m5",
            &["aws:family In [m5, c7i]", "aws:generation Gt 5"],
        ),
        (
            &[
                "aws:category In [c, m]",
                "aws:generation Lt 6",
                "arch In [arm64]",
            ],
            "generation 1 of category c",
            &[
                "aws:category In [c, t]",
                "aws:generation Lt 6",
                "arch In [arm64]",
            ],
        ),
        (
            &["type In [m6g.large]", "aws:cpu-manufacturer In [intel]"],
            "rules out m6g.large",
            &["type In [mac2.metal]", "arch In [arm64]", "aws:cpu Gt 99"],
        ),
    ];
    for (entries, expected, near_miss) in cases {
        assert_one(
            aws(entries),
            &format!("error unsatisfiable at requirements[…{expected}"),
        );
        assert_none(aws(near_miss));
    }
    assert_one(
        on(
            "eks.amazonaws.com",
            &["auto:family In [m6g]", "arch In [amd64]"],
        ),
        "family m6g",
    );
    assert_one(
        azure(&["azure:name In [Standard_D4ps_v5]", "arch In [amd64]"]),
        "error unsatisfiable",
    );
    assert_none(azure(&[
        "azure:name In [Standard_D4ps_v5]",
        "arch In [arm64]",
        "azure:family In [D]",
    ]));
    assert_none(on("karpenter.ibm.example", &["arch In [s390x]"]));
}

#[test]
fn a_template_label_counts_as_a_requirement() {
    assert_one(
        labelled("tier", "silver", &["tier In [gold]"]),
        "error unsatisfiable at spec.template.metadata.labels.tier…never ends",
    );
    assert_none(labelled("tier", "gold", &["tier In [gold, silver]"]));
    assert_one(
        labelled(label::ARCH, "arm64", &["type In [m5.large]"]),
        "labels[\"kubernetes.io/arch\"]…m5.large",
    );
}

#[test]
fn min_values_must_be_within_reach() {
    let types = "type In [m5.large, m5.xlarge, m6g.large]";
    assert_one(
        aws(&[types, "aws:family Exists min 3"]),
        "error unsatisfiable at requirements[1].minValues…at most 2 values",
    );
    assert_one(
        aws(&[&format!("{types} min 3"), "arch In [amd64]"]),
        "at most 2 values",
    );
    assert_one(aws(&["arch Exists min 3"]), "at most 2 values");
    assert_one(
        aws(&["team In [a, b] min 2"]),
        "warning unsatisfiable…custom label",
    );
    assert_none(aws(&[
        types,
        "aws:family Exists min 2",
        "aws:cpu Exists min 9",
    ]));
    assert_none(aws(&["aws:family In [m5]", "type Exists min 50"]));
    let with_catalog = pool("a", &["aws:family In [m5]", "type Exists min 3"]);
    assert_one(lines(with_catalog, Some(&catalog())), "at most 2 values");
}

#[test]
fn a_catalogue_counts_the_types_and_names_the_requirements_that_leave_none() {
    let catalog = catalog();
    let run = |entries: &[&str]| lines(pool("a", entries), Some(&catalog));
    assert_one(
        run(&["aws:gpu-count DoesNotExist", "aws:memory Gt 999999"]),
        "info instance-types…can launch 3 of the catalogue's 4 instance types",
    );
    assert_one(
        run(&["aws:cpu Lt 4", "arch In [amd64]", "aws:gpu-count Gt 0"]),
        "error unsatisfiable at requirements[2]…passes `karpenter.k8s.aws/instance-cpu Lt 4` and `karpenter.k8s.aws/instance-gpu-count Gt 0`:",
    );
    assert_one(
        run(&["type In [m5.lrage]"]),
        "no instance type in the catalogue",
    );
    let azure = with(
        pool("a", &["type In [Standard_D4s_v5]"]),
        GROUP,
        "karpenter.azure.com",
    );
    assert_none(lines(azure, Some(&catalog)));
}

#[test]
fn a_static_pool_needs_more_than_one_way_to_launch() {
    let fixed = |entries: &[&str]| lines(with(pool("a", entries), "/spec/replicas", 2), None);
    let (one, two) = ("type In [g5.xlarge]", "type In [m5.large, m6i.large]");
    assert_one(
        fixed(&[one]),
        "warning narrow-static-pool at requirements[0]…only g5.xlarge:",
    );
    assert_one(
        fixed(&[two, "az In [eu-west-1a]"]),
        "only m5.large and m6i.large in eu-west-1a",
    );
    assert_one(
        fixed(&["aws:family In [m5]", "aws:size In [large]"]),
        "only m5.large:",
    );
    assert_none(fixed(&[two]));
    assert_none(fixed(&["aws:family In [m5]", "az In [eu-west-1a]"]));
    assert_none(fixed(&[one, "capacity In [reserved]"]));
    assert_none(aws(&[one]));
}

#[test]
fn what_the_schema_refuses_gets_no_second_finding() {
    let catalog = catalog();
    let whole = with(pool("a", &["aws:cpu Gt 2"]), "/spec/replicas", 1);
    for (pointer, value) in [
        ("/spec", json!(null)),
        ("/spec/template", json!([1])),
        (REQUIREMENTS, json!("all")),
        (
            REQUIREMENTS,
            json!([null, {"key": "a", "operator": "Gt", "values": [4]}, {"key": "a", "operator": "In", "value": ["x"]}]),
        ),
        (REQUIREMENTS, json!([{"key": "a b", "operator": "Exists"}])),
        (LABELS, json!({"a": 1, "b": "x y"})),
        (GROUP, json!("karpenter.k8s.aws/v1")),
        (
            "/spec/template/spec/taints",
            json!([{"key": 1}, {"key": 1}]),
        ),
    ] {
        let broken = Manifest::from_json(with(whole.clone(), pointer, value));
        let mut problems = check(&broken, Some(&catalog));
        problems.retain(|problem| problem.code != Code::InstanceTypes);
        assert_eq!(problems, [], "{pointer}");
        assert_eq!(overlaps(&[&broken, &broken]), []);
    }
}
