//! Turns a rollout's order into all that a worker knows of Git.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::release_cache::ReleaseCache;
use crate::decide::rollout::{Key, Order};
use crate::repo::fleet::{Cluster, Mode};
use crate::repo::render::Desired;

/// By cluster name.
pub type Assignments = BTreeMap<String, Arc<Assignment>>;

#[derive(Clone, Debug)]
pub struct Assignment {
    pub cluster: Cluster,
    pub order: Order,
    /// The render to deliver. With none, nothing from Git is written.
    pub desired: Option<Arc<Desired>>,
    /// The render that it is compared with: its newest good one. `None` if it has never had one.
    pub newest: Option<Arc<Desired>>,
    /// Why that is not of the newest revision.
    pub fault: Option<String>,
    pub previews: BTreeMap<Key, Arc<Desired>>,
}

impl Assignment {
    pub fn new(cluster: &Cluster, order: &Order, release_cache: &ReleaseCache) -> Self {
        let name = &cluster.name;
        let render = |key: &Key| release_cache.get(key)?.desired(name).cloned();
        let desired = order.deliver.as_ref().and_then(render).map(|mut desired| {
            // Whoever says "stop writing" is obeyed, even in a commit whose templates are broken.
            if cluster.mode == Mode::Observe && desired.cluster.mode != Mode::Observe {
                Arc::make_mut(&mut desired).cluster.mode = Mode::Observe;
            }
            if order.rejected.is_some() {
                Arc::make_mut(&mut desired)
                    .rejected
                    .clone_from(&order.rejected);
            }
            desired
        });
        let print = |key: &Key| release_cache.get(key)?.outline.prints.get(name);
        let is_current = order.deliver.as_ref().and_then(print) == print(&release_cache.newest.key);
        let newest = release_cache
            .newest
            .desired(name)
            .filter(|_| !is_current)
            .cloned();

        let own_fault = release_cache
            .newest
            .renders
            .get(name)
            .and_then(|render| render.as_ref().err());
        let own_fault = own_fault.map(|fault| (&release_cache.newest.outline.revision, fault));
        let fault = release_cache
            .fault
            .as_ref()
            .map(|(revision, fault)| (revision, fault));
        let fault = fault.or(own_fault).map(|(revision, fault)| {
            let stays = match &desired {
                Some(desired) => {
                    format!("stays on the last good one, {}", desired.revision.short())
                }
                None => "has had no good one, so nothing is delivered".into(),
            };
            format!(
                "revision {} does not render: {fault}. The cluster {stays}",
                revision.short()
            )
        });
        let previews = order.previews.iter();
        Self {
            cluster: Cluster {
                mode: desired.as_ref().map_or(cluster.mode, |it| it.cluster.mode),
                ..cluster.clone()
            },
            order: order.clone(),
            newest: newest.or(desired.clone()),
            desired,
            fault,
            previews: previews
                .filter_map(|key| Some((key.clone(), render(key)?)))
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::rollout::Release;
    use crate::model::snapshot::Snapshot;

    fn release(mode: &str, limit: &str) -> Arc<Release> {
        let fleet = format!(
            "{{apiVersion: fleetwright.dev/v1, kind: Fleet, name: acme, mode: {mode}, \
             clusters: [{{name: dev}}], policies: [{{path: pool.yaml}}]}}"
        );
        let pool = crate::decide::plan::fixtures::pool("web")
            .to_string()
            .replace("100", limit);
        let snapshot = Snapshot::of([("fleet.yaml", fleet), ("pool.yaml", pool)]);
        Arc::new(
            Release::render(
                &snapshot,
                &Arc::default(),
                crate::io::helm::run,
                |cluster| Some(cluster.clone()),
            )
            .unwrap(),
        )
    }

    /// With a newest revision whose templates are broken.
    fn broken(last_good: Option<&Arc<Release>>, mode: &str) -> Assignment {
        let newest = release(mode, "\"${{ values.typo }}\"");
        let releases = last_good.into_iter().chain([&newest]);
        let release_cache = ReleaseCache {
            serial: 1,
            releases: releases
                .map(|it| (it.key.clone(), Some(Arc::clone(it))))
                .collect(),
            newest: Arc::clone(&newest),
            fault: None,
            withdrawn: [].into(),
        };
        let order = Order {
            deliver: last_good.map(|release| release.key.clone()),
            ..Order::default()
        };
        Assignment::new(&newest.fleet.clusters[0], &order, &release_cache)
    }

    #[test]
    fn a_broken_revision_leaves_the_last_good_one_and_says_so() {
        let good = release("manage", "1");
        let next = broken(Some(&good), "manage");
        assert!(Arc::ptr_eq(
            &next.desired.unwrap(),
            good.desired("dev").unwrap()
        ));
        let fault = next.fault.unwrap();
        assert!(
            fault.contains("typo") && fault.contains("last good"),
            "{fault}"
        );
    }

    #[test]
    fn a_cluster_that_never_rendered_is_given_nothing_rather_than_an_empty_render() {
        let assignment = broken(None, "manage");
        assert!(assignment.desired.is_none() && assignment.newest.is_none());
    }

    #[test]
    fn a_broken_revision_can_still_turn_writing_off_but_not_on() {
        for (before, after) in [("manage", "observe"), ("observe", "manage")] {
            let assignment = broken(Some(&release(before, "1")), after);
            assert_eq!(assignment.desired.unwrap().cluster.mode, Mode::Observe);
        }
    }
}
