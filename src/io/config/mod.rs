//! The operator's config file, `--config`. Unlike the repository, it may hold credentials and URLs.

mod alerts;
mod checks;
mod commit_status;
mod oidc;
mod secret;
mod shards;

#[cfg(test)]
mod tests;

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;

use crate::io::check::Checks;
use crate::io::git::Origin;
use crate::io::notify::alert;
use crate::io::notify::commit_status::GitHost;
use crate::io::store::Retention;
use crate::model::humanize::list;
use crate::model::period::parse_period;
use crate::repo::fleet::{Shard, Shards};
use crate::repo::yaml::{self, Diagnostic, Located, Node};
pub use oidc::OidcSettings;
use secret::Secrets;

/// The whole file, checked, with its secrets looked up.
#[derive(Debug, Default)]
pub struct OperatorConfig {
    pub retention: Retention,
    pub alerts: alert::Settings,
    pub checks: Checks,
    pub commit_status: Option<GitHost>,
    pub oidc: Option<OidcSettings>,
    shards: Vec<Shard>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct File {
    history: History,
    alerts: alerts::Section,
    checks: Vec<checks::Entry>,
    commit_status: Option<commit_status::Section>,
    oidc: Option<oidc::Section>,
    shards: Vec<shards::Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct History {
    keep_for: Option<Node>,
    keep_audit_for: Option<Node>,
    keep_entries: Option<Located<u32>>,
}

/// One line, with the place. It never quotes the file, as a [`Diagnostic`]'s report would.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

impl OperatorConfig {
    /// `origin` is where commit statuses go by default.
    pub fn load(path: &Path, origin: &Origin) -> Result<Self, ConfigError> {
        let name = path.display().to_string();
        let bytes = std::fs::read(path).map_err(|error| {
            ConfigError(format!("cannot read the config file `{name}`: {error}"))
        })?;
        let secrets = Secrets {
            folder: path.parent().unwrap_or(path),
            variable: &crate::io::secret_env::read,
        };
        Self::read(&name, &bytes, &secrets, origin).map_err(|fault| ConfigError(fault.to_string()))
    }

    fn read(
        name: &str,
        bytes: &[u8],
        secrets: &Secrets<'_>,
        origin: &Origin,
    ) -> Result<Self, Diagnostic> {
        let file: File = match &yaml::load(name, bytes).map_err(secret::unquoted)?[..] {
            [] => File::default(),
            [root] => yaml::from_node(root).map_err(secret::unquoted)?,
            [_, second, ..] => return Err(second.error("expected only one document")),
        };
        let alerts = file.alerts.read(secrets)?;
        let forge = (file.commit_status)
            .map(|section| section.read(secrets, alerts.dashboard.as_ref(), origin));
        Ok(Self {
            retention: file.history.read()?,
            checks: checks::read(file.checks, secrets)?,
            commit_status: forge.transpose()?,
            oidc: file.oidc.map(|it| it.read(secrets)).transpose()?,
            shards: shards::read(file.shards)?,
            alerts,
        })
    }

    /// Makes this the config of one shard. All read the same file, and each has its own address.
    pub fn choose_shard(&mut self, name: Option<&str>) -> Result<Option<Shards>, String> {
        let names = list(self.shards.iter().map(|it| &it.name), 10);
        let own = match (name, self.shards.iter().find(|it| Some(&*it.name) == name)) {
            (_, Some(own)) => own,
            (None, _) if self.shards.is_empty() => return Ok(None),
            (None, _) => {
                return Err(format!(
                    "the config file has `shards:`, so give --shard with one of {names}"
                ));
            }
            (Some(name), _) => {
                return Err(format!(
                    "the config file has no shard `{name}` under `shards:`"
                ));
            }
        };
        self.commit_status
            .iter_mut()
            .for_each(|it| it.choose_shard(own));
        if let Some(url) = &own.url {
            self.alerts.dashboard = Some(url.clone());
            self.oidc.iter_mut().for_each(|it| it.hub_url = url.clone());
        }
        Ok(Some(Shards {
            own: own.name.clone(),
            all: self.shards.clone(),
        }))
    }
}

impl History {
    fn read(self) -> Result<Retention, Diagnostic> {
        let usual = Retention::default();
        let age = |key, node: Option<Node>, usual| match (period(node.as_ref(), usual)?, node) {
            (Duration::ZERO, Some(node)) => Err(node.error(format!("`{key}` must be above zero"))),
            (age, _) => Ok(age),
        };
        let audit_age = age("keepAuditFor", self.keep_audit_for, usual.audit_age)?;
        let age = age("keepFor", self.keep_for, usual.age)?;
        let entries = match self.keep_entries {
            Some(none) if *none == 0 => return Err(none.error("`keepEntries` must be above zero")),
            entries => entries.map_or(usual.entries, Located::into_inner),
        };
        Ok(Retention {
            age,
            audit_age,
            entries,
        })
    }
}

fn period(node: Option<&Node>, default: Duration) -> Result<Duration, Diagnostic> {
    node.map_or(Ok(default), |node| {
        let period = node.as_str().and_then(parse_period);
        period.ok_or_else(|| node.error("expected a length of time, like 30s, 5m or 90d"))
    })
}
