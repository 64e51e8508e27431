//! Takes our marks off an object, and leaves it running.

use jiff::Timestamp;

use super::marks::{Marks, PAUSED_UNTIL};
use super::{Hold, request};
use crate::model::cluster::Request;
use crate::model::intervention::Interventions;
use crate::model::karpenter::{LiveObject, StringMap};
use crate::repo::fleet::MARK_PREFIX;

/// What becomes of an intervention in force. Neither is safe to assume: one that is kept is never
/// lifted, and one that is lifted lets Karpenter do what it was stopping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leftover {
    Lift,
    Keep,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Release {
    /// With a sentence on each intervention that it lifts or keeps.
    Write(Request, Vec<String>),
    Held(String),
}

/// Why this is probably not that cluster of that fleet, if an object says so.
pub fn mistaken_identity(live: &LiveObject, fleet: &str, cluster: &str) -> Option<String> {
    let stranger = Marks::naming(live, fleet, cluster).stranger()?;
    Some(format!(
        "{} is marked for {stranger}, so this is probably the wrong context",
        live.id()
    ))
}

/// `None` if it carries no mark of ours.
pub fn plan(live: &LiveObject, leftover: Option<Leftover>, now: Timestamp) -> Option<Release> {
    let metadata = &live.metadata;
    let mut keys = metadata.labels.keys().chain(metadata.annotations.keys());
    keys.find(|key| key.starts_with(MARK_PREFIX) && *key != PAUSED_UNTIL)?;
    if let Some(hold) = Hold::paused(live, now) {
        let consent = hold.consent(&live.kind, &metadata.name);
        return Some(Release::Held(format!("{}; {consent}", hold.reason)));
    }
    let interventions = Interventions::on(live);
    let in_force = interventions.describe();
    let (verb, spec) = match leftover {
        _ if in_force.is_empty() => ("", None),
        Some(Leftover::Keep) => ("kept in its spec", None),
        Some(Leftover::Lift) => ("lifted", Some(interventions.beneath(live))),
        None => {
            return Some(Release::Held(format!(
                "{}; `--interventions lift` ends that now, and `--interventions keep` leaves it \
                 in the spec for good",
                in_force.join(", and ")
            )));
        }
    };
    let unmarked = |marks: &StringMap| {
        let mut marks = marks.clone();
        marks.retain(|key, _| !key.starts_with(MARK_PREFIX));
        marks
    };
    let (labels, annotations) = (unmarked(&metadata.labels), unmarked(&metadata.annotations));
    let notes = in_force.iter().map(|what| format!("{verb}: {what}"));
    Some(Release::Write(
        request::patch(live, &labels, &annotations, spec.as_ref()),
        notes.collect(),
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::decide::plan::fixtures::{NOW, Server, desired, id_of, pool, with};
    use crate::model::intervention::Freeze;

    const WEB: &str = "NodePool/web";

    fn live(server: &Server) -> LiveObject {
        let observed = server.observed();
        observed.get(&id_of(&pool("web"))).unwrap().clone()
    }

    fn synced() -> Server {
        let web = with(pool("web"), "/metadata/labels/team", "a");
        Server::synced(&desired("", &[web]))
    }

    fn released(mut server: Server, leftover: Option<Leftover>) -> Value {
        let before = live(&server);
        if let Some(Release::Write(request, _)) = plan(&before, leftover, NOW) {
            server.take(&before.id(), &request);
        }
        assert_eq!(plan(&live(&server), None, NOW), None);
        server.get(WEB).unwrap().clone()
    }

    #[test]
    fn only_our_marks_go() {
        let after = released(synced(), None);
        assert_eq!(after["metadata"]["labels"], json!({"team": "a"}));
        assert_eq!(after["metadata"]["annotations"], json!({}));
        assert_eq!(after["spec"], live(&synced()).spec);
    }

    #[test]
    fn a_freeze_is_lifted_or_kept_only_when_told() {
        let mut server = synced();
        let (before, mut frozen) = (live(&server), Interventions::default());
        frozen.freeze = Some(Freeze::from(crate::model::audit::Act::new("ops", NOW)));
        server.take(&before.id(), &request::intervene(&before, frozen));
        let during = live(&server);
        assert_ne!(during.spec, before.spec);
        let held = plan(&during, None, NOW);
        assert!(matches!(held, Some(Release::Held(why)) if why.contains("ops froze it")));
        let spec = |leftover| released(server.clone(), Some(leftover))["spec"].take();
        assert_eq!(spec(Leftover::Lift), before.spec);
        assert_eq!(spec(Leftover::Keep), during.spec);
    }

    #[test]
    fn a_pause_holds_whatever_the_flags() {
        let mut server = synced();
        let pause = "/metadata/annotations/fleetwright.dev~1paused-until";
        server.edit(WEB, pause, "2031-01-01T00:00:00Z");
        let held = plan(&live(&server), Some(Leftover::Lift), NOW);
        assert!(matches!(held, Some(Release::Held(_))));
    }
}
