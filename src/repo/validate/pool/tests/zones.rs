use super::*;

const AWS: &str = "karpenter.k8s.aws";
const AZURE: &str = "karpenter.azure.com";

/// Pools `p0`, `p1` and so on, with one requirement each.
fn together(group: &str, entries: &[&str]) -> Vec<String> {
    let each = |(at, entry): (usize, &&str)| with(pool(&format!("p{at}"), &[entry]), GROUP, group);
    let pools = entries.iter().enumerate().map(each);
    let pools = Vec::from_iter(pools.map(Manifest::from_json));
    let subjects = Vec::from_iter(pools.iter().map(Subject::of));
    let found = regions(&Vec::from_iter(&subjects));
    (found.iter().map(|(id, it)| format!("{id} {}", line(it)))).collect()
}

#[test]
fn a_name_that_cannot_be_a_zone_is_a_warning() {
    let run = |group, entry| lines(with(pool("a", &[entry]), GROUP, group), None);
    for (group, entry, expected) in [
        (
            AWS,
            "az In [us-east-1b, us-east1a]",
            "values[1]: `us-east1a`",
        ),
        (AWS, "az NotIn [us-east-1]", "like `us-east-1a`"),
        (
            AWS,
            "topology.k8s.aws/zone-id In [us-east-1a]",
            "like `use1-az1`",
        ),
        (AZURE, "az In [1]", "like `eastus-1`"),
    ] {
        assert_one(run(group, entry), &format!("warning wrong-zone…{expected}"));
    }
    assert_none(run(AWS, "az In [us-west-2a, us-west-2-lax-1a]"));
    assert_one(
        run(AWS, "az In [us-east-1a, eu-west-1a]"),
        "info wrong-zone…eu-west-1 and us-east-1",
    );
    assert_none(run(AZURE, "az In [0, eastus-1]"));
    assert_none(run("karpenter.kwok.sh", "az In [test-zone-a]"));
}

#[test]
fn pools_of_one_cluster_must_share_a_region() {
    assert_one(
        together(
            AZURE,
            &[
                "az In [swedencentral-1]",
                "az In [westeurope-1, westeurope-2]",
            ],
        ),
        "warning wrong-zone…`p1` needs the region westeurope, and pool `p0` needs swedencentral",
    );
    assert_one(
        together(
            AWS,
            &[
                "az In [eu-west-1a]",
                "az In [us-east-1a]",
                "az In [us-east-1b]",
            ],
        ),
        "NodePool/p0…eu-west-1…us-east-1",
    );
    for entries in [
        [
            "az In [eu-west-1a]",
            "topology.kubernetes.io/region In [eu-west-2]",
        ],
        [
            "topology.k8s.aws/zone-id In [euw1-az1]",
            "topology.k8s.aws/zone-id In [euw2-az1]",
        ],
    ] {
        assert_one(together(AWS, &entries), "NodePool/p1");
    }
    assert_none(together(
        AZURE,
        &["az In [0, eastus-1]", "az In [westus2-1]"],
    ));
    assert_none(together(
        AWS,
        &[
            "az In [us-west-2a]",
            "az In [us-west-2-lax-1a]",
            "az In [us-east-1a, us-west-2b]",
            "az NotIn [eu-west-1a]",
            "topology.k8s.aws/zone-id In [usw2-az1]",
        ],
    ));
}
