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
    /// The view's `unchanged_until`, or the time of the next dry run if that is earlier.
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
    use serde_json::{Value, json};

    use super::*;
    use crate::decide::health::{Code, Finding, Severity};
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

    fn objects() -> Vec<Value> {
        vec![class("general"), pool("web")]
    }

    fn changed(pointer: &str, value: impl Into<Value>) -> Vec<Value> {
        vec![class("general"), with(pool("web"), pointer, value)]
    }

    /// Of a cluster that has [`objects`] and two nodes, follows `own`, and has yet to get `newest`.
    fn view(own: &[Value], newest: &[Value], raised: Vec<Finding>, now: Timestamp) -> ClusterView {
        let mut server = Server::synced(&desired("", &objects()));
        for name in ["EC2NodeClass/general", "NodePool/web"] {
            server.set_condition(name, "Ready", "");
        }
        server.launch("web", 2);
        let observed = server.observed();
        let [own, newest] = [own, newest].map(|it| Arc::new(desired("", it)));
        let planned = |git| Planned {
            plan: plan(git, &observed, &[]),
            findings: [].into(),
        };
        let mut plans = Plans {
            own: planned(&own),
            newest: Some(planned(&newest)),
            server_warnings: Vec::new(),
            worker: Default::default(),
            previews: [].into(),
        };
        (plans.newest.iter_mut()).for_each(|it| it.plan.postpone(Plans::WAITS));
        let assignment = Assignment {
            cluster: own.cluster.clone(),
            order: Order::default(),
            desired: Some(own.clone()),
            newest: Some(newest.clone()),
            fault: None,
            grant: None,
            previews: [].into(),
        };
        let (observed, dead) = (Ok(observed.clone()), Default::default());
        ClusterView::new(&assignment, &observed, Some(&plans), &dead, raised, now)
    }

    #[test]
    fn a_cluster_with_a_finding_or_a_change_is_not_calm() {
        let at_rest = view(&objects(), &objects(), vec![], NOW);
        assert!(at_rest.unchanged_until > Some(NOW), "{:?}", at_rest.status);
        for own in [changed("/spec/weight", 9), changed("/spec/limits/cpu", 900)] {
            assert_eq!(view(&own, &own, vec![], NOW).unchanged_until, None);
        }
        let finding =
            Code::InterventionFailed.on(&id_of(&pool("web")), Severity::Warning, String::new());
        let unwell = view(&objects(), &objects(), vec![finding], NOW);
        assert_eq!(unwell.unchanged_until, None);
    }

    #[test]
    fn a_cluster_that_waits_for_its_wave_is_calm_only_if_the_change_affects_no_node() {
        let waiting = |newest: &[Value], now| view(&objects(), newest, vec![], now);
        let harmless = changed("/spec/limits/cpu", 900);
        let (first, later) = (
            waiting(&harmless, NOW),
            waiting(&harmless, after(300).unwrap()),
        );
        assert!(first.unchanged_until > Some(NOW), "{:?}", first.plan);
        assert_ne!(json!(first.plan), json!(waiting(&objects(), NOW).plan));
        assert_eq!(json!(first.plan), json!(later.plan));
        let replacing = changed("/spec/template/metadata/labels/team", "new");
        for newest in [replacing, vec![class("general")]] {
            assert_eq!(waiting(&newest, NOW).unchanged_until, None);
        }
    }
}
