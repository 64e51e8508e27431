//! What we prove to a Git server, and what an SSH server must prove to us.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use git2::cert::Cert;
use git2::{CertificateCheckStatus, Cred, CredentialType, ProxyOptions};
use http::HeaderValue;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::error::GitError;
use super::origin::Remote;
use super::{GitHubApp, known_hosts};
use crate::io::outbound::{is_loopback, require_tls};
use crate::io::text_file;

/// GitHub's apps need this name. Most other tokens take any, but not GitLab's deploy tokens.
const TOKEN_USER: &str = "x-access-token";
const SSH_USER: &str = "git";

/// The credentials for a remote repository. Files are read again at each fetch, so they can rotate.
#[derive(Clone, Debug, Default)]
pub struct GitOptions {
    /// The user name that goes with the token, or for an SSH URL that names none.
    pub username: Option<String>,
    pub token: Option<SecretString>,
    /// Wins over `token`.
    pub token_file: Option<PathBuf>,
    /// Sends the token as `Authorization: Bearer`, in place of a user name and password.
    pub bearer: bool,
    /// A private key. Without one, the agent at `SSH_AUTH_SOCK` is asked.
    pub ssh_key: Option<PathBuf>,
    pub ssh_passphrase: Option<SecretString>,
    /// Used instead of `~/.ssh/known_hosts`.
    pub known_hosts: Option<PathBuf>,
    /// Wins over any token.
    pub app: Option<GitHubApp>,
    /// Trusted besides the system's authorities, once [`prepare_git`](super::prepare_git) has been told.
    pub ca_file: Option<PathBuf>,
    /// A URL, which may hold a password.
    pub proxy: Option<SecretString>,
    /// If there are any, a commit must be signed by a key in one of them.
    pub trusted_keys: Vec<PathBuf>,
}

impl GitOptions {
    /// Refuses to pair a token with a URL that would expose it.
    pub(super) fn check(&self, remote: &Remote) -> Result<(), GitError> {
        let Remote::Http {
            url,
            user,
            password,
        } = remote
        else {
            if self.app.is_some() || self.proxy.is_some() || self.bearer {
                let why = "a GitHub App, --git-proxy and --git-bearer-auth need an https:// URL";
                return Err(GitError::BadUrl(why.into()));
            }
            return Ok(());
        };
        if let Some(file) = &self.ca_file
            && !read_secret("CA file", file)?
                .expose_secret()
                .contains("BEGIN CERTIFICATE")
        {
            let (what, cause) = ("CA file", "it has no certificate in PEM".into());
            return Err(GitError::CredentialFile {
                what,
                file: file.clone(),
                cause,
            });
        }
        let embedded = user.is_some() || password.is_some() || self.app.is_some();
        if embedded || self.token.is_some() || self.token_file.is_some() {
            require_tls(url)?;
        }
        Ok(())
    }

    /// `--git-proxy`, but not for plain HTTP to loopback: that may carry a token, for the proxy to read.
    pub(super) fn explicit_proxy(&self, url: &Url) -> Option<&str> {
        let is_local = url.scheme() == "http" && is_loopback(url);
        (self.proxy.as_ref().filter(|_| !is_local)).map(ExposeSecret::expose_secret)
    }

    /// Without one of its own, libgit2 goes by `https_proxy` and `no_proxy`.
    pub(super) fn proxy_for(&self, remote: &Remote) -> ProxyOptions<'static> {
        let mut options = ProxyOptions::new();
        if let Remote::Http { url, .. } = remote {
            if let Some(proxy) = self.explicit_proxy(url) {
                options.url(proxy);
            } else if !is_loopback(url) {
                options.auto();
            }
        }
        options
    }

    fn token(&self, repository: &Url) -> Result<Option<SecretString>, GitError> {
        if let Some(app) = &self.app {
            return app.token(repository, self).map(Some);
        }
        match &self.token_file {
            Some(file) => read_secret("token file", file).map(Some),
            None => Ok(self.token.as_ref().map(|t| t.expose_secret().trim().into())),
        }
    }
}

pub(super) fn read_secret(what: &'static str, file: &Path) -> Result<SecretString, GitError> {
    let cause = match text_file::read(file) {
        Ok(text) if text.trim().is_empty() => "it is empty".into(),
        Ok(text) => return Ok(text.trim().into()),
        Err(error) => error.to_string(),
    };
    let file = file.into();
    Err(GitError::CredentialFile { what, file, cause })
}

/// Answers libgit2's questions during one fetch.
pub(super) struct Credentials<'a> {
    remote: &'a Remote,
    options: &'a GitOptions,
    /// The token or the private key.
    secret: Option<SecretString>,
    /// libgit2 asks again for as long as the server refuses, which can lock an account.
    offered: Cell<bool>,
}

