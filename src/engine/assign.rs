//! Turns a rollout's order into all that a worker knows of Git.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tokio::sync::watch;

use super::Grant;
use super::release_cache::ReleaseCache;
use crate::decide::health::Policy;
use crate::decide::rollout::{Order, ReleaseKey, Rules};
use crate::io::check::Subject;
use crate::model::audit::Bypass;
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
    pub previews: BTreeMap<ReleaseKey, Arc<Desired>>,
    /// Only in a `sync`.
    pub grant: Option<Arc<Grant>>,
}

/// Sends the assignments to the supervisor. One that has not changed wakes no worker.
pub struct Assigner {
    sender: watch::Sender<Arc<Assignments>>,
    /// In a `sync`, only the clusters that have one get a worker.
    grants: Option<BTreeMap<String, Arc<Grant>>>,
    /// Of the release cache that the last were made from.
    version: Option<u64>,
}

impl Assigner {
    pub fn new(
        grants: Option<BTreeMap<String, Arc<Grant>>>,
    ) -> (Self, watch::Receiver<Arc<Assignments>>) {
        let (sender, receiver) = watch::channel(Arc::default());
        (
            Self {
                sender,
                grants,
                version: None,
            },
            receiver,
        )
    }

    /// A cluster with no order is only watched.
    pub fn assign(
        &mut self,
        cache: &ReleaseCache,
        rules: &Rules,
        orders: &HashMap<String, Box<Order>>,
    ) {
        let is_same_cache = self.version.replace(cache.version) == Some(cache.version);
        let (last, mut has_changed) = (Arc::clone(&self.sender.borrow()), !is_same_cache);
        let clusters = cache.history.newest.fleet.clusters.iter();
        let assignments = clusters.filter_map(|cluster| {
            let name = &cluster.name;
            rules.position_of(name)?;
            let grant = self
                .grants
                .as_ref()
                .map_or(Some(None), |all| all.get(name).cloned().map(Some))?;
            let idle;
            let order = match orders.get(name) {
                Some(order) => order.as_ref(),
                None => {
                    idle = Order {
                        is_read_only: rules.read_only.contains(name),
                        ..Order::default()
                    };
                    &idle
                }
            };
            let kept = last
                .get(name)
                .filter(|last| is_same_cache && last.order == *order);
            has_changed |= kept.is_none();
            let new = || Arc::new(Assignment::new(cluster, order, cache, grant));
            Some((name.clone(), kept.cloned().unwrap_or_else(new)))
        });
        let assignments = assignments.collect();
        if has_changed {
            self.sender.send_replace(Arc::new(assignments));
        }
    }
}

