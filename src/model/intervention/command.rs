//! What an emergency command does to one object's interventions.

use super::{AvoidedZone, Expedite, Interventions};
use crate::model::audit::{Act, Operation};
use crate::model::karpenter::FieldPath;

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    Avoid(AvoidedZone),
    Restore { zone: String, act: Act },
    Expedite(Expedite),
    Cancel { commit: String, act: Act },
}

impl Edit {
    /// Given again, a command only renews its reason and its end.
    pub fn apply(&self, mut to: Interventions) -> Interventions {
        fn put<T: Clone>(all: &mut Vec<T>, new: &T, is_same: impl Fn(&T) -> bool) {
            match all.iter_mut().find(|it| is_same(it)) {
                Some(old) => old.clone_from(new),
                None => all.push(new.clone()),
            }
        }
        match self {
            Self::Avoid(new) => put(&mut to.avoided_zones, new, |it| it.zone == new.zone),
            Self::Restore { zone, .. } => to.avoided_zones.retain(|it| it.zone != *zone),
            Self::Expedite(new) => {
                put(&mut to.expedites, new, |it| it.commit == new.commit);
                // A limit that a rollback kept gives way to one that an operator sets.
                to.kept_limits.take_if(|kept| {
                    kept.limits.retain(|resource, _| {
                        let limit = FieldPath::of(&["spec", "limits", resource]);
                        !new.fields.iter().any(|(path, _)| path.overlaps(&limit))
                    });
                    kept.limits.is_empty()
                });
            }
            Self::Cancel { commit, .. } => to.expedites.retain(|it| it.commit != *commit),
        }
        to
    }

    pub fn logged(&self) -> (Act, Operation) {
        match self.clone() {
            Self::Avoid(AvoidedZone { zone, act, .. }) => (act, Operation::AvoidZone { zone }),
            Self::Restore { zone, act } => (act, Operation::RestoreZone { zone }),
            Self::Expedite(Expedite { commit, act, .. }) => (act, Operation::Expedite { commit }),
            Self::Cancel { commit, act } => (act, Operation::CancelExpedite { commit }),
        }
    }
}
