//! What operators have put in force in a cluster. None of it ends by itself.

use super::Interventions;
use crate::model::audit::Act;
use crate::model::cluster::Observed;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InForce {
    pub kind: InForceKind,
    pub act: Act,
    pub description: String,
}

/// The same in every cluster that has it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InForceKind {
    Pause,
    Freeze,
    /// By its id, where the cloud has those.
    AvoidedZone(String),
    /// Of this commit.
    Expedite(String),
}

impl InForce {
    /// One of each kind: that which is to end first.
    pub fn all_on(observed: &Observed) -> Vec<Self> {
        let mut all = Vec::new();
        for marks in observed.objects().map(Interventions::on) {
            let mut add = |kind, act, description| {
                all.push(Self {
                    kind,
                    act,
                    description,
                })
            };
            if let Some(freeze) = &marks.freeze {
                add(
                    InForceKind::Freeze,
                    freeze.clone().into(),
                    freeze.describe(),
                );
            }
            for it in &marks.avoided_zones {
                let zone = it.id.as_ref().unwrap_or(&it.zone);
                add(
                    InForceKind::AvoidedZone(zone.clone()),
                    it.act.clone(),
                    it.describe(),
                );
            }
            for it in marks.active_expedites() {
                add(
                    InForceKind::Expedite(it.commit.clone()),
                    it.act.clone(),
                    it.describe(),
                );
            }
        }
        all.sort_by_key(|it| (it.kind.clone(), it.act.until.is_none(), it.act.until));
        all.dedup_by(|a, b| a.kind == b.kind);
        all
    }
}