impl Assignment {
    /// That of the render that it follows, or else of the newest.
    pub fn policy(&self) -> Policy<'_> {
        let followed = self.desired.as_ref().or(self.newest.as_ref());
        followed.map_or_else(Policy::default, |it| Policy::of(&it.fleet, &it.cluster))
    }

    pub fn renders(&self) -> impl Iterator<Item = &Arc<Desired>> {
        (self.desired.iter().chain(&self.newest)).chain(self.previews.values())
    }

    /// Whether a worker that has acted on `last` has nothing more to do for this one.
    pub fn is_equivalent_to(&self, last: &Self) -> bool {
        // A cluster's grant never changes.
        let Self {
            cluster,
            order,
            desired,
            newest,
            fault,
            previews,
            grant: _,
        } = self;
        let address = |it: &Option<Arc<Desired>>| it.as_ref().map(Arc::as_ptr);
        order.is_equivalent_to(&last.order)
            && (cluster, fault) == (&last.cluster, &last.fault)
            && [desired, newest].map(address) == [&last.desired, &last.newest].map(address)
            && (previews.values().map(Arc::as_ptr)).eq(last.previews.values().map(Arc::as_ptr))
    }

    /// The checks that its gate asks for, and what they are about.
    pub fn checks(&self) -> Option<(Subject, &[String])> {
        let (checks, desired) = self.order.checks.as_ref().zip(self.desired.as_ref())?;
        let subject = Subject {
            fleet: desired.fleet.name.clone(),
            cluster: self.cluster.name.clone(),
            wave: checks.wave.clone(),
            revision: desired.revision.id.clone(),
        };
        Some((subject, &checks.names))
    }

    pub fn new(
        cluster: &Cluster,
        order: &Order,
        cache: &ReleaseCache,
        grant: Option<Arc<Grant>>,
    ) -> Self {
        let (name, history) = (&cluster.name, &cache.history);
        let render = |key: &ReleaseKey| history.get(key)?.desired_for(name).cloned();
        let desired = order.deliver.as_ref().and_then(render).map(|mut desired| {
            // Whoever says "stop writing" is obeyed, even in a commit whose templates are broken.
            if cluster.mode == Mode::Observe && desired.cluster.mode != Mode::Observe {
                Arc::make_mut(&mut desired).cluster.mode = Mode::Observe;
            }
            if order.rejected.is_some() {
                let desired = Arc::make_mut(&mut desired);
                (desired.rejected, desired.keeps_limits) =
                    (order.rejected.clone(), order.keeps_limits);
            }
            if let Some(mut run) = grant.as_ref().and_then(|it| it.sync_run.clone()) {
                let skips = order.skipped.iter().cloned();
                run.bypasses
                    .extend(skips.map(|skipped| Bypass::Skip { skipped }));
                run.bypasses.retain(|_| order.rejected.is_none());
                Arc::make_mut(&mut desired).sync_run = Some(run);
            }
            for pool in &order.restored {
                (Arc::make_mut(&mut Arc::make_mut(&mut desired).rendered).objects)
                    .insert(pool.id.clone(), Arc::clone(pool));
            }
            desired
        });
        let delivered = order.deliver.as_ref().and_then(|key| history.get(key));
        let is_current =
            delivered.is_some_and(|it| it.renders_for(name) == history.newest.renders_for(name));
        let newest = history
            .newest
            .desired_for(name)
            .filter(|_| !is_current)
            .cloned();

        let own_fault = history
            .newest
            .desired
            .get(name)
            .and_then(|render| render.as_ref().err());
        let own_fault = own_fault.map(|fault| (&history.newest.revision, fault));
        let fault = cache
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
            grant,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::rollout::{History, Record, Release};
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
            Release::render(&snapshot, &Arc::default(), crate::io::helm::run, |fleet| {
                fleet.clusters.clone()
            })
            .unwrap(),
        )
    }

    /// With a newest revision whose templates are broken.
    fn broken(last_good: Option<&Arc<Release>>, mode: &str) -> Assignment {
        let newest = release(mode, "\"${{ values.typo }}\"");
        let mut history = History::of(Arc::clone(&newest));
        (history.releases).extend(last_good.map(|it| (it.key.clone(), Some(Arc::clone(it)))));
        let release_cache = ReleaseCache {
            serial: 1,
            version: 1,
            history,
            fault: None,
        };
        let order = Order {
            deliver: last_good.map(|release| release.key.clone()),
            ..Order::default()
        };
        Assignment::new(&newest.fleet.clusters[0], &order, &release_cache, None)
    }

    #[test]
    fn a_broken_revision_leaves_the_last_good_one_and_says_so() {
        let good = release("manage", "1");
        let next = broken(Some(&good), "manage");
        assert!(Arc::ptr_eq(
            &next.desired.unwrap(),
            good.desired_for("dev").unwrap()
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

    #[test]
    fn only_the_confirmation_of_its_own_record_leaves_a_worker_at_rest() {
        let mut last = broken(Some(&release("manage", "1")), "manage");
        let is_equivalent = |last: &Assignment, change: fn(&mut Assignment)| {
            let mut next = last.clone();
            change(&mut next);
            next.is_equivalent_to(last)
        };
        // With no record of its own, a worker may be waiting for the order to catch up.
        assert!(!is_equivalent(&last, |it| it.order.based_on += 1));
        last.order.record = Some(Arc::new(Record {
            serial: 2,
            ..Record::default()
        }));
        assert!(is_equivalent(&last, |it| it.order.based_on = 2));
        // Another driver saved that one, and the worker may now save its own over it.
        assert!(!is_equivalent(&last, |it| it.order.based_on = 1));
        let others: [fn(&mut Assignment); 5] = [
            |it| it.order.wants_detail = true,
            |it| it.cluster.mode = Mode::Observe,
            |it| it.fault = None,
            |it| it.desired = release("manage", "2").desired_for("dev").cloned(),
            |it| it.newest = None,
        ];
        assert_eq!(others.map(|it| is_equivalent(&last, it)), [false; 5]);
    }
}
