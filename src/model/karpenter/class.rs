//! The fields of a NodeClass's `spec`.

use serde_json::Value;

const ALIAS_FAMILIES: [&str; 6] = [
    "AL2",
    "AL2023",
    "Bottlerocket",
    "Windows2019",
    "Windows2022",
    "Windows2025",
];

/// The family that an EC2NodeClass's nodes boot as: `amiFamily`, else its alias's, else `Custom`.
pub fn ami_family(spec: &Value) -> &str {
    let of_alias = || {
        let mut terms = spec["amiSelectorTerms"].as_array()?.iter();
        let (name, _version) = terms
            .find_map(|term| term["alias"].as_str())?
            .split_once('@')?;
        ALIAS_FAMILIES
            .into_iter()
            .find(|family| family.eq_ignore_ascii_case(name))
    };
    spec["amiFamily"]
        .as_str()
        .or_else(of_alias)
        .unwrap_or("Custom")
}
