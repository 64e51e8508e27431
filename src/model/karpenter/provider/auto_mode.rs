//! EKS Auto Mode, whose controller AWS runs.

use serde_json::{Value, json};

use super::Provider;
use super::ec2::{EC2, EC2_FACTS, EC2_OTHERS};
use crate::model::karpenter::crd::extend::RULES;
use crate::model::karpenter::label::ZONE_ID;

pub const AUTO_MODE: Provider = Provider {
    name: "EKS Auto Mode",
    group: "eks.amazonaws.com",
    class_kind: Some("NodeClass"),
    is_managed: true,
    built_in_class: Some("NodeClass/default"),
    default_expire_after: "336h",
    lifetime_limit: Some("EKS Auto Mode keeps no node for over 21 days"),
    pool_schema: Some(limit_lifetime),
    labels: &[
        ("eks.amazonaws.com/instance-", EC2_FACTS),
        ("eks.amazonaws.com/", EC2_OTHERS),
        ("", ZONE_ID),
    ],
    constant_labels: &[
        "eks.amazonaws.com/compute-type",
        "eks.amazonaws.com/nodeclass",
    ],
    node_labels: &[("eks.amazonaws.com/compute-type", "auto")],
    fact_prefix: Some("eks.amazonaws.com/instance-"),
    refusing_releases: |is_requirement| is_requirement.then_some("EKS Auto Mode, as documented,"),
    min_vcpus: 2,
    excluded_sizes: &["nano", "micro", "small"],
    is_linux_only: true,
    image_family: |_| Some("Bottlerocket"),
    follows_kubernetes: |_| true,
    ..EC2
};

/// Auto Mode fills in the grace period on each NodeClaim, so it is no default of the pool.
fn limit_lifetime(auto_mode: &Provider, template: &mut Value) -> Option<()> {
    let spec = template.pointer_mut("/properties/spec")?;
    spec["properties"]["expireAfter"]["default"] = auto_mode.default_expire_after.into();
    spec[RULES] = json!([{
        "rule": "self.expireAfter != 'Never' && duration('504h') - duration(self.expireAfter) >= \
                 duration(has(self.terminationGracePeriod) ? self.terminationGracePeriod : '24h')",
        "message": "on EKS Auto Mode, `expireAfter` (336h if absent) and `terminationGracePeriod` \
                    (24h if absent) may add up to at most 21 days, which is 504h",
        "fieldPath": ".expireAfter",
    }]);
    Some(())
}
