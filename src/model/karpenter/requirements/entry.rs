//! One entry of a pool's `requirements`.

use std::fmt;
use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How a requirement compares a label with its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    Gte,
    Lte,
}

impl Operator {
    /// Whether it takes one whole number.
    pub fn is_numeric(self) -> bool {
        matches!(self, Self::Gt | Self::Lt | Self::Gte | Self::Lte)
    }
}

/// A condition on one label of a node, written as in a NodePool.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Requirement {
    /// The label's key.
    pub key: String,
    pub operator: Operator,
    /// A list for `In` and `NotIn`; one whole number for `Gt`, `Lt`, `Gte` and `Lte`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
    /// How many different values the instance types of a launch must offer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_values: Option<usize>,
}

impl Requirement {
    pub fn one_of(
        key: impl Into<String>,
        values: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self {
            key: key.into(),
            operator: Operator::In,
            values: values.into_iter().map(Into::into).collect(),
            min_values: None,
        }
    }

    /// Whether a node passes, given its value of the label.
    pub fn allows(&self, label: Option<&str>) -> bool {
        let listed = |value| self.values.iter().any(|candidate| candidate == value);
        match (self.operator, label) {
            (Operator::In, Some(value)) => listed(value),
            (Operator::NotIn, Some(value)) => !listed(value),
            // Karpenter reads an empty `NotIn` as `Exists`.
            (Operator::NotIn, None) => !self.values.is_empty(),
            (Operator::Exists, _) => label.is_some(),
            (Operator::DoesNotExist, _) => label.is_none(),
            (_, Some(value)) => (self.range().zip(integer(value)))
                .is_some_and(|(range, number)| range.contains(&number)),
            (_, None) => false,
        }
    }

    /// The numbers that a numeric operator allows. `None` for the others, and without a number.
    pub fn range(&self) -> Option<RangeInclusive<i128>> {
        let (least, most) = (i64::MIN.into(), i64::MAX.into());
        let bound = || integer(self.values.first()?);
        match self.operator {
            Operator::Gt => Some(bound()? + 1..=most),
            Operator::Gte => Some(bound()?..=most),
            Operator::Lt => Some(least..=bound()? - 1),
            Operator::Lte => Some(least..=bound()?),
            Operator::In | Operator::NotIn | Operator::Exists | Operator::DoesNotExist => None,
        }
    }
}

/// A label's value as Karpenter's 64-bit integer, widened so that its neighbours fit too.
pub(super) fn integer(value: &str) -> Option<i128> {
    value.parse::<i64>().ok().map(i128::from)
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.key, self.operator)?;
        match self.operator {
            Operator::Exists | Operator::DoesNotExist => Ok(()),
            Operator::In | Operator::NotIn => write!(f, " [{}]", self.values.join(", ")),
            _ => write!(f, " {}", self.values.join(", ")),
        }
    }
}

/// Reads the displayed form, as in `team In [a, b]` or `cpu Gt 4`.
#[cfg(test)]
impl From<&str> for Requirement {
    fn from(text: &str) -> Self {
        let mut words = text.split([' ', ',', '[', ']']).filter(|w| !w.is_empty());
        Self {
            key: words.next().unwrap().into(),
            operator: serde_json::from_value(words.next().unwrap().into()).unwrap(),
            values: words.map(String::from).collect(),
            min_values: None,
        }
    }
}
