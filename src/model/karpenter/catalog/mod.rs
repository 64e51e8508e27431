//! A list of EC2 instance types that the user supplies.

mod describe;
mod price;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use super::{Constraint, Instance};
pub use price::Price;

/// EC2 has about a thousand. Each takes some kilobytes of memory.
const MAX_TYPES: usize = 5000;

/// EC2's instance types and their facts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Catalog {
    /// In the order of their names.
    types: Vec<Instance>,
    /// By fact and then by value, the positions of the types that have it. A pool's requirement is
    /// thus tried once for each value, not for each type.
    index: BTreeMap<String, BTreeMap<Option<String>, Vec<usize>>>,
}

/// Why a file is no catalogue.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct CatalogError {
    /// Counted from 1.
    pub line: usize,
    pub message: String,
}

impl CatalogError {
    fn at(line: usize, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { line, message }
    }

    fn too_many_types(line: usize) -> Self {
        let message = format!("there are more instance types than the limit of {MAX_TYPES}");
        Self::at(line, message)
    }
}

impl Catalog {
    /// Reads a table whose columns are label keys, or `aws ec2 describe-instance-types`' JSON.
    pub fn parse(bytes: &[u8]) -> Result<Self, CatalogError> {
        // A byte order mark chooses the encoding. What else is not UTF-8 does no harm in a title
        // or a note, and is refused in a cell that we use.
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        if text.contains('\0') {
            let message = "this is not UTF-8 text: save it as UTF-8 CSV, TSV or JSON";
            return Err(CatalogError::at(1, message));
        }
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut types = if text.trim_start().starts_with(['{', '[']) {
            describe::parse(&text)?
        } else {
            table::parse(&text)?
        };
        if types.is_empty() {
            return Err(CatalogError::at(1, "the catalogue lists no instance type"));
        }
        types.sort_by(|a, b| a.title.cmp(&b.title));
        types.dedup();
        Ok(Self::indexed(types))
    }

    fn indexed(types: Vec<Instance>) -> Self {
        let mut index = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for (position, instance) in types.iter().enumerate() {
            for (fact, value) in &instance.facts {
                let values = index.entry(fact.clone()).or_default();
                values.entry(value.clone()).or_default().push(position);
            }
        }
        Self { types, index }
    }

    pub fn types(&self) -> &[Instance] {
        &self.types
    }

    pub fn get(&self, name: &str) -> Option<&Instance> {
        let position = self.types.binary_search_by_key(&name, |found| &found.title);
        self.types.get(position.ok()?)
    }

    /// A type's list price, where the catalogue gives one.
    pub fn price(&self, name: &str) -> Option<Price> {
        self.get(name)?.price
    }

    /// The types that no known fact rules out, given constraints by fact.
    pub(super) fn matching<'a>(
        &self,
        constraints: impl Iterator<Item = (&'a str, &'a Constraint)>,
    ) -> Vec<&Instance> {
        let mut left: Vec<_> = self.types.iter().map(Some).collect();
        for (fact, constraint) in constraints {
            for (value, positions) in self.index.get(fact).into_iter().flatten() {
                if !constraint.allows(value.as_deref()) {
                    positions.iter().for_each(|&position| left[position] = None);
                }
            }
        }
        left.into_iter().flatten().collect()
    }
}
