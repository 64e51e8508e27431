//! CRDs that someone has put in a folder.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Crds, read_crd};
use crate::model::karpenter::GroupKind;
use crate::model::snapshot::{RepoPath, Snapshot};
use crate::repo::yaml::{self, Diagnostic, Node};

pub fn load(snapshot: &Snapshot) -> Result<Crds, Diagnostic> {
    let mut documents = Vec::new();
    for file in snapshot.files_under(snapshot.base())? {
        if is_yaml_or_json(&file) {
            for document in yaml::load(file.as_str(), &snapshot.read(&file)?)? {
                collect(&document, &mut documents);
            }
        }
    }
    let mut found = BTreeMap::new();
    for document in &documents {
        let crd = read_crd(document)?;
        let entry = found.entry(crd.kind().clone());
        let (first, place) = entry.or_insert_with(|| (crd.clone(), document.location()));
        if *first != crd {
            let error = document.error(format!("a second, different CRD for {}", crd.kind()));
            let help = "keep one release in the folder; for a mixed fleet use `schemas pull`";
            return Err(error.with_related("the first", place).with_help(help));
        }
    }
    if found.is_empty() {
        let message = "the folder of CRDs has none for a NodePool, a NodeClass or a NodeOverlay";
        return Err(Diagnostic::new(message).with_help("only .yaml, .yml and .json files are read"));
    }
    Ok(found
        .into_iter()
        .map(|(kind, (crd, _))| (kind, crd))
        .collect())
}

fn is_yaml_or_json(file: &RepoPath) -> bool {
    let extension = Path::new(file.as_str()).extension().unwrap_or_default();
    ["yaml", "yml", "json"]
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
}

/// The CRDs of kinds that we deliver. In a server's own list, items do not say what they are.
fn collect(document: &Node, found: &mut Vec<Node>) {
    let text = |path: &[&str]| {
        let node = path.iter().try_fold(document, |node, key| node.get(key));
        node.and_then(Node::as_str).unwrap_or_default()
    };
    let defined = GroupKind::new(text(&["spec", "group"]), text(&["spec", "names", "kind"]));
    match text(&["kind"]) {
        "List" | "CustomResourceDefinitionList" => {
            let items = document.get("items").and_then(Node::as_list);
            items
                .into_iter()
                .flatten()
                .for_each(|item| collect(item, found));
        }
        "CustomResourceDefinition" | "" if defined.role().is_some() => found.push(document.clone()),
        _ => {}
    }
}
