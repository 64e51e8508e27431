//! An EC2NodeClass from v1beta1 to v1, and the classes that pools can name.

use std::path::Path;

use serde_json::{Value, json};

use super::Choices;
use super::object::{Object, PARTIAL};
use crate::model::karpenter::{GroupKind, ObjectId, Role};

pub const OLD: &str = "karpenter.k8s.aws/v1beta1";
pub const KIND: &str = "EC2NodeClass";
const TERMS: &str = "/spec/amiSelectorTerms";
const HOP_LIMIT: &str = "/spec/metadataOptions/httpPutResponseHopLimit";
const UNREGISTERED: &str = "karpenter.sh/unregistered";

/// A class among the objects.
pub struct Known<'a> {
    pub index: usize,
    pub id: ObjectId,
    file: &'a str,
}

pub fn known<'a>(objects: &[Object<'a>]) -> Vec<Known<'a>> {
    let known = |(index, object): (usize, &Object<'a>)| {
        let kind = GroupKind::of_manifest(object.text("/apiVersion"), object.text("/kind"));
        let is_patch = kind.kind == KIND && is_partial(object);
        (kind.role() == Some(Role::Class) && !is_patch).then(|| Known {
            index,
            id: kind.named(object.name()),
            file: object.file(),
        })
    };
    objects.iter().enumerate().filter_map(known).collect()
}

/// The classes that a pool may mean: those of its file, or else of its folder, or else all.
pub fn nearest<'a>(classes: &'a [Known], pool: &Object) -> Vec<&'a Known<'a>> {
    let wanted = |field| pool.text(&format!("/spec/template/spec/nodeClassRef/{field}"));
    let (name, kind) = (wanted("name"), wanted("kind"));
    let distance = |class: &&Known| {
        let folder = |file| Path::new(file).parent();
        (
            folder(class.file) != folder(pool.file()),
            class.file != pool.file(),
        )
    };
    let is_meant = |it: &&Known| it.id.name == name && (kind.is_empty() || it.id.kind.kind == kind);
    let mut found = Vec::from_iter(classes.iter().filter(is_meant));
    let least = found.iter().map(distance).min();
    found.retain(|class| Some(distance(class)) == least);
    found
}

fn is_partial(class: &Object) -> bool {
    [
        "/spec/subnetSelectorTerms",
        "/spec/securityGroupSelectorTerms",
    ]
    .iter()
    .any(|field| class.get(field).is_none())
}

pub fn convert(class: &mut Object, choices: &Choices) {
    if class.was("karpenter.k8s.aws/v1alpha1", "AWSNodeTemplate") {
        return class.give_up("it is an alpha kind: rewrite it as an EC2NodeClass");
    }
    if !class.was(OLD, KIND) {
        return;
    }
    class.begin("karpenter.k8s.aws/v1");
    if is_partial(class) {
        class.remark(PARTIAL);
        if class.get("/spec/amiFamily").is_some() && class.get(TERMS).is_none() {
            class.give_up("it is a patch that sets `amiFamily`, so its images depend on its base");
        }
        return;
    }
    if class.get(HOP_LIMIT).is_none() {
        // The default fell to 1, which cuts pods off from the metadata service.
        class.set(HOP_LIMIT, 2);
    }
    if let Err(reason) = convert_images(class, choices) {
        class.give_up(reason);
    }
}

fn convert_images(class: &mut Object, choices: &Choices) -> Result<(), String> {
    let is_set = |class: &Object, pointer| class.get(pointer).is_some_and(|it| *it != json!([]));
    let has_terms = is_set(class, TERMS);
    match class.text("/spec/amiFamily").to_owned().as_str() {
        "Ubuntu" => {
            if !has_terms {
                if choices.ubuntu_images.is_empty() {
                    return Err("v1 has no Ubuntu family, and so cannot find its images: \
                                name them with --ubuntu-ami"
                        .into());
                }
                let images = choices.ubuntu_images.iter();
                class.set(TERMS, Value::from_iter(images.map(|id| json!({"id": id}))));
            }
            class.set("/spec/amiFamily", "AL2");
            if !is_set(class, "/spec/blockDeviceMappings") {
                let ebs = json!({"volumeSize": "20Gi", "volumeType": "gp3", "encrypted": true});
                let root = json!({"deviceName": "/dev/sda1", "rootVolume": true, "ebs": ebs});
                class.set("/spec/blockDeviceMappings", json!([root]));
            }
            class.remark("v1 has no Ubuntu family, so its Ubuntu images boot as `AL2`");
        }
        "Custom" if has_terms => {
            if !class.text("/spec/userData").contains(UNREGISTERED) {
                class.remark(format!(
                    "with `amiFamily: Custom`, the node must register with the taint \
                     `{UNREGISTERED}:NoExecute`, which its userData does not mention"
                ));
            }
        }
        "AL2" | "AL2023" | "Bottlerocket" | "Windows2019" | "Windows2022" if has_terms => {}
        family @ ("AL2" | "AL2023" | "Bottlerocket" | "Windows2019" | "Windows2022") => {
            let alias = format!("{}@latest", family.to_lowercase());
            // The family stays, since an overlay that replaces the alias with an id needs it.
            class.set(TERMS, json!([{"alias": alias}]));
        }
        other => {
            return Err(format!(
                "cannot tell which images `amiFamily: {other}` stands for"
            ));
        }
    }
    Ok(())
}
