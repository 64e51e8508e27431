//! All objects of a kind, by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::heartbeat::Fingerprint;
use super::reduced::{Item, Reduced};
use crate::model::cluster::ClusterError;
use crate::model::karpenter::Text;

/// An object that does not parse is remembered, never dropped: a claim that went missing could let
/// its pool be deleted.
pub struct Contents<T> {
    /// Sorted by name.
    objects: Vec<Arc<T>>,
    /// For each object, its name. Empty for a kind that holds its own.
    names: Vec<Text>,
    /// For each object, its fingerprint if it was read in one pass. Empty for a kind that has none.
    fingerprints: Vec<Option<Fingerprint>>,
    malformed: BTreeMap<String, String>,
}

impl<T> Default for Contents<T> {
    fn default() -> Self {
        Self {
            objects: Vec::new(),
            names: Vec::new(),
            fingerprints: Vec::new(),
            malformed: BTreeMap::new(),
        }
    }
}

impl<T: PartialEq> PartialEq for Contents<T> {
    fn eq(&self, other: &Self) -> bool {
        (&self.objects, &self.names, &self.malformed)
            == (&other.objects, &other.names, &other.malformed)
    }
}

impl<T: Reduced> Contents<T> {
    /// Whether that is news.
    pub fn put(&mut self, item: Item<T>) -> bool {
        let name = item.name;
        let object = match item.object {
            Ok(object) => object,
            Err(cause) => {
                self.remove(&name);
                self.malformed.insert(name, cause);
                return true;
            }
        };
        let place = self.find(&name);
        match place {
            _ if T::FINGERPRINT_EVENT.is_none() => {}
            Ok(at) => self.fingerprints[at] = item.fingerprint,
            Err(at) => self.fingerprints.insert(at, item.fingerprint),
        }
        let is_news = match place {
            Ok(at) if self.objects[at] == object => false,
            Ok(at) => {
                let before = std::mem::replace(&mut self.objects[at], Arc::clone(&object));
                T::is_news(Some(&before), Some(&object))
            }
            Err(at) => {
                let is_news = T::is_news(None, Some(&object));
                self.objects.insert(at, object);
                if T::NAME.is_none() {
                    self.names.insert(at, name.as_str().into());
                }
                is_news
            }
        };
        self.malformed.remove(&name);
        is_news
    }

    /// Whether that is news.
    pub fn remove(&mut self, name: &str) -> bool {
        let Ok(at) = self.find(name) else {
            return self.malformed.remove(name).is_some();
        };
        if T::NAME.is_none() {
            self.names.remove(at);
        }
        if T::FINGERPRINT_EVENT.is_some() {
            self.fingerprints.remove(at);
        }
        T::is_news(Some(&self.objects.remove(at)), None)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.find(name).is_ok() || self.malformed.contains_key(name)
    }

    /// A scan reads less memory than a search by name, which follows two pointers at each step.
    pub fn has_fingerprint(&self, fingerprint: Fingerprint) -> bool {
        self.fingerprints.contains(&Some(fingerprint))
    }

    /// Those that parse.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Arc<T>)> {
        (self.objects.iter().enumerate()).map(|(at, object)| match T::NAME {
            Some(name_of) => (name_of(object), object),
            None => (self.names[at].as_str(), object),
        })
    }

    pub fn to_map(&self) -> BTreeMap<String, Arc<T>> {
        let owned = |(name, object): (&str, &Arc<T>)| (name.into(), Arc::clone(object));
        self.iter().map(owned).collect()
    }

    /// Why the objects are not the whole of `resource`, if they are not.
    pub fn gap(&self, resource: &str) -> Option<ClusterError> {
        let (name, cause) = self.malformed.first_key_value()?;
        Some(ClusterError::malformed(format!("{resource}/{name}"), cause))
    }

    /// Where it is, or else where it belongs.
    fn find(&self, name: &str) -> Result<usize, usize> {
        match T::NAME {
            Some(name_of) => self.objects.binary_search_by(|it| name_of(it).cmp(name)),
            None => self.names.binary_search_by(|it| it.as_str().cmp(name)),
        }
    }
}

impl<T: Reduced> From<Vec<Item<T>>> for Contents<T> {
    fn from(mut items: Vec<Item<T>>) -> Self {
        // Sorted first, so that each insert is an append.
        items.sort_by(|a, b| a.name.cmp(&b.name));
        let mut contents = Self::default();
        contents.objects.reserve_exact(items.len());
        for item in items {
            contents.put(item);
        }
        contents
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::karpenter::{Lease, Node};

    #[test]
    fn objects_are_found_by_name_in_whatever_order_they_came() {
        fn check<T: Reduced>() {
            let item = |name: &str| {
                let namespace = T::NAME.map(|_| "ignored");
                let json = json!({"metadata": {"name": name, "namespace": namespace}}).to_string();
                Item::<T>::parse(json.as_bytes()).unwrap()
            };
            let mut contents = Contents::from(Vec::from(["d", "a", "e", "a"].map(item)));
            assert_eq!(["b", "d"].map(|it| contents.put(item(it))), [true, false]);
            assert_eq!(["d", "c"].map(|it| contents.remove(it)), [true, false]);
            assert!(contents.iter().map(|it| it.0).eq(["a", "b", "e"]));
        }
        check::<Lease>();
        check::<Node>();
    }
}
