//! A pool, class or overlay at rest. As trees, its spec and maps take five times the room of their
//! JSON, and a hub reads them only when something happens in their cluster. Most of that JSON is the
//! same in every cluster, so it is compressed against the first object of its kind.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::{Arc, LazyLock};

use lz4_flex::block::{compress_with_dict, decompress_with_dict};
use serde::Deserialize;

use super::reduced::Reduced;
use crate::model::cluster::{ClusterError, Knowledge};
use crate::model::karpenter::{LiveObject, ObjectId};
use crate::model::memo::Memo;

/// By kind.
static DICTIONARIES: LazyLock<Memo<Arc<[u8]>, 64>> = LazyLock::new(Memo::default);

#[derive(Debug, PartialEq, Deserialize)]
#[serde(try_from = "LiveObject")]
pub struct Packed {
    /// The object without its trees.
    shell: LiveObject,
    trees: Box<[u8]>,
    /// Of the trees, uncompressed.
    length: usize,
    dictionary: Arc<[u8]>,
}

impl Reduced for Packed {}

impl TryFrom<LiveObject> for Packed {
    type Error = serde_json::Error;

    fn try_from(mut live: LiveObject) -> serde_json::Result<Self> {
        live.trim();
        let trees = serde_json::to_vec(&(
            take(&mut live.spec),
            take(&mut live.metadata.labels),
            take(&mut live.metadata.annotations),
            take(&mut live.status.resources),
        ))?;
        let dictionary = DICTIONARIES.get(live.kind.as_bytes(), || trees[..].into());
        Ok(Self {
            shell: live,
            // Copied, since to shrink a vector in place gives nothing back.
            trees: compress_with_dict(&trees, &dictionary)[..].into(),
            length: trees.len(),
            dictionary,
        })
    }
}

impl Packed {
    pub fn unpack(&self) -> Result<LiveObject, ClusterError> {
        let mut live = self.shell.clone();
        let malformed = |cause: String| ClusterError::malformed(self.id().to_string(), cause);
        let json = decompress_with_dict(&self.trees, self.length, &self.dictionary);
        let json = json.map_err(|error| malformed(error.to_string()))?;
        let json = String::from_utf8(json).map_err(|error| malformed(error.to_string()))?;
        (
            live.spec,
            live.metadata.labels,
            live.metadata.annotations,
            live.status.resources,
        ) = serde_json::from_str(&json).map_err(|error| malformed(error.to_string()))?;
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
