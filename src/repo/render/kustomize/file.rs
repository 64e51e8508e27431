//! A kustomization file.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::external::{self, CHART_FIELDS};
use super::generator::{Generator, GeneratorOptions};
use super::metadata::Labels;
use super::patches::Patch;
use super::replacement::Replacement;
use crate::model::snapshot::RepoPath;
use crate::repo::yaml::{self, Data, Diagnostic, Field, Fields, Located, Node, Reader};

pub type Text = Located<String>;
pub type Pairs = BTreeMap<String, Text>;

/// Fields that cannot change a pool, a class or an overlay.
const IGNORED: [&str; 7] = [
    "helmGlobals",
    "imageTags",
    "images",
    "metadata",
    "replicas",
    "sortOptions",
    "validators",
];

const USE_REPLACEMENTS: &str = "`replacements` can copy a name or any other value between objects";
const USE_PATCHES: &str = "`patches` can make the same change";
const NO_PLUGINS: &str = "plugins are not run: use `patches`, `labels` or `replacements`";

/// Fields that can, and what to use instead.
const REFUSED: [(&str, &str); 7] = [
    ("buildMetadata", USE_PATCHES),
    ("configurations", USE_REPLACEMENTS),
    ("crds", USE_REPLACEMENTS),
    ("generators", NO_PLUGINS),
    (
        "openapi",
        "the patches of `overrides` merge requirements by key",
    ),
    ("transformers", NO_PLUGINS),
    ("vars", USE_REPLACEMENTS),
];

/// The fields of [`Kustomization`], since kustomize takes them in any case.
const READ: [&str; 18] = [
    "apiVersion",
    "bases",
    "commonAnnotations",
    "commonLabels",
    "components",
    "configMapGenerator",
    "generatorOptions",
    "kind",
    "labels",
    "namePrefix",
    "nameSuffix",
    "namespace",
    "patches",
    "patchesJson6902",
    "patchesStrategicMerge",
    "replacements",
    "resources",
    "secretGenerator",
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Kustomization {
    api_version: Option<Text>,
    kind: Kind,
    pub resources: Vec<Text>,
    pub bases: Vec<Text>,
    pub components: Vec<Text>,
    pub config_map_generator: Vec<Located<Generator>>,
    pub secret_generator: Vec<Located<Generator>>,
    pub generator_options: GeneratorOptions,
    pub patches_strategic_merge: Vec<Text>,
    pub patches: Vec<Located<Patch>>,
    pub namespace: Option<Text>,
    pub name_prefix: Option<Text>,
    pub name_suffix: Option<Text>,
    pub labels: Vec<Located<Labels>>,
    pub common_labels: Option<Located<Pairs>>,
    pub common_annotations: Option<Located<Pairs>>,
    pub patches_json6902: Vec<Located<Patch>>,
    pub replacements: Vec<Located<Replacement>>,
    /// The name of each Helm chart.
    #[serde(skip)]
    pub charts: Vec<Node>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
enum Kind {
    #[default]
    Kustomization,
    Component,
}

impl Kustomization {
    pub fn read(reader: &Reader, path: &RepoPath, bytes: &[u8]) -> Result<Self, Diagnostic> {
        let documents = reader.load(path.as_str(), bytes)?;
        let document = match &documents[..] {
            [] => return Err(Diagnostic::new(format!("`{path}` is empty"))),
            [document] => document,
            [_, second, ..] => return Err(second.error("a kustomization is one document")),
        };
        let (fields, charts) = fields_to_read(document)?;
        let kustomization = Self {
            charts,
            ..yaml::from_node(&document.with_data(Data::Map(fields)))?
        };
        let expected = match kustomization.kind {
            Kind::Kustomization => "kustomize.config.k8s.io/v1beta1",
            Kind::Component => "kustomize.config.k8s.io/v1alpha1",
        };
        let mut version = kustomization.api_version.iter();
        if let Some(version) = version.find(|version| ***version != expected) {
            return Err(version.error(format!("this kind's `apiVersion` is `{expected}`")));
        }
        // Built as nothing, a file that was cut short would remove every pool.
        let mut said = document.map()?.iter().filter(|(_, it)| !it.value.is_null());
        if said.all(|(name, _)| matches!(&**name, "apiVersion" | "kind")) {
            return Err(document.error("this kustomization is empty"));
        }
        Ok(kustomization)
    }

    pub fn is_component(&self) -> bool {
        self.kind == Kind::Component
    }
}

/// Also gives the names of the charts.
fn fields_to_read(document: &Node) -> Result<(Fields, Vec<Node>), Diagnostic> {
    let (mut fields, mut charts) = (Fields::new(), Vec::new());
    for (name, field) in document.map()? {
        let is = |known: &str| known.eq_ignore_ascii_case(name);
        if let Some((_, key)) = CHART_FIELDS.iter().find(|(known, _)| is(known)) {
            charts.extend(external::chart_names(field, key)?);
            continue;
        }
        if let Some((_, help)) = REFUSED.iter().find(|(known, _)| is(known)) {
            if field.value.is_null() || field.value.as_list().is_some_and(<[_]>::is_empty) {
                continue;
            }
            let message = format!("`{name}` is not supported in a kustomization");
            return Err(field.key.error(message).with_help(*help));
        }
        let known = READ.into_iter().find(|known| is(known));
        if IGNORED.into_iter().any(is) || (known.is_some() && field.value.is_null()) {
            continue;
        }
        let name = known.map_or_else(|| name.clone(), Into::into);
        let key = field.key.with_data(Data::String(name.clone()));
        let value = field.value.clone();
        if fields.insert(name.clone(), Field { key, value }).is_some() {
            return Err(field.key.error(format!("duplicate key `{name}`")));
        }
    }
    Ok((fields, charts))
}

/// Follows a path that a kustomization names.
pub fn follow(folder: &RepoPath, path: &Text) -> Result<RepoPath, Diagnostic> {
    if external::is_remote(path) {
        return Err(external::not_fetched(path).with_help("copy it into the repository"));
    }
    (folder.join(path)).map_err(|error| path.error(error.to_string()))
}

/// To kustomize, an empty string is one that was left out.
pub fn given(text: &Option<Text>) -> Option<&Text> {
    text.as_ref().filter(|text| !text.is_empty())
}
