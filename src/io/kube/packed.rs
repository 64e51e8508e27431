//! A pool, class or overlay at rest. As trees, its spec and maps take five times the room of their
//! JSON, and a hub reads them only when something happens in their cluster.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use serde::Deserialize;

use super::reduced::Reduced;
use crate::model::cluster::{ClusterError, Knowledge};
use crate::model::karpenter::{LiveObject, ObjectId};

#[derive(Debug, PartialEq, Deserialize)]
#[serde(try_from = "LiveObject")]
pub struct Packed {
    /// The object without its trees.
    shell: LiveObject,
    trees: Box<str>,
}

impl Reduced for Packed {}

impl TryFrom<LiveObject> for Packed {
    type Error = serde_json::Error;

    fn try_from(mut live: LiveObject) -> serde_json::Result<Self> {
        live.trim();
        let trees = serde_json::to_string(&(
            take(&mut live.spec),
            take(&mut live.metadata.labels),
            take(&mut live.metadata.annotations),
            take(&mut live.status.resources),
        ))?;
        Ok(Self {
            shell: live,
            trees: trees.into(),
        })
    }
}

impl Packed {
    pub fn unpack(&self) -> Result<LiveObject, ClusterError> {
        let mut live = self.shell.clone();
        let trees = serde_json::from_str(&self.trees);
        (
            live.spec,
            live.metadata.labels,
            live.metadata.annotations,
            live.status.resources,
        ) = trees.map_err(|error| ClusterError::malformed(live.id().to_string(), error))?;
        Ok(live)
    }

    pub fn id(&self) -> ObjectId {
        self.shell.id()
    }

    pub(super) fn id_and_version(&self) -> (ObjectId, String) {
        let version = &self.shell.metadata.resource_version;
        (self.shell.id(), version.clone())
    }

    pub(super) fn unpack_all(
        objects: BTreeMap<String, Arc<Self>>,
    ) -> Knowledge<BTreeMap<String, Arc<LiveObject>>> {
        let unpack = |(name, packed): (_, Arc<Self>)| Ok((name, Arc::new(packed.unpack()?)));
        objects.into_iter().map(unpack).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_comes_out_as_it_went_in() {
        let text = "#!/bin/sh\r\n\u{a0}\"\\";
        for spec in [
            json!({"userData": text, "tags": {}, "none": null, "n": [1, 0.5, 0.9999999999999999, 1.0715660391465826e-75]}),
            json!(null),
        ] {
            let object = json!({
                "apiVersion": "karpenter.k8s.aws/v1",
                "kind": "EC2NodeClass",
                "metadata": {"name": "a", "labels": {"b": ""}, "annotations": {"c": text}},
                "spec": spec,
                "status": {"resources": {"cpu": 4}, "conditions": [{"type": "Ready"}]},
            });
            let json = object.to_string();
            let packed = Packed::read(json.as_bytes()).unwrap();
            assert_eq!(packed.unpack().unwrap().spec, spec);
            assert_eq!(
                packed.unpack().unwrap(),
                *LiveObject::read(json.as_bytes()).unwrap()
            );
        }
    }
}
