//! What changing a field does to the nodes that exist.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    FieldPath, GroupKind, LiveObject, PoolSpec, Role, Step, ami_family, differences, pool_hash,
};

/// Sorts from the most disruptive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    ReplacesAll,
    /// We have no rule for this provider or field, so it may replace all.
    Unknown,
    /// It depends on what the cloud answers.
    CloudLookup,
    ReplacesUnmatched,
    ReplacesNone,
}

/// A change to one object's spec. Both sides have their defaults.
#[derive(Clone, Copy, Debug)]
pub struct SpecChange<'a> {
    pub kind: &'a GroupKind,
    pub before: &'a Value,
    pub after: &'a Value,
    /// The version of the hash that the controller has stamped on the class, if that is known.
    pub hash_version: Option<&'a str>,
}

const EC2_HASHED: &[&str] = &[
    "associatePublicIPAddress",
    "blockDeviceMappings",
    "connectionTracking",
    "context",
    "cpuOptions",
    "detailedMonitoring",
    "instanceProfile",
    "instanceStorePolicy",
    "kubelet",
    "metadataOptions",
    "networkInterfaces",
    "placementGroupSelector",
    "role",
    "tags",
    "userData",
];
const AKS_HASHED: &[&str] = &[
    "artifactStreaming",
    "fipsMode",
    "gpu",
    "imageFamily",
    "kubelet",
    "linuxOSConfig",
    "localDNS",
    "maxPods",
    "osDiskSizeGB",
    "security",
    "vnetSubnetID",
];
/// The only fields whose zero value hashes as if they were absent.
const ZERO_IS_ABSENT: &[&str] = &["rootVolume", "role", "networkCardIndex", "deviceIndex"];

impl<'a> SpecChange<'a> {
    /// From a live object, or from nothing.
    pub fn of(kind: &'a GroupKind, live: Option<&'a LiveObject>, after: &'a Value) -> Self {
        Self {
            kind,
            before: live.map_or(&Value::Null, |live| &live.spec),
            after,
            hash_version: live
                .and_then(LiveObject::hash_stamp)
                .map(|stamp| stamp.version),
        }
    }

    /// The effect of one differing field, given from the object's root.
    pub fn effect(self, path: &FieldPath) -> Effect {
        let [Step::Key(root), Step::Key(field), ..] = path.steps() else {
            return Effect::ReplacesNone;
        };
        match (self.kind.role(), self.kind.kind.as_str()) {
            _ if root != "spec" => Effect::ReplacesNone,
            (Some(Role::Pool), _) => self.of_pool(path),
            (Some(Role::Overlay), _) | (_, "KWOKNodeClass") => Effect::ReplacesNone,
            _ if self.hashes_alike(field) => Effect::ReplacesNone,
            (_, "EC2NodeClass") => self.of_ec2(field),
            (_, "AKSNodeClass") => self.of_aks(field),
            (_, "GCENodeClass") => self.of_gce(field),
            _ => Effect::Unknown,
        }
    }

    /// Every differing field, with its effect.
    pub fn effects(self) -> impl Iterator<Item = (FieldPath, Effect)> {
        let [before, after] = [self.before, self.after].map(|spec| match spec {
            Value::Null => json!({"spec": {}}),
            spec => json!({"spec": spec}),
        });
        let fields = differences(&before, &after);
        fields.into_iter().map(move |field| {
            let effect = self.effect(&field.path);
            (field.path, effect)
        })
    }

    fn of_pool(self, path: &FieldPath) -> Effect {
        if path.is_within("spec.template.spec.requirements") {
            return self.of_requirement(path);
        }
        if !path.is_within("spec.template") {
            return Effect::ReplacesNone;
        }
        match [self.before, self.after].map(|spec| pool_hash(PoolSpec(spec))) {
            [Some(before), Some(after)] if before == after => Effect::ReplacesNone,
            [Some(_), Some(_)] => Effect::ReplacesAll,
            _ => Effect::Unknown,
        }
    }

