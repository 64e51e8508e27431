//! Where each field of a rendered object came from.
//!
//! Every value knows the place where it was written. The object's trail adds which step brought
//! that place in, and what stood there before.

mod chart;
mod inputs;
mod leaves;

use std::collections::{BTreeMap, HashMap};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::Desired;
use super::trail::{How, Stage, Trail};
use crate::model::karpenter::{FieldPath, ObjectId, Step};
use crate::repo::yaml::{Location, Node};
pub use inputs::Input;
use inputs::Inputs;

/// One field, and what made it so.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Origin {
    pub path: FieldPath,
    /// `None` for a field that was removed.
    pub value: Option<Value>,
    pub how: How,
    #[serde(flatten)]
    pub place: Place,
    /// The entry of `fleet.yaml` or of a kustomization that brought the manifest or the patch.
    pub entry: Place,
    /// Each `${{ }}` or `${VAR}` that was filled in.
    pub expressions: Vec<String>,
    /// What those read.
    pub inputs: Vec<Input>,
    /// What the field held before, latest first.
    pub replaces: Vec<Setting>,
}

/// A value, and where it was written.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Setting {
    pub value: Value,
    #[serde(flatten)]
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(into = "FileLine")]
#[schemars(with = "FileLine")]
pub struct Place(pub Location);

#[derive(Serialize, JsonSchema)]
struct FileLine {
    file: String,
    line: usize,
}

impl From<Place> for FileLine {
    fn from(Place(at): Place) -> Self {
        let position = at.position();
        Self {
            file: position.file.into(),
            line: position.line,
        }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.position().fmt(f)
    }
}

impl Setting {
    fn of(node: &Node) -> Self {
        Self {
            value: node.to_json(),
            place: Place(leaves::place(node).clone()),
        }
    }
}

/// The fields at, below or around `within`, removed ones included, in the order of their paths.
/// `None` if the cluster has no such object. `userData` is not hidden.
pub fn explain(desired: &Desired, id: &ObjectId, within: &FieldPath) -> Option<Vec<Origin>> {
    let tree = &desired.rendered.objects.get(id)?.tree();
    let sources = desired.sources.as_ref();
    let trail = sources.and_then(|it| it.trail(&desired.fleet, &desired.cluster, id));
    // A pool that was restored from another revision still has its values and their places.
    let trail =
        trail.unwrap_or_else(|| Trail::default().then(How::Manifest, tree.location(), tree));
    let history = History::new(desired, trail.stages());
    let mut origins = history.removed(tree);
    for (path, node) in leaves::of(tree) {
        origins.extend(history.origins(&path, node));
    }
    let within = leaves::canonical(tree, within);
    origins.retain(|origin| origin.path.overlaps(&within));
    origins.sort_by(|a, b| a.path.cmp(&b.path));
    Some(origins)
}

struct History<'a> {
    stages: Vec<&'a Stage>,
    /// The first stage that holds something from each place.
    arrivals: HashMap<&'a Location, usize>,
    inputs: Inputs<'a>,
}

impl<'a> History<'a> {
    fn new(desired: &'a Desired, stages: Vec<&'a Stage>) -> Self {
        let mut arrivals = HashMap::new();
        for (index, stage) in stages.iter().enumerate() {
            for node in leaves::all_values(&stage.tree) {
                arrivals.entry(node.location()).or_insert(index);
            }
        }
        let filled = stages.iter().find(|stage| stage.how == How::Expression);
        let mut policies = desired.fleet.policies.iter();
        let policy = policies.find(|it| filled.is_some_and(|at| at.entry == *it.path.location()));
        Self {
            inputs: Inputs::new(desired, policy),
            stages,
            arrivals,
        }
    }

