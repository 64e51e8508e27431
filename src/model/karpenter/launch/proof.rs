//! Whether every node of a pool meets a requirement.

use super::Launchable;
use crate::model::karpenter::{Catalog, Constraint, PoolSpec, Requirement, label};

/// How a made-up value starts.
const WORD: &str = "other";

/// A node that a pool can launch, and that breaks a requirement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Escape {
    /// Its value of the label, if it has the label.
    pub value: Option<String>,
    /// Whether we made the value up, to stand for all that nobody lists.
    pub is_invented: bool,
    /// Its type or family, where that is known.
    pub instance: Option<String>,
}

impl Escape {
    /// As in `nodes with kubernetes.io/arch=arm64, such as m6g.large`.
    fn describe(&self, key: &str) -> String {
        let nodes = match &self.value {
            Some(_) if self.is_invented => format!("nodes with an unlisted value of {key}"),
            Some(value) => format!("nodes with {key}={value}"),
            None => format!("nodes without the label {key}"),
        };
        match &self.instance {
            Some(title) if self.value.as_ref() != Some(title) => {
                format!("{nodes}, such as {title}")
            }
            _ => nodes,
        }
    }
}

/// Succeeds only if the pool speaks of the key, and no node that it can launch can break
/// `required`. The error says why not. A catalogue is taken to be complete.
pub fn proves(
    pool: PoolSpec,
    required: &Requirement,
    catalog: Option<&Catalog>,
) -> Result<(), String> {
    let launchable = Launchable::of_pool(pool, catalog);
    let key = &required.key;
    let escape = launchable.escape(required);
    match (launchable.requirements.get(key), escape) {
        (Some(_), None) => Ok(()),
        (Some(_), Some(escape)) => Err(format!("the pool can launch {}", escape.describe(key))),
        (None, Some(escape)) => Err(format!(
            "the pool never mentions {key}, so nothing rules out {}",
            escape.describe(key)
        )),
        (None, None) => Err(format!(
            "the pool never mentions {key}, and must say so itself"
        )),
    }
}

impl Launchable<'_> {
    /// A node of the pool that breaks the requirement, unless there is certainly none.
    pub fn escape(&self, required: &Requirement) -> Option<Escape> {
        let mut values = self.telling_values(required).into_iter();
        let value = values.find(|value| !required.allows(value.as_deref()))?;
        (self.escape_by_instance(required)).unwrap_or_else(|| {
            let spelt = |text: &String| {
                let ours = self
                    .requirements
                    .get(&required.key)
                    .and_then(Constraint::listed);
                ours.is_some() || required.values.contains(text)
            };
            Some(Escape {
                is_invented: value
                    .as_ref()
                    .is_some_and(|text| text.starts_with(WORD) && !spelt(text)),
                value,
                instance: None,
            })
        })
    }

    /// The verdict of the pool's instance types, if it has some and they settle the matter.
    fn escape_by_instance(&self, required: &Requirement) -> Option<Option<Escape>> {
        let fact = self.provider.fact(&required.key)?;
        let instances = self.instances().filter(|found| !found.is_empty())?;
        let escape = instances.iter().find_map(|instance| {
            let value = instance
                .fact(fact)
                .filter(|&value| !required.allows(value))?;
            Some(Escape {
                value: value.map(String::from),
                is_invented: false,
                instance: Some(instance.title.clone()),
            })
        });
        let all_known = instances.iter().all(|found| found.fact(fact).is_some());
        (escape.is_some() || all_known).then_some(escape)
    }

    /// Values that the pool's nodes can have, among which is one that breaks `required` if any
    /// does. `None` is an absent label.
    fn telling_values(&self, required: &Requirement) -> Vec<Option<String>> {
        let key = &required.key;
        // The template's label reaches the node whatever the requirements say.
        if let Some(value) = label::value(&self.labels, key) {
            return vec![Some(value.into())];
        }
        let anything = Constraint::default();
        let written = self.requirements.get(key);
        let constraint = written.unwrap_or(&anything);
        let mut values: Vec<String> = match (self.provider.values(key), constraint.listed()) {
            (Some(all), _) => all.iter().map(|&value| value.into()).collect(),
            (None, Some(listed)) => listed.into_iter().map(String::from).collect(),
            (None, None) => samples(constraint, required, !self.provider.knows(key)),
        };
        values.retain(|value| constraint.allows(Some(value)));
        let can_lack = !self.provider.always_sets(key) && written.is_none_or(|c| c.allows(None));
        let values = values.into_iter().map(Some);
        values.chain(can_lack.then_some(None)).collect()
    }
}

/// Stands in for all text: what `required` lists, the numbers around each bound, and a word that
/// nobody lists. A pod chooses the value of a custom label, and may spell 5 as `05`.
fn samples(constraint: &Constraint, required: &Requirement, custom: bool) -> Vec<String> {
    let entries = || constraint.entries().chain([required]);
    let listed: Vec<_> = entries().flat_map(|entry| &entry.values).collect();
    // Going one further than there are listed values reaches one that is not listed.
    let distances = 0..=listed.len() as i128 + 1;
    let ranges = [constraint.range(), required.range()].into_iter().flatten();
    let bounds: Vec<_> = ranges
        .flat_map(|range| [*range.start().max(&0), *range.end()])
        .filter(|&bound| bound != i64::MAX.into())
        .collect();
    let numbers: Vec<_> = distances
        .flat_map(|distance| {
            bounds
                .iter()
                .flat_map(move |at| [at - distance, at + distance])
        })
        .filter(|&number| number >= 0)
        .collect();
    let mut word = String::from(WORD);
    while listed.contains(&&word) {
        word.push('s');
    }
    let width = listed
        .iter()
        .map(|value| value.len())
        .max()
        .unwrap_or(0)
        .min(62)
        + 1;
    let padded = numbers
        .iter()
        .filter(|_| custom)
        .map(|n| format!("{n:0width$}"));
    (required.values.iter().cloned())
        .chain(numbers.iter().map(i128::to_string))
        .chain([word])
        .chain(padded)
        .collect()
}
