//! The JSON under `config` in an Argo CD cluster Secret, read as Go reads it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::io::kube::access::{Exec, or_default, unless_empty};

/// Every key of the types below, as it is usually spelt.
const KEYS: &str = "apiVersion args awsAuthConfig bearerToken caData certData clusterName command \
    config disableCompression env execProviderConfig insecure installHint keyData password \
    profile provideClusterInfo proxyUrl roleARN serverName tlsClientConfig username";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    #[serde(deserialize_with = "unless_empty")]
    pub bearer_token: Option<String>,
    #[serde(deserialize_with = "unless_empty")]
    pub username: Option<String>,
    pub password: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub tls_client_config: Tls,
    pub aws_auth_config: Option<Aws>,
    pub exec_provider_config: Option<Provider>,
    #[serde(deserialize_with = "unless_empty")]
    pub proxy_url: Option<String>,
    pub disable_compression: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tls {
    pub insecure: bool,
    #[serde(deserialize_with = "unless_empty")]
    pub server_name: Option<String>,
    #[serde(deserialize_with = "unless_empty")]
    pub ca_data: Option<String>,
    #[serde(deserialize_with = "unless_empty")]
    pub cert_data: Option<String>,
    #[serde(deserialize_with = "unless_empty")]
    pub key_data: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Aws {
    pub cluster_name: String,
    #[serde(rename = "roleARN")]
    pub role: String,
    pub profile: String,
}

#[derive(Deserialize)]
pub struct Provider {
    /// A map here, and a list in a kubeconfig.
    #[serde(default, deserialize_with = "or_default")]
    pub env: BTreeMap<String, String>,
    pub config: Option<Value>,
    #[serde(flatten)]
    pub exec: Exec,
}

impl Config {
    /// The parser's messages quote the text, which may be a credential. So only the place is told.
    pub fn parse(text: &str) -> Result<Self, String> {
        let parsed = serde_json::from_str(text);
        let parsed = parsed
            .map_err(|it| format!("its `config` is not JSON at {}:{}", it.line(), it.column()))?;
        serde_path_to_error::deserialize(normalize(parsed)?)
            .map_err(|it| format!("its `config` is not valid at `{}`", it.path()))
    }
}

/// Go matches a key in any case, takes a null for an absent field, and ignores unknown keys.
fn normalize(value: Value) -> Result<Value, String> {
    let Value::Object(fields) = value else {
        return Ok(value);
    };
    let mut normal = Map::new();
    for (key, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
        let Some(key) = KEYS.split(' ').find(|it| it.eq_ignore_ascii_case(&key)) else {
            continue;
        };
        let value = match key {
            // The keys inside these are the plugin's own.
            "env" | "config" => value,
            _ => normalize(value)?,
        };
        if normal.insert(key.into(), value).is_some() {
            return Err(format!("its `config` spells `{key}` in two ways"));
        }
    }
    Ok(normal.into())
}
