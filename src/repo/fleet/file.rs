//! `fleet.yaml` as it is written. The doc comments here are also the descriptions in
//! `schemas/fleet.schema.json`, which editors show.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::ignore::Ignore;
use super::pattern::{KindName, NamePattern};
use super::value_file::{self, ValueFile};
use super::{Guardrail, HealthSettings, Selector};
use crate::model::code::Code;
use crate::model::karpenter::{ObjectId, StringMap};
use crate::repo::yaml::{Located, Node};

pub const API_VERSION: &str = "fleetwright.dev/v1";
pub const KIND: &str = "Fleet";

/// A fleet of clusters, and the Karpenter objects that each of them gets.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "Fleet")]
pub struct FleetFile {
    /// The version of this file's format.
    #[serde(rename = "apiVersion")]
    #[schemars(extend("const" = API_VERSION))]
    _api_version: String,
    /// What this file is.
    #[serde(rename = "kind")]
    #[schemars(extend("const" = KIND))]
    _kind: String,
    /// The fleet's name, which marks its objects in the clusters. A valid label value.
    pub name: Located<String>,
    /// Whether clusters are written to. A cluster can set its own.
    #[serde(default)]
    pub mode: Mode,
    /// What expressions read as `values`. Maps merge deeply: these, then each override's, then the cluster's own.
    #[schemars(with = "Option<Map<String, Value>>")]
    pub values: Option<Node>,
    /// The clusters of the fleet.
    #[serde(default)]
    pub clusters: Vec<ClusterEntry>,
    /// Globs of files with more clusters: one, or a list, per file. Each glob must match a file.
    #[serde(default)]
    pub cluster_files: Vec<Located<String>>,
    /// The manifests to deliver.
    #[serde(default)]
    pub policies: Vec<Policy>,
    /// Values and patches for some of the clusters, applied in order.
    #[serde(default)]
    pub overrides: Vec<OverrideEntry>,
    /// What to do about changes that were made in a cluster and not in Git.
    #[serde(default)]
    pub drift: Drift,
    /// Consent to remove pools that are no longer rendered, and their nodes.
    #[serde(default)]
    pub retire: Vec<Retire>,
    /// The severity of findings, by code.
    #[serde(default)]
    #[schemars(schema_with = "super::checks::schema")]
    pub checks: BTreeMap<Code, Node>,
    /// The organisation's own rules.
    #[serde(default)]
    pub guardrails: Vec<Guardrail>,
    /// When a running cluster gets a finding, and whether the hub stops claim churn.
    #[serde(default)]
    pub health: HealthSettings,
    /// The order and pace in which a commit reaches the clusters. By default, all get it at once.
    pub rollout: Option<super::Rollout>,
    /// A table of instance types, or the JSON of `aws ec2 describe-instance-types`, from the folder of `fleet.yaml`.
    pub catalog: Option<Located<String>>,
}

/// Whether Fleetwright writes to a cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Deliver what Git says.
    #[default]
    Manage,
    /// Report only.
    Observe,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Manage => "manage",
            Self::Observe => "observe",
        })
    }
}

/// How a cluster is reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Via {
    /// Through its context in a kubeconfig.
    #[default]
    Kubeconfig,
    /// Through an agent in it, which dials the hub.
    Agent,
}

/// One cluster.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Cluster")]
pub struct ClusterEntry {
    /// The cluster's name, which expressions read as `cluster.name`.
    pub name: Located<String>,
    /// Its kubeconfig context. By default, its name.
    pub context: Option<Located<String>>,
    /// How it is reached.
    #[serde(default)]
    pub via: Via,
    /// Labels for `clusters` selectors to match, which expressions read as `cluster.labels`.
    #[serde(default)]
    pub labels: BTreeMap<String, Located<String>>,
    /// Values that beat the fleet's and every override's.
    #[schemars(with = "Option<Map<String, Value>>")]
    pub values: Option<Node>,
    /// Whether this cluster is written to. By default, the fleet's mode.
    pub mode: Option<Mode>,
}

