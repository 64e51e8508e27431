//! What a cluster's expressions can read.

use super::Draft;
use super::template::OPEN;
use crate::expression::{self, Scope, Value};
use crate::fleet::Cluster;
use crate::yaml::{Data, Diagnostic, Node};

/// One `values` map, converted once for all the clusters that it applies to.
pub struct Layer {
    values: Option<Value>,
    note: Option<Diagnostic>,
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
        }
    }
}

/// The cluster's own values go on top of `layers`.
pub fn scope<'a>(
    cluster: &Cluster,
    layers: impl Iterator<Item = &'a Layer>,
    draft: &mut Draft,
) -> Scope {
    let mut values = expression::map_of::<&str>([]);
    let mut lay = |layer: &Layer| {
        if let Some(layer) = &layer.values {
            expression::merge(&mut values, layer);
        }
        if let Some(note) = &layer.note {
            draft.note(note.clone());
        }
    };
    layers.for_each(&mut lay);
    lay(&Layer::new(cluster.values.as_ref()));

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
