//! Kubernetes label selectors.

use std::fmt;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Cluster;
use super::names::{is_label_key, is_label_value};
use crate::model::karpenter::StringMap;

/// The label that every cluster has for selectors, with its name. It is not among `Cluster::labels`,
/// which expressions may copy into objects.
pub const NAME_LABEL: &str = "fleetwright.dev/cluster";
/// A name can be any text. In a selector, all but what an ARN or a `user@host` holds is escaped.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b':')
    .remove(b'/')
    .remove(b'@');

/// A Kubernetes label selector, such as `env=prod,region in (eu, us),!canary`. An empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Selector {
    text: String,
    requirements: Vec<(String, Test)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Test {
    Exists,
    Absent,
    In(Vec<String>),
    NotIn(Vec<String>),
    Above(i64),
    Below(i64),
}

/// Text that is not a label selector.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "`{0}` is not a label selector: write terms such as `env=prod`, `env!=dev`, `env in (a, b)`, \
     `gpu` or `!gpu`, with commas between them"
)]
pub struct InvalidSelector(String);

impl Selector {
    /// The one that picks exactly the clusters of these names.
    pub fn naming(names: &[&str]) -> Self {
        let escape = |name: &&str| utf8_percent_encode(name, ESCAPED).to_string();
        let text = match &Vec::from_iter(names.iter().map(escape))[..] {
            [only] => format!("{NAME_LABEL}={only}"),
            several => format!("{NAME_LABEL} in ({})", several.join(", ")),
        };
        let test = Test::In(names.iter().map(|&name| name.into()).collect());
        Self {
            text,
            requirements: vec![(NAME_LABEL.into(), test)],
        }
    }

    pub fn matches(&self, cluster: &Cluster) -> bool {
        self.matches_named(&cluster.name, &cluster.labels)
    }

    /// For a cluster of which only these are at hand.
    pub fn matches_named(&self, name: &str, labels: &StringMap) -> bool {
        self.holds(|key| match key {
            NAME_LABEL => Some(name),
            _ => labels.get(key).map(String::as_str),
        })
    }

    /// For an object's labels. A cluster has one more than it lists.
    pub fn matches_labels(&self, labels: &StringMap) -> bool {
        self.holds(|key| labels.get(key).map(String::as_str))
    }

    /// As in Kubernetes, `!=` and `notin` also match where the label is absent.
    fn holds<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.requirements.iter().all(|(key, test)| {
            let value = label(key);
            let number = || value.and_then(|value| value.parse::<i64>().ok());
            match test {
                Test::Exists => value.is_some(),
                Test::Absent => value.is_none(),
                Test::In(values) => value.is_some_and(|value| values.iter().any(|it| it == value)),
                Test::NotIn(values) => {
                    value.is_none_or(|value| !values.iter().any(|it| it == value))
                }
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }
}

impl FromStr for Selector {
    type Err = InvalidSelector;

    fn from_str(text: &str) -> Result<Self, InvalidSelector> {
        let text = text.trim();
        if text.is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        });
        let requirements: Option<_> = terms.map(|term| requirement(term.trim())).collect();
        Ok(Self {
            text: text.into(),
            requirements: requirements.ok_or_else(|| InvalidSelector(text.into()))?,
        })
    }
}

impl TryFrom<String> for Selector {
    type Error = InvalidSelector;

    fn try_from(text: String) -> Result<Self, InvalidSelector> {
        text.parse()
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn requirement(term: &str) -> Option<(String, Test)> {
    let (key, test) = match term.strip_prefix('!') {
        Some(key) => (key.trim_start(), Test::Absent),
        None => {
            let end = term.find(|c: char| c.is_whitespace() || "=!<>".contains(c));
            let (key, rest) = term.split_at(end.unwrap_or(term.len()));
            (key, test(key, rest.trim_start())?)
        }
    };
    is_label_key(key).then(|| (key.into(), test))
}

fn test(key: &str, text: &str) -> Option<Test> {
    if text.is_empty() {
        return Some(Test::Exists);
    }
    let mut operators = ["==", "=", "!=", "in", "notin", ">", "<"].into_iter();
    let (operator, operand) = operators.find_map(|op| Some((op, text.strip_prefix(op)?.trim())))?;
    let one = || values(key, [operand]);
    let set = || {
        values(
            key,
            operand.strip_prefix('(')?.strip_suffix(')')?.split(','),
        )
    };
    match operator {
        "==" | "=" => one().map(Test::In),
        "!=" => one().map(Test::NotIn),
        "in" => set().map(Test::In),
        "notin" => set().map(Test::NotIn),
        ">" => operand.parse().ok().map(Test::Above),
        _ => operand.parse().ok().map(Test::Below),
    }
}

fn values<'a>(key: &str, texts: impl IntoIterator<Item = &'a str>) -> Option<Vec<String>> {
    let value = |text: &str| match key {
        NAME_LABEL => cluster_name(text),
        _ => is_label_value(text).then(|| text.into()),
    };
    texts.into_iter().map(str::trim).map(value).collect()
}

fn cluster_name(text: &str) -> Option<String> {
    let name = percent_decode_str(text).decode_utf8().ok()?;
    let is_escaped = utf8_percent_encode(&name, ESCAPED)
        .to_string()
        .eq_ignore_ascii_case(text);
    is_escaped.then(|| name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operator_matches_as_in_kubernetes() {
        let labels = [("env", "prod"), ("acme.io/tier", "2"), ("blank", "")];
        let labels = labels.map(|(key, value)| (key.into(), value.into())).into();
        for (text, expected) in [
            ("", true),
            ("env=prod", true),
            (" env == prod ", true),
            ("env=dev", false),
            ("env!=prod", false),
            ("absent!=x", true),
            ("env in (dev, prod),acme.io/tier", true),
            ("env in(dev)", false),
            ("absent in (x)", false),
            ("env notin (dev,prod)", false),
            ("absent notin (x)", true),
            ("!absent", true),
            ("env,!env", false),
            ("blank=", true),
            ("absent=", false),
            ("acme.io/tier>1,acme.io/tier<3", true),
            ("acme.io/tier>2", false),
            ("env<9", false),
        ] {
            let selector: Selector = text.parse().unwrap();
            assert_eq!(selector.matches_labels(&labels), expected, "{text}");
        }
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in [
            ",",
            "env=prod,",
            "=prod",
            "env=a=b",
            "env=a b",
            "env: prod",
            "env in prod",
            "env in (a",
            "env in (a))",
            "!env=prod",
            "env>x",
            "env=prod-*",
            "a/b/c",
            "env=a:b",
            "fleetwright.dev/cluster=prod-*",
            "env=a || env=b",
        ] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
