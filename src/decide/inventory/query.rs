//! A cluster's nodes, pools or classes as JSON, chosen by a CEL expression.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ClassImages;
use crate::model::cluster::{Knowledge, Observed};
use crate::model::karpenter::{Claim, FieldPath, LiveObject, StringMap, digest_user_data, label};
use crate::repo::expression::{self, Expression, Scope};
use crate::repo::yaml::{self, Diagnostic};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Resource {
    Nodes,
    NodePools,
    NodeClasses,
}

/// One object.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Listed(pub Value);

/// The expression of `--where`.
#[derive(Debug)]
pub struct Filter(Expression);

impl Resource {
    /// `userData` is only its digest, so that no filter can probe it.
    pub fn list(self, observed: &Observed, now: Timestamp) -> Knowledge<Vec<Listed>> {
        let claims = observed.claims.as_ref().map_err(Clone::clone)?;
        observed.unread().cloned().map_or(Ok(()), Err)?;
        let classes = ClassImages::all(observed, |_| false);
        let objects: Vec<_> = match self {
            Self::Nodes => {
                observed.nodes.as_ref().map_err(Clone::clone)?;
                let launched = claims.values().filter(|it| it.is_launched());
                launched
                    .map(|claim| node(observed, &classes, claim, now))
                    .collect()
            }
            Self::NodePools => {
                let nodes = |pool: &str| {
                    claims
                        .values()
                        .filter(|it| it.is_launched() && it.pool() == Some(pool))
                        .count()
                };
                observed
                    .pools()
                    .map(|it| object(it, nodes(&it.metadata.name), now))
                    .collect()
            }
            Self::NodeClasses => {
                let with_images = |class: &ClassImages| {
                    let mut object = object(observed.get(&class.id)?, class.nodes(), now);
                    (object["imageSelector"], object["imageFamily"]) =
                        (json!(class.selector), json!(class.family));
                    Some(object)
                };
                classes.iter().filter_map(with_images).collect()
            }
        };
        Ok(objects.into_iter().map(Listed).collect())
    }
}

fn age(created: Option<Timestamp>, now: Timestamp) -> Option<i64> {
    Some(now.duration_since(created?).as_secs().max(0))
}

/// Annotations are left out, since some hold a copy of the spec.
fn object(live: &LiveObject, nodes: usize, now: Timestamp) -> Value {
    json!({
        "apiVersion": live.api_version, "kind": live.kind, "name": live.metadata.name,
        "metadata": {"name": live.metadata.name, "labels": live.metadata.labels},
        "spec": digest_user_data(&FieldPath::of(&["spec"]), &live.spec),
        "ready": live.is_ready(), "nodes": nodes, "ageSeconds": age(live.metadata.creation_timestamp, now),
    })
}

fn node(observed: &Observed, classes: &[ClassImages], claim: &Claim, now: Timestamp) -> Value {
    let (node, id) = (observed.node_of(claim), claim.status.image_id.as_ref());
    let image = classes
        .iter()
        .flat_map(|it| &it.images)
        .find(|it| Some(&it.id) == id);
    let labels = claim
        .metadata
        .labels
        .iter()
        .chain(node.iter().flat_map(|it| it.all_labels()));
    let value = |key| label::value(&claim.metadata.labels, key);
    json!({
        "name": claim.display_name(), "claim": claim.metadata.name, "pool": claim.pool(),
        "instanceType": value(label::INSTANCE_TYPE), "zone": value(label::ZONE), "capacityType": value(label::CAPACITY_TYPE),
        "image": id, "imageVersion": image.and_then(|it| it.version.as_ref()),
        "kubelet": node.and_then(|it| it.kubelet_version()),
        "ready": node.is_some_and(|it| it.is_ready()), "drifted": claim.is_drifted(),
        "created": claim.metadata.creation_timestamp.get(), "ageSeconds": age(claim.metadata.creation_timestamp.get(), now),
        "labels": BTreeMap::from_iter(labels),
    })
}

impl Filter {
    pub fn parse(text: &str) -> Result<Self, Diagnostic> {
        Expression::compile_bare(text).map(Self)
    }

    /// It reads `object` and `cluster`, as a guardrail does.
    pub fn matches(
        &self,
        listed: &Listed,
        (name, labels): (&str, &StringMap),
    ) -> Result<bool, String> {
        let value = |json: &Value| {
            let documents =
                yaml::load("object", json.to_string().as_bytes()).map_err(|it| it.message)?;
            documents
                .first()
                .map(expression::from_node)
                .ok_or_else(String::new)
        };
        let mut scope = Scope::new(
            value(&json!({"name": name, "labels": labels}))?,
            expression::map_of::<&str>([]),
        );
        scope.set("object", Some(value(&listed.0)?));
        match self
            .0
            .evaluate(&mut scope)
            .map_err(|fault| fault.to_string())?
        {
            expression::Value::Bool(is_chosen) => Ok(is_chosen),
            _ => Err("it gives neither true nor false".into()),
        }
    }
}
