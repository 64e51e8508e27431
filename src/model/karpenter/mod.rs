//! What Karpenter's objects mean. This module depends on nothing else of ours.

mod budget;
mod catalog;
mod condition;
mod controller;
mod crd;
mod cron;
mod diff;
mod duration;
mod effect;
mod event;
mod hash;
mod image;
mod instance;
mod kind;
pub mod label;
mod launch;
mod lifecycle;
mod live;
mod name_parts;
mod node;
mod node_labels;
mod node_size;
mod path;
mod pool;
#[cfg(test)]
mod properties;
mod provider;
mod quantity;
mod requirements;
mod shared;
mod taint;
mod time;
mod user_data;
mod version;

pub use budget::{Allowance, Budgets, Reason, WEEK};
pub use catalog::{Catalog, CatalogError, CatalogSource, Catalogs, Price};
pub use condition::{Condition, ConditionStatus, Conditions};
pub use controller::{Controller, Lease, LeaseSpec};
pub use crd::{Constraints, Crd, ListType, Schema, ValidationRule, ValueType};
pub use cron::Schedule;
pub use diff::{Difference, differences};
pub use duration::parse_duration;
pub use effect::{Effect, SpecChange};
pub use event::Event;
pub use hash::{KNOWN_VERSION, pool_hash};
pub use image::{ImageRelease, ImageTerm, Pin, PinKind};
pub use instance::{Instance, fact};
pub use kind::{GroupKind, ObjectId, Role, is_old_version};
pub use launch::{Launchable, proves};
pub use lifecycle::Stage;
pub use live::{Image, LiveObject, ManagedFields, Metadata, Status};
pub use node::{Claim, Node, Served, ServedClaim, ServedNode};
pub use node_labels::NodeLabels;
pub use node_size::{GIB, MIB, NodeSize, Resources};
pub use path::{FieldPath, Step};
pub use pool::PoolSpec;
pub use provider::Provider;
pub use provider::aws::{AWS, ami_family};
pub use quantity::Quantity;
pub use requirements::{Constraint, Operator, Requirement, Requirements};
pub use shared::{Lookup, Pairs, Text};
pub use taint::{Taint, Toleration};
pub use time::{CompactTime, DateTime};
pub use user_data::{digest_user_data, user_data_digest};
pub use version::{FamilySupport, Minor};

/// Labels or annotations.
pub type StringMap = std::collections::BTreeMap<String, String>;

/// The annotation by which a node or a pod asks not to be disrupted.
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

/// The label that names the pool of a claim or node.
pub const POOL_LABEL: &str = "karpenter.sh/nodepool";

/// Whether a label or annotation is one of Cast AI's, whose controller works beside Karpenter.
pub fn is_cast_ai_key(key: &str) -> bool {
    let domain = label::domain(key);
    domain == "cast.ai" || domain.ends_with(".cast.ai")
}
