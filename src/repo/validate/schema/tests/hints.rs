//! Where an unknown field is said to belong.

use super::messages::said;
use super::*;
use crate::decide::plan::fixtures::{class, id_of};

/// The help for one unknown field, which is put at a JSON pointer below `spec`.
fn help(mut object: Value, pointer: &str) -> String {
    let (parent, name) = pointer.rsplit_once('/').unwrap();
    object["spec"].pointer_mut(parent).unwrap()[name] = "a".into();
    let said = said(&store::built_in()[&id_of(&object).kind], object);
    assert_eq!(said.len(), 1, "{said:?}");
    let (_, help) = said[0].split_once("is not a known field (").unwrap();
    help.trim_end_matches(')').into()
}

fn full_pool() -> Value {
    let patch = "spec: {disruption: {consolidateAfter: 1m}, template: {metadata: {}, spec: {taints: [{key: a, effect: NoSchedule}]}}}";
    with(pool(), &parse(patch))
}

fn full_class() -> Value {
    let patch = "spec: {kubelet: {}, blockDeviceMappings: [{ebs: {volumeSize: 20Gi}}]}";
    with(class("a"), &parse(patch))
}

#[test]
fn a_name_that_only_happens_to_occur_elsewhere_gets_the_list_and_no_guess() {
    for (object, pointer) in [
        (full_class(), "/subnetSelectorTerms/0/name"),
        (full_class(), "/subnetSelectorTerms/0/owner"),
        (full_class(), "/securityGroupSelectorTerms/0/ownerID"),
        (full_class(), "/name"),
        (full_class(), "/kubelet/id"),
        (full_pool(), "/template/metadata/name"),
        (full_pool(), "/template/spec/name"),
        (full_pool(), "/template/spec/taints/0/operator"),
        (full_pool(), "/template/spec/taints/0/minValues"),
        (full_pool(), "/template/spec/requirements/0/effect"),
        (full_pool(), "/disruption/kind"),
    ] {
        let help = help(object, pointer);
        assert!(help.starts_with("the fields here are"), "{pointer}: {help}");
    }
}

#[test]
fn a_misplaced_field_gets_its_place() {
    for (object, pointer, place) in [
        (full_pool(), "/template/disruption", "spec.disruption"),
        (full_pool(), "/template/spec/weight", "spec.weight"),
        (
            full_pool(),
            "/disruption/expireAfter",
            "spec.template.spec.expireAfter",
        ),
        (
            full_pool(),
            "/template/spec/labels",
            "spec.template.metadata.labels",
        ),
        (full_pool(), "/taints", "spec.template.spec.taints"),
        (
            full_pool(),
            "/requirments",
            "spec.template.spec.requirements",
        ),
        (full_class(), "/maxPods", "spec.kubelet.maxPods"),
        (full_class(), "/alias", "spec.amiSelectorTerms[].alias"),
        (
            full_class(),
            "/blockDeviceMappings/0/iops",
            "spec.blockDeviceMappings[].ebs.iops",
        ),
    ] {
        assert_eq!(help(object, pointer), format!("did you mean `{place}`?"));
    }
}

#[test]
fn a_field_of_the_other_kind_says_where_it_belongs() {
    let azure = "spec: {template: {spec: {nodeClassRef: {group: karpenter.azure.com, kind: AKSNodeClass}}}}";
    let azure = with(pool(), &parse(azure));
    for (object, pointer, place) in [
        (
            pool(),
            "/template/spec/kubelet",
            "class: move it to the EC2NodeClass's `spec.kubelet`",
        ),
        (
            pool(),
            "/userData",
            "class: move it to the EC2NodeClass's `spec.userData`",
        ),
        (
            azure,
            "/template/spec/maxPods",
            "class: move it to the AKSNodeClass's `spec.maxPods`",
        ),
        (
            full_class(),
            "/taints",
            "pool: move it to the NodePool's `spec.template.spec.taints`",
        ),
    ] {
        assert_eq!(help(object, pointer), format!("it belongs in the {place}"));
    }
}
