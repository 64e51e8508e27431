//! All objects of a kind, by name.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::reduced::{Item, Reduced};
use crate::model::cluster::ClusterError;
use crate::model::karpenter::Text;

/// An object that does not parse is remembered, never dropped: a claim that went missing could let
/// its pool be deleted.
pub struct Contents<T> {
    objects: BTreeSet<Named<T>>,
    malformed: BTreeMap<String, String>,
}

/// Equal to another of the same name.
struct Named<T> {
    /// `None` for a claim or node, which has its own.
    name: Option<Text>,
    object: Arc<T>,
}

impl<T> Default for Contents<T> {
    fn default() -> Self {
        Self {
            objects: BTreeSet::new(),
            malformed: BTreeMap::new(),
        }
    }
}

impl<T: Reduced> Contents<T> {
    /// Whether that is news.
    pub fn put(&mut self, item: Item<T>) -> bool {
        let name = item.name.as_str();
        match item.object {
            Ok(object) if self.objects.get(name).is_some_and(|it| it.object == object) => false,
            Ok(object) => {
                self.malformed.remove(name);
                let is_own = T::METADATA.is_some_and(|metadata| metadata(&object).name == name);
                let before = self.objects.replace(Named {
                    name: (!is_own).then(|| name.into()),
                    object: Arc::clone(&object),
                });
                T::is_news(before.as_ref().map(|it| &*it.object), Some(&object))
            }
            Err(cause) => {
                self.objects.remove(name);
                self.malformed.insert(item.name, cause);
                true
            }
        }
    }

    /// Whether that is news.
    pub fn remove(&mut self, name: &str) -> bool {
        match self.objects.take(name) {
            Some(before) => T::is_news(Some(&before.object), None),
            None => self.malformed.remove(name).is_some(),
        }
    }

    pub fn contains(&self, name: &str) -> bool {
        self.objects.contains(name) || self.malformed.contains_key(name)
    }

    /// Those that parse.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Arc<T>)> {
        self.objects.iter().map(|it| (it.name(), &it.object))
    }

    pub fn to_map(&self) -> BTreeMap<String, Arc<T>> {
        let owned = |(name, object): (&str, &Arc<T>)| (name.into(), Arc::clone(object));
        self.iter().map(owned).collect()
    }

    /// Takes out those that parse.
    pub fn drain(&mut self) -> impl Iterator<Item = Arc<T>> {
        let objects = std::mem::take(&mut self.objects);
        objects.into_iter().map(|it| it.object)
    }

    /// A tree that is filled in order stays half empty.
    pub fn shrink_to_fit(&mut self) {
        self.objects = std::mem::take(&mut self.objects).into_iter().collect();
    }

    /// Why the objects are not the whole of `resource`, if they are not.
    pub fn gap(&self, resource: &str) -> Option<ClusterError> {
        let (name, cause) = self.malformed.first_key_value()?;
        Some(ClusterError::malformed(format!("{resource}/{name}"), cause))
    }
}

impl<T: Reduced> PartialEq for Contents<T> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter()) && self.malformed == other.malformed
    }
}

impl<T: Reduced> Named<T> {
    fn name(&self) -> &str {
        let own = || T::METADATA.map(|metadata| metadata(&self.object).name.as_str());
        self.name.as_deref().or_else(own).unwrap_or_default()
    }
}

impl<T: Reduced> Borrow<str> for Named<T> {
    fn borrow(&self) -> &str {
        self.name()
    }
}

impl<T: Reduced> Ord for Named<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name().cmp(other.name())
    }
}

impl<T: Reduced> PartialOrd for Named<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T: Reduced> PartialEq for Named<T> {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl<T: Reduced> Eq for Named<T> {}
