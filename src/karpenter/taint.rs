//! The taints that a pool puts on its nodes.

use serde::Deserialize;

use super::PoolSpec;

/// One entry of `taints` or `startupTaints`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Taint {
    pub key: String,
    #[serde(default)]
    pub value: String,
    pub effect: String,
}

impl Taint {
    /// Whether it keeps off every pod that does not tolerate it.
    pub fn is_hard(&self) -> bool {
        self.effect != "PreferNoSchedule"
    }
}

impl<'a> PoolSpec<'a> {
    /// The well-formed entries of `taints` or `startupTaints`, each with its position.
    pub fn taints(self, field: &str) -> impl Iterator<Item = (usize, Taint)> + use<'a> {
        let entries = self.0["template"]["spec"][field].as_array();
        let entries = entries.into_iter().flatten().enumerate();
        entries.filter_map(|(at, entry)| Some((at, Taint::deserialize(entry).ok()?)))
    }
}