    /// `minValues` plays no part, and a key that is no longer required rules out no node.
    fn of_requirement(self, path: &FieldPath) -> Effect {
        let Some(Step::Entry(key)) = path.steps().last() else {
            return Effect::ReplacesNone;
        };
        let [before, after] = [self.before, self.after].map(|spec| {
            let entries = PoolSpec(spec).requirements().map(|(_, entry)| entry);
            let entries = entries.filter(|entry| entry.key == *key);
            entries
                .map(|entry| (entry.operator, entry.values))
                .collect::<Vec<_>>()
        });
        if after.is_empty() || before == after {
            Effect::ReplacesNone
        } else {
            Effect::ReplacesUnmatched
        }
    }

    fn of_ec2(self, field: &str) -> Effect {
        let new_family = ami_family(self.before) != ami_family(self.after);
        match field {
            "amiFamily" | "amiSelectorTerms" if new_family => Effect::ReplacesAll,
            "amiFamily" | "ipPrefixCount" => Effect::ReplacesNone,
            "subnetSelectorTerms" | "capacityReservationSelectorTerms" if self.only_adds(field) => {
                Effect::ReplacesNone
            }
            "amiSelectorTerms"
            | "securityGroupSelectorTerms"
            | "subnetSelectorTerms"
            | "capacityReservationSelectorTerms" => Effect::CloudLookup,
            _ if EC2_HASHED.contains(&field) => Effect::ReplacesAll,
            _ => Effect::Unknown,
        }
    }

    fn of_aks(self, field: &str) -> Effect {
        match field {
            // Tags are updated in place since 1.6.2, which also brought hash v3.
            "tags" if matches!(self.hash_version, Some("v1" | "v2")) => Effect::ReplacesAll,
            "tags" => Effect::ReplacesNone,
            _ if AKS_HASHED.contains(&field) => Effect::ReplacesAll,
            _ => Effect::Unknown,
        }
    }

    fn of_gce(self, field: &str) -> Effect {
        let family = |spec: &Value| {
            let term = &spec["imageSelectorTerms"][0];
            let of_alias = term["alias"]
                .as_str()
                .and_then(|alias| alias.split('@').next());
            spec["imageFamily"]
                .as_str()
                .or(term["family"].as_str())
                .or(of_alias)
                .map(str::to_owned)
        };
        match field {
            "imageFamily" | "imageSelectorTerms" if family(self.before) != family(self.after) => {
                Effect::ReplacesAll
            }
            "imageFamily" => Effect::ReplacesNone,
            "imageSelectorTerms" => Effect::CloudLookup,
            _ => Effect::ReplacesAll,
        }
    }

    /// Terms are alternatives, so more of them never exclude what matched before.
    fn only_adds(self, field: &str) -> bool {
        let terms = |spec: &Value| spec[field].as_array().cloned().unwrap_or_default();
        let after = terms(self.after);
        terms(self.before).iter().all(|term| after.contains(term))
    }

    /// Whether a class's field differs only in ways that its hash cannot see.
    fn hashes_alike(self, field: &str) -> bool {
        let [before, after] = [self.before, self.after].map(|spec| {
            let kept = spec
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(name, _)| *name == field);
            let spec = kept
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect();
            json!({"spec": as_hashed(Value::Object(spec))})
        });
        differences(&before, &after).is_empty()
    }
}

fn as_hashed(value: Value) -> Value {
    match value {
        Value::Array(items) => {
            let mut items: Vec<_> = items.into_iter().map(as_hashed).collect();
            items.sort_by_cached_key(Value::to_string);
            items.into()
        }
        Value::Object(fields) => {
            let is_zero = |value: &Value| *value == false || *value == 0 || *value == "";
            let fields = fields.into_iter();
            let set = fields.filter(|(name, value)| {
                !(ZERO_IS_ABSENT.contains(&name.as_str()) && is_zero(value))
            });
            // A tag may be called `role` too.
            set.map(|(name, value)| {
                if name == "tags" {
                    (name, value)
                } else {
                    (name, as_hashed(value))
                }
            })
            .collect()
        }
        scalar => scalar,
    }
}

#[cfg(test)]
mod tests {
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
    fn each_aks_field_replaces_all_but_tags_which_did_so_only_in_old_releases() {
        for field in AKS_HASHED {
            assert_eq!(
                effects("AKSNodeClass", json!({}), json!({*field: 1}), None),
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
}
