//! What a cluster shows of Karpenter itself. A managed one shows neither of these.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use super::Conditions;

/// The Lease that the leading replica renews every few seconds.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Lease {
    pub spec: LeaseSpec,
}

/// A Lease's `spec`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LeaseSpec {
    pub renew_time: Option<Timestamp>,
}

impl Lease {
    pub const NAME: &str = "karpenter-leader-election";
    /// Karpenter renews it every two seconds. A watch ignores a renewal within this time. It reports
    /// a Lease that goes unrenewed for longer, within another 15 s.
    pub const ROUTINE_RENEWAL: SignedDuration = SignedDuration::from_secs(15);
}

/// Karpenter's Deployment.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Value")]
pub struct Controller {
    pub version: Option<String>,
    pub available_replicas: u64,
    pub conditions: Conditions,
}

impl Controller {
    pub const SELECTOR: &str = "app.kubernetes.io/name=karpenter";
    /// The Service and port of Karpenter's chart, as the API server's proxy and RBAC name them.
    pub const METRICS_SERVICE: &str = "karpenter:http-metrics";
}

impl From<Value> for Controller {
    fn from(deployment: Value) -> Self {
        let containers = &deployment["spec"]["template"]["spec"]["containers"];
        let mut all = containers.as_array().into_iter().flatten();
        let container = all.find(|container| container["name"] == "controller");
        // The image can be set apart from the chart, whose version the label gives.
        let image = container.unwrap_or(&containers[0])["image"].as_str();
        let label = deployment["metadata"]["labels"]["app.kubernetes.io/version"].as_str();
        let status = &deployment["status"];
        Self {
            version: (image.and_then(tag).and_then(release)).or_else(|| label.and_then(release)),
            available_replicas: status["availableReplicas"].as_u64().unwrap_or(0),
            conditions: Conditions::deserialize(&status["conditions"]).unwrap_or_default(),
        }
    }
}

fn tag(image: &str) -> Option<&str> {
    let name = image.split('@').next()?.rsplit('/').next()?;
    Some(name.split_once(':')?.1)
}

/// `1.14.1` of `v1.14.1`, and nothing of `latest` or a commit.
fn release(text: &str) -> Option<String> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let is_release = text.split_once('.')?.0.parse::<u32>().is_ok();
    (is_release && text.chars().all(is_plain)).then(|| text.into())
}
