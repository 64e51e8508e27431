//! A map's fields, in the order of their names.
//!
//! Nearly every map has a few, and a fleet's renders have a hundred thousand maps. A `BTreeMap` keeps
//! room for eleven in each, so it is used only where a sorted list would be slow to fill.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use either::Either;

use super::Field;

const MAX_IN_A_LIST: usize = 64;

type Name = Arc<str>;

#[derive(Clone, Debug)]
pub struct Fields(Either<Vec<(Name, Field)>, BTreeMap<Name, Field>>);

impl Fields {
    pub fn new() -> Self {
        Self(Either::Left(Vec::new()))
    }

    pub fn len(&self) -> usize {
        self.0.as_ref().either(Vec::len, BTreeMap::len)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get(&self, name: &str) -> Option<&Field> {
        match &self.0 {
            Either::Left(few) => Some(&few[find(few, name).ok()?].1),
            Either::Right(many) => many.get(name),
        }
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Field> {
        match &mut self.0 {
            Either::Left(few) => find(few, name).ok().map(|index| &mut few[index].1),
            Either::Right(many) => many.get_mut(name),
        }
    }

    pub fn contains_key(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// Gives the field that it replaces.
    pub fn insert(&mut self, name: Name, field: Field) -> Option<Field> {
        let few = match &mut self.0 {
            Either::Left(few) => few,
            Either::Right(many) => return many.insert(name, field),
        };
        match find(few, &name) {
            Ok(index) => return Some(std::mem::replace(&mut few[index].1, field)),
            Err(index) => few.insert(index, (name, field)),
        }
        if few.len() > MAX_IN_A_LIST {
            self.0 = Either::Right(few.drain(..).collect());
        }
        None
    }

    pub fn remove(&mut self, name: &str) -> Option<Field> {
        match &mut self.0 {
            Either::Left(few) => find(few, name).ok().map(|index| few.remove(index).1),
            Either::Right(many) => many.remove(name),
        }
    }

    pub fn retain(&mut self, mut is_kept: impl FnMut(&Name, &mut Field) -> bool) {
        match &mut self.0 {
            Either::Left(few) => few.retain_mut(|(name, field)| is_kept(name, field)),
            Either::Right(many) => many.retain(is_kept),
        }
    }

    pub fn iter(&self) -> <&Self as IntoIterator>::IntoIter {
        self.into_iter()
    }

    pub fn keys(&self) -> impl Iterator<Item = &Name> + Clone {
        self.iter().map(|(name, _)| name)
    }

    pub fn values(&self) -> impl Iterator<Item = &Field> + Clone {
        self.iter().map(|(_, field)| field)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Name, &mut Field)> {
        match &mut self.0 {
            Either::Left(few) => Either::Left(few.iter_mut().map(|(name, field)| (&*name, field))),
            Either::Right(many) => Either::Right(many.iter_mut()),
        }
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Field> {
        self.iter_mut().map(|(_, field)| field)
    }

    /// Takes all the other's fields, in place of any of the same names.
    pub fn overlay(&mut self, other: &Self) {
        self.extend(
            other
                .iter()
                .map(|(name, field)| (name.clone(), field.clone())),
        );
    }

    pub(super) fn shrink_to_fit(&mut self) {
        if let Either::Left(few) = &mut self.0 {
            few.shrink_to_fit();
        }
    }
}

fn find(few: &[(Name, Field)], name: &str) -> Result<usize, usize> {
    few.binary_search_by_key(&name, |(name, _)| name)
}

impl Default for Fields {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a> IntoIterator for &'a Fields {
    type Item = (&'a Name, &'a Field);
    type IntoIter = Either<
        std::iter::Map<std::slice::Iter<'a, (Name, Field)>, fn(&'a (Name, Field)) -> Self::Item>,
        std::collections::btree_map::Iter<'a, Name, Field>,
    >;

    fn into_iter(self) -> Self::IntoIter {
        match &self.0 {
            Either::Left(few) => Either::Left(few.iter().map(|(name, field)| (name, field))),
            Either::Right(many) => Either::Right(many.iter()),
        }
    }
}

impl Extend<(Name, Field)> for Fields {
    fn extend<I: IntoIterator<Item = (Name, Field)>>(&mut self, fields: I) {
        for (name, field) in fields {
            self.insert(name, field);
        }
    }
}

impl FromIterator<(Name, Field)> for Fields {
    fn from_iter<I: IntoIterator<Item = (Name, Field)>>(fields: I) -> Self {
        let mut all = Self::new();
        all.extend(fields);
        all
    }
}

impl PartialEq for Fields {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other)
    }
}

impl Eq for Fields {}

impl Hash for Fields {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.len().hash(state);
        // Each field's key is its name.
        self.values().for_each(|field| field.hash(state));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::tests::seeded::cases(50))]

        #[test]
        fn seeded_edits_do_what_they_do_to_a_tree_at_any_size(
            edits in prop::collection::vec((0..120_u8, prop::bool::weighted(0.8)), 0..300),
        ) {
            let (mut fields, mut tree) = (Fields::new(), BTreeMap::new());
            for (serial, (number, adds)) in edits.into_iter().enumerate() {
                let name = Name::from(number.to_string());
                let node = crate::repo::yaml::load("a", serial.to_string().as_bytes()).unwrap().remove(0);
                let field = Field { key: node.clone(), value: node };
                prop_assert_eq!(fields.get(&name), tree.get(&name));
                match adds {
                    true => prop_assert_eq!(fields.insert(name.clone(), field.clone()), tree.insert(name, field)),
                    false => prop_assert_eq!(fields.remove(&name), tree.remove(&name)),
                }
            }
            prop_assert!(fields.iter().eq(&tree));
            prop_assert_eq!(fields, Fields::from_iter(tree));
        }
    }
}
