//! The fields of a NodePool's `spec`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{ObjectId, Quantity};

/// Reads a pool's `spec`, from Git or from a cluster. A field that is malformed reads as absent.
#[derive(Clone, Copy, Debug)]
pub struct PoolSpec<'a>(pub &'a Value);

impl<'a> PoolSpec<'a> {
    /// `None` where the list is missing, which is not the same as empty.
    pub fn budgets(self) -> Option<&'a [Value]> {
        Some(self.0["disruption"]["budgets"].as_array()?)
    }

    /// The class that its nodes launch with.
    pub fn class(self) -> Option<ObjectId> {
        ObjectId::deserialize(&self.0["template"]["spec"]["nodeClassRef"]).ok()
    }

    /// Also where the reference is incomplete, as in v1beta1.
    pub fn class_name(self) -> Option<&'a str> {
        self.0["template"]["spec"]["nodeClassRef"]["name"].as_str()
    }

    /// `Some` for a static pool.
    pub fn replicas(self) -> Option<usize> {
        usize::try_from(self.0["replicas"].as_u64()?).ok()
    }

    pub fn weight(self) -> u64 {
        self.0["weight"].as_u64().unwrap_or(0)
    }

    /// By resource name.
    pub fn limits(self) -> BTreeMap<String, Quantity> {
        let limits = self.0["limits"].as_object().into_iter().flatten();
        limits
            .filter_map(|(name, limit)| Some((name.clone(), Quantity::from_json(limit)?)))
            .collect()
    }
}
