//! JSON patches (RFC 6902), applied to trees so that every field keeps its place.

use std::borrow::Cow;
use std::sync::Arc;

use serde::Deserialize;

use crate::model::suggest;
use crate::repo::expression::Scope;
use crate::repo::render::check_size;
use crate::repo::yaml::{self, Data, Diagnostic, Field, Located, Node};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Operation {
    op: Op,
    path: Pointer,
    from: Option<Pointer>,
    /// Read from the tree, where null and absent differ.
    #[serde(rename = "value")]
    _value: Option<Node>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Op {
    Add,
    Remove,
    Replace,
    Move,
    Copy,
    Test,
}

type Pointer = Located<String>;

#[derive(Clone, Copy)]
enum Edit<'a> {
    Add(&'a Node),
    Replace(&'a Node),
    Remove,
}

pub fn apply(tree: &Node, operations: &[Node], scope: &mut Scope) -> Result<Node, Diagnostic> {
    operations.iter().try_fold(tree.clone(), |tree, operation| {
        let tree = apply_one(&tree, operation)?;
        // Each `copy` can double it.
        check_size(&tree, scope).map(|()| tree)
    })
}

pub fn apply_one(tree: &Node, node: &Node) -> Result<Node, Diagnostic> {
    let Operation { op, path, from, .. } = yaml::from_node(node)?;
    let value = || {
        node.field("value")
            .map(|field| &field.value)
            .ok_or_else(|| node.error("`value` is missing"))
    };
    let from = || from.as_ref().ok_or_else(|| node.error("`from` is missing"));
    let edit =
        |tree: &Node, path: &Pointer, edit: Edit<'_>| edit_at(tree, &tokens(path)?, edit, path);
    match op {
        Op::Add => edit(tree, &path, Edit::Add(value()?)),
        Op::Remove => edit(tree, &path, Edit::Remove),
        Op::Replace => edit(tree, &path, Edit::Replace(value()?)),
        Op::Copy => edit(tree, &path, Edit::Add(read(tree, from()?)?)),
        Op::Move if path.starts_with(&format!("{}/", **from()?)) => {
            Err(path.error("a value cannot be moved into itself"))
        }
        Op::Move => edit(
            &edit(tree, from()?, Edit::Remove)?,
            &path,
            Edit::Add(read(tree, from()?)?),
        ),
        Op::Test if read(tree, &path)?.view() == value()?.view() => Ok(tree.clone()),
        Op::Test => Err((node.error(format!("the test of `{}` failed", *path)))
            .with_related("its value", read(tree, &path)?.location())),
    }
}

fn tokens(pointer: &Pointer) -> Result<Vec<Cow<'_, str>>, Diagnostic> {
    if !pointer.is_empty() && !pointer.starts_with('/') {
        let error = pointer.error(format!("`{}` is not a JSON pointer", **pointer));
        return Err(error.with_help("write it like /spec/limits/cpu"));
    }
    Ok(pointer.split('/').skip(1).map(unescape).collect())
}

pub fn unescape(token: &str) -> Cow<'_, str> {
    match token.contains('~') {
        true => token.replace("~1", "/").replace("~0", "~").into(),
        false => token.into(),
    }
}

fn read<'a>(tree: &'a Node, pointer: &Pointer) -> Result<&'a Node, Diagnostic> {
    tokens(pointer)?
        .iter()
        .try_fold(tree, |node, token| child(node, token, pointer))
}

fn child<'a>(node: &'a Node, token: &str, pointer: &Pointer) -> Result<&'a Node, Diagnostic> {
    let child = match node.data() {
        Data::Map(fields) => fields.get(token).map(|field| &field.value),
        Data::List(items) => index(token).and_then(|index| items.get(index)),
        _ => None,
    };
    child.ok_or_else(|| missing(node, token, pointer))
}

fn index(token: &str) -> Option<usize> {
    token
        .parse()
        .ok()
        .filter(|index: &usize| index.to_string() == token)
}

fn edit_at(
    node: &Node,
    tokens: &[Cow<'_, str>],
    edit: Edit<'_>,
    pointer: &Pointer,
) -> Result<Node, Diagnostic> {
    match (tokens, edit) {
        ([], Edit::Add(value) | Edit::Replace(value)) => Ok(value.clone()),
        ([], Edit::Remove) => Err(pointer.error("a JSON patch cannot remove the whole object")),
        ([token], _) => edit_child(node, token, edit, pointer),
        ([token, rest @ ..], _) => {
            let edited = edit_at(child(node, token, pointer)?, rest, edit, pointer)?;
            edit_child(node, token, Edit::Replace(&edited), pointer)
        }
    }
}

fn edit_child(
    node: &Node,
    token: &str,
    edit: Edit<'_>,
    pointer: &Pointer,
) -> Result<Node, Diagnostic> {
    let mut data = node.data().clone();
    match (&mut data, edit, index(token)) {
        (Data::Map(fields), Edit::Remove, _) if fields.contains_key(token) => {
            drop(fields.remove(token))
        }
        (Data::Map(fields), Edit::Add(value) | Edit::Replace(value), _)
            if matches!(edit, Edit::Add(_)) || fields.contains_key(token) =>
        {
            let name: Arc<str> = token.into();
            let kept = fields
                .get(token)
                .filter(|old| old.value.location() == value.location());
            let key = kept.map_or_else(
                || value.with_data(Data::String(Arc::clone(&name))),
                |old| old.key.clone(),
            );
            fields.insert(
                name,
                Field {
                    key,
                    value: value.clone(),
                },
            );
        }
        (Data::List(items), Edit::Add(value), _) if token == "-" => items.push(value.clone()),
        (Data::List(items), Edit::Add(value), Some(at)) if at <= items.len() => {
            items.insert(at, value.clone())
        }
        (Data::List(items), Edit::Replace(value), Some(at)) if at < items.len() => {
            items[at] = value.clone()
        }
        (Data::List(items), Edit::Remove, Some(at)) if at < items.len() => drop(items.remove(at)),
        _ => return Err(missing(node, token, pointer)),
    }
    // An expression that gives null removes its item, here as anywhere.
    if let (Data::List(items), Edit::Add(value) | Edit::Replace(value)) = (&mut data, edit)
        && value.is_null()
    {
        items.retain(|item| item != value);
    }
    Ok(node.with_data(data))
}

fn missing(parent: &Node, token: &str, pointer: &Pointer) -> Diagnostic {
    let help = match parent.data() {
        Data::Map(fields) => suggest::did_you_mean(token, fields.keys().map(|name| &**name))
            .or_else(|| {
                token
                    .contains('.')
                    .then(|| "a `/` inside a key is written `~1`".into())
            }),
        Data::List(items) => Some(format!("the list's size is {}", items.len())),
        _ => None,
    };
    pointer
        .error(format!(
            "cannot follow `{}`: there is no `{token}`",
            **pointer
        ))
        .with_help_if(help)
}
