//! How to reach one cluster and as whom, whatever the source. The keys are a kubeconfig's.
//!
//! Nothing here is `Debug`: most of it is secret.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::model::cluster::ClusterError;
use crate::model::cluster::error::root_cause;
use crate::model::karpenter::Text;

const MAX_FILE_MIB: u64 = 64;

/// Where an API server is, and how to know it.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Cluster {
    #[serde(deserialize_with = "unless_empty")]
    pub server: Option<String>,
    #[serde(deserialize_with = "unless_empty")]
    pub certificate_authority: Option<PathBuf>,
    #[serde(deserialize_with = "unless_empty")]
    pub certificate_authority_data: Option<Text>,
    #[serde(deserialize_with = "or_default")]
    pub insecure_skip_tls_verify: bool,
    #[serde(deserialize_with = "unless_empty")]
    pub tls_server_name: Option<String>,
    #[serde(deserialize_with = "unless_empty")]
    pub proxy_url: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub disable_compression: bool,
    #[serde(deserialize_with = "or_default")]
    pub extensions: Vec<Extension>,
}

/// Another program's settings for a cluster.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Extension {
    pub name: String,
    pub extension: Value,
}

/// Who we are to an API server.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct User {
    #[serde(deserialize_with = "unless_empty")]
    pub token: Option<String>,
    #[serde(rename = "tokenFile", deserialize_with = "unless_empty")]
    pub token_file: Option<PathBuf>,
    #[serde(deserialize_with = "unless_empty")]
    pub username: Option<String>,
    pub password: Option<String>,
    #[serde(deserialize_with = "unless_empty")]
    pub client_certificate: Option<PathBuf>,
    #[serde(deserialize_with = "unless_empty")]
    pub client_certificate_data: Option<String>,
    #[serde(deserialize_with = "unless_empty")]
    pub client_key: Option<PathBuf>,
    #[serde(deserialize_with = "unless_empty")]
    pub client_key_data: Option<String>,
    #[serde(rename = "as", deserialize_with = "unless_empty")]
    pub as_user: Option<String>,
    #[serde(deserialize_with = "unless_empty")]
    pub as_uid: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub as_groups: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub as_user_extra: BTreeMap<String, Vec<String>>,
    pub auth_provider: Option<Box<AuthProvider>>,
    pub exec: Option<Box<Exec>>,
}

/// What kubectl had built in before there were plugins.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct AuthProvider {
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    pub config: BTreeMap<String, Option<String>>,
}

/// A program that prints a credential.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exec {
    #[serde(deserialize_with = "unless_empty")]
    pub api_version: Option<String>,
    pub command: PathBuf,
    #[serde(deserialize_with = "or_default")]
    pub args: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub env: Vec<Variable>,
    #[serde(deserialize_with = "unless_empty")]
    pub install_hint: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub provide_cluster_info: bool,
    pub interactive_mode: Option<String>,
    /// It is not the operator's own, and must not be run.
    #[serde(skip)]
    pub is_forbidden: bool,
}

/// One entry of a plugin's environment.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Variable {
    pub name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub value: String,
}

impl Cluster {
    /// The certificates to trust, as PEM. A file is read anew each time, as it may be rotated.
    pub fn authority(&self) -> Result<Option<Vec<u8>>, ClusterError> {
        let (data, file) = (
            &self.certificate_authority_data,
            &self.certificate_authority,
        );
        data_or_file("certificate-authority", data.as_deref(), file.as_deref())
    }
}

/// A server, and who we are to it.
pub type Access = (Cluster, User);

/// Whether only the token, password or client certificate differs, if anything does.
pub fn is_rotation(old: &Access, new: &Access) -> bool {
    let rest = |user: &User| User {
        token: user.token.as_ref().map(|_| String::new()),
        password: None,
        client_certificate_data: user.client_certificate_data.as_ref().map(|_| String::new()),
        client_key_data: None,
        ..user.clone()
    };
    old.0 == new.0 && rest(&old.1) == rest(&new.1)
}

/// The bytes of a setting that is given either as base64 under `KEY-data` or as a path.
pub fn data_or_file(
    key: &str,
    data: Option<&str>,
    file: Option<&Path>,
) -> Result<Option<Vec<u8>>, ClusterError> {
    let Some(data) = data else {
        return file.map(|path| read_setting(key, path)).transpose();
    };
    let unwrapped: String = data.split_whitespace().collect();
    match BASE64_STANDARD.decode(unwrapped) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(_) => Err(ClusterError::Configuration(format!(
            "{key}-data is not base64"
        ))),
    }
}

/// The file that the setting `key` names.
pub fn read_setting(key: &str, path: &Path) -> Result<Vec<u8>, ClusterError> {
    read_file(path).map_err(|error| {
        let (path, cause) = (path.display(), root_cause(&error));
        ClusterError::Configuration(format!("cannot read {key} {path}: {cause}"))
    })
}

/// Like [`std::fs::read`], but gives up on a file that no configuration could fill.
pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let limit = MAX_FILE_MIB << 20;
    let mut bytes = Vec::new();
    let length = File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    if length as u64 > limit {
        let problem = format!("it is larger than {MAX_FILE_MIB} MiB");
        return Err(io::Error::other(problem));
    }
    Ok(bytes)
}

/// Go writes an empty list or map as `null`.
pub fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Default + Deserialize<'de>,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Go does not tell an empty string from an absent one.
pub fn unless_empty<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: From<String>,
{
    let text = Option::<String>::deserialize(deserializer)?;
    Ok(text.filter(|text| !text.is_empty()).map(T::from))
}
