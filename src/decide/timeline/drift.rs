//! Config drift appearing and going.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::event::FieldChange;
use super::{Entry, Event, Look};
use crate::decide::drift::{DriftState, FieldReport};
use crate::decide::plan::State;
use crate::model::karpenter::GroupKind;

/// The edits that the timeline has, by object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Open(BTreeMap<String, BTreeSet<String>>);

impl Open {
    pub fn look(&mut self, look: Look<'_>) -> Vec<Entry> {
        let mut entries = Vec::new();
        let objects = look.drift.objects.iter();
        let objects: BTreeMap<_, _> = objects
            .map(|object| (format!("{}/{}", object.kind, object.name), object))
            .collect();
        for (name, object) in &objects {
            if object.state != State::Drifted {
                continue;
            }
            let edits = || object.fields.iter().filter(|field| field.drifted);
            let known = self
                .0
                .insert(name.clone(), edits().map(fingerprint).collect());
            let known = known.unwrap_or_default();
            let mut by_manager = BTreeMap::<_, Vec<_>>::new();
            for field in edits().filter(|field| !known.contains(&fingerprint(field))) {
                by_manager.entry(&field.manager).or_default().push(field);
            }
            for (manager, fields) in by_manager {
                let event = Event::DriftOpened {
                    object: name.clone(),
                    manager: manager.clone(),
                    fields: FieldChange::of(fields, |[live, git]| (git, live)),
                };
                entries.push(event.at(look.now).in_pool(pool(name)).by(manager.clone()));
            }
        }
        self.0.retain(|name, _| {
            let stands = match objects.get(name) {
                Some(object) => object.state == State::Drifted,
                None => look.drift.state == DriftState::Unknown,
            };
            if !stands {
                let object = name.clone();
                entries.push(
                    Event::DriftClosed { object }
                        .at(look.now)
                        .in_pool(pool(name)),
                );
            }
            stands
        });
        entries
    }
}

/// A second edit of the same field is news too.
fn fingerprint(field: &FieldReport) -> String {
    hex::encode(&Sha256::digest(json!([field.path, field.live]).to_string())[..8])
}

fn pool(object: &str) -> Option<&str> {
    let (kind, name) = object.split_once('/')?;
    (kind == GroupKind::pool().kind).then_some(name)
}
