//! NodeClasses: their finalizer, hash and conditions.

use serde_json::{Value, json};

use super::decide::{World, Write};
use super::hash;
use crate::Kind;
use crate::object::{Conditions, Json, Labels, quantity};

/// The clouds that the stand-in plays. Like a real controller, it ignores pools of any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    Aws,
    Azure,
}

impl Provider {
    /// The provider of a class, or of a `nodeClassRef`.
    pub fn of(class: &Value) -> Option<Self> {
        [Self::Aws, Self::Azure]
            .into_iter()
            .find(|provider| class["kind"] == provider.class_kind().name)
    }

    pub fn class_kind(self) -> Kind<'static> {
        match self {
            Self::Aws => Kind::EC2_NODE_CLASS,
            Self::Azure => Kind::AKS_NODE_CLASS,
        }
    }

    /// The label that names a node's class. The keys of the hash annotations start with it.
    pub fn class_label(self) -> &'static str {
        match self {
            Self::Aws => "karpenter.k8s.aws/ec2nodeclass",
            Self::Azure => "karpenter.azure.com/aksnodeclass",
        }
    }

    fn finalizer(self) -> &'static str {
        match self {
            Self::Aws => "karpenter.k8s.aws/termination",
            Self::Azure => "karpenter.azure.com/termination",
        }
    }

    fn conditions(self) -> &'static [&'static str] {
        match self {
            Self::Aws => &[
                "AMIsReady",
                "CapacityReservationsReady",
                "PlacementGroupReady",
                "SubnetsReady",
                "SecurityGroupsReady",
                "InstanceProfileReady",
                "ValidationSucceeded",
            ],
            Self::Azure => &[
                "ImagesReady",
                "KubernetesVersionReady",
                "SubnetsReady",
                "ValidationSucceeded",
                "LocalDNSReady",
            ],
        }
    }
}

/// The hash annotations. The hash changes when the real one would, but has another value.
pub fn stamp(provider: Provider, class: &Value) -> Labels {
    let mut spec = class["spec"].as_object().cloned().unwrap_or_default();
    let version = match provider {
        Provider::Aws => {
            let alias = class["spec"]["amiSelectorTerms"][0]["alias"].as_str();
            let family = class["spec"]["amiFamily"]
                .as_str()
                .or(alias)
                .unwrap_or("Custom");
            spec.insert(
                "amiFamily".into(),
                family.to_lowercase().split('@').next().into(),
            );
            spec.retain(|field, _| !field.ends_with("SelectorTerms") && field != "ipPrefixCount");
            let disks = spec
                .get_mut("blockDeviceMappings")
                .and_then(Value::as_array_mut);
            disks.into_iter().flatten().for_each(normalise_disk);
            "v5"
        }
        Provider::Azure => {
            spec.remove("tags");
            "v3"
        }
    };
    let key = provider.class_label();
    Labels::from([
        (
            format!("{key}-hash"),
            hash::unordered(&spec.into()).to_string(),
        ),
        (format!("{key}-hash-version"), version.to_owned()),
    ])
}

/// A size counts by value, and `rootVolume: false` as absent.
fn normalise_disk(disk: &mut Value) {
    disk["rootVolume"] = (disk["rootVolume"] == true).into();
    if let Some(size) = disk.pointer_mut("/ebs/volumeSize") {
        *size = quantity(size).into();
    }
}

pub fn reconcile(world: &World, provider: Provider, class: &Value) -> Vec<Write> {
    let kind = provider.class_kind();
    if class.is_deleting() {
        let in_use = world
            .claims
            .iter()
            .any(|claim| world.class(&claim["spec"]["nodeClassRef"]) == Some(class));
        return Write::finalizer(kind, class, provider.finalizer(), false)
            .filter(|_| !in_use)
            .into_iter()
            .collect();
    }
    let mut conditions = Conditions::new(class, &world.now);
    provider
        .conditions()
        .iter()
        .for_each(|condition| conditions.set_true(condition));
    let status = json!({"conditions": conditions.finish(provider.conditions())});
    let writes = [
        Write::finalizer(kind, class, provider.finalizer(), true),
        Write::annotations(kind, class, &stamp(provider, class)),
        Write::status(kind, class, status),
    ];
    writes.into_iter().flatten().collect()
}
