//! `checks:`, which changes how much a finding matters.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use super::pattern::{KindName, NamePattern};
use super::{Cluster, Selector};
use crate::model::code::{Code, Severity};
use crate::model::karpenter::ObjectId;
use crate::repo::yaml::{self, Diagnostic, Node};

/// The rules for each code, in order.
#[derive(Clone, Debug, Default)]
pub struct Checks(BTreeMap<Code, Vec<Rule>>);

/// A severity, or none at all.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Fails `validate`, and stops the object in `sync` and the hub.
    Error,
    /// Reported, and never blocks.
    Warning,
    /// Reported as a note.
    Info,
    /// Not reported.
    Ignore,
}

/// A severity for chosen objects.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "CheckRule")]
pub struct Rule {
    severity: Level,
    /// The kind of the objects. By default, every kind.
    kind: Option<KindName>,
    /// Their name, or a glob such as `batch-*`. By default, every name.
    name: Option<NamePattern>,
    /// The clusters that it is for. By default, all.
    #[serde(default)]
    clusters: Selector,
}

/// A severity for every object, or for chosen ones. Of several rules, the last that matches counts.
#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "Check")]
enum Setting {
    Everywhere(Level),
    One(Rule),
    Several(Vec<Rule>),
}

/// That of `checks:`. It names each code, so that an editor can complete and explain it.
pub(super) fn schema(generator: &mut SchemaGenerator) -> Schema {
    let setting = generator.subschema_for::<Setting>();
    let property = |(name, meaning)| {
        (
            name,
            serde_json::json!({"description": meaning, "allOf": [setting]}),
        )
    };
    let properties = serde_json::Map::from_iter(Code::descriptions().into_iter().map(property));
    json_schema!({"type": "object", "properties": properties, "additionalProperties": false})
}

impl Setting {
    /// Serde's `untagged` would lose the place and the suggestion of an error.
    fn read(node: &Node) -> Result<Self, Diagnostic> {
        match (node.as_list(), node.as_map()) {
            (Some(_), _) => yaml::from_node(node).map(Self::Several),
            (_, Some(_)) => yaml::from_node(node).map(Self::One),
            _ => yaml::from_node(node).map(Self::Everywhere),
        }
    }

    fn into_rules(self) -> Vec<Rule> {
        match self {
            Self::Several(rules) => rules,
            Self::One(rule) => vec![rule],
            Self::Everywhere(severity) => vec![Rule {
                severity,
                kind: None,
                name: None,
                clusters: Selector::default(),
            }],
        }
    }
}

impl Checks {
    pub(super) fn read(settings: BTreeMap<Code, Node>) -> Result<Self, Diagnostic> {
        let read = |(code, node)| Ok((code, Setting::read(&node)?.into_rules()));
        settings
            .into_iter()
            .map(read)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// What becomes of a finding's severity. `None` if it is to be ignored.
    pub fn severity(
        &self,
        (code, usual): (Code, Severity),
        cluster: &Cluster,
        object: Option<&ObjectId>,
    ) -> Option<Severity> {
        let covers = |rule: &&Rule| {
            rule.kind
                .iter()
                .all(|kind| object.is_some_and(|id| kind.matches(id)))
                && rule
                    .name
                    .iter()
                    .all(|name| object.is_some_and(|id| name.matches(id)))
                && rule.clusters.matches(cluster)
        };
        let rule = self.0.get(&code).into_iter().flatten().rfind(covers);
        match rule.map(|rule| rule.severity) {
            Some(Level::Ignore) => None,
            // A note under a code, such as "not checked", is no instance of the fault itself.
            _ if usual == Severity::Info && code.severity() != usual => Some(usual),
            Some(Level::Error) => Some(Severity::Error),
            Some(Level::Warning) => Some(Severity::Warning),
            Some(Level::Info) => Some(Severity::Info),
            None => Some(usual),
        }
    }
}
