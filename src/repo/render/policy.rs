//! From a policy to the documents that it gives one cluster.

use super::files::{Document, Files, Kustomized};
use super::header::{self, Sort};
use super::kustomize::Root;
use super::trail::Trail;
use super::{Draft, chart, documents, substitute};
use crate::model::snapshot::RepoPath;
use crate::repo::expression::{self, Scope, Value};
use crate::repo::fleet::Policy;
use crate::repo::yaml::{Data, Diagnostic, Node};

const MAX_ITEMS: usize = 1000;

/// Errors that have no place of their own, such as a missing file, get the policy's.
pub fn render(
    policy: &Policy,
    files: &Files,
    scope: &mut Scope,
    draft: &mut Draft,
) -> Result<(), Diagnostic> {
    let mut once = |scope: &mut Scope| {
        render_path(policy, files, scope, draft)
            .map_err(|error| error.or_at(policy.path.location()))
    };
    let Some(for_each) = &policy.for_each else {
        return once(scope);
    };
    let items = items(&files.template(for_each)?.render(scope)?)?;
    for (index, item) in items.into_iter().enumerate() {
        scope.set("item", Some(item));
        let phrase = || format!("for item {}", index + 1);
        once(scope).map_err(|error| error.with_related(phrase(), for_each.location()))?;
    }
    scope.set("item", None);
    Ok(())
}

/// Null is refused: taken for an empty list, a slip would remove every pool that the list made.
fn items(source: &Node) -> Result<Vec<Value>, Diagnostic> {
    let items: Vec<_> = match source.data() {
        Data::List(items) => items.iter().map(expression::from_node).collect(),
        Data::Map(fields) => (fields.values())
            .filter(|field| !field.value.is_null())
            .map(|field| [("key", &field.key), ("value", &field.value)])
            .map(|entry| {
                expression::map_of(entry.map(|(name, node)| (name, expression::from_node(node))))
            })
            .collect(),
        _ => {
            let error = source.expected("a list or a map for `forEach`");
            return Err(
                error.with_help("write a list, or an expression such as `${{ values.teams }}`")
            );
        }
    };
    if items.len() > MAX_ITEMS {
        return Err(source.error(format!(
            "`forEach` has more items than the limit of {MAX_ITEMS}"
        )));
    }
    Ok(items)
}

fn render_path(
    policy: &Policy,
    files: &Files,
    scope: &mut Scope,
    draft: &mut Draft,
) -> Result<(), Diagnostic> {
    let path = files.template(policy.path.node())?.render(scope)?;
    if path.string()?.is_empty() {
        return Err(path
            .error("the path is empty")
            .with_help("the fleet's own folder is `.`"));
    }
    if path.string()?.contains("://") {
        let error = path.error("charts and manifests are not downloaded");
        return Err(
            error.with_help("run `helm pull` for a chart, commit the file, and give its path")
        );
    }
    let path = files.base().join(path.string()?)?;
    if chart::is_chart(files.snapshot(), &path) {
        // Helm's output holds no expressions of ours.
        for (document, trail) in chart::render(policy, &path, files, scope, draft)? {
            let head = documents::header(&document);
            sort(&head, |_| Ok(document), &trail, policy, scope, draft)?;
        }
        return Ok(());
    }
    chart::refuse_settings(policy, &path, files)?;
    let root = Root {
        path: path.clone(),
        skipped: policy.skip_external.clone(),
    };
    let sources = match files.kustomized(&root)? {
        Some(Kustomized { documents, notes }) => {
            notes.iter().for_each(|note| draft.note(note.clone()));
            vec![documents]
        }
        None => {
            let read = |file: &RepoPath| {
                // As a failed export leaves it.
                if *file != path && files.snapshot().read(file)?.trim_ascii().is_empty() {
                    draft.note(policy.path.error(format!("`{file}` is empty")));
                }
                files.documents(file)
            };
            let listed = files.manifest_files(&path)?;
            listed.iter().map(read).collect::<Result<_, _>>()?
        }
    };
    for document in sources.iter().flat_map(|documents| documents.iter()) {
        render_document(document, policy, files, scope, draft)?;
    }
    if sources.iter().all(|documents| documents.is_empty()) {
        draft.note(policy.path.error(format!("`{path}` holds no manifests")));
    }
    Ok(())
}

fn render_document(
    document: &Document,
    policy: &Policy,
    files: &Files,
    scope: &mut Scope,
    draft: &mut Draft,
) -> Result<(), Diagnostic> {
    let head = document.header().render(scope)?;
    let body = |scope: &mut Scope| document.body(files)?.render(scope);
    sort(&head, body, &document.trail, policy, scope, draft)
}

/// Reads no more than the head of a kind that is not ours.
fn sort(
    head: &Node,
    body: impl FnOnce(&mut Scope) -> Result<Node, Diagnostic>,
    trail: &Trail,
    policy: &Policy,
    scope: &mut Scope,
    draft: &mut Draft,
) -> Result<(), Diagnostic> {
    let substituted = |tree: &Node, scope: &mut Scope| match policy.substitute {
        true => substitute::apply(tree, &draft.values, &mut scope.work),
        false => Ok(tree.clone()),
    };
    head.map()?;
    scope.work.spend_on_cluster(head.size())?;
    match header::sort(&substituted(head, scope)?)? {
        Sort::Delivered(kind) => {
            let tree = substituted(&body(scope)?, scope)?;
            super::check_size(&tree, scope)?;
            let id = header::identify(kind, &tree)?;
            draft.add(id, tree, trail, policy.path.location())?;
        }
        Sort::Alpha(kind) => draft.skip_alpha(kind, head.location()),
        Sort::Other(kind) => draft.skip(kind),
    }
    Ok(())
}
