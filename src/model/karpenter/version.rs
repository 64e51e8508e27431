//! Versions of Kubernetes and of Karpenter.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A release without its patch number, such as 1.34. Compatibility depends on nothing finer.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String")]
pub struct Minor(pub u32, pub u32);

impl Minor {
    /// Later than any release.
    pub const MAX: Self = Self(1, u32::MAX);

    /// Of `1.34`, `v1.34.3-eks-3025e55` or the like.
    pub fn of(version: &str) -> Option<Self> {
        let mut numbers = version.strip_prefix('v').unwrap_or(version).split('.');
        Some(Self(
            numbers.next()?.parse().ok()?,
            numbers.next()?.parse().ok()?,
        ))
    }
}

impl FromStr for Minor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::of(text).ok_or("expected a version like 1.35")
    }
}

impl TryFrom<String> for Minor {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Minor> for String {
    fn from(version: Minor) -> Self {
        version.to_string()
    }
}

impl fmt::Display for Minor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// The Kubernetes versions for which an image family is published.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FamilySupport {
    pub family: &'static str,
    pub first: Minor,
    pub last: Minor,
    /// What to use past `last`.
    pub successor: &'static str,
}

impl FamilySupport {
    /// Why there is no image for that version and what to do, if there is none.
    pub fn gap(self, kubernetes: Minor) -> Option<(String, String)> {
        let Self {
            family,
            first,
            last,
            successor,
        } = self;
        if kubernetes > last {
            let cause = format!(
                "{family} has no image for Kubernetes {kubernetes}; its last is for {last}"
            );
            Some((cause, format!("move the class to {successor}")))
        } else if kubernetes < first {
            let cause = format!(
                "{family} has no image for Kubernetes {kubernetes}; its first is for {first}"
            );
            Some((
                cause,
                "upgrade Kubernetes first, or use another family".into(),
            ))
        } else {
            None
        }
    }
}