impl<'a> Credentials<'a> {
    pub fn load(remote: &'a Remote, options: &'a GitOptions) -> Result<Self, GitError> {
        let secret = match (remote, &options.ssh_key) {
            (Remote::Http { url, password, .. }, _) => options.token(url)?.or(password.clone()),
            (Remote::Ssh { .. }, Some(file)) => Some(read_secret("SSH key", file)?),
            (Remote::Ssh { .. }, None) => None,
        };
        // libgit2 would quote a malformed header in its error.
        let fits = |token: &SecretString| HeaderValue::from_str(token.expose_secret()).is_ok();
        if options.bearer && !secret.as_ref().is_some_and(fits) {
            return Err(GitError::BearerToken);
        }
        Ok(Self {
            remote,
            options,
            secret,
            offered: Cell::new(false),
        })
    }

    /// The header that goes with every request, for a bearer token.
    pub fn header(&self) -> Option<SecretString> {
        let token = self.secret.as_ref().filter(|_| self.options.bearer)?;
        Some(format!("Authorization: Bearer {}", token.expose_secret()).into())
    }

    /// The credential for `asker`, which after a redirect is not the URL that we were given.
    pub fn offer(
        &self,
        asker: &str,
        url_user: Option<&str>,
        allowed: CredentialType,
    ) -> Result<Cred, GitError> {
        match self.remote {
            Remote::Http { url, user, .. } => {
                if !Url::parse(asker).is_ok_and(|asker| asker.origin() == url.origin()) {
                    return Err(GitError::Redirected);
                }
                self.token(user.as_ref().map(ExposeSecret::expose_secret), allowed)
            }
            Remote::Ssh { .. } => self.key(url_user, allowed),
        }
    }

    fn token(&self, url_user: Option<&str>, allowed: CredentialType) -> Result<Cred, GitError> {
        if !allowed.contains(CredentialType::USER_PASS_PLAINTEXT) {
            return Err(GitError::AuthMethod("a user name and token"));
        }
        // A bearer token came with the request that was refused.
        if self.offered.replace(true) || self.options.bearer {
            self.options.app.iter().for_each(GitHubApp::forget);
            return Err(match self.options.bearer || self.options.app.is_some() {
                true => GitError::Refused("the token".into()),
                false => GitError::TokenRefused,
            });
        }
        let user = self.options.username.as_deref().or(url_user);
        let (user, token) = match (&self.secret, url_user) {
            (Some(token), _) => (user.unwrap_or(TOKEN_USER), token.expose_secret()),
            // As in https://TOKEN@host/path.
            (None, Some(token)) => (token, ""),
            (None, None) => return Err(GitError::TokenNeeded),
        };
        Ok(Cred::userpass_plaintext(user, token)?)
    }

    fn key(&self, url_user: Option<&str>, allowed: CredentialType) -> Result<Cred, GitError> {
        let user = url_user.or(self.options.username.as_deref());
        let user = user.unwrap_or(SSH_USER);
        if allowed.contains(CredentialType::USERNAME) {
            return Ok(Cred::username(user)?);
        }
        if !allowed.contains(CredentialType::SSH_KEY) {
            return Err(GitError::AuthMethod("SSH keys"));
        }
        if self.offered.replace(true) {
            return Err(self.key_refused(user));
        }
        let passphrase = self.options.ssh_passphrase.as_ref();
        let passphrase = passphrase.map(ExposeSecret::expose_secret);
        Ok(match &self.secret {
            Some(key) => Cred::ssh_key_from_memory(user, None, key.expose_secret(), passphrase)?,
            None if agent_is_running() => Cred::ssh_key_from_agent(user)?,
            None => return Err(GitError::KeyNeeded),
        })
    }

    fn key_refused(&self, user: &str) -> GitError {
        GitError::Refused(match &self.options.ssh_key {
            Some(file) => format!("the SSH key {} for user `{user}`", file.display()),
            None => format!("every key in the SSH agent for user `{user}`"),
        })
    }

    /// Explains libssh2's failure to load the key, which it words alike for both causes.
    pub fn unusable_key(&self, error: git2::Error) -> GitError {
        match self.options.ssh_key.clone() {
            Some(file) => GitError::CredentialFile {
                what: "SSH key",
                file,
                cause: "it is not a private key, or its passphrase is wrong or missing".into(),
            },
            None => error.into(),
        }
    }

    /// Checks an SSH host key. A TLS certificate is left to OpenSSL.
    pub fn check_host(
        &self,
        cert: &Cert<'_>,
        host: &str,
        port: u16,
    ) -> Result<CertificateCheckStatus, GitError> {
        let key = cert.as_hostkey().and_then(|cert| cert.hostkey());
        let file = self.options.known_hosts.as_deref();
        known_hosts::verify(file, host, port, key.unwrap_or_default())?;
        Ok(CertificateCheckStatus::CertificateOk)
    }
}

fn agent_is_running() -> bool {
    std::env::var_os("SSH_AUTH_SOCK").is_some_and(|socket| Path::new(&socket).exists())
}
