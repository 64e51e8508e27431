//! Asks a server which of Karpenter's kinds it serves, and where.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use http::header::{ACCEPT, ETAG, IF_NONE_MATCH};
use http::{HeaderValue, StatusCode};
use serde::Deserialize;

use super::Connection;
use super::access::or_default;
use super::connection::read_body;
use crate::model::cluster::{ApiKind, ClusterError};
use crate::model::karpenter::GroupKind;
use crate::model::karpenter::Provider;

/// Each costs two watches. A cluster with every provider's CRDs has about ten.
const MAX_KINDS: usize = 24;
const ACTION: &str = "discover the server's APIs";
/// Everything in one answer, where the server can. Otherwise it lists only its groups.
const AGGREGATED_OR_LEGACY: &str = "\
    application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,\
    application/json";
const LEGACY_REQUESTS_AT_ONCE: usize = 16;

/// The kinds that a cluster with Karpenter serves, each at its preferred version.
#[derive(Clone, Debug)]
pub struct Served {
    /// Pools, classes and overlays.
    pub kinds: Vec<ApiKind>,
    pub claims: Result<ApiKind, ClusterError>,
    /// Lets the next discovery be answered with "not modified".
    etag: Option<HeaderValue>,
}

impl Served {
    pub fn same_kinds(&self, other: &Self) -> bool {
        self.kinds == other.kinds && self.claims == other.claims
    }
}

#[derive(Deserialize)]
#[serde(tag = "kind")]
enum Document {
    #[serde(rename = "APIGroupDiscoveryList")]
    Aggregated {
        #[serde(default, deserialize_with = "or_default")]
        items: Vec<Group>,
    },
    #[serde(rename = "APIGroupList")]
    Legacy {
        #[serde(default, deserialize_with = "or_default")]
        groups: Vec<LegacyGroup>,
    },
}

#[derive(Deserialize)]
struct Group {
    metadata: super::reduced::Identifiers,
    /// The preferred one first.
    #[serde(default, deserialize_with = "or_default")]
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    freshness: String,
    #[serde(deserialize_with = "or_default")]
    resources: Vec<Resource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    resource: String,
    scope: String,
    #[serde(deserialize_with = "or_default")]
    response_kind: ResponseKind,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LegacyGroup {
    name: String,
    versions: Vec<Version>,
    preferred_version: Version,
}

#[derive(Deserialize)]
struct LegacyResources {
    #[serde(deserialize_with = "or_default")]
    resources: Vec<LegacyResource>,
}

#[derive(Deserialize)]
struct LegacyResource {
    name: String,
    kind: String,
    namespaced: bool,
}

/// What one version of a group offers: kinds and plurals. Only cluster-scoped ones count, since
/// an object's identity has no namespace.
struct Offer {
    group: String,
    version: String,
    resources: Result<Vec<(String, String)>, ClusterError>,
}

impl Connection {
    pub(super) async fn discover(&self, last: Option<&Served>) -> Result<Served, ClusterError> {
        let mut request = http::Request::get("/apis").header(ACCEPT, AGGREGATED_OR_LEGACY);
        if let Some(etag) = last.and_then(|last| last.etag.as_ref()) {
            request = request.header(IF_NONE_MATCH, etag);
        }
        let response = self.call(ACTION, request, Vec::new()).await?;
        if let (StatusCode::NOT_MODIFIED, Some(last)) = (response.status(), last) {
            return Ok(last.clone());
        }
        let etag = response.headers().get(ETAG).cloned();
        match serde_json::from_slice(&read_body(response).await?).map_err(malformed)? {
            Document::Aggregated { items } => choose(aggregated_offers(items), etag),
            Document::Legacy { groups } => choose(self.legacy_offers(groups).await, None),
        }
    }

    async fn legacy_offers(&self, groups: Vec<LegacyGroup>) -> Vec<Offer> {
        let mut requests = Vec::new();
        for mut group in groups {
            let is_built_in = !group.name.contains('.') || group.name.ends_with(".k8s.io");
            if !is_built_in {
                let preferred = &group.preferred_version.version;
                group.versions.sort_by_key(|one| one.version != *preferred);
                for Version { version, .. } in group.versions {
                    requests.push(self.legacy_offer(group.name.clone(), version));
                }
            }
        }
        let offers = stream::iter(requests).buffered(LEGACY_REQUESTS_AT_ONCE);
        offers.collect().await
    }

    async fn legacy_offer(&self, group: String, version: String) -> Offer {
        let action = format!("discover {group}/{version}");
        let body = self.get(&action, &format!("/apis/{group}/{version}")).await;
        let resources = body.and_then(|body| {
            let LegacyResources { resources } = serde_json::from_slice(&body).map_err(malformed)?;
            let resources = resources.into_iter();
            let whole = resources.filter(|one| !one.namespaced && !one.name.contains('/'));
            Ok(whole.map(|one| (one.kind, one.name)).collect())
        });
        Offer {
            group,
            version,
            resources,
        }
    }
}

fn aggregated_offers(groups: Vec<Group>) -> Vec<Offer> {
    let mut offers = Vec::new();
    for Group { metadata, versions } in groups {
        for version in versions {
            let resources = if version.freshness == "Stale" {
                let what = format!("the API {}/{}", metadata.name, version.version);
                Err(ClusterError::malformed(
                    what,
                    "its discovery is out of date",
                ))
            } else {
                let resources = version.resources.into_iter();
                let whole = resources.filter(|one| one.scope == "Cluster");
                Ok(whole
                    .map(|one| (one.response_kind.kind, one.resource))
                    .collect())
            };
            offers.push(Offer {
                group: metadata.name.clone(),
                version: version.version,
                resources,
            });
        }
    }
    offers
}

/// The first version to offer a kind wins. A group's preferred version need not have them all.
fn choose(offers: Vec<Offer>, etag: Option<HeaderValue>) -> Result<Served, ClusterError> {
    let mut found = BTreeMap::new();
    for offer in offers {
        let resources = match offer.resources {
            Ok(resources) => resources,
            // Passing over these would report their kinds as absent, when they are unknown.
            Err(error) if is_karpenters(&offer.group) => return Err(error),
            Err(_) => continue,
        };
        for (kind, plural) in resources {
            let kind = GroupKind::new(&offer.group, kind);
            found.entry(kind.clone()).or_insert_with(|| ApiKind {
                kind,
                version: offer.version.clone(),
                plural,
            });
        }
    }
    if !found.contains_key(&GroupKind::pool()) {
        return Err(ClusterError::KarpenterMissing);
    }
    let claims = found.remove(&GroupKind::claim());
    found.retain(|kind, _| kind.role().is_some());
    if found.len() > MAX_KINDS {
        let cause = format!("it has more than {MAX_KINDS} kinds of pool, class and overlay");
        return Err(ClusterError::malformed("the list of APIs", cause));
    }
    Ok(Served {
        kinds: found.into_values().collect(),
        claims: claims.ok_or_else(|| ClusterError::NotServed("nodeclaims.karpenter.sh".into())),
        etag,
    })
}

fn is_karpenters(group: &str) -> bool {
    group.contains("karpenter") || Provider::of_group(group).is_managed
}

fn malformed(error: serde_json::Error) -> ClusterError {
    let cause = format!("it is not what a Kubernetes API server sends ({error})");
    ClusterError::malformed("the list of APIs", cause)
}

#[cfg(test)]
mod tests;
