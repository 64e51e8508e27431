//! Reads and writes the Lease by which a hub's replicas choose the one that writes.

use std::fmt;
use std::str::FromStr;

use http::StatusCode;
use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Connection;
use super::collection::{Collection, escape};
use crate::model::cluster::ClusterError;
use crate::model::karpenter::StringMap;

const ADDRESS: &str = "fleetwright.dev/address";

#[derive(Clone, Debug)]
pub struct LeaseName {
    namespace: String,
    name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LeaseRecord {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    /// Empty for a Lease that does not exist.
    resource_version: String,
    labels: StringMap,
    annotations: StringMap,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    holder_identity: String,
    lease_duration_seconds: u64,
    lease_transitions: u64,
    renew_time: Option<String>,
}

impl LeaseRecord {
    /// Empty for nobody.
    pub fn holder(&self) -> &str {
        &self.spec.holder_identity
    }

    /// Where its holder serves.
    pub fn address(&self) -> Option<&str> {
        self.metadata.annotations.get(ADDRESS).map(String::as_str)
    }

    pub fn seconds(&self) -> u64 {
        self.spec.lease_duration_seconds
    }

    /// The record that is to follow this one.
    pub fn held_by(mut self, holder: &str, address: Option<&str>, seconds: u64) -> Self {
        self.spec.lease_transitions += u64::from(!holder.is_empty() && self.holder() != holder);
        self.spec.holder_identity = holder.into();
        self.spec.lease_duration_seconds = seconds;
        self.spec.renew_time = Some(format!("{:.6}", Timestamp::now()));
        self.metadata.annotations.remove(ADDRESS);
        self.metadata
            .annotations
            .extend(address.map(|it| (ADDRESS.into(), it.into())));
        self
    }
}

impl Connection {
    pub async fn lease(&self, name: &LeaseName) -> Result<LeaseRecord, ClusterError> {
        match self
            .get(
                &format!("get the Lease {name}"),
                &name.leases().object_url(&name.name),
            )
            .await
        {
            Ok(body) => serde_json::from_slice(&body)
                .map_err(|error| ClusterError::malformed("the Lease", error)),
            Err(error) if error.code() == Some(StatusCode::NOT_FOUND) => Ok(LeaseRecord::default()),
            Err(error) => Err(error),
        }
    }

    /// Says whether it was stored. It is not if the Lease has changed since it was read.
    pub async fn put_lease(
        &self,
        name: &LeaseName,
        record: &LeaseRecord,
    ) -> Result<bool, ClusterError> {
        let mut object = json!(record);
        json_patch::merge(
            &mut object,
            &json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name.name}}),
        );
        let (verb, head) = match record.metadata.resource_version.is_empty() {
            true => ("create", http::Request::post(name.leases().url(""))),
            false => (
                "update",
                http::Request::put(name.leases().object_url(&name.name)),
            ),
        };
        let head = head.header(CONTENT_TYPE, "application/json");
        match self
            .call(
                &format!("{verb} the Lease {name}"),
                head,
                object.to_string().into(),
            )
            .await
        {
            Ok(_) => Ok(true),
            Err(error) if error.code() == Some(StatusCode::CONFLICT) => Ok(false),
            Err(error) => Err(error),
        }
    }
}

impl LeaseName {
    fn leases(&self) -> Collection {
        Collection::built_in(
            &format!(
                "/apis/coordination.k8s.io/v1/namespaces/{}",
                escape(&self.namespace)
            ),
            "leases",
        )
    }
}

impl FromStr for LeaseName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text
            .split_once('/')
            .filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
        let (namespace, name) = parts.ok_or("expected NAMESPACE/NAME")?;
        Ok(Self {
            namespace: namespace.into(),
            name: name.into(),
        })
    }
}

impl fmt::Display for LeaseName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
