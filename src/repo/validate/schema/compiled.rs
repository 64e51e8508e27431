//! A CRD made ready for checking. A pattern or rule is compiled when it is first needed.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use regex::Regex;

use super::pattern;
use super::rule::{Rule, Verdicts};
use crate::model::karpenter::{Constraints, Crd, Schema};

pub struct Compiled {
    roots: BTreeMap<String, Node>,
    pub verdicts: Verdicts,
}

/// The counterpart of one [`Schema`].
pub struct Node {
    pub constraints: Constraints,
    pub pattern: Option<Pattern>,
    pub rules: Vec<Rule>,
    pub properties: BTreeMap<String, Node>,
    pub values: Option<Box<Node>>,
    pub items: Option<Box<Node>>,
    pub all_of: Vec<Node>,
    pub any_of: Vec<Node>,
    pub one_of: Vec<Node>,
    pub not: Option<Box<Node>>,
}

pub struct Pattern {
    pub source: String,
    regex: OnceLock<Option<Regex>>,
}

impl Compiled {
    pub fn new(crd: &Crd) -> Self {
        let mut rules = 0;
        let root = |(version, schema): (&str, _)| {
            let mut root = Node::new(schema, &mut rules);
            root.constraints.is_resource = true;
            (version.into(), root)
        };
        Self {
            roots: crd.versions().map(root).collect(),
            verdicts: Verdicts::default(),
        }
    }

    pub fn root(&self, version: &str) -> Option<&Node> {
        self.roots.get(version)
    }
}

impl Node {
    /// `numbered` counts the rules so far, so that each has its own number within the CRD.
    fn new(schema: &Schema, numbered: &mut usize) -> Self {
        let rules = (schema.rules.iter().zip(*numbered..))
            .map(|(rule, number)| Rule::new(rule.clone(), number))
            .collect();
        *numbered += schema.rules.len();
        let mut child = |schema: &Schema| Self::new(schema, numbered);
        Self {
            constraints: schema.constraints.clone(),
            pattern: schema.pattern.clone().map(|source| Pattern {
                source,
                regex: OnceLock::new(),
            }),
            rules,
            properties: (schema.properties.iter())
                .map(|(name, schema)| (name.clone(), child(schema)))
                .collect(),
            values: (schema.additional_properties.as_deref()).map(|schema| child(schema).into()),
            items: schema.items.as_deref().map(|schema| child(schema).into()),
            all_of: schema.all_of.iter().map(&mut child).collect(),
            any_of: schema.any_of.iter().map(&mut child).collect(),
            one_of: schema.one_of.iter().map(&mut child).collect(),
            not: schema.not.as_deref().map(|schema| child(schema).into()),
        }
    }

    /// The node of a field, or of a map's value.
    pub fn field(&self, name: &str) -> Option<&Self> {
        self.properties.get(name).or(self.values.as_deref())
    }
}

impl Pattern {
    /// `None` if the pattern cannot be compiled.
    pub fn matches(&self, text: &str) -> Option<bool> {
        let regex = self.regex.get_or_init(|| pattern::compile(&self.source));
        Some(regex.as_ref()?.is_match(text))
    }
}
