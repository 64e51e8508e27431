//! The fields that one commit changes, and whether a cluster has what they build on.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::Edits;
use crate::decide::plan::Desired;
use crate::decide::plan::changed_fields::{changed_paths, value_at};
use crate::decide::plan::content::Content;
use crate::decide::plan::marks::{Applied, last_revision};
use crate::model::audit::Act;
use crate::model::cluster::{KindView, Observed};
use crate::model::humanize::shorten;
use crate::model::intervention::{Edit, Expedite, Interventions};
use crate::model::karpenter::digest_user_data;
use crate::model::karpenter::{LiveObject, ObjectId, PoolSpec, differences};

const MAX_SHOWN: usize = 80;

pub fn edits(
    [parent, commit]: &[Arc<Desired>; 2],
    descendants: &BTreeSet<String>,
    ours: &[&LiveObject],
    observed: &Observed,
    act: &Act,
) -> Result<Edits, String> {
    let (before, after) = (&parent.rendered.objects, &commit.rendered.objects);
    let (name, mut edits) = (commit.revision.short(), Edits::new());
    for id in BTreeSet::from_iter(before.keys().chain(after.keys())) {
        let Some((old, new)) = before.get(id).zip(after.get(id)) else {
            let verb = if after.contains_key(id) {
                "adds"
            } else {
                "removes"
            };
            return Err(format!(
                "{name} {verb} {id}, and only fields can be expedited"
            ));
        };
        if old.spec() == new.spec() {
            continue;
        }
        let lacks = |what: &ObjectId| {
            format!("{name} builds on {what}, which is not one of ours in this cluster")
        };
        let live = ours
            .iter()
            .find(|live| live.id() == *id)
            .ok_or_else(|| lacks(id))?;
        if last_revision(live).is_some_and(|it| descendants.contains(it)) {
            continue;
        }
        if let Some(class) = PoolSpec(&new.spec()).class()
            && observed.get(&class).is_none()
        {
            return Err(format!(
                "{id}: spec.template.spec.nodeClassRef: {}",
                lacks(&class)
            ));
        }
        let schema = observed.kinds.get(&id.kind).and_then(KindView::schema);
        let schema = schema.ok_or_else(|| format!("the CRD of {id} cannot be read"))?;
        let [old, new] = [old, new].map(|it| Content::of_manifest(it));
        let object = |content: &Content| json!({"spec": content.defaulted_spec(schema)});

        // A hand edit is for `heal` to judge, so it counts if what we applied has the value.
        let present = Interventions::on(live);
        let mut earlier = Interventions::default();
        earlier.expedites.clone_from(&present.expedites);
        earlier.kept_limits.clone_from(&present.kept_limits);
        let applied = Applied::on(live).map(|it| it.content.digest_under(&earlier));
        let actual = Content {
            spec: earlier.amend(present.beneath(live)),
            ..old.clone()
        };
        let own = Vec::from_iter(applied.iter().chain([&*actual.digested()]).map(object));
        let known = [&old, &new].map(|it| object(&it.digested()));

        let (old, new) = (object(&old), object(&new));
        let ignored = commit.fleet.ignored_paths(&commit.cluster, id);
        let mut fields = Vec::new();
        for path in changed_paths(&old, &new) {
            if ignored.iter().any(|it| path.starts_with(it)) {
                continue;
            }
            let agree = |a, b| differences(a, b).iter().all(|it| !it.path.overlaps(&path));
            if !own
                .iter()
                .any(|own| known.iter().any(|known| agree(own, known)))
            {
                let show = |object| {
                    // `spec.userData` is its digest here already.
                    let hide = |it: Value| match path.is_within("spec.userData") {
                        true => it,
                        false => digest_user_data(&path, &it),
                    };
                    let value = value_at(&path, object).map(hide);
                    value.map_or("nothing".into(), |it| shorten(&it.to_string(), MAX_SHOWN))
                };
                return Err(format!(
                    "{id}: {path}: {name} builds on a commit that this cluster lacks. It changes the field from {}, and the cluster has {}",
                    show(&known[0]),
                    show(&own[0]),
                ));
            }
            fields.push((path.clone(), value_at(&path, &new)));
        }
        if !fields.is_empty() {
            let expedite = Expedite {
                commit: commit.revision.id.clone(),
                act: act.clone(),
                fields,
                has_landed: false,
            };
            edits.insert(id.clone(), Edit::Expedite(expedite));
        }
    }
    Ok(edits)
}

/// `id` is the start of a commit's.
pub fn cancellations(id: &str, ours: &[&LiveObject], act: &Act) -> Result<Edits, String> {
    let mut edits = Edits::new();
    for live in ours {
        let mut expedites = Interventions::on(live).expedites.into_iter();
        match expedites.find(|it| it.commit.starts_with(id)) {
            Some(Expedite {
                has_landed: true, ..
            }) => {
                return Err(format!(
                    "its own revision has {id:.7} now, so there is nothing to cancel: revert the commit, and expedite the revert"
                ));
            }
            Some(Expedite { commit, .. }) => drop(edits.insert(
                live.id(),
                Edit::Cancel {
                    commit,
                    act: act.clone(),
                },
            )),
            None => {}
        }
    }
    Ok(edits)
}
