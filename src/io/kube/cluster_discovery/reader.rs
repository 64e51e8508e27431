//! Reads Secrets and Clusters from the management cluster.

use std::sync::Arc;
use std::time::Duration;

use super::{Member, Namespaces, Object, Registry, Search, SecretName, argocd, cluster_api};
use crate::io::kube::Connection;
use crate::io::kube::access::{Access, User, is_rotation};
use crate::io::kube::collection::{Collection, escape};
use crate::model::cluster::{Knowledge, Unknown};

pub struct Reader {
    pub management: Connection,
    /// How we reach the management cluster.
    pub own: Access,
    pub search: Search,
    pub timeout: Duration,
}

impl Reader {
    /// From each namespace of the search.
    pub async fn list(
        &self,
        root: &str,
        plural: &str,
        labels: &[&str],
    ) -> Knowledge<Vec<Arc<Object>>> {
        let roots = match &self.search.namespaces {
            Namespaces::Default => vec![within(root, argocd::NAMESPACE)],
            Namespaces::Named(names) => names.iter().map(|name| within(root, name)).collect(),
            Namespaces::All => vec![root.into()],
        };
        let mut objects = Vec::new();
        for root in roots {
            let all = Collection::built_in(&root, plural).with_labels(&labels.join(","));
            objects.extend(self.management.read_all(all).await?.into_values());
        }
        Ok(objects)
    }

    /// By a list, so that discovery needs no second verb.
    pub async fn secret(
        &self,
        registry: Registry,
        secret: &SecretName,
    ) -> Knowledge<Option<Arc<Object>>> {
        let one = Collection::built_in(&within("/api/v1", &secret.namespace), "secrets")
            .with_fields(&format!("metadata.name={}", secret.name))
            .with_labels(match registry {
                Registry::ArgoCd => argocd::SELECTOR,
                Registry::ClusterApi => cluster_api::SELECTOR,
            });
        Ok(self.management.read_all(one).await?.into_values().next())
    }

    /// The member's credential as it is now, unless more than that has changed.
    pub async fn rotated(&self, member: &Member) -> Option<User> {
        let secret = self.secret(member.registry, &member.secret).await;
        let warn = |error: &Unknown| {
            tracing::warn!("cannot read the Secret {} again: {error}", member.secret)
        };
        let secret = secret.inspect_err(warn).ok()??;
        let new = match member.registry {
            Registry::ArgoCd => argocd::access(&secret, &self.search, &self.own),
            Registry::ClusterApi => cluster_api::access(&secret, &self.search),
        };
        let (old, new) = (member.access.as_ref().ok()?, new.ok()?);
        is_rotation(old, &new).then_some(new.1)
    }
}

fn within(root: &str, namespace: &str) -> String {
    format!("{root}/namespaces/{}", escape(namespace))
}
