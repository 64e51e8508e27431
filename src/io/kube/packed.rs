//! A pool, class or overlay at rest. As trees, its spec and maps take five times the room of their
//! JSON, and a hub reads them only when something happens in their cluster. Most of that JSON is the
//! same in every cluster, so it is compressed against the first object of its kind.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use internment::ArcIntern;
use lz4_flex::block::{compress_with_dict, decompress_with_dict};
use serde::{Deserialize, Deserializer};

use super::reduced::{Identifiers, Item, Reduced};
use crate::model::cluster::ClusterError;
use crate::model::karpenter::{
    Conditions, Image, LiveObject, ManagedFields, Metadata, ObjectId, Status,
};
use crate::model::memo::Memo;

/// By kind.
static DICTIONARIES: LazyLock<Memo<Arc<[u8]>, 64>> = LazyLock::new(Memo::default);

#[derive(Debug, PartialEq, Deserialize)]
#[serde(try_from = "LiveObject")]
pub struct Packed {
    id: ArcIntern<ObjectId>,
    resource_version: Box<str>,
    /// These three fields are mostly interned, so compressing them would take more memory.
    managed_fields: Box<[ManagedFields]>,
    conditions: Conditions,
    images: Box<[Image]>,
    /// All other fields.
    rest: Box<[u8]>,
    /// The length of `rest` before compression.
    length: usize,
    dictionary: Arc<[u8]>,
}

impl Reduced for Packed {
    fn read_in_one_pass<'de, D: Deserializer<'de>>(from: D) -> Result<Item<Self>, D::Error> {
        let packed = Self::deserialize(from)?;
        let identifiers = Identifiers {
            name: packed.id.name.clone(),
            // Discovery leaves out namespaced kinds.
            namespace: None,
            resource_version: packed.resource_version.to_string(),
        };
        Ok(Item::new(identifiers, Ok(packed.keep())))
    }
}

impl TryFrom<LiveObject> for Packed {
    type Error = serde_json::Error;

    fn try_from(mut live: LiveObject) -> serde_json::Result<Self> {
        live.trim();
        let id = ArcIntern::new(live.id());
        let LiveObject {
            api_version,
            kind,
            metadata:
                Metadata {
                    name: _,
                    uid,
                    resource_version,
                    generation,
                    creation_timestamp,
                    deletion_timestamp,
                    labels,
                    annotations,
                    mut managed_fields,
                    owner_references,
                },
            spec,
            status:
                Status {
                    conditions,
                    resources,
                    subnets,
                    mut images,
                },
        } = live;
        let rest = serde_json::to_vec(&(
            (api_version, spec, labels, annotations, resources, subnets),
            (
                uid,
                generation,
                creation_timestamp,
                deletion_timestamp,
                owner_references,
            ),
        ))?;
        let dictionary = DICTIONARIES.get(kind.as_bytes(), || rest[..].into());
        // Each is moved to a new allocation, since shrinking in place frees no memory.
        Ok(Self {
            id,
            resource_version: resource_version.into(),
            managed_fields: managed_fields.drain(..).collect(),
            conditions,
            images: images.drain(..).collect(),
            rest: compress_with_dict(&rest, &dictionary)[..].into(),
            length: rest.len(),
            dictionary,
        })
    }
}

impl Packed {
    pub fn unpack(&self) -> Result<LiveObject, ClusterError> {
        let malformed = |cause: String| ClusterError::malformed(self.id.to_string(), cause);
        let json = decompress_with_dict(&self.rest, self.length, &self.dictionary);
        let json = json.map_err(|error| malformed(error.to_string()))?;
        let json = String::from_utf8(json).map_err(|error| malformed(error.to_string()))?;
        let (
            (api_version, spec, labels, annotations, resources, subnets),
            (uid, generation, creation_timestamp, deletion_timestamp, owner_references),
        ) = serde_json::from_str(&json).map_err(|error| malformed(error.to_string()))?;
        Ok(LiveObject {
            api_version,
            kind: self.id.kind.kind.clone(),
            metadata: Metadata {
                name: self.id.name.clone(),
                uid,
                resource_version: self.resource_version.to_string(),
                generation,
                creation_timestamp,
                deletion_timestamp,
                labels,
                annotations,
                managed_fields: self.managed_fields.to_vec(),
                owner_references,
            },
            spec,
            status: Status {
                conditions: self.conditions.clone(),
                resources,
                subnets,
                images: self.images.to_vec(),
            },
        })
    }

    pub fn id(&self) -> &ObjectId {
        &self.id
    }

    pub(super) fn id_and_version(&self) -> (ObjectId, String) {
        (self.id().clone(), self.resource_version.to_string())
    }
}

/// The objects that a reader has unpacked. A worker reads its cluster again after each write, and
/// few objects have changed by then.
#[derive(Default)]
pub struct UnpackCache(BTreeMap<ObjectId, (Arc<Packed>, Arc<LiveObject>)>);

impl UnpackCache {
    pub(super) fn unpack(&mut self, packed: Arc<Packed>) -> Result<Arc<LiveObject>, ClusterError> {
        // A new default in a CRD changes an object but not its `resourceVersion`, so compare addresses.
        if let Some((known, live)) = self.0.get(packed.id())
            && Arc::ptr_eq(known, &packed)
        {
            return Ok(Arc::clone(live));
        }
        let live = Arc::new(packed.unpack()?);
        (self.0).insert(packed.id().clone(), (packed, Arc::clone(&live)));
        Ok(live)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_cache_unpacks_an_object_again_only_once_it_has_been_replaced() {
        let [old, new] = [1, 2].map(|weight| {
            let metadata = json!({"name": "web", "resourceVersion": "7"});
            let pool = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": metadata, "spec": {"weight": weight}});
            Packed::read(pool.to_string().as_bytes()).unwrap()
        });
        let mut cache = UnpackCache::default();
        let [first, again, replaced] = [old.clone(), old, new].map(|it| cache.unpack(it).unwrap());
        assert!(Arc::ptr_eq(&first, &again));
        assert_eq!([&first.spec["weight"], &replaced.spec["weight"]], [1, 2]);
    }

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