/// Manifests, and the clusters that get them.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Policy {
    /// A file, or a folder that is read recursively, from the folder of `fleet.yaml`. May hold expressions.
    pub path: Located<String>,
    /// The clusters that get it. By default, all.
    #[serde(default)]
    pub clusters: Selector,
    /// A list, or an expression that gives one. The policy is rendered once for each `item`. A map gives items with `key` and `value`.
    #[schemars(with = "Option<Value>", extend("type" = ["string", "array", "object"]))]
    #[serde(default, deserialize_with = "present")]
    pub for_each: Option<Node>,
    /// Whether Flux-style `${VAR}` is filled in from the cluster's values.
    #[serde(default)]
    pub substitute: bool,
    /// For a kustomization: the `helmCharts`, by name, and the remote resources, by URL, that hold no pool, class or overlay. They are left out. `*` matches any text.
    #[serde(default)]
    pub skip_external: Vec<String>,
    /// For a chart: files of values, in order. They beat the fleet's `values`, and lose to all others.
    #[serde(default)]
    #[schemars(with = "Vec<value_file::LongForm>")]
    pub value_files: Vec<ValueFile>,
    /// For a chart: values that beat `valueFiles`, and lose to overrides' and the cluster's. May hold expressions.
    #[schemars(with = "Option<Value>", extend("type" = ["object", "string"]))]
    pub values: Option<Node>,
    /// For a chart: `.Release.Name`. By default, the chart's name. May hold expressions.
    pub release_name: Option<Located<String>>,
    /// For a chart: `.Release.Namespace`. By default, `default`. May hold expressions.
    pub namespace: Option<Located<String>>,
    /// For a chart: `.Capabilities.KubeVersion`, such as "1.33". By default, Helm's own. May hold expressions.
    pub kube_version: Option<Located<String>>,
    /// For a chart: more `.Capabilities.APIVersions`. They may hold expressions.
    #[serde(default)]
    pub api_versions: Vec<Located<String>>,
}

impl Policy {
    /// The keys that it sets which mean something only to a chart.
    pub fn chart_keys(&self) -> impl Iterator<Item = &'static str> {
        let keys = [
            ("valueFiles", !self.value_files.is_empty()),
            ("values", self.values.is_some()),
            ("releaseName", self.release_name.is_some()),
            ("namespace", self.namespace.is_some()),
            ("kubeVersion", self.kube_version.is_some()),
            ("apiVersions", !self.api_versions.is_empty()),
        ];
        let keys = keys.into_iter();
        keys.filter_map(|(key, is_set)| is_set.then_some(key))
    }
}

/// Keeps a key with nothing under it apart from an absent one.
fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Node>, D::Error> {
    Node::deserialize(deserializer).map(Some)
}

/// Values and patches for some of the clusters.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Override")]
pub struct OverrideEntry {
    /// The clusters that it is for. By default, all.
    #[serde(default)]
    pub clusters: Selector,
    /// Values that beat the fleet's and those of earlier overrides.
    #[schemars(with = "Option<Map<String, Value>>")]
    pub values: Option<Node>,
    /// Changes to the rendered objects, applied in order.
    #[serde(default)]
    pub patches: Vec<Located<PatchEntry>>,
}

/// A merge patch (a map) or a JSON patch (a list), in a file or inline.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Patch", extend("oneOf" = [{"required": ["path"]}, {"required": ["patch"]}]))]
pub struct PatchEntry {
    /// The patch's file, from the folder of `fleet.yaml`.
    pub path: Option<Located<String>>,
    /// The patch itself, or a string that holds it as YAML.
    #[schemars(with = "Option<Value>", extend("type" = ["string", "array", "object"]))]
    pub patch: Option<Node>,
    /// The objects to patch. By default, those of the patch's own `kind` and `metadata.name`.
    pub target: Option<Target>,
}

/// The objects that meet all that is given.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Target {
    /// The API group, such as `karpenter.sh`.
    group: Option<String>,
    /// The kind, such as `NodePool`.
    kind: Option<KindName>,
    /// The name, or a glob such as `team-*`.
    name: Option<NamePattern>,
    /// A selector over the object's own `metadata.labels`.
    #[serde(default)]
    label_selector: Selector,
}

impl Target {
    pub fn matches(&self, id: &ObjectId, labels: &StringMap) -> bool {
        self.group.iter().all(|group| *group == id.kind.group)
            && self.kind.iter().all(|kind| kind.matches(id))
            && self.name.iter().all(|name| name.matches(id))
            && self.label_selector.matches_labels(labels)
    }
}

/// What to do about changes that were made in a cluster and not in Git.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Drift {
    /// Which config drift is reverted without being asked.
    #[serde(default)]
    pub heal: Heal,
    /// Fields of another writer: they get Git's value on create, and keep the live one ever after.
    #[serde(default)]
    pub ignore: Vec<Ignore>,
}

/// Which config drift is reverted without being asked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Heal {
    /// None: it is reported, and waits for consent.
    #[default]
    Never,
    /// Only where reverting replaces or removes no node, loosens no budget and lowers no limit.
    Safe,
    /// All of it.
    Always,
}

/// Consent to remove one pool.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Retire {
    /// The pool's exact name.
    pub name: Located<String>,
    /// The clusters to remove it from. By default, all.
    #[serde(default)]
    pub clusters: Selector,
}
