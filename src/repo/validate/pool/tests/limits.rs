use super::*;

const AUTO_MODE: &str = "eks.amazonaws.com";

fn limited(limits: Value, entries: &[&str]) -> Value {
    let unlimited = with(pool("a", entries), "/spec/limits", Value::Null);
    with(unlimited, "/spec/limits", limits)
}

#[test]
fn a_limit_must_hold_one_node() {
    let cases: [(&str, &str, &str, &[&str], &str); 12] = [
        ("cpu", "10", "16", &["aws:cpu In [16, 32]"], "16 vCPU"),
        ("cpu", "16", "17", &["aws:cpu Gt 16"], "17 vCPU"),
        (
            "cpu",
            "15",
            "16",
            &["type In [m5.4xlarge, c5.9xlarge]"],
            "16 vCPU",
        ),
        ("cpu", "4", "8", &["aws:size In [2xlarge]"], "8 vCPU"),
        ("cpu", "1000u", "1000m", &[], "1 vCPU"),
        ("memory", "800", "800Gi", &[], "800 (in bytes)…a unit"),
        ("memory", "100Mi", "1Gi", &[], "403Mi"),
        (
            "memory",
            "32Gi",
            "60Gi",
            &["aws:memory In [65536]"],
            "58924Mi",
        ),
        (
            "memory",
            "16Gi",
            "120Gi",
            &["type In [r5.4xlarge]"],
            "107942Mi",
        ),
        ("memory", "1000Mi", "128Gi", &["aws:cpu In [64]"], "46022Mi"),
        ("ephemeral-storage", "500", "500Gi", &[], "a unit"),
        (
            "nvidia.com/gpu",
            "4",
            "8",
            &["aws:gpu-count In [8]", "aws:gpu-manufacturer In [nvidia]"],
            "8 GPUs",
        ),
    ];
    for (resource, low, enough, entries, expected) in cases {
        let run = |limit| lines(limited(json!({resource: limit}), entries), None);
        let expected = format!("error unsatisfiable at spec.limits…{expected}");
        assert_one(run(low), &expected);
        assert_none(run(enough));
        assert_none(run("0"));
    }
}

#[test]
fn other_clouds_names_and_a_catalogue_tell_the_smallest_node() {
    let azure = |name: &str| {
        let pool = limited(json!({"cpu": 4}), &[&format!("azure:name In [{name}]")]);
        lines(with(pool, GROUP, "karpenter.azure.com"), None)
    };
    assert_one(azure("Standard_D16s_v5"), "16 vCPU");
    assert_none(azure("Standard_D16s_v5, Standard_E8-4ds_v5"));
    assert_none(azure("Standard_D11_v2"));
    let gcp = limited(json!({"cpu": 8}), &["type In [n2-standard-16]"]);
    assert_one(
        lines(with(gcp, GROUP, "karpenter.k8s.gcp"), None),
        "16 vCPU",
    );
    let table = "node.kubernetes.io/instance-type,karpenter.k8s.aws/instance-cpu\np5.48xlarge,192\nm5.large,2";
    let catalog = Catalog::parse(table.as_bytes()).unwrap();
    let gpus = limited(json!({"cpu": 100}), &["aws:family In [p5]"]);
    assert_one(lines(gpus.clone(), Some(&catalog)), "192 vCPU");
    assert_none(lines(gpus, None));
}

#[test]
fn a_gpu_limit_is_only_a_warning_where_the_gpus_may_be_another_makers() {
    let pool = limited(json!({"nvidia.com/gpu": 1}), &["aws:gpu-count In [4]"]);
    assert_one(lines(pool, None), "warning unsatisfiable…4 GPUs");
}

#[test]
fn a_pool_that_is_turned_off_gets_no_finding() {
    assert_none(lines(limited(json!({"cpu": 0, "memory": 1}), &[]), None));
}

#[test]
fn auto_mode_launches_no_tiny_machine() {
    let run = |entries: &[&str]| lines(with(pool("a", entries), GROUP, AUTO_MODE), None);
    let cases: [(&[&str], &[&str]); 6] = [
        (
            &["type In [t4g.micro, t4g.small]"],
            &["type In [t4g.small, t4g.medium]"],
        ),
        (&["type In [m6g.medium, t3.nano]"], &["type In [m6g.large]"]),
        (&["auto:cpu In [1]"], &["auto:cpu In [1, 2]"]),
        (&["auto:cpu Lt 2"], &["auto:cpu Lt 3"]),
        (&["auto:size In [nano, small]"], &["auto:size In [medium]"]),
        (
            &["auto:category In [c, m]", "auto:size In [medium]"],
            &["auto:category In [c, t]", "auto:size In [medium]"],
        ),
    ];
    for (tiny, sound) in cases {
        assert_one(
            run(tiny),
            "error unsatisfiable at requirements[…EKS Auto Mode never uses",
        );
        assert_none(run(sound));
    }
    assert_none(lines(pool("a", &["type In [t4g.micro]"]), None));
}
