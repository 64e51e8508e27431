//! JSON patches. Kustomize allows more than RFC 6902 does, so each operation is first put in the
//! standard's terms.

use std::borrow::Cow;

use super::resource::put;
use crate::repo::render::check_limits;
use crate::repo::render::patch::json::{apply_one, unescape};
use crate::repo::yaml::{Data, Diagnostic, Node};

pub fn apply(tree: &Node, operations: &[Node]) -> Result<Node, Diagnostic> {
    operations.iter().try_fold(tree.clone(), |tree, operation| {
        let Some(operation) = standard(&tree, operation)? else {
            return Ok(tree);
        };
        let tree = apply_one(&tree, &operation)?;
        // Each `copy` can double it.
        check_limits(&tree).map(|()| tree)
    })
}

/// `None` for a `test` that an absent field is null, which passes.
fn standard(tree: &Node, operation: &Node) -> Result<Option<Node>, Diagnostic> {
    let mut fields = operation.map()?.clone();
    fields.retain(|name, _| matches!(&**name, "op" | "path" | "from" | "value"));
    let op = operation.get("op").and_then(Node::as_str);
    let mut is_absent = false;
    for (name, field) in fields.iter_mut() {
        if let ("path" | "from", Some(pointer)) = (&**name, field.value.as_str()) {
            let inserts = &**name == "path" && op == Some("add");
            let (followed, absent) = follow(tree, pointer, inserts);
            is_absent |= absent;
            if followed != pointer {
                field.value = field.value.with_data(Data::String(followed.into()));
            }
        }
    }
    let mut standard = operation.with_fields(fields);
    if operation.field("value").is_none() {
        standard = put(&standard, &["value"], Some(operation.with_data(Data::Null)));
    }
    Ok(match op {
        Some("test") if is_absent && operation.get("value").is_none() => None,
        Some("replace") if is_absent => {
            let add = operation.with_data(Data::String("add".into()));
            Some(put(&standard, &["op"], Some(add)))
        }
        _ => Some(standard),
    })
}

/// The pointer with each negative index counted from its list's start, and whether it ends at a
/// field that a map lacks.
fn follow(tree: &Node, pointer: &str, inserts: bool) -> (String, bool) {
    let mut tokens = Vec::from_iter(pointer.split('/').map(Cow::from));
    let last = tokens.len() - 1;
    let (mut node, mut is_absent) = (Some(tree), false);
    for (position, token) in tokens.iter_mut().enumerate().skip(1) {
        let is_last = position == last;
        node = match node.map(Node::data) {
            Some(Data::Map(fields)) => {
                let field = fields.get(&unescape(token));
                is_absent = is_last && field.is_none();
                field.map(|field| &field.value)
            }
            Some(Data::List(items)) => {
                let places = items.len() + usize::from(inserts && is_last);
                let back = token.strip_prefix('-').and_then(|back| back.parse().ok());
                if let Some(index) = back.and_then(|back| places.checked_sub(back)) {
                    *token = index.to_string().into();
                }
                token.parse().ok().and_then(|index: usize| items.get(index))
            }
            _ => None,
        };
    }
    (tokens.join("/"), is_absent)
}
