//! A branch's own changes, laid over a cluster as it is. Whatever else the cluster lacks, or has had
//! edited, then plays no part in the plan.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::changed_fields::{changed_paths, value_at};
use super::content::Content;
use super::marks::{Applied, Marks};
use super::{Action, Change, Desired, Plan, Replies, offline, preview};
use crate::model::cluster::{KindView, Observed};
use crate::model::intervention::{Interventions, is_retiring};
use crate::model::karpenter::{FieldPath, GroupKind, LiveObject, ObjectId};
use crate::repo::fleet::Mode;
use crate::repo::render::{Manifest, Rendered};
use crate::repo::yaml::Diagnostic;

/// One object, as the base and the branch render it. A pool that only gains consent to its retirement is in neither.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BranchChange {
    #[schemars(with = "Value")]
    id: ObjectId,
    /// With none, every field of `after` is a change.
    before: Option<Value>,
    after: Option<Value>,
    ignored: Vec<FieldPath>,
}

impl BranchChange {
    pub fn all(base: Option<&Desired>, head: &Desired) -> Vec<Self> {
        let object = |side: &Desired, id| side.rendered.objects.get(id).cloned();
        let retires = |side: &Desired, name: &str| side.fleet.retires(&side.cluster, name);
        let names = head.fleet.retire.iter().map(|it| it.name.as_str());
        let retired = names
            .filter(|name| retires(head, name) && !base.is_some_and(|base| retires(base, name)));
        let retired = Vec::from_iter(retired.map(|name| GroupKind::pool().named(name)));
        let ids = base
            .into_iter()
            .chain([head])
            .flat_map(|side| side.rendered.objects.keys());
        let change = |id| {
            let (before, after) = (base.and_then(|base| object(base, id)), object(head, id));
            let ignored = head.fleet.ignored_paths(&head.cluster, id);
            // What the cluster was free to differ in is now written, so all of the object counts.
            let is_tightened = base.is_some_and(|base| {
                let mut before = base.fleet.ignored_paths(&base.cluster, id).into_iter();
                (base.cluster.mode, head.cluster.mode) == (Mode::Observe, Mode::Manage)
                    || before.any(|it| !ignored.contains(&it))
            });
            (before != after || is_tightened || (after.is_none() && retired.contains(id))).then(
                || Self {
                    id: id.clone(),
                    before: before.filter(|_| !is_tightened).map(|it| it.to_json()),
                    after: after.map(|it| it.to_json()),
                    ignored,
                },
            )
        };
        BTreeSet::from_iter(ids.chain(&retired))
            .into_iter()
            .filter_map(change)
            .collect()
    }

    /// The branch's object, with every field of the spec that the branch leaves alone as it is live.
    fn over(
        &self,
        live: Option<&LiveObject>,
        observed: &Observed,
    ) -> Result<Option<Manifest>, Diagnostic> {
        let parse = |object: &Value| Manifest::parse(self.id.clone(), object, &self.id.to_string());
        let Some(mut after) = self.after.clone() else {
            return Ok(None);
        };
        let new = parse(&after)?;
        let view = observed.kinds.get(&self.id.kind);
        let schema = view.and_then(KindView::schema);
        let Some((live, schema)) = live.zip(schema) else {
            return Ok(Some(new));
        };
        let present = json!({"spec": Interventions::on(live).beneath(live)});
        if let Some(before) = &self.before {
            let [old, new] = [parse(before)?, new]
                .map(|it| json!({"spec": Content::of_manifest(&it).defaulted_spec(schema)}));
            after["spec"] = present["spec"].clone();
            for path in changed_paths(&old, &new) {
                path.set(&mut after, value_at(&path, &new));
            }
        }
        for path in self.ignored.iter().filter(|it| it.is_within("spec")) {
            path.set(&mut after, path.get(&present).cloned());
        }
        parse(&after).map(Some)
    }
}

/// Replaces the render of `desired` with what the cluster would have with only these changes.
pub fn lay_over_live(
    changes: &[BranchChange],
    desired: &mut Desired,
    observed: &Observed,
) -> Result<(), Diagnostic> {
    let is_ours =
        |live: &&LiveObject| Marks::on(live, desired) == Marks::Ours && !is_retiring(live);
    let mut rendered = Rendered::default();
    for live in observed.objects().filter(is_ours) {
        let (id, applied) = (
            live.id(),
            Applied::on(live).map(|it| it.content).unwrap_or_default(),
        );
        let object = json!({
            "apiVersion": live.api_version, "kind": live.kind, "spec": Interventions::on(live).beneath(live),
            "metadata": {"name": id.name, "labels": applied.labels, "annotations": applied.annotations},
        });
        let manifest = Manifest::parse(id.clone(), &object, &id.to_string())?;
        rendered.objects.insert(id, Arc::new(manifest));
    }
    for change in changes {
        match change.over(observed.get(&change.id), observed)? {
            Some(manifest) => rendered
                .objects
                .insert(change.id.clone(), Arc::new(manifest)),
            None => rendered.objects.remove(&change.id),
        };
    }
    desired.rendered = rendered.into();
    Ok(())
}

/// It needs no dry run, so a viewer who asks for it sends nothing to a cluster's admission webhooks.
pub fn plan(
    changes: &[BranchChange],
    desired: &Desired,
    observed: &Observed,
    now: Timestamp,
) -> Plan {
    let mut plan = preview(desired, observed, &[], &Replies::default(), now);
    for list in [&mut plan.changes, &mut plan.held] {
        list.retain(|planned| changes.iter().any(|it| it.id == planned.id));
    }
    plan
}

/// For a cluster that cannot be read yet, and that may have objects of these names already.
pub fn creations(changes: &[BranchChange]) -> Vec<Change> {
    let added = changes.iter().filter(|it| it.after.is_some());
    added
        .map(|it| offline::planned(&it.id, Action::Create, true))
        .collect()
}
