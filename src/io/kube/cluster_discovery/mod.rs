//! Finds clusters, with their labels and credentials, in a management cluster's Secrets.

mod argocd;
mod argocd_config;
mod cluster_api;
mod object;
mod reader;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use self::object::{Object, SecretName};
use self::reader::Reader;
use super::access::{Access, User};
use super::auth::Reread;
use super::kubeconfig::user_paths;
use super::{Connector, Kubeconfigs};
use crate::model::cluster::{ClusterError, Knowledge};
use crate::model::karpenter::StringMap;

/// How many requests one search has in flight, where it needs one for each cluster.
const CONCURRENCY: usize = 16;

/// Whose Secrets to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Registry {
    ArgoCd,
    ClusterApi,
}

/// Whoever can write a Secret in one of these can add a cluster to the fleet.
#[derive(Clone, Debug, Default)]
pub enum Namespaces {
    /// Argo CD's usual one.
    #[default]
    Default,
    Named(BTreeSet<String>),
    All,
}

/// Where to look, and how far to trust what is there.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// Empty if nothing is discovered.
    pub registries: Vec<Registry>,
    pub namespaces: Namespaces,
    /// A label selector, on Argo CD's Secrets and on Cluster API's Clusters.
    pub selector: Option<String>,
    /// The exec commands that a Secret may name.
    pub allowed_commands: Vec<PathBuf>,
    pub allows_files: bool,
}

/// Nothing here is `Debug`: most of it is secret.
#[derive(Default)]
pub struct DiscoveredClusters {
    /// By name.
    members: BTreeMap<String, Member>,
    /// What a user may not expect of the result.
    pub notes: Vec<String>,
    reader: Option<Arc<Reader>>,
}

#[derive(Clone, PartialEq)]
pub struct Member {
    pub labels: StringMap,
    /// Its owner has asked that it be left alone for now.
    pub is_paused: bool,
    /// Its name with its namespace, if it goes by the plain one.
    pub qualified_name: Option<String>,
    /// Its plain name, if a cluster in another namespace has that too.
    pub ambiguous_name: Option<String>,
    /// A cluster whose Secret is faulty stays in the fleet, as unknown.
    access: Result<Access, String>,
    registry: Registry,
    secret: SecretName,
}

impl Connector {
    /// All of the clusters, or none: a part of a list would look like clusters that have left.
    pub async fn find_clusters(&self, contexts: &Kubeconfigs) -> Knowledge<DiscoveredClusters> {
        let new_reader = || {
            Ok::<_, ClusterError>(Reader {
                management: self.connect_to_management(contexts)?,
                own: contexts.without_roster().resolve(&self.management)?,
                search: self.search.clone(),
                timeout: self.timeout,
            })
        };
        let (reader, mut found, mut notes) = (new_reader()?, Vec::new(), Vec::new());
        for registry in &self.search.registries {
            match registry {
                Registry::ArgoCd => {
                    let listed = argocd::list(&reader).await?;
                    notes.extend(argocd::omission(&listed, &reader, &self.management));
                    found.extend(listed);
                }
                Registry::ClusterApi => {
                    let listed = cluster_api::list(&reader).await?;
                    notes.extend(cluster_api::shared_names(&listed));
                    found.extend(listed);
                }
            }
        }
        Ok(DiscoveredClusters {
            notes,
            // With an unused connection: a command goes on in another runtime than it searched in.
            reader: Some(Arc::new(new_reader()?)),
            ..DiscoveredClusters::new(found)
        })
    }
}

impl Search {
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

impl DiscoveredClusters {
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
        Self {
            members,
            ..Self::default()
        }
    }

    pub fn members(&self) -> &BTreeMap<String, Member> {
        &self.members
    }

    fn member(&self, name: &str) -> Option<&Member> {
        let is_named = |it: &&Member| it.qualified_name.as_deref() == Some(name);
        self.members
            .get(name)
            .or_else(|| self.members.values().find(is_named))
    }

    pub(super) fn access(&self, name: &str) -> Option<Result<Access, ClusterError>> {
        let Some(Member { access, secret, .. }) = self.member(name) else {
            return self.ambiguity(name).map(Err);
        };
        let unusable =
            |why| ClusterError::Configuration(format!("cannot use the Secret {secret}: {why}"));
        Some(access.clone().map_err(unusable))
    }

    fn ambiguity(&self, name: &str) -> Option<ClusterError> {
        let sharing = self
            .members
            .iter()
            .filter(|(_, it)| it.ambiguous_name.as_deref() == Some(name));
        let names = Vec::from_iter(sharing.map(|(name, _)| name.as_str())).join(" or ");
        let problem =
            format!("several namespaces have a Cluster \"{name}\": set its context to {names}");
        (!names.is_empty()).then_some(ClusterError::Configuration(problem))
    }

    pub(super) fn reread(&self, name: &str) -> Option<Reread> {
        let known = Arc::new((self.reader.clone()?, self.member(name)?.clone()));
        Some(Box::new(move || {
            let known = Arc::clone(&known);
            Box::pin(async move { known.0.rotated(&known.1).await })
        }))
    }
}

impl PartialEq for DiscoveredClusters {
    fn eq(&self, other: &Self) -> bool {
        self.members == other.members && self.notes == other.notes
    }
}

impl fmt::Debug for DiscoveredClusters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.members.keys()).finish()
    }
}
