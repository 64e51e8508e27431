//! Asks the management cluster which clusters there are. The commands and the hub share this.

use crate::io::kube::{Connector, DiscoveredClusters, Kubeconfigs};
use crate::repo::fleet::{Discovered, Found};

#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot discover clusters in `{context}`: {cause}")]
pub struct DiscoveryError {
    context: String,
    cause: String,
}

pub async fn search(
    connector: &Connector,
    contexts: &Kubeconfigs,
) -> Result<DiscoveredClusters, DiscoveryError> {
    (connector.find_clusters(contexts).await).map_err(|unknown| DiscoveryError {
        context: connector.management.clone(),
        cause: unknown.cause,
    })
}

/// All but the credentials.
pub fn inventory(roster: &DiscoveredClusters) -> Discovered {
    let members = roster.members().iter();
    let found = members.map(|(name, it)| {
        (
            name.clone(),
            Found {
                labels: it.labels.clone(),
                paused: it.is_paused,
                qualified_name: it.qualified_name.clone(),
                shares_name: it.ambiguous_name.is_some(),
            },
        )
    });
    Discovered(found.collect())
}
