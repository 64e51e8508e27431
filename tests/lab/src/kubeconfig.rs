//! Kubeconfig files for lab clusters.

use std::fs;
use std::path::Path;

use anyhow::{Context as _, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{Cluster, Identity};

/// How to reach one cluster. Start from [`Cluster::context`].
#[derive(Clone, Debug)]
pub struct Context {
    /// The kubeconfig's `cluster` block.
    pub cluster: Value,
    /// The kubeconfig's `user` block.
    pub user: Value,
}

impl Context {
    /// A server that `ca` (PEM) vouches for, with a bearer token.
    pub fn new(server: &str, ca: &str, token: &str) -> Self {
        Self {
            cluster: json!({"server": server, "certificate-authority-data": BASE64_STANDARD.encode(ca)}),
            user: json!({"token": token}),
        }
    }

    /// Calls another address, such as a proxy's.
    pub fn server(mut self, url: &str) -> Self {
        self.cluster["server"] = url.into();
        self
    }

    /// Presents this token, and nothing else.
    pub fn token(self, token: &str) -> Self {
        Self {
            user: json!({"token": token}),
            ..self
        }
    }

    /// Presents this client certificate, and nothing else.
    pub fn certificate(self, identity: &Identity) -> Self {
        let user = json!({
            "client-certificate-data": BASE64_STANDARD.encode(&identity.certificate),
            "client-key-data": BASE64_STANDARD.encode(&identity.key),
        });
        Self { user, ..self }
    }
}

/// Named contexts. The first is the current one.
#[derive(Clone, Debug, Default)]
pub struct Kubeconfig(Vec<(String, Context)>);

impl Kubeconfig {
    /// One context for each cluster, as the product's user.
    pub fn new(clusters: &[(&str, &Cluster)]) -> Self {
        Self(
            clusters
                .iter()
                .map(|&(name, cluster)| (name.to_owned(), cluster.context()))
                .collect(),
        )
    }

    /// Adds a context, in place of any of the same name.
    pub fn with(mut self, name: &str, context: Context) -> Self {
        self.0.retain(|(other, _)| other != name);
        self.0.push((name.to_owned(), context));
        self
    }

    /// Writes the file.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let section = |entry: fn(&str, &Context) -> Value| -> Vec<Value> {
            self.0
                .iter()
                .map(|(name, context)| entry(name, context))
                .collect()
        };
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": self.0.first().map_or("", |(name, _)| name),
            "clusters": section(|name, context| json!({"name": name, "cluster": context.cluster})),
            "users": section(|name, context| json!({"name": name, "user": context.user})),
            "contexts": section(|name, _| json!({"name": name, "context": {"cluster": name, "user": name}})),
        });
        let path = path.as_ref();
        fs::write(path, serde_saphyr::to_string(&config)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
