//! Posts a status, in the dialect of the server that hosts the repository.

use std::fmt;
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::{CommitState, CommitStatus};
use crate::io::git::github_api;
use crate::io::outbound;
use crate::repo::fleet::Shard;

const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GitHostKind {
    GitHub,
    GitLab,
    Gitea,
}

/// The `commitStatus:` section of the operator's config file.
pub struct Settings {
    pub kind: GitHostKind,
    pub api: Url,
    /// As [`GitHostKind::check_repository`] accepts it.
    pub repository: String,
    /// From [`GitHostKind::credential`].
    pub credential: HeaderValue,
    /// The name under which the status is listed.
    pub context: String,
    /// For GitLab, the ref whose newest pipeline gets the status.
    pub pipeline_ref: Option<String>,
    pub dashboard: Option<Url>,
}

/// One repository on one server. Its address and credential are never shown.
pub struct GitHost {
    settings: Settings,
    client: reqwest::Client,
}

/// Why a post failed. The answer's body is left out, since it can repeat the request.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PostError {
    #[error("{0}")]
    NoAnswer(String),
    #[error("it answered {status}{}", hint(*status, retry_after.is_some()))]
    Refused {
        status: StatusCode,
        retry_after: Option<Duration>,
    },
}

impl GitHostKind {
    /// The API on the server that `url` names, where `repository` is. `None` if that is a public
    /// service of another kind, which must not get the token.
    pub fn api_of(self, mut url: Url, repository: &str) -> Option<Url> {
        let host = url.host_str()?.to_owned();
        match (host.strip_prefix("www.").unwrap_or(&host), self) {
            (public @ "github.com", Self::GitHub) | (public @ "gitlab.com", Self::GitLab) => {
                url.set_host(Some(public)).ok()?;
            }
            ("github.com" | "gitlab.com" | "bitbucket.org", _) => return None,
            _ => {}
        }
        if self == Self::GitHub {
            return Some(github_api(&url));
        }
        // The server may be installed under a path.
        let path = url.path().trim_end_matches('/').trim_end_matches(".git");
        let prefix = path.strip_suffix(&format!("/{repository}"));
        let prefix = prefix.unwrap_or_default().to_owned();
        url.set_path(&prefix);
        Some(url)
    }

    pub fn check_repository(self, repository: &str) -> Result<(), &'static str> {
        let is_name = |part: &str| {
            part.chars().any(|c| c != '.')
                && (part.chars()).all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c))
        };
        let plain = repository.split('/').all(is_name) && !repository.ends_with(".git");
        let parts = repository.split('/').count();
        match self {
            Self::GitLab if plain && (parts > 1 || repository.parse::<u64>().is_ok()) => Ok(()),
            Self::GitLab => Err("expected a project's path, like acme/infra, or its id"),
            _ if plain && parts == 2 => Ok(()),
            _ => Err("expected an owner and a name, like acme/infra"),
        }
    }

    /// The value of the header that carries a token. `None` if no header can hold it.
    pub fn credential(self, token: &str) -> Option<HeaderValue> {
        let scheme = match self {
            Self::GitHub => "Bearer ",
            Self::GitLab => "",
            Self::Gitea => "token ",
        };
        let mut value = HeaderValue::try_from(format!("{scheme}{token}")).ok()?;
        value.set_sensitive(true);
        Some(value)
    }

    fn word(self, state: CommitState) -> &'static str {
        match (state, self) {
            (CommitState::Running, Self::GitLab) => "running",
            (CommitState::Pending | CommitState::Running, _) => "pending",
            (CommitState::Success, _) => "success",
            (CommitState::Failure, Self::GitLab) => "failed",
            (CommitState::Failure, _) => "failure",
            (CommitState::Superseded, Self::GitLab) => "canceled",
            // The others have no neutral end, and green would vouch for what was never proved.
            (CommitState::Superseded, _) => "error",
        }
    }
}

impl GitHost {
    /// Each shard has a status of its own, or the last to post would speak for all.
    pub fn choose_shard(&mut self, shard: &Shard) {
        self.settings.context += &format!("/{}", shard.name);
        self.settings.dashboard = shard.url.clone().or(self.settings.dashboard.take());
    }

    pub fn new(settings: Settings) -> Result<Self, String> {
        let client = outbound::client(&settings.api, DEADLINE)?;
        Ok(Self { settings, client })
    }