    /// A list of scalars is one field, unless its items came about in different ways.
    fn origins(&self, path: &FieldPath, node: &Node) -> Vec<Origin> {
        let items = node.as_list().unwrap_or_default().iter().enumerate();
        let items = items.filter_map(|(index, item)| self.origin(&path.index(index), item));
        let items: Vec<_> = items.collect();
        let alike =
            |a: &Origin, b: &Origin| (&a.entry, &a.expressions) == (&b.entry, &b.expressions);
        match items.first() {
            None => self.origin(path, node).into_iter().collect(),
            Some(first) if items.iter().all(|item| alike(first, item)) => vec![Origin {
                path: path.clone(),
                value: Some(node.to_json()),
                replaces: self.earlier(path, Some(node)),
                ..first.clone()
            }],
            Some(_) => items,
        }
    }

    fn origin(&self, path: &FieldPath, node: &Node) -> Option<Origin> {
        let at = node.location();
        // A replacement can copy from a place that the object holds already.
        let copied = |&index: &usize| {
            let here = |index: usize| leaves::at(&self.stages[index].tree, path);
            self.stages[index].how == How::Replacement
                && here(index).is_some_and(|node| node.location() == at)
                && here(index) != here(index - 1)
        };
        let index = (1..self.stages.len()).rfind(copied);
        let stage = self.stages.get(index.or(self.arrivals.get(at).copied())?)?;
        let written = leaves::written(stage.written.as_ref().unwrap_or(&stage.tree), path, at);
        let written = written
            .into_iter()
            .filter(|text| node.as_str() != Some(text));
        let (expressions, mut inputs) = self.inputs.of(written, stage.how);
        if let Some(layers) = &stage.values {
            inputs.extend(chart::inputs(layers, &stage.tree, path, node));
        }
        Some(Origin {
            path: path.clone(),
            value: Some(node.to_json()),
            how: stage.how,
            place: Place(at.clone()),
            entry: Place(stage.entry.clone()),
            expressions,
            inputs,
            replaces: self.earlier(path, Some(node)),
        })
    }

    /// Nothing is said of an item known only by its position, which may once have been another's.
    fn earlier(&self, path: &FieldPath, present: Option<&Node>) -> Vec<Setting> {
        if has_position(path) {
            return Vec::new();
        }
        let held = self.stages.iter().rev();
        let held = held.filter_map(|stage| leaves::at(&stage.tree, path));
        let mut settings: Vec<_> = present.into_iter().chain(held).map(Setting::of).collect();
        settings.dedup_by(|a, b| a.place == b.place);
        settings.split_off(present.iter().count())
    }

    /// What a stage took away and none put back, each at the shortest path that went.
    fn removed(&self, tree: &Node) -> Vec<Origin> {
        let mut removed = BTreeMap::new();
        for (before, after) in self.stages.iter().zip(self.stages.iter().skip(1)) {
            for (path, node) in leaves::of(&before.tree) {
                let is_gone = |path: &FieldPath| {
                    leaves::at(&after.tree, path).is_none() && leaves::at(tree, path).is_none()
                };
                let ends = 1..=path.steps().len();
                let mut prefixes = ends.map(|end| path.steps()[..end].iter().cloned().collect());
                let gone = prefixes.find(is_gone).filter(|path| !has_position(path));
                let origin = gone.and_then(|gone| match after.how {
                    // Otherwise it is a key that was filled in, and is there under another name.
                    How::Expression if gone.to_string().contains("${") => None,
                    How::Expression => Some(Origin {
                        value: None,
                        ..self.origin(&gone, &node.with_data(crate::repo::yaml::Data::Null))?
                    }),
                    how => Some(Origin {
                        replaces: self.earlier(&gone, None),
                        path: gone,
                        value: None,
                        how,
                        place: Place(after.entry.clone()),
                        entry: Place(after.entry.clone()),
                        expressions: Vec::new(),
                        inputs: Vec::new(),
                    }),
                });
                removed.extend(origin.map(|origin| (origin.path.clone(), origin)));
            }
        }
        removed.into_values().collect()
    }
}

fn has_position(path: &FieldPath) -> bool {
    (path.steps().iter()).any(|step| matches!(step, Step::Index(_)))
}

#[cfg(test)]
mod tests;
