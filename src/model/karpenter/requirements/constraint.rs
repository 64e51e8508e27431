//! All that a pool requires of one label.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;

use super::entry::integer;
use super::{Operator, Requirement};

/// The entries on one key, merged as Karpenter merges them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Constraint {
    /// Each with its position in the pool's list.
    pub(super) entries: Vec<(usize, Requirement)>,
}

impl Constraint {
    pub fn entries(&self) -> impl Iterator<Item = &Requirement> {
        self.entries.iter().map(|(_, entry)| entry)
    }

    /// What is left when another's entries on the same key must hold too.
    pub fn and(&self, other: &Self) -> Self {
        Self {
            entries: [&*self.entries, &other.entries].concat(),
        }
    }

    /// Whether Karpenter finds a node that suits both: one with a value that both allow, or without the label.
    pub fn is_compatible_with(&self, other: &Self) -> bool {
        !self.and(other).allows_no_value() || (self.allows(None) && other.allows(None))
    }

    /// Where the last entry stands in the pool's list.
    pub fn position(&self) -> usize {
        self.entries.last().map_or(0, |(position, _)| *position)
    }

    /// Whether a node passes, given its value of the label.
    pub fn allows(&self, label: Option<&str>) -> bool {
        match label {
            Some(_) => self.entries().all(|entry| entry.allows(label)),
            None => self.allows_no_value() || self.merges_to_not_in(),
        }
    }

    /// The values left of an `In`. `None` if there is no such list.
    pub fn listed(&self) -> Option<BTreeSet<&str>> {
        let values = self.with(Operator::In).next()?.values.iter();
        let values = values.map(String::as_str);
        Some(values.filter(|value| self.allows(Some(value))).collect())
    }

    /// Karpenter reads such a merge as `DoesNotExist`, whatever was written.
    pub fn allows_no_value(&self) -> bool {
        self.has(Operator::DoesNotExist)
            || self.listed().is_some_and(|values| values.is_empty())
            || self.range().is_some_and(|range| range.is_empty())
    }

    pub fn has(&self, operator: Operator) -> bool {
        self.with(operator).next().is_some()
    }

    /// The numbers within all bounds, if there are bounds.
    pub fn range(&self) -> Option<RangeInclusive<i128>> {
        let ranges = self.entries().filter_map(Requirement::range);
        ranges.reduce(|a, b| *a.start().max(b.start())..=*a.end().min(b.end()))
    }

    /// The merge forgets excluded values that lie out of bounds, and with none left it is `Exists`.
    fn merges_to_not_in(&self) -> bool {
        let range = self.range();
        let in_bounds = |value: &String| {
            let range = range.as_ref();
            range.is_none_or(|range| integer(value).is_some_and(|number| range.contains(&number)))
        };
        let mut excluded = self.with(Operator::NotIn).flat_map(|entry| &entry.values);
        !self.has(Operator::In) && excluded.any(in_bounds)
    }

    fn with(&self, operator: Operator) -> impl Iterator<Item = &Requirement> {
        self.entries()
            .filter(move |entry| entry.operator == operator)
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries: Vec<_> = self.entries().map(Requirement::to_string).collect();
        f.write_str(&entries.join(" and "))
    }
}
