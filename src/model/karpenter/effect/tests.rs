use super::*;

fn effects(kind: &str, before: Value, after: Value, hash_version: Option<&str>) -> Vec<Effect> {
    let change = SpecChange {
        kind: &GroupKind::new("provider.example", kind),
        before: &before,
        after: &after,
        hash_version,
    };
    change.effects().map(|(_, effect)| effect).collect()
}

#[test]
fn a_hashed_aks_field_replaces_all_but_tags_which_did_so_only_in_old_releases() {
    for field in [
        "imageFamily",
        "kubelet",
        "maxPods",
        "osDiskSizeGB",
        "vnetSubnetID",
    ] {
        assert_eq!(
            effects("AKSNodeClass", json!({}), json!({field: 1}), None),
            [Effect::ReplacesAll]
        );
    }
    let tagged = |version| {
        effects(
            "AKSNodeClass",
            json!({}),
            json!({"tags": {"a": "b"}}),
            version,
        )
    };
    assert_eq!(tagged(Some("v3")), [Effect::ReplacesNone]);
    assert_eq!(tagged(Some("v2")), [Effect::ReplacesAll]);
}

#[test]
fn a_provider_or_field_without_a_rule_is_unknown_and_kwok_never_drifts() {
    let changed = |kind| effects(kind, json!({}), json!({"novelty": 1}), None);
    assert_eq!(changed("NodeClass"), [Effect::Unknown]);
    assert_eq!(changed("EC2NodeClass"), [Effect::Unknown]);
    assert_eq!(changed("GCENodeClass"), [Effect::ReplacesAll]);
    assert_eq!(changed("KWOKNodeClass"), [Effect::ReplacesNone]);
}

#[test]
fn a_gce_image_is_a_look_up_unless_its_family_changes() {
    let image = |alias: &str| json!({"imageSelectorTerms": [{"alias": alias}]});
    let to = |alias| effects("GCENodeClass", image("Ubuntu@1"), image(alias), None);
    assert_eq!(to("Ubuntu@2"), [Effect::CloudLookup]);
    assert_eq!(to("ContainerOptimizedOS@1"), [Effect::ReplacesAll]);
}

#[test]
fn reordered_disks_and_a_false_root_volume_replace_nothing_but_an_empty_tag_does() {
    let before = json!({"blockDeviceMappings": [{"deviceName": "a"}, {"deviceName": "b"}]});
    let after = json!({"blockDeviceMappings": [{"deviceName": "b", "rootVolume": false}, {"deviceName": "a"}]});
    assert_eq!(
        effects("EC2NodeClass", before, after, None),
        [Effect::ReplacesNone; 3]
    );
    let tags = effects(
        "EC2NodeClass",
        json!({"tags": {}}),
        json!({"tags": {"role": ""}}),
        None,
    );
    assert_eq!(tags, [Effect::ReplacesAll]);
}

#[test]
fn writing_out_the_family_replaces_all_on_gce_and_aks_and_none_on_ec2() {
    let written_out = |kind, spec: Value, field: &str, family: &str| {
        let mut after = spec.clone();
        after[field] = family.into();
        let there = effects(kind, spec.clone(), after.clone(), None);
        assert_eq!(there, effects(kind, after, spec, None));
        there
    };
    let gce = json!({"imageSelectorTerms": [{"alias": "Ubuntu@latest"}]});
    let ec2 = json!({"amiSelectorTerms": [{"alias": "al2023@latest"}]});
    assert_eq!(
        written_out("GCENodeClass", gce, "imageFamily", "Ubuntu"),
        [Effect::ReplacesAll]
    );
    assert_eq!(
        written_out("EC2NodeClass", ec2, "amiFamily", "AL2023"),
        [Effect::ReplacesNone]
    );
    let aks = |family| json!({"imageFamily": family});
    assert_eq!(
        effects("AKSNodeClass", aks("Ubuntu"), aks("Ubuntu2204"), None),
        [Effect::ReplacesAll]
    );
}

#[test]
fn a_gce_family_comes_from_the_first_term_that_names_one_and_ubuntu_is_one_family() {
    let image = |family| json!({"imageSelectorTerms": [{"id": "x"}, {"family": family}]});
    let to = |family| effects("GCENodeClass", image("Ubuntu2204"), image(family), None);
    assert_eq!(to("Ubuntu2404"), [Effect::CloudLookup]);
    assert_eq!(to("ContainerOptimizedOS"), [Effect::ReplacesAll]);
}

#[test]
fn writing_out_a_gce_default_replaces_nodes_only_where_the_hash_sees_it() {
    let disk = json!({"disks": [{"sizeGiB": 50}], "labels": {}});
    for (patch, expected) in [
        (json!({"autoGPUTaint": false}), Effect::ReplacesNone),
        (json!({"gpuDriverVersion": "default"}), Effect::ReplacesNone),
        (
            json!({"disks": [{"sizeGiB": 50, "boot": false}]}),
            Effect::ReplacesNone,
        ),
        (json!({"gpuDriverVersion": "latest"}), Effect::ReplacesAll),
        (json!({"labels": {"role": ""}}), Effect::ReplacesAll),
        (
            json!({"shieldedInstanceConfig": {"enableVtpm": false}}),
            Effect::ReplacesAll,
        ),
    ] {
        let mut after = disk.clone();
        json_patch::merge(&mut after, &patch);
        assert_eq!(
            effects("GCENodeClass", disk.clone(), after, None),
            [expected],
            "{patch}"
        );
    }
}

#[test]
fn the_order_of_a_kubelet_list_counts_only_from_ec2_hash_v6() {
    let swapped = |kind, block: &str, list: &str, version| {
        let [before, after] = [["a", "b"], ["b", "a"]].map(|items| json!({block: {list: items}}));
        effects(kind, before, after, version)
    };
    let ec2 = |version| swapped("EC2NodeClass", "kubelet", "clusterDNS", version);
    for version in [None, Some("v3"), Some("v4"), Some("v5")] {
        assert_eq!(ec2(version), [Effect::ReplacesNone; 2], "{version:?}");
    }
    assert_eq!(ec2(Some("v6")), [Effect::ReplacesAll; 2]);
    for (kind, block, list, expected) in [
        (
            "AKSNodeClass",
            "kubelet",
            "allowedUnsafeSysctls",
            Effect::ReplacesNone,
        ),
        (
            "GCENodeClass",
            "kubeletConfiguration",
            "clusterDNS",
            Effect::ReplacesNone,
        ),
        ("NodeClass", "kubelet", "clusterDNS", Effect::Unknown),
    ] {
        assert_eq!(swapped(kind, block, list, None), [expected; 2], "{kind}");
    }
}

#[test]
fn an_empty_or_respelt_kubelet_block_counts_by_the_hash_version() {
    let empty = |version| {
        effects(
            "EC2NodeClass",
            json!({}),
            json!({"kubelet": {}}),
            Some(version),
        )
    };
    let (none, all) = ([Effect::ReplacesNone], [Effect::ReplacesAll]);
    assert_eq!(["v3", "v4", "v5", "v6"].map(empty), [none, all, all, none]);

    let grace = |time| json!({"kubelet": {"evictionSoftGracePeriod": {"memory.available": time}}});
    let respelt = |version| effects("EC2NodeClass", grace("60s"), grace("1m"), Some(version));
    assert_eq!(respelt("v5"), []);
    assert_eq!(respelt("v6"), all);
}
