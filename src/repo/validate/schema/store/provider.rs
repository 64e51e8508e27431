//! Each provider ships its own NodePool CRD: the common one, with a few rules or defaults of its own.

use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use crate::model::karpenter::{Crd, GroupKind, Provider, label};

const TEMPLATE: &str =
    "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/template";
const LABELS: &str = "/properties/metadata/properties/labels";
const REQUIREMENT_KEY: &str = "/properties/spec/properties/requirements/items/properties/key";
const RULES: &str = "x-kubernetes-validations";

/// A label that [`Provider::keys`] has, and the CRDs of 1.14 still refuse.
const UNRELEASED_LABEL: &str = "karpenter.k8s.aws/nitro-sandbox";

/// `None` where we know of nothing that the provider adds.
pub fn pool_crd(provider: Provider) -> Option<Arc<Crd>> {
    type Cached = OnceLock<Option<Arc<Crd>>>;
    static AWS: Cached = OnceLock::new();
    static AZURE: Cached = OnceLock::new();
    static AUTO_MODE: Cached = OnceLock::new();
    let reserving = |class| extend(|template| reserve_domain(template, provider, class));
    let crd = match provider {
        Provider::Aws => AWS.get_or_init(|| reserving("ec2nodeclass")),
        Provider::Azure => AZURE.get_or_init(|| reserving("aksnodeclass")),
        Provider::AutoMode => AUTO_MODE.get_or_init(|| extend(limit_lifetime)),
        _ => &None,
    };
    crd.clone()
}

fn extend(edit_template: impl FnOnce(&mut Value) -> Option<()>) -> Option<Arc<Crd>> {
    let mut document = super::built_in()
        .get(&GroupKind::pool())?
        .document()
        .clone();
    edit_template(document.pointer_mut(TEMPLATE)?)?;
    Crd::try_from(document).ok().map(Arc::new)
}

/// A key in the provider's domain must be one of its labels, or the one that names a node's class.
fn reserve_domain(template: &mut Value, provider: Provider, class_label: &str) -> Option<()> {
    let domain = provider.domain()?;
    let keys = provider.keys().iter().cloned();
    let known: Value = keys
        .filter(|key| label::domain(key) == domain && key != UNRELEASED_LABEL)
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

/// Auto Mode fills in the grace period on each NodeClaim, so it is no default of the pool.
fn limit_lifetime(template: &mut Value) -> Option<()> {
    let spec = template.pointer_mut("/properties/spec")?;
    spec["properties"]["expireAfter"]["default"] = "336h".into();
    spec[RULES] = json!([{
        "rule": "self.expireAfter != 'Never' && duration('504h') - duration(self.expireAfter) >= \
                 duration(has(self.terminationGracePeriod) ? self.terminationGracePeriod : '24h')",
        "message": "on EKS Auto Mode, `expireAfter` (336h if absent) and `terminationGracePeriod` \
                    (24h if absent) may add up to at most 21 days, which is 504h",
        "fieldPath": ".expireAfter",
    }]);
    Some(())
}
