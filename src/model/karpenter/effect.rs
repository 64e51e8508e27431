//! What changing a field does to the nodes that exist.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};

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
/// Go fields that are not pointers, so their zero value hashes as if they were absent. Those of
/// EC2 come first, then those of GCE.
const ZERO_IS_ABSENT: &[&str] = &[
    "spec.blockDeviceMappings.*.rootVolume",
    "spec.networkInterfaces.*.deviceIndex",
    "spec.networkInterfaces.*.networkCardIndex",
    "spec.role",
    "spec.autoGPUTaint",
    "spec.disks.*.boot",
    "spec.disks.*.category",
    "spec.disks.*.kmsKeyName",
    "spec.disks.*.kmsKeyServiceAccount",
    "spec.disks.*.secondaryBootImage",
    "spec.disks.*.secondaryBootMode",
    "spec.disks.*.sizeGiB",
    "spec.networkConfig.additionalNetworkInterfaces.*.network",
    "spec.networkConfig.subnetwork",
    "spec.serviceAccount",
];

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
            (_, "EC2NodeClass") if field == "kubelet" => self.of_ec2_kubelet(),
            (_, "EC2NodeClass" | "AKSNodeClass" | "GCENodeClass") if self.hashes_alike(field) => {
                Effect::ReplacesNone
            }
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
        let fields = differences(&before, &after).into_iter();
        let mut paths: Vec<_> = fields.map(|field| field.path).collect();
        // `60s` and `1m` are the same duration, but not the same text.
        let respelt = self.hashes_kubelet_as_text()
            && self.before["kubelet"] != self.after["kubelet"]
            && !paths.iter().any(|path| path.is_within("spec.kubelet"));
        paths.extend(respelt.then(|| FieldPath::of(&["spec", "kubelet"])));
        paths.into_iter().map(move |path| {
            let effect = self.effect(&path);
            (path, effect)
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

    /// Releases 1.0 to 1.14 hash its lists as sets. 1.0 (hash v3) hashes it apart from the spec,
    /// so that an empty block is the same as none, as it is again from hash v6.
    fn of_ec2_kubelet(self) -> Effect {
        let [before, after] = [self.before, self.after].map(|spec| &spec["kubelet"]);
        let is_empty = |kubelet: &Value| kubelet.as_object().is_none_or(Map::is_empty);
        let both_empty = is_empty(before) && is_empty(after);
        let alike = match self.hash_version {
            _ if self.hashes_kubelet_as_text() => both_empty || before == after,
            Some("v3") if both_empty => true,
            _ => self.hashes_alike("kubelet"),
        };
        if alike {
            Effect::ReplacesNone
        } else {
            Effect::ReplacesAll
        }
    }

    /// From hash v6, which follows release 1.14, EC2 hashes `kubelet` as its JSON.
    fn hashes_kubelet_as_text(self) -> bool {
        let number = |version: &str| version.strip_prefix('v')?.parse::<u32>().ok();
        self.kind.kind == "EC2NodeClass" && self.hash_version.and_then(number) >= Some(6)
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

    /// The whole spec is hashed but for the image terms, and then the effective family. So, unlike
    /// on EC2, writing out the family that a class has already replaces its nodes.
    fn of_gce(self, field: &str) -> Effect {
        // Offline there may be no CRD to give this default.
        let driver = |spec: &'a Value| spec["gpuDriverVersion"].as_str().unwrap_or("default");
        match field {
            "imageSelectorTerms" if gce_family(self.before) == gce_family(self.after) => {
                Effect::CloudLookup
            }
            "gpuDriverVersion" if driver(self.before) == driver(self.after) => Effect::ReplacesNone,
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
            json!({"spec": as_hashed(&FieldPath::of(&["spec"]), Value::Object(spec))})
        });
        differences(&before, &after).is_empty()
    }
}

/// `imageFamily`, else the family of the first alias, else that of the first term that names one.
fn gce_family(spec: &Value) -> &str {
    let terms = || spec["imageSelectorTerms"].as_array().into_iter().flatten();
    let of_alias = terms().find_map(|term| Some(term["alias"].as_str()?.split_once('@')?.0));
    let of_term = terms().find_map(|term| match term["family"].as_str()? {
        "Ubuntu2204" | "Ubuntu2404" => Some("Ubuntu"),
        family => Some(family),
    });
    let named = spec["imageFamily"].as_str();
    named.or(of_alias).or(of_term).unwrap_or("Custom")
}

/// With lists in one order, and without the zero values that count as absent.
fn as_hashed(path: &FieldPath, value: Value) -> Value {
    match value {
        Value::Array(items) => {
            let items = items.into_iter();
            let mut items: Vec<_> = items.map(|item| as_hashed(&path.index(0), item)).collect();
            items.sort_by_cached_key(Value::to_string);
            items.into()
        }
        Value::Object(fields) => {
            let hashed = |(name, value): (String, Value)| {
                let path = path.key(&name);
                let is_zero = value == false || value == 0 || value == "";
                let is_absent = is_zero && ZERO_IS_ABSENT.iter().any(|it| path.matches(it));
                (!is_absent).then(|| (name, as_hashed(&path, value)))
            };
            fields.into_iter().filter_map(hashed).collect()
        }
        scalar => scalar,
    }
}

#[cfg(test)]
mod tests;