    /// Changes whenever earlier posts no longer count, as with another repository or link.
    pub(super) fn fingerprint(&self) -> String {
        let Settings {
            context, dashboard, ..
        } = &self.settings;
        hex::encode(Sha256::digest(
            json!([
                self.url("").as_str(),
                context,
                dashboard.as_ref().map(Url::as_str)
            ])
            .to_string(),
        ))
    }

    pub(super) async fn post(&self, status: &CommitStatus) -> Result<(), PostError> {
        let is_gitlab = self.settings.kind == GitHostKind::GitLab;
        let header = match is_gitlab {
            true => HeaderName::from_static("private-token"),
            false => AUTHORIZATION,
        };
        let request = self.client.post(self.url(&status.commit));
        let request = request.header(header, &self.settings.credential);
        let answer = request.json(&self.body(status)).send().await;
        let answer = answer.map_err(|error| PostError::NoAnswer(outbound::describe(error)))?;
        let (code, retry_after) = (
            answer.status(),
            retry_after(answer.headers(), Timestamp::now()),
        );
        let moot = is_gitlab && code == StatusCode::BAD_REQUEST && status.state.is_open();
        if code.is_success() || (moot && refuses_transition(answer).await) {
            return Ok(());
        }
        Err(PostError::Refused {
            status: code,
            retry_after,
        })
    }

    pub(super) fn url(&self, commit: &str) -> Url {
        let repository = &self.settings.repository;
        let (prefix, place) = match self.settings.kind {
            GitHostKind::GitHub => ("", format!("repos/{repository}")),
            GitHostKind::GitLab => (
                "/api/v4",
                format!("projects/{}", repository.replace('/', "%2F")),
            ),
            GitHostKind::Gitea => ("/api/v1", format!("repos/{repository}")),
        };
        let base = self.settings.api.path().trim_end_matches('/');
        let base = base.strip_suffix(prefix).unwrap_or(base);
        let mut url = self.settings.api.clone();
        url.set_path(&format!("{base}{prefix}/{place}/statuses/{commit}"));
        url
    }

    fn body(&self, status: &CommitStatus) -> Value {
        let kind = self.settings.kind;
        let name = if kind == GitHostKind::GitLab {
            "name"
        } else {
            "context"
        };
        let mut body = json!({
            "state": kind.word(status.state),
            name: self.settings.context,
            "description": status.description,
        });
        if let Some(pipeline_ref) = &self.settings.pipeline_ref {
            body["ref"] = pipeline_ref.as_str().into();
        }
        if let Some(dashboard) = &self.settings.dashboard {
            body["target_url"] = dashboard.as_str().into();
        }
        body
    }
}

impl PostError {
    /// Whether other commits may fare better, as when a force-push has taken this one away.
    pub(super) fn is_about_the_commit(&self) -> bool {
        let Self::Refused {
            status,
            retry_after: None,
        } = self
        else {
            return false;
        };
        [400, 404, 409, 422].contains(&status.as_u16())
    }
}

impl fmt::Debug for GitHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("GitHost").field("kind", &self.settings.kind)).finish_non_exhaustive()
    }
}

/// GitLab takes neither an open state twice nor `pending` after `running`. Either way it shows the
/// commit as under way, which is true.
async fn refuses_transition(mut answer: reqwest::Response) -> bool {
    const MAX_BYTES: usize = 4096;
    let mut body = Vec::new();
    while body.len() < MAX_BYTES
        && let Ok(Some(chunk)) = answer.chunk().await
    {
        body.extend(chunk);
    }
    String::from_utf8_lossy(&body).contains("Cannot transition status")
}

/// `Retry-After`, or else when GitHub's spent quota returns.
pub(super) fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    outbound::retry_after(headers, now).or_else(|| {
        let reset =
            text("x-ratelimit-reset").filter(|_| text("x-ratelimit-remaining") == Some("0"));
        let reset = Timestamp::from_second(reset?.parse().ok()?).ok()?;
        Some(outbound::time_until(reset, now))
    })
}

fn hint(status: StatusCode, asked_to_wait: bool) -> &'static str {
    match status.as_u16() {
        _ if asked_to_wait => ", and asked us to wait",
        300..=399 => "; redirects are not followed, so check `apiUrl` and `repository`",
        401 => "; check `token`",
        403 => "; check that the token may write commit statuses",
        404 => "; check `apiUrl` and `repository`, and that the token can see the commit",
        422 => "; check that the repository has the commit",
        _ => "",
    }
}
