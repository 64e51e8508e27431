//! Which live objects are imported, and what of each is its author's.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Member;
use crate::model::cluster::Observed;
use crate::model::intervention::{Interventions, is_retiring};
use crate::model::karpenter::{LiveObject, ObjectId, PoolSpec, Provider, Schema};
use crate::model::owner;
use crate::repo::render::is_mark;

/// One object, in the clusters that can share a manifest for it.
pub struct Family<'a> {
    pub id: ObjectId,
    pub held: Vec<Held<'a>>,
}

/// An object as one cluster holds it.
pub struct Held<'a> {
    /// The cluster's place among the members.
    pub member: usize,
    pub schema: &'a Schema,
    /// As read, less its status, all marks and our interventions.
    pub original: Value,
    /// The same, as it is to be rendered.
    pub manifest: Value,
}

pub struct ImportSelection<'a> {
    pub families: Vec<Family<'a>>,
    pub left_out: BTreeMap<(ObjectId, String), Vec<String>>,
}

impl<'a> ImportSelection<'a> {
    pub fn of(members: &[Member<'a>], except: &[String]) -> Self {
        let mut families = BTreeMap::<_, Vec<_>>::new();
        let mut left_out = BTreeMap::<_, Vec<_>>::new();
        for (member, Member { name, observed, .. }) in members.iter().enumerate() {
            for live in observed.objects() {
                let id = live.id();
                let schema = schema_of(observed, &id).ok_or("its CRD could not be read".into());
                match reason_to_leave(live, observed, except).map_or(schema, Err) {
                    Ok(schema) => {
                        // Pools of different clouds have only their name in common.
                        let cloud = PoolSpec(&live.spec).class().map(|class| class.kind);
                        let original = authored(live);
                        let family = families.entry((id, &live.api_version, cloud));
                        family.or_default().push(Held {
                            member,
                            schema,
                            manifest: original.clone(),
                            original,
                        });
                    }
                    Err(reason) => (left_out.entry((id, reason)).or_default()).push((*name).into()),
                }
            }
        }
        let families = families.into_iter();
        Self {
            families: families
                .map(|((id, ..), held)| Family { id, held })
                .collect(),
            left_out,
        }
    }
}

fn schema_of<'a>(observed: &'a Observed, id: &ObjectId) -> Option<&'a Schema> {
    let view = observed.kinds.get(&id.kind)?;
    view.schema()
}

fn reason_to_leave(live: &LiveObject, observed: &Observed, except: &[String]) -> Option<String> {
    let id = live.id();
    if except.iter().any(|name| id.is_called(name)) {
        return Some("--except names it".into());
    }
    if live.is_deleting() || is_retiring(live) {
        return Some("it is on its way out".into());
    }
    // Auto Mode's class is known by the built-in pools that use it.
    let users = observed.pools().filter(|pool| {
        Provider::of_group(&id.kind.group).is_managed
            && PoolSpec(&pool.spec).class().as_ref() == Some(&id)
    });
    let provider = users.filter_map(owner::maker).find(|name| name == "EKS");
    let maker = owner::maker(live).or(provider)?;
    Some(format!("it belongs to {maker}"))
}

fn authored(live: &LiveObject) -> Value {
    let mut object = json!({
        "apiVersion": live.api_version,
        "kind": live.kind,
        "metadata": {"name": live.metadata.name},
    });
    let (labels, annotations) = owner::authors_metadata(live);
    for (field, mut entries) in [("labels", labels), ("annotations", annotations)] {
        entries.retain(|key, _| !is_mark(key) && !is_karpenters_note(key));
        if !entries.is_empty() {
            object["metadata"][field] = json!(entries);
        }
    }
    if !live.spec.is_null() {
        object["spec"] = Interventions::on(live).beneath(live).into();
    }
    object
}

/// What Karpenter's move to v1 left on an object.
fn is_karpenters_note(key: &str) -> bool {
    key.starts_with("compatibility.karpenter.") || key.ends_with("/stored-version-migrated")
}
