//! How to reach the repository, and which commits to believe.

use std::path::PathBuf;

use clap::Args;
use clap::builder::FalseyValueParser;
use url::Url;

use super::values::secret_variable;
use crate::io::git::{GitHubApp, GitOptions};
use crate::io::outbound::parse_url;

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Git")]
pub struct GitArgs {
    /// The user name that goes with the HTTPS token
    #[arg(
        long,
        global = true,
        env = "FLEETWRIGHT_GIT_USERNAME",
        value_name = "NAME"
    )]
    pub git_username: Option<String>,
    /// A file with the HTTPS token; or put the token in FLEETWRIGHT_GIT_TOKEN
    #[arg(
        long,
        global = true,
        env = "FLEETWRIGHT_GIT_TOKEN_FILE",
        value_name = "FILE"
    )]
    pub git_token_file: Option<PathBuf>,
    /// Send the token as `Authorization: Bearer`, as Bitbucket Data Center's project and repository tokens need
    #[arg(
        long,
        global = true,
        env = "FLEETWRIGHT_GIT_BEARER_AUTH",
        value_parser = FalseyValueParser::new()
    )]
    pub git_bearer_auth: bool,
    /// An SSH private key, with any passphrase in FLEETWRIGHT_SSH_PASSPHRASE [default: the agent]
    #[arg(long, global = true, env = "FLEETWRIGHT_SSH_KEY", value_name = "FILE")]
    pub ssh_key: Option<PathBuf>,
    /// The host keys to trust [default: ~/.ssh/known_hosts]
    #[arg(
        long,
        global = true,
        env = "FLEETWRIGHT_SSH_KNOWN_HOSTS",
        value_name = "FILE"
    )]
    pub ssh_known_hosts: Option<PathBuf>,
    /// Fetch as this GitHub App
    #[arg(
        long,
        global = true,
        env = "FLEETWRIGHT_GITHUB_APP_ID",
        value_name = "ID",
        requires = "github_app_key"
    )]
    pub github_app_id: Option<String>,
    /// Its private key
    #[arg(
        long,
        global = true,
        env = "FLEETWRIGHT_GITHUB_APP_KEY",
        value_name = "FILE",
        requires = "github_app_id"
    )]
    pub github_app_key: Option<PathBuf>,
    /// GitHub's API [default: the usual place for the host of --repo]
    #[arg(long, global = true, env = "FLEETWRIGHT_GITHUB_API_URL", value_name = "URL", value_parser = parse_url)]
    pub github_api_url: Option<Url>,
    /// A private authority to trust for HTTPS, in PEM
    #[arg(
        long,
        global = true,
        env = "FLEETWRIGHT_GIT_CA_FILE",
        value_name = "FILE"
    )]
    pub git_ca_file: Option<PathBuf>,
    /// An HTTP proxy for HTTPS [default: $HTTPS_PROXY]
    #[arg(
        long,
        global = true,
        env = "FLEETWRIGHT_GIT_PROXY",
        value_name = "URL",
        hide_env_values = true
    )]
    pub git_proxy: Option<String>,
    /// Use only commits signed by the SSH or OpenPGP public keys in this file; can be repeated
    #[arg(
        long,
        global = true,
        env = "FLEETWRIGHT_TRUSTED_KEYS",
        value_name = "FILE"
    )]
    pub trusted_keys: Vec<PathBuf>,
}

impl GitArgs {
    pub fn options(&self) -> GitOptions {
        let app = self.github_app_id.clone().zip(self.github_app_key.clone());
        GitOptions {
            username: self.git_username.clone(),
            token: secret_variable("FLEETWRIGHT_GIT_TOKEN"),
            token_file: self.git_token_file.clone(),
            bearer: self.git_bearer_auth,
            ssh_key: self.ssh_key.clone(),
            ssh_passphrase: secret_variable("FLEETWRIGHT_SSH_PASSPHRASE"),
            known_hosts: self.ssh_known_hosts.clone(),
            app: app.map(|(id, key)| GitHubApp::new(id, key, self.github_api_url.clone())),
            ca_file: self.git_ca_file.clone(),
            proxy: self
                .git_proxy
                .clone()
                .filter(|url| !url.is_empty())
                .map(Into::into),
            trusted_keys: self.trusted_keys.clone(),
        }
    }
}
