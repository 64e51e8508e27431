//! How `fleet.yaml` picks objects by kind and name.

use globset::{Glob, GlobMatcher};
use schemars::JsonSchema;
use serde::Deserialize;

use super::names::delivered_kinds;
use crate::model::karpenter::{GroupKind, ObjectId};
use crate::model::suggest;

#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error("`{kind}` is not a kind that Fleetwright delivers: {help}")]
    Kind { kind: String, help: String },
    #[error("`{0}` cannot match a name: write a name, or a glob such as `team-*`")]
    Name(String),
}

/// A kind that we deliver. Any other would match nothing, ever, so it is refused.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String")]
pub struct KindName(String);

impl KindName {
    pub fn matches(&self, id: &ObjectId) -> bool {
        self.0 == id.kind.kind
    }
}

impl TryFrom<String> for KindName {
    type Error = PatternError;

    fn try_from(kind: String) -> Result<Self, PatternError> {
        if GroupKind::new(&GroupKind::pool().group, &kind)
            .role()
            .is_some()
        {
            return Ok(Self(kind));
        }
        let help = suggest::one_of(&kind, &delivered_kinds());
        Err(PatternError::Kind { kind, help })
    }
}

/// A glob over whole names.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String")]
pub struct NamePattern(GlobMatcher);

impl NamePattern {
    const MAX_LENGTH: usize = 253;

    pub fn matches(&self, id: &ObjectId) -> bool {
        self.0.is_match(&id.name)
    }
}

impl TryFrom<String> for NamePattern {
    type Error = PatternError;

    fn try_from(text: String) -> Result<Self, PatternError> {
        // This also turns away regular expressions and `${{ }}`, which would match nothing.
        let allowed = |c: char| matches!(c, 'a'..='z' | '0'..='9') || "-.*?[]!{},".contains(c);
        let plausible = (1..=Self::MAX_LENGTH).contains(&text.len()) && text.chars().all(allowed);
        match plausible.then(|| Glob::new(&text)) {
            Some(Ok(glob)) => Ok(Self(glob.compile_matcher())),
            _ => Err(PatternError::Name(text)),
        }
    }
}
