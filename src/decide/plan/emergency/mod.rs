//! The emergency commands. Each becomes a [`Desired`] of the cluster's own objects, so that the
//! usual plan gives it a forecast, validation, holds and dry runs.

mod expedite;
mod zone;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use self::zone::ZoneImpact;
use super::marks::Marks;
use super::{Desired, HoldKind};
use crate::model::audit::Act;
use crate::model::cluster::Observed;
use crate::model::intervention::{Edit, Interventions, is_retiring};
use crate::model::karpenter::{LiveObject, ObjectId};
use crate::model::snapshot::Revision;
use crate::repo::fleet::{Cluster, Fleet};
use crate::repo::render::{Manifest, Rendered};
use crate::repo::validate::{self, Against, Finding};

/// A command, as one cluster gets it.
#[derive(Clone, Debug)]
pub enum Emergency {
    /// By name or id.
    AvoidZone(String),
    RestoreZone(String),
    Expedite {
        /// Of the commit's parent, and of the commit.
        renders: [Arc<Desired>; 2],
        /// Those of the cluster's revisions that have the commit already.
        descendants: BTreeSet<String>,
    },
    /// The start of a commit's id.
    CancelExpedite(String),
}

type Edits = BTreeMap<ObjectId, Edit>;

impl Emergency {
    /// With what validation says of it. The error says why the cluster is refused.
    pub fn prepare(
        &self,
        (fleet, cluster): (&Arc<Fleet>, &Cluster),
        observed: &Observed,
        act: &Act,
    ) -> Result<(Desired, Vec<Finding>), String> {
        if let Some(unknown) = observed.unread() {
            return Err(unknown.to_string());
        }
        let is_ours = |live: &&LiveObject| {
            Marks::naming(live, &fleet.name, &cluster.name) == Marks::Ours
                && !live.is_deleting()
                && !is_retiring(live)
        };
        let ours = Vec::from_iter(observed.objects().filter(is_ours));
        let act = act.clone();
        let edits = match self {
            Self::AvoidZone(zone) => zone::avoid(zone, &ours, observed, &act),
            Self::RestoreZone(name) => each(&ours, |present| {
                let zone = present
                    .avoided_zones
                    .into_iter()
                    .find(|it| it.is_called(name))?
                    .zone;
                Some(Edit::Restore {
                    zone,
                    act: act.clone(),
                })
            }),
            Self::Expedite {
                renders,
                descendants,
            } => expedite::edits(renders, descendants, &ours, observed, &act)?,
            Self::CancelExpedite(id) => expedite::cancellations(id, &ours, &act)?,
        };
        let desired = |edits: Edits| {
            let rendered = render(&ours, &edits)?;
            let desired = Desired::new(fleet, cluster, &Revision::folder(), rendered);
            Ok::<_, String>(Desired {
                emergency: Some(edits),
                ..desired
            })
        };
        let edited = desired(edits)?;
        let mut findings = Vec::new();
        if matches!(self, Self::Expedite { .. }) {
            // What is wrong already must not keep a hotfix out.
            let known = validate::check(&desired(Edits::new())?, Against::Live(observed));
            findings = validate::check(&edited, Against::Live(observed));
            findings.retain(|it| {
                known
                    .iter()
                    .all(|old| (&old.object, &old.message) != (&it.object, &it.message))
            });
        }
        Ok((edited, findings))
    }

    /// A zone's commands only show what the holds `strands` and `uncapped` are about: its nodes are
    /// what the operator wants gone, and a pod that cannot move keeps its node.
    pub fn lifts(&self) -> &'static [HoldKind] {
        match self {
            Self::AvoidZone(_) | Self::RestoreZone(_) => &[HoldKind::Strands, HoldKind::Uncapped],
            Self::Expedite { .. } | Self::CancelExpedite(_) => &[],
        }
    }
}

/// The objects as they would be, less what only paces or caps them.
fn render(objects: &[&LiveObject], edits: &Edits) -> Result<Rendered, String> {
    let mut rendered = Rendered::default();
    for live in objects {
        let (id, present) = (live.id(), Interventions::on(live));
        let next = edits
            .get(&id)
            .map_or_else(|| present.clone(), |it| it.apply(present.clone()));
        let spec = next.amend(present.beneath(live)).into();
        let manifest = Manifest::of_live(live, &spec, &format!("{id} with the change"));
        rendered
            .objects
            .insert(id, Arc::new(manifest.map_err(|fault| fault.to_string())?));
    }
    Ok(rendered)
}

fn each(objects: &[&LiveObject], edit: impl Fn(Interventions) -> Option<Edit>) -> Edits {
    let edit = |live: &&LiveObject| Some((live.id(), edit(Interventions::on(live))?));
    objects.iter().filter_map(edit).collect()
}
