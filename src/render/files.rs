//! The repository as policies see it: each folder listed, each file parsed and each expression
//! compiled once, when a cluster first needs it. Faults are remembered too.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use super::cache::Cache;
use super::chart::Charts;
use super::template::{Expressions, Template};
use crate::source::{RepoPath, Snapshot};
use crate::yaml::{self, Data, Diagnostic, Node};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

type Shared<T> = Result<Arc<[T]>, Diagnostic>;

pub struct Files {
    snapshot: Snapshot,
    /// Files of the fleet's own, which are not manifests.
    excluded: BTreeSet<RepoPath>,
    listings: Cache<RepoPath, Shared<RepoPath>>,
    documents: Cache<RepoPath, Shared<Document>>,
    templates: Cache<Node, Result<Arc<Template>, Diagnostic>>,
    expressions: Expressions,
    pub charts: Charts,
}

/// One manifest of a file.
pub struct Document {
    node: Node,
    /// Only `apiVersion` and `kind` are filled in: the rest of another kind is not ours to read.
    header: Template,
    body: OnceLock<Result<Template, Diagnostic>>,
}

impl Document {
    pub fn header(&self) -> &Template {
        &self.header
    }

    pub fn body(&self, files: &Files) -> Result<&Template, Diagnostic> {
        let body = self
            .body
            .get_or_init(|| Template::compile(&self.node, &files.expressions));
        body.as_ref().map_err(Clone::clone)
    }
}

impl Files {
    pub fn new(snapshot: Snapshot, excluded: BTreeSet<RepoPath>) -> Self {
        Self {
            snapshot,
            excluded,
            listings: Cache::default(),
            documents: Cache::default(),
            templates: Cache::default(),
            expressions: Cache::default(),
            charts: Charts::default(),
        }
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    pub fn base(&self) -> &RepoPath {
        self.snapshot.base()
    }

    pub fn template(&self, node: &Node) -> Result<Arc<Template>, Diagnostic> {
        self.templates.get(node, || {
            Template::compile(node, &self.expressions).map(Arc::new)
        })
    }

    pub fn load(&self, path: &RepoPath) -> Result<Vec<Node>, Diagnostic> {
        yaml::load(path.as_str(), &self.snapshot.read(path)?)
    }

    /// The files that a policy's path stands for. One that is named is read whatever its extension.
    pub fn manifest_files(&self, path: &RepoPath) -> Shared<RepoPath> {
        self.listings.get(path, || {
            let mut files = self.snapshot.files_under(path)?;
            files.iter().try_for_each(refuse_other_tools)?;
            files.retain(|file| {
                (file == path || has_extension(file)) && !self.excluded.contains(file)
            });
            Ok(files.into())
        })
    }

    pub fn documents(&self, file: &RepoPath) -> Shared<Document> {
        self.documents.get(file, || {
            let mut documents = Vec::new();
            for node in self.load(file)? {
                self.unpack(&node, &mut documents)?;
            }
            Ok(documents.into())
        })
    }

    fn unpack(&self, node: &Node, documents: &mut Vec<Document>) -> Result<(), Diagnostic> {
        let fields = node
            .as_map()
            .ok_or_else(|| node.expected("a Kubernetes manifest"))?;
        let kind = node.get("kind").and_then(Node::as_str).unwrap_or_default();
        if kind == "List" || (kind.ends_with("List") && node.field("items").is_some()) {
            let items = node
                .field("items")
                .ok_or_else(|| node.error("this list has no `items`"))?;
            let items = if items.value.is_null() {
                &[]
            } else {
                items.value.list()?
            };
            return items
                .iter()
                .try_for_each(|item| self.unpack(item, documents));
        }
        let mut header = fields.clone();
        if node.get("apiVersion").and(node.get("kind")).is_some() {
            header.retain(|name, _| matches!(&**name, "apiVersion" | "kind"));
        } else {
            // Says what is missing, or misspelt.
            super::header::sort(node)?;
        }
        documents.push(Document {
            node: node.clone(),
            header: Template::compile(&node.with_data(Data::Map(header)), &self.expressions)?,
            body: OnceLock::new(),
        });
        Ok(())
    }
}

fn has_extension(file: &RepoPath) -> bool {
    let extension = file
        .as_str()
        .rsplit_once('.')
        .map_or("", |(_, extension)| extension);
    EXTENSIONS
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
}

/// Read as plain manifests, their patches and templates would be delivered as whole objects.
fn refuse_other_tools(file: &RepoPath) -> Result<(), Diagnostic> {
    let what = match file.as_str().rsplit('/').next() {
        Some("kustomization.yaml" | "kustomization.yml" | "Kustomization") => "a kustomization",
        Some("Chart.yaml") => {
            let message = format!("a Helm chart (`{file}`) cannot be read as plain manifests");
            let help = "give the chart's folder a policy of its own";
            return Err(Diagnostic::new(message).with_help(help));
        }
        _ => return Ok(()),
    };
    let message = format!("{what} (`{file}`) is not supported by this version of Fleetwright");
    Err(Diagnostic::new(message).with_help("point `path` at plain manifests"))
}
