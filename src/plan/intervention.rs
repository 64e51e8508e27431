//! Changes that we lay over Git for a while. Each is recorded on its object, so that any later run
//! carries it on.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::marks::INTERVENTION;
use crate::karpenter::{LiveObject, PoolSpec, Quantity};

/// The value of the `intervention` mark.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Intervention {
    /// The pool left Git, with consent, and launches nothing more.
    Retire { since: Timestamp },
}

impl Intervention {
    pub fn on(live: &LiveObject) -> Option<Self> {
        serde_json::from_str(live.metadata.annotations.get(INTERVENTION)?).ok()
    }
}

/// Stops a pool from launching. A limit removes no node, whatever has launched meanwhile.
pub fn fence(spec: &mut Map<String, Value>) {
    let resource = fenced_resource(spec.contains_key("replicas"));
    if let Value::Object(limits) = spec.entry("limits").or_insert_with(|| json!({})) {
        limits.insert(resource.into(), json!("0"));
    }
}

pub fn is_fenced(pool: &LiveObject) -> bool {
    let spec = PoolSpec(&pool.spec);
    let resource = fenced_resource(spec.replicas().is_some());
    Intervention::on(pool).is_some() && spec.limits().get(resource) == Some(&Quantity::ZERO)
}

/// A static pool may limit nothing but nodes; older releases ignore that limit on the others.
fn fenced_resource(is_static: bool) -> &'static str {
    if is_static { "nodes" } else { "cpu" }
}
