//! All objects of a kind, by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::reduced::{Item, Reduced};
use crate::model::cluster::ClusterError;
use crate::model::karpenter::Text;

/// An object that does not parse is remembered, never dropped: a claim that went missing could let
/// its pool be deleted.
#[derive(PartialEq)]
pub struct Contents<T> {
    /// Sorted by name.
    objects: Vec<Named<T>>,
    malformed: BTreeMap<String, String>,
}

#[derive(PartialEq)]
struct Named<T> {
    /// `None` for a claim or node, which has its own.
    name: Option<Text>,
    object: Arc<T>,
}

impl<T> Default for Contents<T> {
    fn default() -> Self {
        Self {
            objects: Vec::new(),
            malformed: BTreeMap::new(),
        }
    }
}

impl<T: Reduced> Contents<T> {
    /// Whether that is news.
    pub fn put(&mut self, Item { name, object, .. }: Item<T>) -> bool {
        let object = match object {
            Ok(object) => object,
            Err(cause) => {
                self.remove(&name);
                self.malformed.insert(name, cause);
                return true;
            }
        };
        let is_news = match self.find(&name) {
            Ok(at) if self.objects[at].object == object => false,
            Ok(at) => {
                let before = std::mem::replace(&mut self.objects[at].object, Arc::clone(&object));
                T::is_news(Some(&before), Some(&object))
            }
            Err(at) => {
                let is_news = T::is_news(None, Some(&object));
                self.objects.insert(at, Named::new(&name, object));
                is_news
            }
        };
        self.malformed.remove(&name);
        is_news
    }

    /// Whether that is news.
    pub fn remove(&mut self, name: &str) -> bool {
        match self.find(name) {
            Ok(at) => T::is_news(Some(&self.objects.remove(at).object), None),
            Err(_) => self.malformed.remove(name).is_some(),
        }
    }

    pub fn contains(&self, name: &str) -> bool {
        self.find(name).is_ok() || self.malformed.contains_key(name)
    }

    /// Those that parse.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Arc<T>)> {
        self.objects.iter().map(|it| (it.name(), &it.object))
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
        self.objects.binary_search_by(|it| it.name().cmp(name))
    }
}

impl<T: Reduced> From<Vec<Item<T>>> for Contents<T> {
    fn from(mut items: Vec<Item<T>>) -> Self {
        // In order, each goes at the end.
        items.sort_by(|a, b| a.name.cmp(&b.name));
        let mut contents = Self::default();
        contents.objects.reserve_exact(items.len());
        for item in items {
            contents.put(item);
        }
        contents
    }
}

impl<T: Reduced> Named<T> {
    fn new(name: &str, object: Arc<T>) -> Self {
        let name = T::NAME.is_none().then(|| name.into());
        Self { name, object }
    }

    fn name(&self) -> &str {
        let own = || T::NAME.map(|name| name(&self.object));
        self.name.as_deref().or_else(own).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::karpenter::Lease;

    #[test]
    fn objects_are_found_by_name_in_whatever_order_they_came() {
        let item = |name: &str| {
            let json = json!({"metadata": {"name": name}}).to_string();
            Item::<Lease>::parse(json.as_bytes()).unwrap()
        };
        let mut contents = Contents::from(Vec::from(["d", "a", "e", "a"].map(item)));
        assert_eq!(["b", "d"].map(|it| contents.put(item(it))), [true, false]);
        assert_eq!(["e", "c"].map(|it| contents.remove(it)), [true, false]);
        assert!(contents.iter().map(|it| it.0).eq(["a", "b", "d"]));
    }
}
