//! Strategic merge patches, as kustomize applies them to a kind whose schema it does not have:
//! maps merge, and every list is replaced whole.

use super::scalar::{Quoting, is_scalar};
use crate::repo::render::patch::merge::{DIRECTIVE, Directive, directive};
use crate::repo::yaml::{Data, Diagnostic, Node};

/// `None` if the patch removes the value.
pub fn merge(
    base: Option<&Node>,
    patch: &Node,
    quoting: &mut Quoting,
) -> Result<Option<Node>, Diagnostic> {
    let base = base.filter(|base| !base.is_null());
    match (base, patch.data()) {
        (_, Data::Null) => Ok(None),
        (Some(base), _) if shape(base) != shape(patch) => {
            Err((patch.expected(shape(base))).with_related("what it patches", base.location()))
        }
        (_, Data::Map(_)) => merge_map(base, patch, quoting),
        (Some(base), _) if is_scalar(base) => Ok(Some(quoting.replace(base, patch))),
        _ => Ok(Some(patch.clone())),
    }
}

fn merge_map(
    base: Option<&Node>,
    patch: &Node,
    quoting: &mut Quoting,
) -> Result<Option<Node>, Diagnostic> {
    let base = match directive(patch)? {
        Directive::Delete => return Ok(None),
        Directive::Replace => None,
        Directive::Merge => base,
    };
    let mut fields = base.and_then(Node::as_map).cloned().unwrap_or_default();
    for (name, change) in patch.map()? {
        if &**name == DIRECTIVE {
            continue;
        }
        let old = fields.remove(name);
        let base = old.as_ref().map(|old| &old.value);
        if let Some(value) = merge(base, &change.value, quoting)? {
            let kept = old.filter(|old| old.value.location() == value.location());
            let field = kept.as_ref().unwrap_or(change).with_value(value);
            fields.insert(name.clone(), field);
        }
    }
    Ok(Some(base.unwrap_or(patch).with_data(Data::Map(fields))))
}

fn shape(node: &Node) -> &'static str {
    match node.data() {
        Data::Map(_) => "a map",
        Data::List(_) => "a list",
        _ => "a string, number or boolean",
    }
}
