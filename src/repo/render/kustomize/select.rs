//! Which resources a `target`, `select` or `reject` stands for.

use regex::{Regex, RegexBuilder};
use serde::Deserialize;

use super::resource::{Id, Resource};
use crate::repo::fleet::Selector;
use crate::repo::fleet::names::delivered_kinds;

const MAX_REGEX_BYTES: usize = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Target {
    group: Pattern,
    version: Pattern,
    kind: Pattern,
    name: Pattern,
    namespace: Pattern,
    label_selector: Option<Selector>,
    annotation_selector: Option<Selector>,
}

/// A regular expression for the whole text.
#[derive(Default, Deserialize)]
#[serde(try_from = "Option<String>")]
enum Pattern {
    #[default]
    Any,
    /// Only `.` is special. Nearly all are of this sort, and compiling them would take most of a build.
    Simple(String),
    Regex(Regex),
}

impl TryFrom<Option<String>> for Pattern {
    type Error = String;

    fn try_from(text: Option<String>) -> Result<Self, String> {
        let is_simple = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
        match text.unwrap_or_default() {
            text if text.is_empty() => Ok(Self::Any),
            text if text.bytes().all(is_simple) => Ok(Self::Simple(text)),
            text => regex(&format!("^(?:{text})$"), &text).map(Self::Regex),
        }
    }
}

pub fn regex(pattern: &str, written: &str) -> Result<Regex, String> {
    // Go reads the braces of Flux's `${VAR}` as plain text.
    let escaped = || pattern.replace('{', r"\{").replace('}', r"\}");
    let build = |it: &str| RegexBuilder::new(it).size_limit(MAX_REGEX_BYTES).build();
    (build(pattern).or_else(|_| build(&escaped())))
        .map_err(|_| format!("`{written}` is not a regular expression: any text is `.*`"))
}

impl Pattern {
    fn matches(&self, text: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Simple(pattern) => {
                let mut pairs = pattern.bytes().zip(text.bytes());
                pattern.len() == text.len() && pairs.all(|(want, got)| want == got || want == b'.')
            }
            Self::Regex(regex) => regex.is_match(text),
        }
    }

    fn is_given(&self) -> bool {
        !matches!(self, Self::Any)
    }
}

impl Target {
    pub fn has_name(&self) -> bool {
        self.name.is_given()
    }

    pub fn names_another_kind(&self) -> bool {
        let mut kinds = delivered_kinds().into_iter();
        !kinds.any(|kind| self.kind.matches(kind))
    }

    /// A patch knows a resource by its first name and its present one, but none in between.
    pub fn takes_patch(&self, resource: &Resource) -> bool {
        let ids = || resource.earlier_ids.iter().take(1).chain([&resource.id]);
        self.matches_kind(&resource.id)
            && ids().any(|id| self.name.matches(&id.name))
            && ids().any(|id| self.namespace.matches(id.effective_namespace()))
            && self.matches_metadata(resource)
    }

    /// A replacement knows every name.
    pub fn selects(&self, resource: &Resource) -> bool {
        self.matches_any_id(resource) && self.matches_metadata(resource)
    }

    /// Either half of a `reject` is enough.
    pub fn rejects(&self, resource: &Resource) -> bool {
        let patterns = [
            &self.group,
            &self.version,
            &self.kind,
            &self.name,
            &self.namespace,
        ];
        let selectors = [&self.label_selector, &self.annotation_selector];
        let mut selectors = selectors.into_iter().flatten();
        (patterns.into_iter().any(Pattern::is_given) && self.matches_any_id(resource))
            || (selectors.any(|it| *it != Selector::default()) && self.matches_metadata(resource))
    }

    fn matches_any_id(&self, resource: &Resource) -> bool {
        // Kustomize remembers an earlier id with its namespace filled in.
        let earlier = resource.earlier_ids.iter();
        let earlier = earlier.map(|id| (id, id.effective_namespace()));
        let mut ids = earlier.chain([(&resource.id, &*resource.id.namespace)]);
        ids.any(|(id, namespace)| {
            self.matches_kind(id)
                && self.name.matches(&id.name)
                && self.namespace.matches(namespace)
        })
    }

    fn matches_kind(&self, id: &Id) -> bool {
        let (group, version) = id.group_and_version();
        self.kind.matches(&id.kind) && self.group.matches(group) && self.version.matches(version)
    }

    fn matches_metadata(&self, resource: &Resource) -> bool {
        let holds = |selector: &Option<Selector>, key| {
            (selector.iter()).all(|selector| selector.matches_labels(&resource.strings(key)))
        };
        holds(&self.label_selector, "labels") && holds(&self.annotation_selector, "annotations")
    }
}
