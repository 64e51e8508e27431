//! Interventions that an operator gave for a certain time. None ends by itself.

use jiff::Timestamp;

use super::Interventions;
use crate::model::cluster::Observed;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timed {
    pub until: Timestamp,
    /// The same in every cluster, as `freeze` or `zone:use1-az2`.
    pub cause: String,
    pub description: String,
    /// The command that ends it.
    pub command: String,
}

impl Timed {
    pub fn all_on(observed: &Observed) -> Vec<Self> {
        let mut all = Vec::new();
        for it in observed.pools().map(Interventions::on) {
            let freeze = it.freeze.and_then(|freeze| {
                Some(Self {
                    until: freeze.until?,
                    cause: "freeze".into(),
                    description: freeze.describe(),
                    command: "rollout unfreeze".into(),
                })
            });
            let zones = it.avoided_zones.into_iter().filter_map(|it| {
                let zone = it.id.as_ref().unwrap_or(&it.zone);
                Some(Self {
                    until: it.act.until?,
                    cause: format!("zone:{zone}"),
                    description: it.describe(),
                    command: format!("zone restore {zone}"),
                })
            });
            all.extend(freeze.into_iter().chain(zones));
        }
        all.sort_by(|a, b| a.cause.cmp(&b.cause));
        all.dedup_by(|a, b| a.cause == b.cause);
        all
    }
}
