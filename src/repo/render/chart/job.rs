//! One run of Helm, as data: all that goes in, and what comes out.

use std::sync::Arc;

use sha2::{Digest as _, Sha256};

use super::{Package, values};
use crate::repo::expression::Scope;
use crate::repo::fleet::Policy;
use crate::repo::fleet::names::is_object_name;
use crate::repo::render::files::Files;
use crate::repo::yaml::{Diagnostic, Node, Reservation};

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
    _memory: Reservation,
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
        layers: &[Node],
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

        let values = values::merged(layers)?;
        scope.work.spend_on_cluster(values.len())?;

        let texts = [package.path.as_str(), &release, &values].into_iter();
        let texts = texts.chain(flags.iter().map(String::as_str));
        let digest = digest(texts.map(str::as_bytes).chain([&package.digest[..]]));
        Ok(Self {
            _memory: files.budget().reserve(values.len())?,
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
