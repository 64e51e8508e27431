//! Rules that more than one provider adds to the common NodePool CRD.

use serde_json::{Value, json};

use crate::model::karpenter::{Provider, label};

const LABELS: &str = "/properties/metadata/properties/labels";
const REQUIREMENT_KEY: &str = "/properties/spec/properties/requirements/items/properties/key";
pub const RULES: &str = "x-kubernetes-validations";

/// A key in the provider's domain must be one of its labels, or the one that names a node's class.
/// `unreleased` are labels that we know, and the CRDs of 1.14 still refuse.
pub fn reserve_domain(
    provider: &Provider,
    template: &mut Value,
    unreleased: &[&str],
) -> Option<()> {
    let (domain, class_label) = (provider.group, provider.class_kind?.to_lowercase());
    let keys = provider.keys().iter().cloned();
    let known: Value = keys
        .filter(|key| label::domain(key) == domain && !unreleased.contains(&key.as_str()))
        .chain([format!("{domain}/{class_label}")])
        .collect();
    let allowed = |key| format!("!{key}.split('/')[0].endsWith('{domain}') || {key} in {known}");
    let message = format!(
        "the domain {domain} is reserved, and Karpenter 1.14 has no such label in it; \
         use a domain of your own"
    );
    for (pointer, rule) in [
        (LABELS, format!("self.all(key, {})", allowed("key"))),
        (REQUIREMENT_KEY, allowed("self")),
    ] {
        let rules = template.pointer_mut(pointer)?[RULES].as_array_mut()?;
        rules.push(json!({"rule": rule, "message": message}));
    }
    Some(())
}
