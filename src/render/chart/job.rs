//! One run of Helm, as data: all that goes in, and what comes out.

use std::sync::Arc;

use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use super::Package;
use crate::expression::Scope;
use crate::fleet::names::is_object_name;
use crate::fleet::{Policy, ValueFile};
use crate::render::Draft;
use crate::render::files::Files;
use crate::source::{FileError, RepoPath};
use crate::yaml::{self, Diagnostic, Node};

pub type Digest = [u8; 32];

/// Nothing else may bear on a chart's output.
pub struct Job {
    pub package: Arc<Package>,
    pub release: String,
    /// Each is `--flag=value`, so that no value can be taken for a flag.
    pub flags: Vec<String>,
    /// As YAML.
    pub values: String,
    /// Of all the above.
    pub digest: Digest,
}

/// What two runs of a job printed. They differ if the chart uses chance or the clock.
pub type Outcome = Result<[Arc<str>; 2], Failure>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// Helm found fault with the chart or its values, in these words.
    Refused(String),
    /// There is no verdict on the chart, and another try may give one.
    Unavailable(String),
}

impl Job {
    pub(super) fn new(
        package: Arc<Package>,
        policy: &Policy,
        files: &Files,
        scope: &mut Scope,
        draft: &Draft,
    ) -> Result<Self, Diagnostic> {
        let mut fill = |node: &Node| files.template(node)?.render(scope);
        let release = match &policy.release_name {
            Some(name) => checked_name(&fill(name.node())?)?,
            None => package.name.to_lowercase().replace('_', "-"),
        };
        let namespace = match &policy.namespace {
            Some(name) => checked_name(&fill(name.node())?)?,
            None => "default".into(),
        };
        let mut flags = vec![format!("--namespace={namespace}")];
        if let Some(version) = &policy.kube_version {
            flags.push(flag("kube-version", &fill(version.node())?)?);
        }
        for version in &policy.api_versions {
            flags.push(flag("api-versions", &fill(version.node())?)?);
        }

        let mut layers = Vec::from_iter(draft.values.fleet.clone());
        for entry in &policy.value_files {
            let path = fill(&entry.path)?;
            let read = value_file(entry, &path, files);
            layers.extend(read.map_err(|error| error.or_at(path.location()))?);
        }
        layers.extend(policy.values.as_ref().map(&mut fill).transpose()?);
        layers.extend(draft.values.rest.iter().cloned());
        let values = merged(&layers)?;
        scope.work.spend_on_cluster(values.len())?;

        let texts = [package.path.as_str(), &release, &values].into_iter();
        let texts = texts.chain(flags.iter().map(String::as_str));
        let digest = digest(texts.map(str::as_bytes).chain([&package.digest[..]]));
        Ok(Self {
            package,
            release,
            flags,
            values,
            digest,
        })
    }
}

pub(super) fn digest<'a>(parts: impl Iterator<Item = &'a [u8]>) -> Digest {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part.len().to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().into()
}

fn checked_name(node: &Node) -> Result<String, Diagnostic> {
    match node.string()? {
        name if is_object_name(name) => Ok(name.into()),
        name => Err(node
            .error(format!("`{name}` is not a valid name"))
            .with_help("use lower-case letters, digits and `-`")),
    }
}

fn flag(name: &str, value: &Node) -> Result<String, Diagnostic> {
    let text = value.string()?;
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "./+-".contains(c);
    if text.is_empty() || text.len() > 253 || !text.chars().all(is_allowed) {
        return Err(value.error(format!("`{text}` is not a version")));
    }
    Ok(format!("--{name}={text}"))
}

/// Its documents, which Helm lays over one another.
fn value_file(entry: &ValueFile, path: &Node, files: &Files) -> Result<Vec<Node>, Diagnostic> {
    if path.string()?.contains("://") {
        let error = path.error("a values file cannot be a URL");
        return Err(error.with_help("commit the file to the repository"));
    }
    let path = files.base().join(path.string()?)?;
    let read = |path: &RepoPath| match files.snapshot().read(path) {
        Err(FileError::NotFound(_)) => Ok(None),
        bytes => yaml::load(path.as_str(), &bytes?).map(Some),
    };
    match files.charts.value_files.get(&path, || read(&path))? {
        Some(documents) => Ok(documents),
        None if entry.optional => Ok(Vec::new()),
        None => Err(Diagnostic::from(FileError::NotFound(path))
            .with_help("if it may be absent, write `{path: …, optional: true}`")),
    }
}

/// Nulls stay, since they tell Helm to drop one of the chart's own defaults.
fn merged(layers: &[Node]) -> Result<String, Diagnostic> {
    let mut values = json!({});
    for layer in layers {
        layer.map()?;
        lay(&mut values, layer);
    }
    yaml::to_string(&values)
        .map_err(|error| Diagnostic::new(format!("cannot write the values: {error}")))
}

fn lay(base: &mut Value, layer: &Node) {
    match (base, layer.as_map()) {
        (Value::Object(base), Some(fields)) => {
            for (name, field) in fields {
                lay(base.entry(&**name).or_insert(Value::Null), &field.value);
            }
        }
        (base, _) => *base = layer.to_json(),
    }
}
