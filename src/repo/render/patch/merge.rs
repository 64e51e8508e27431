//! Merge patches (RFC 7386), with `$patch` directives and lists that merge by key.

use super::keyed::KeyedList;
use crate::model::suggest;
use crate::repo::yaml::{Data, Diagnostic, Field, Node};

pub const DIRECTIVE: &str = "$patch";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Directive {
    Merge,
    Replace,
    Delete,
}

pub fn directive(patch: &Node) -> Result<Directive, Diagnostic> {
    let Some(field) = patch.field(DIRECTIVE) else {
        return Ok(Directive::Merge);
    };
    match field.value.string()? {
        "merge" => Ok(Directive::Merge),
        "replace" => Ok(Directive::Replace),
        "delete" => Ok(Directive::Delete),
        other => Err((field
            .value
            .error(format!("unknown directive `{DIRECTIVE}: {other}`")))
        .with_help(suggest::one_of(other, &["delete", "replace", "merge"]))),
    }
}

/// `None` if the patch removes the value. What the patch leaves alone keeps its place.
pub fn merge(
    base: Option<&Node>,
    patch: &Node,
    notes: &mut Vec<Diagnostic>,
) -> Result<Option<Node>, Diagnostic> {
    let changes = match patch.data() {
        Data::Null => return Ok(None),
        Data::Map(changes) => changes,
        _ => return refuse_directives(patch).map(|()| Some(patch.clone())),
    };
    let base = match directive(patch)? {
        Directive::Delete => return Ok(None),
        Directive::Replace => None,
        Directive::Merge => base.filter(|base| base.as_map().is_some()),
    };
    let mut fields = base.and_then(Node::as_map).cloned().unwrap_or_default();
    for (name, change) in changes.iter().filter(|(name, _)| &***name != DIRECTIVE) {
        if name.starts_with('$') {
            let error = change.key.error(format!("unknown directive `{name}`"));
            return Err(error.with_help(format!("the only directive is `{DIRECTIVE}`")));
        }
        let old = fields.remove(name);
        let field = merge_field(name, old.as_ref(), change, notes)?;
        fields.extend(field.map(|field| (name.clone(), field)));
    }
    Ok(Some(base.unwrap_or(patch).with_data(Data::Map(fields))))
}

fn merge_field(
    name: &str,
    old: Option<&Field>,
    change: &Field,
    notes: &mut Vec<Diagnostic>,
) -> Result<Option<Field>, Diagnostic> {
    let base = old.map(|field| &field.value);
    let value = match (KeyedList::named(name), change.value.as_list()) {
        (Some(list), Some(_)) => list.merge(base, &change.value, notes)?,
        _ => merge(base, &change.value, notes)?,
    };
    Ok(value.map(|value| {
        let kept = old.filter(|old| old.value.location() == value.location());
        kept.unwrap_or(change).with_value(value)
    }))
}

/// Any other list is replaced whole, so a directive in it would be delivered as a field.
pub fn refuse_directives(node: &Node) -> Result<(), Diagnostic> {
    if let Some(field) = node.field(DIRECTIVE) {
        let error = field.key.error(format!(
            "`{DIRECTIVE}` has no meaning in a list that is replaced whole"
        ));
        return Err(error.with_help("only requirements, taints and startupTaints merge by key"));
    }
    match node.data() {
        Data::List(items) => items.iter().try_for_each(refuse_directives),
        Data::Map(fields) => fields
            .values()
            .try_for_each(|field| refuse_directives(&field.value)),
        _ => Ok(()),
    }
}
