//! Rewrites files of v1beta1 pools and classes as v1, so that nodes are launched as before.
//!
//! An object that needs a decision stays as it is. We never deliver v1beta1, so a guess cannot
//! reach a cluster.

mod class;
mod kubelet;
mod object;
mod overlay;
mod pool;
mod rewrite;

#[cfg(test)]
mod tests;

use serde::Serialize;
use serde_json::Value;

use crate::repo::yaml::{self, Diagnostic, Node};
use object::Object;

#[derive(Clone, Debug, Default)]
pub struct Choices {
    /// The images for Ubuntu classes that name none.
    pub ubuntu_images: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Migration {
    /// Those that change.
    pub files: Vec<Migrated>,
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Migrated {
    pub path: String,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Note {
    pub file: String,
    pub line: Option<usize>,
    /// As in `NodePool/web`.
    pub object: Option<String>,
    /// It was left as it is, for a person to decide.
    pub undecided: bool,
    pub message: String,
}

impl Note {
    fn on_file(file: &str, undecided: bool, message: impl Into<String>) -> Self {
        Self {
            file: file.into(),
            line: None,
            object: None,
            undecided,
            message: message.into(),
        }
    }

    fn unreadable(file: &str, fault: &Diagnostic) -> Self {
        let message = format!("it cannot be read as YAML: {}", fault.message);
        Self {
            line: fault.location.as_ref().map(|location| location.line()),
            ..Self::on_file(file, true, message)
        }
    }
}

/// Takes each file's path and content. They go together, since a pool's `kubelet` moves to its
/// class.
pub fn migrate(
    files: &[(String, Vec<u8>)],
    choices: &Choices,
) -> Result<Migration, serde_saphyr::SerializeError> {
    let mut migration = Migration::default();
    let mut parsed = Vec::new();
    for (path, bytes) in files {
        match yaml::load(path, bytes) {
            Ok(documents) => parsed.push((path, bytes, documents)),
            // A folder may hold other projects' templates too.
            Err(_)
                if !String::from_utf8_lossy(bytes)
                    .to_lowercase()
                    .contains("karpenter") => {}
            Err(fault) => migration.notes.push(Note::unreadable(path, &fault)),
        }
    }
    let documents = parsed.iter().flat_map(|(.., documents)| documents);
    let mut objects = Vec::from_iter(documents.flat_map(items).map(Object::new));
    for object in &mut objects {
        class::convert(object, choices);
    }
    let classes = class::known(&objects);
    for object in &mut objects {
        pool::convert(object, &classes);
    }
    overlay::hold_patched_kubelets(&mut objects);
    for (_, _, documents) in parsed.iter().filter(|(path, ..)| is_kustomization(path)) {
        (migration.notes).extend(documents.iter().flat_map(overlay::stale_targets));
    }
    kubelet::move_all(&mut objects, &classes);
    migration
        .notes
        .extend(objects.iter().flat_map(Object::notes));

    let mut results = objects.iter().map(Object::results);
    for (path, bytes, documents) in &parsed {
        let wanted = |document: &Node| {
            let objects = results.by_ref().take(items(document).len()).flatten();
            if list_items(document).is_none() {
                return objects.collect();
            }
            let mut list = document.to_json();
            list["items"] = objects.collect();
            vec![list]
        };
        let wanted: Vec<Vec<Value>> = documents.iter().map(wanted).collect();
        if (documents.iter().zip(&wanted)).all(|(old, new)| *new == [old.to_json()]) {
            continue;
        }
        let text = match rewrite::in_place(bytes, documents, &wanted) {
            Some(text) => text,
            None => {
                let message = "it is written afresh, without its comments, anchors and layout";
                migration.notes.push(Note::on_file(path, false, message));
                rewrite::afresh(path, &wanted)?
            }
        };
        let path = (*path).clone();
        migration.files.push(Migrated { path, text });
    }
    Ok(migration)
}

fn is_kustomization(path: &str) -> bool {
    (std::path::Path::new(path).file_stem()).is_some_and(|name| name == "kustomization")
}

fn list_items(document: &Node) -> Option<&[Node]> {
    let is_list = document.get("kind")?.as_str()?.ends_with("List");
    document.get("items")?.as_list().filter(|_| is_list)
}

fn items(document: &Node) -> &[Node] {
    list_items(document).unwrap_or(std::slice::from_ref(document))
}
