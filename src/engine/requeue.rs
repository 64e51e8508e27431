//! How long a worker may rest when nothing wakes it.

use std::time::Duration;

use jiff::Timestamp;

use crate::decide::rollout::Order;

/// Some findings come with time alone.
pub const REASSESS: Duration = Duration::from_secs(30);
/// A calm cluster's view says when one can. This is only in case that is wrong.
const REASSESS_WHEN_CALM: Duration = Duration::from_mins(5);
/// A gate must not pass a cluster in which one has come.
const REASSESS_AT_GATE: Duration = Duration::from_secs(2);

/// Where a pass has left a cluster.
#[derive(Clone, Copy)]
pub struct Requeue<'a> {
    pub order: &'a Order,
    /// Its view's.
    pub unchanged_until: Option<Timestamp>,
    /// Whether an intervention or an entry of the history is outstanding.
    pub has_pending_work: bool,
    /// When a hold ends, or a write is to be tried again.
    pub due: Option<Timestamp>,
}

impl Requeue<'_> {
    pub fn rest(self, now: Timestamp) -> Duration {
        let until = |time| Duration::try_from(now.duration_until(time)).unwrap_or_default();
        // A freeze that passes over a paused pool must reach it when the pause ends.
        let is_idle =
            !self.has_pending_work && self.order.freeze.is_none() && self.order.checks.is_none();
        let (shortest, longest) = match self.order.is_at_gate {
            true => (REASSESS_AT_GATE, REASSESS),
            false => (REASSESS, REASSESS_WHEN_CALM),
        };
        let calm_until = self.unchanged_until.filter(|_| is_idle);
        let longest = calm_until.map_or(shortest, |time| until(time).clamp(shortest, longest));
        self.due.map_or(longest, |due| until(due).min(longest))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use jiff::SignedDuration;

    use super::*;
    use crate::decide::health::{Code, Severity};
    use crate::decide::plan::fixtures::{NOW, Server, class, desired, id_of, plan, pool, with};
    use crate::decide::rollout::Freeze;
    use crate::engine::ClusterView;
    use crate::engine::assign::Assignment;
    use crate::engine::view::{Planned, Plans};

    fn after(seconds: i64) -> Option<Timestamp> {
        Some(NOW + SignedDuration::from_secs(seconds))
    }

    #[test]
    fn only_a_calm_cluster_with_nothing_outstanding_rests_for_long() {
        let calm = Requeue {
            order: &Order::default(),
            unchanged_until: after(100),
            has_pending_work: false,
            due: None,
        };
        let frozen = Order {
            freeze: Some(Freeze::Off),
            ..Order::default()
        };
        let at_gate = Order {
            is_at_gate: true,
            ..Order::default()
        };
        let seconds = |requeue: Requeue<'_>| requeue.rest(NOW).as_secs();
        let unchanged_until = |unchanged_until| {
            seconds(Requeue {
                unchanged_until,
                ..calm
            })
        };
        let times = [
            after(100),
            Some(Timestamp::MAX),
            after(1),
            after(-100),
            None,
        ];
        assert_eq!(times.map(unchanged_until), [100, 300, 30, 30, 30]);
        let under = |order| seconds(Requeue { order, ..calm });
        assert_eq!([&frozen, &at_gate].map(under), [30, 30]);
        let gate_until = |unchanged_until| {
            seconds(Requeue {
                order: &at_gate,
                unchanged_until,
                ..calm
            })
        };
        assert_eq!([after(7), after(0), None].map(gate_until), [7, 2, 2]);
        let due = |due| seconds(Requeue { due, ..calm });
        assert_eq!([after(7), after(700)].map(due), [7, 100]);
        let has_pending_work = true;
        assert_eq!(
            seconds(Requeue {
                has_pending_work,
                ..calm
            }),
            30
        );
    }

    #[test]
    fn a_cluster_with_a_finding_or_a_change_is_not_calm() {
        let objects = [class("general"), pool("web")];
        let mut server = Server::synced(&desired("", &objects));
        for name in ["EC2NodeClass/general", "NodePool/web"] {
            server.set_condition(name, "Ready", "");
        }
        let observed = server.observed();
        let view = |objects: &[_], raised| {
            let git = Arc::new(desired("", objects));
            let plans = Plans {
                own: Planned {
                    plan: plan(&git, &observed, &[]),
                    findings: [].into(),
                },
                newest: None,
                server_warnings: Vec::new(),
                worker: Default::default(),
                previews: [].into(),
            };
            let assignment = Assignment {
                cluster: git.cluster.clone(),
                order: Order::default(),
                desired: Some(git.clone()),
                newest: Some(git),
                fault: None,
                grant: None,
                previews: [].into(),
            };
            let (observed, dead) = (Ok(observed.clone()), Default::default());
            ClusterView::new(&assignment, &observed, Some(&plans), &dead, raised, NOW)
        };
        let at_rest = view(&objects, vec![]);
        assert!(at_rest.unchanged_until > Some(NOW), "{:?}", at_rest.status);
        let changed = [class("general"), with(pool("web"), "/spec/weight", 9)];
        assert_eq!(view(&changed, vec![]).unchanged_until, None);
        let finding =
            Code::InterventionFailed.on(&id_of(&objects[1]), Severity::Warning, String::new());
        assert_eq!(view(&objects, vec![finding]).unchanged_until, None);
    }
}
