//! The `commitStatus:` section.

use secrecy::ExposeSecret;
use serde::Deserialize;
use url::Url;

use super::secret::Secrets;
use crate::io::git::Origin;
use crate::io::notify::commit_status::{GitHost, GitHostKind, Settings};
use crate::io::outbound::{parse_url, require_tls};
use crate::repo::yaml::{Diagnostic, Located, Node};

/// What GitLab can store.
const MAX_NAME: usize = 255;
/// GitLab adds a status to the commit's newest pipeline for the ref, and makes one if there is none.
/// A ref that is no branch thus keeps a rollout from holding up or failing the commit's own pipeline.
const GITLAB_REF: &str = "fleetwright-rollout";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Section {
    #[serde(rename = "type")]
    kind: Located<GitHostKind>,
    api_url: Option<Located<String>>,
    /// GitLab's can be a number.
    repository: Node,
    token: Node,
    context: Option<Located<String>>,
    #[serde(rename = "ref")]
    pipeline_ref: Option<Located<String>>,
    dashboard_url: Option<Located<String>>,
}

impl Section {
    /// `dashboard` is the link that alerts have, which serves here unless another is given.
    pub fn read(
        self,
        secrets: &Secrets<'_>,
        dashboard: Option<&Url>,
        origin: &Origin,
    ) -> Result<GitHost, Diagnostic> {
        let kind = *self.kind;
        let repository = (self.repository.as_str())
            .map_or_else(|| self.repository.to_json().to_string(), Into::into);
        (kind.check_repository(&repository)).map_err(|why| self.repository.error(why))?;
        let api = self.api(origin, &repository)?;
        let credential = kind.credential(secrets.read(&self.token)?.expose_secret());
        let pipeline_ref = match (kind, self.pipeline_ref) {
            (GitHostKind::GitLab, given) => Some(name("ref", given, GITLAB_REF)?),
            (_, Some(given)) => return Err(given.error("`ref` is only for GitLab")),
            (_, None) => None,
        };
        let link = self.dashboard_url.as_ref().map(url).transpose()?;
        let forge = GitHost::new(Settings {
            kind,
            api,
            repository,
            credential: credential
                .ok_or_else(|| self.token.error("a token must fit on one line"))?,
            context: name("context", self.context, "fleetwright")?,
            pipeline_ref,
            dashboard: link.or(dashboard.cloned()),
        });
        forge.map_err(|why| self.kind.error(why))
    }

    /// The token goes only where the operator says, or to the server that the fleet is read from.
    fn api(&self, origin: &Origin, repository: &str) -> Result<Url, Diagnostic> {
        if let Some(given) = &self.api_url {
            let api = url(given)?;
            require_tls(&api).map_err(|why| given.error(why.to_string()))?;
            return Ok(api);
        }
        let needed = |why| self.kind.error(format!("this needs an `apiUrl`, as {why}"));
        let server = (origin.web_url()).ok_or_else(|| needed("--repo names no server"))?;
        require_tls(&server).map_err(|_| needed("--repo is plain http"))?;
        let api = self.kind.api_of(server, repository);
        api.ok_or_else(|| needed("--repo names a server of another type"))
    }
}

fn url(text: &Located<String>) -> Result<Url, Diagnostic> {
    parse_url(text).map_err(|why| text.error(why))
}

fn name(key: &str, given: Option<Located<String>>, default: &str) -> Result<String, Diagnostic> {
    match given {
        Some(name) if name.trim().is_empty() || name.chars().count() > MAX_NAME => {
            Err(name.error(format!("a {key} has 1 to {MAX_NAME} characters")))
        }
        name => Ok(name.map_or(default.into(), Located::into_inner)),
    }
}
