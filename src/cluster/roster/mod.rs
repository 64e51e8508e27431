//! Finds clusters, with their labels and credentials, in a management cluster's Secrets.

mod argocd;
mod cluster_api;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use super::access::{Cluster, User};
use super::collection::Collection;
use super::kept::Kept;
use super::kubeconfig::user_paths;
use super::{ClusterError, Connection, Connector, Knowledge, Kubeconfigs};
use crate::karpenter::StringMap;

/// Whose Secrets to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Registry {
    ArgoCd,
    ClusterApi,
}

/// Where to look, and how far to trust what is there.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// Empty if nothing is discovered.
    pub registries: Vec<Registry>,
    /// `None` for all.
    pub namespace: Option<String>,
    /// A label selector, on Argo CD's Secrets and on Cluster API's Clusters.
    pub selector: Option<String>,
    /// The exec commands that a Secret may name.
    pub allowed_commands: Vec<PathBuf>,
    pub allows_files: bool,
}

/// By name. Nothing here is `Debug`: most of it is secret.
#[derive(Clone, Default, PartialEq)]
pub struct Roster(BTreeMap<String, Member>);

#[derive(Clone, PartialEq)]
pub struct Member {
    pub labels: StringMap,
    /// Its owner has asked that it be left alone for now.
    pub is_paused: bool,
    /// A cluster whose Secret is faulty stays in the fleet, as unknown.
    access: Result<Access, String>,
    /// As `namespace/name`.
    secret: String,
}

type Access = (Cluster, User);

/// A Secret, or a Cluster.
#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct Object {
    metadata: Metadata,
    data: StringMap,
    spec: Spec,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct Metadata {
    namespace: String,
    name: String,
    labels: StringMap,
    annotations: StringMap,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct Spec {
    paused: bool,
}

impl Kept for Object {}

impl Object {
    fn id(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }

    fn text(&self, key: &str) -> Option<String> {
        let text = String::from_utf8(BASE64_STANDARD.decode(self.data.get(key)?).ok()?).ok()?;
        Some(text).filter(|text| !text.trim().is_empty())
    }
}

impl Connector {
    /// All of the clusters, or none: a part of a list would look like clusters that have left.
    pub async fn find_clusters(&self, contexts: &Kubeconfigs) -> Knowledge<Roster> {
        let (search, management) = (&self.search, self.connect_to_management(contexts)?);
        let (own, mut found) = (contexts.resolve(&self.management)?, Vec::new());
        for registry in &search.registries {
            found.extend(match registry {
                Registry::ArgoCd => argocd::list(&management, search, &own).await?,
                Registry::ClusterApi => cluster_api::list(&management, search).await?,
            });
        }
        Ok(Roster::new(found))
    }
}

impl Search {
    async fn read(
        &self,
        management: &Connection,
        root: &str,
        plural: &str,
        labels: &[&str],
    ) -> Knowledge<Vec<Arc<Object>>> {
        let root = match &self.namespace {
            Some(namespace) => {
                format!("{root}/namespaces/{}", super::collection::escape(namespace))
            }
            None => root.into(),
        };
        let all = Collection::built_in(&root, plural).with_labels(&labels.join(","));
        Ok(management.read_all(all).await?.into_values().collect())
    }

    /// Whoever can write a Secret must not be able to run a program here, or to have our own
    /// files sent to a server of theirs.
    fn confine(&self, (cluster, mut user): Access) -> Result<Access, String> {
        let mut exec = user.exec.take();
        if !self.allows_files
            && (cluster.certificate_authority.is_some() || user_paths(&mut user).next().is_some())
        {
            return Err("it names a file, which is not read without --discover-allow-files".into());
        }
        if let Some(exec) = &mut exec {
            let loads_code = |name: &str| name == "PATH" || name.starts_with("LD_");
            exec.is_forbidden = !self.allowed_commands.contains(&exec.command);
            if exec.env.iter().any(|variable| loads_code(&variable.name)) {
                return Err(
                    "its command sets PATH or an LD_ variable, which is never allowed".into(),
                );
            }
        }
        Ok((cluster, User { exec, ..user }))
    }
}

impl Roster {
    fn new(found: Vec<(String, Member)>) -> Self {
        let mut members = BTreeMap::<_, Member>::new();
        for (name, member) in found {
            match members.get_mut(&name) {
                Some(first) => {
                    first.access = Err(format!("the Secret {} gives the same name", member.secret))
                }
                None => drop(members.insert(name, member)),
            }
        }
        Self(members)
    }

    pub fn members(&self) -> &BTreeMap<String, Member> {
        &self.0
    }

    pub(super) fn access(&self, name: &str) -> Option<Result<Access, ClusterError>> {
        let Member { access, secret, .. } = self.0.get(name)?;
        let unusable =
            |why| ClusterError::Configuration(format!("cannot use the Secret {secret}: {why}"));
        Some(access.clone().map_err(unusable))
    }
}

impl std::fmt::Debug for Roster {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
