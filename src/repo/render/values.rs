//! What a cluster's expressions can read.

use super::Draft;
use super::template::OPEN;
use crate::repo::expression::{self, Scope, Value};
use crate::repo::fleet::Cluster;
use crate::repo::yaml::{Data, Diagnostic, Node};

/// One `values` map, converted once for all the clusters that it applies to.
pub struct Layer {
    values: Option<Value>,
    note: Option<Diagnostic>,
    written: Option<Node>,
}

/// A cluster's maps of values as they were written, for charts and for `${VAR}`.
#[derive(Default)]
pub struct Written {
    /// The top-level `values`, which a chart's own files beat.
    pub fleet: Option<Node>,
    /// Each override's, then the cluster's own.
    pub rest: Vec<Node>,
}

impl Written {
    /// A top-level value, from the highest layer that names it. Null unsets it.
    pub fn get(&self, name: &str) -> Option<&Node> {
        let mut layers = self.rest.iter().rev().chain(&self.fleet);
        layers.find(|layer| layer.field(name).is_some())?.get(name)
    }
}

impl Layer {
    pub fn new(values: Option<&Node>) -> Self {
        let note = values.and_then(find_expression).map(|node| {
            let note =
                node.error("values are data, so this is used as it stands and not evaluated");
            note.with_help("move the expression into the manifest or patch")
        });
        Self {
            values: values.map(expression::from_node),
            note,
            written: values.cloned(),
        }
    }
}

/// The first of `layers` is the fleet's. The cluster's own values go on top of them all.
pub fn scope<'a>(
    cluster: &Cluster,
    layers: impl Iterator<Item = &'a Layer>,
    draft: &mut Draft,
) -> Scope {
    let mut values = expression::map_of::<&str>([]);
    let mut written = Vec::new();
    let mut lay = |layer: &Layer| {
        written.push(layer.written.clone());
        if let Some(layer) = &layer.values {
            expression::merge(&mut values, layer);
        }
        if let Some(note) = &layer.note {
            draft.note(note.clone());
        }
    };
    layers.for_each(&mut lay);
    lay(&Layer::new(cluster.values.as_ref()));

    let mut written = written.into_iter();
    draft.values = Written {
        fleet: written.next().flatten(),
        rest: written.flatten().collect(),
    };
    scope_of(cluster, values)
}

pub fn scope_of(cluster: &Cluster, values: Value) -> Scope {
    let labels = cluster
        .labels
        .iter()
        .map(|(key, value)| (key.as_str(), value.as_str().into()));
    let cluster = [
        ("name", cluster.name.as_str().into()),
        ("labels", expression::map_of(labels)),
    ];
    Scope::new(expression::map_of(cluster), values)
}

fn find_expression(node: &Node) -> Option<&Node> {
    match node.data() {
        Data::String(text) => text.contains(OPEN).then_some(node),
        Data::List(items) => items.iter().find_map(find_expression),
        Data::Map(fields) => {
            (fields.values().flat_map(|field| [&field.key, &field.value])).find_map(find_expression)
        }
        _ => None,
    }
}
