//! A large disk on the device that Bottlerocket keeps for its read-only system.

use serde_json::Value;

use super::{Code, Problem, Subject};
use crate::model::karpenter::{FieldPath, Quantity, ami_family};

/// The size of the data volume in Bottlerocket's images.
const DEFAULT_DATA_SIZE: &str = "20Gi";

pub fn check(class: &Subject<'_>) -> Option<Problem> {
    // Under `amiFamily: Custom` an alias still chooses the image.
    let alias = class.spec()["amiSelectorTerms"][0]["alias"].as_str();
    let is_bottlerocket = ami_family(class.spec()) == "Bottlerocket"
        || alias.is_some_and(|alias| alias.starts_with("bottlerocket@"));
    let mappings = (class.spec()["blockDeviceMappings"].as_array()).filter(|_| is_bottlerocket)?;
    let volume = |device: &str| {
        let is_device = |mapping: &&Value| {
            let name = mapping["deviceName"].as_str().unwrap_or_default();
            name.trim_start_matches("/dev/") == device
        };
        mappings.iter().find(is_device)?.get("ebs")
    };
    let system = volume("xvda")?["volumeSize"].as_str()?;
    let data = match volume("xvdb") {
        // With no size it has that of its snapshot, which we do not know.
        Some(volume) => volume["volumeSize"].as_str()?,
        None => DEFAULT_DATA_SIZE,
    };
    let larger = Quantity::parse(data)?.max(Quantity::parse(DEFAULT_DATA_SIZE)?);
    (Quantity::parse(system)? > larger).then(|| {
        let message = format!(
            "the {system} disk is on the wrong device: on Bottlerocket, `/dev/xvda` holds only the \
             system. Images and pods use `/dev/xvdb`, which has {data}"
        );
        let help = format!("give {system} to `/dev/xvdb`, and 4Gi to `/dev/xvda`");
        let path = FieldPath::of(&["spec", "blockDeviceMappings"]);
        Code::UnusedDisk.at(path, message).with_help(help)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::decide::plan::fixtures::{class, with};
    use crate::repo::render::Manifest;

    fn message(image: &Value, disks: &[(&str, Option<&str>)]) -> Option<String> {
        let disks = disks.iter().map(
            |(name, size)| json!({"deviceName": format!("/dev/{name}"), "ebs": {"volumeSize": size}}),
        );
        let class = with(class("a"), "/spec", image.clone());
        let class = with(class, "/spec/blockDeviceMappings", Value::from_iter(disks));
        check(&Subject::of(&Manifest::from_json(class))).map(|problem| problem.message)
    }

    #[test]
    fn only_bottlerocket_has_a_wrong_device_however_its_family_is_given() {
        let alias = json!([{"alias": "bottlerocket@v1.52.0"}]);
        let disks = [("xvda", Some("300Gi"))];
        for image in [
            json!({"amiSelectorTerms": alias}),
            json!({"amiSelectorTerms": alias, "amiFamily": "Custom"}),
            json!({"amiSelectorTerms": [{"id": "ami-1"}], "amiFamily": "Bottlerocket"}),
        ] {
            let message = message(&image, &disks).unwrap();
            assert!(message.contains("300Gi") && message.ends_with("has 20Gi"));
        }
        assert_eq!(message(&json!({"amiFamily": "AL2023"}), &disks), None);
    }

    #[test]
    fn the_system_disk_must_be_large_and_larger_than_the_data_disk() {
        let image = json!({"amiSelectorTerms": [{"alias": "bottlerocket@v1.52.0"}]});
        for (system, data, is_wrong) in [
            ("1Ti", Some("100Gi"), true),
            ("100G", Some("4Gi"), true),
            ("4Gi", Some("300Gi"), false),
            ("100Gi", Some("100Gi"), false),
            ("20Gi", Some("10Gi"), false),
            ("100Gi", None, false),
        ] {
            let found = message(&image, &[("xvdb", data), ("xvda", Some(system))]);
            assert_eq!(found.is_some(), is_wrong, "{system} beside {data:?}");
        }
    }
}
