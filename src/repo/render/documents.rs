//! From a file of manifests, or a template's output, to its documents.

use super::header::{self, Sort};
use crate::repo::yaml::{Data, Diagnostic, Duplicates, Node, Reader};

/// Opens lists. Of another kind only the header is kept, so the rest takes no memory and may have
/// duplicate keys, as in kubectl.
pub fn load(reader: &Reader, name: &str, bytes: &[u8]) -> Result<Vec<Node>, Diagnostic> {
    let (loaded, duplicates) = reader.load_with_duplicates(name, bytes)?;
    let mut documents = Vec::new();
    for document in loaded {
        unpack(&document, &duplicates, &mut documents)?;
    }
    Ok(documents)
}

/// Only `apiVersion` and `kind`. If one is missing, all: the other keys may show how it was misspelt.
pub fn header(document: &Node) -> Node {
    match (
        document.as_map(),
        document.get("apiVersion"),
        document.get("kind"),
    ) {
        (Some(fields), Some(_), Some(_)) => {
            let mut fields = fields.clone();
            fields.retain(|name, _| matches!(&**name, "apiVersion" | "kind"));
            document.with_data(Data::Map(fields))
        }
        _ => document.clone(),
    }
}

fn unpack(
    node: &Node,
    duplicates: &Duplicates,
    documents: &mut Vec<Node>,
) -> Result<(), Diagnostic> {
    // Where `---` is missing, a pool could be lost under the document that follows it.
    duplicates.refuse_in(node, |name| matches!(name, "apiVersion" | "kind" | "items"))?;
    let kind = node.get("kind").and_then(Node::as_str).unwrap_or_default();
    if kind == "List" || (kind.ends_with("List") && node.field("items").is_some()) {
        node.field("items")
            .ok_or_else(|| node.error("this list has no `items`"))?;
        let items = node.get("items").map(Node::list).transpose()?;
        return (items.into_iter().flatten()).try_for_each(|it| unpack(it, duplicates, documents));
    }
    if is_another_kind(node) {
        documents.push(header(node));
        return Ok(());
    }
    documents.push(node.clone());
    duplicates.within(node).next().map_or(Ok(()), Err)
}

/// An expression or a variable in the header could make it one of ours.
fn is_another_kind(document: &Node) -> bool {
    let is_fixed =
        |key| (document.get(key).and_then(Node::as_str)).is_some_and(|it| !it.contains('$'));
    is_fixed("apiVersion")
        && is_fixed("kind")
        && matches!(header::sort(document), Ok(Sort::Other(_)))
}
