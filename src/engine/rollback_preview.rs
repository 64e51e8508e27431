//! What a rollback would write. Its target is rendered on request, since a hub keeps no render that
//! no cluster needs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::FleetState;
use crate::decide::rollout::{Release, RollbackPlan};
use crate::io::git::Source;
use crate::io::helm;
use crate::model::humanize::digest;
use crate::repo::fleet::{Discovered, Fleet};
use crate::repo::render::Desired;

/// A rollback must not wait for Git or Helm.
const LONGEST_RENDER: Duration = Duration::from_secs(5);

/// By cluster, the render that it follows now.
type Followed = BTreeMap<String, Arc<Desired>>;

pub struct RollbackPreview {
    /// Binds the command to this plan.
    pub id: String,
    pub text: String,
}

impl FleetState {
    /// `None` if there is nothing to take back.
    pub async fn preview_rollback(&self) -> Option<RollbackPreview> {
        let (view, clusters) = (self.rollout()?, self.clusters()?);
        let (report, plan) = view.report.rollback.as_ref().zip(view.rollback.clone())?;
        let followed = clusters
            .iter()
            .filter_map(|it| Some((it.status.name.clone(), it.cluster_objects.followed.clone()?)));
        let followed = Followed::from_iter(followed);
        let source = Arc::clone(&self.repository.ancestry.source);
        let discovered = Arc::clone(&self.fleet.borrow().as_ref()?.discovered);
        let revisions = Vec::from_iter(followed.values().map(|it| &it.revision.id));
        let key = digest(&(&report.plan, revisions));
        let fields = async {
            // A render outlives a request that gives up on it, and the next request takes its result.
            let mut last = Arc::clone(&self.rollback_fields).lock_owned().await;
            let render = move || {
                if last.as_ref().is_none_or(|(known, _)| *known != key) {
                    *last = Some((key, fields(&plan, &followed, &source, &discovered)?));
                }
                last.as_ref().map(|(_, fields)| fields.clone())
            };
            spawn_blocking(render).await
        };
        let fields = timeout(LONGEST_RENDER, fields).await;
        let nodes = |name: &str| Some(self.cluster(name)?.cluster_objects.claims.as_ref()?.len());
        Some(RollbackPreview {
            id: report.plan.clone(),
            text: report.describe(fields.ok().and_then(Result::ok).flatten(), nodes),
        })
    }
}

/// `None` unless those of every cluster are known.
fn fields(
    plan: &RollbackPlan,
    followed: &Followed,
    source: &Source,
    discovered: &Arc<Discovered>,
) -> Option<BTreeSet<String>> {
    let mut fields = BTreeSet::new();
    for key in BTreeSet::from_iter(plan.clusters.values().map(|it| &it.key)) {
        let returns = |name: &String| plan.clusters.get(name).is_some_and(|it| it.key == *key);
        let choose = |fleet: &Fleet| {
            let clusters = fleet.clusters.iter();
            Vec::from_iter(clusters.filter(|it| returns(&it.name)).cloned())
        };
        let snapshot = source.at(key.commit()).ok()??;
        let target = Release::render(&snapshot, discovered, helm::run, choose).ok()?;
        for name in plan.clusters.keys().filter(|name| returns(name)) {
            fields.extend(plan.fields(name, followed.get(name)?, &target)?);
        }
    }
    Some(fields)
}
