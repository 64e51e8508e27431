//! The repository as policies see it: each folder listed, each file parsed and each expression
//! compiled once, when a cluster first needs it. Faults are remembered too.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use super::cache::Cache;
use super::chart::Charts;
use super::documents;
use super::kustomize::{FILE_NAMES, Kustomizer, Root};
use super::template::{Expressions, Template};
use super::trail::{How, Trail};
use crate::model::snapshot::{RepoPath, Snapshot};
use crate::repo::fleet::Fleet;
use crate::repo::yaml::{Budget, Diagnostic, Node, Reader};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

type Shared<T> = Result<Arc<[T]>, Diagnostic>;

pub struct Files {
    snapshot: Snapshot,
    budget: Budget,
    /// Files of the fleet's own, which are not manifests.
    excluded: BTreeSet<RepoPath>,
    listings: Cache<RepoPath, Shared<RepoPath>>,
    documents: Cache<RepoPath, Shared<Document>>,
    kustomizer: Kustomizer,
    kustomized: Cache<Root, Result<Option<Kustomized>, Diagnostic>>,
    templates: Cache<Node, Result<Arc<Template>, Diagnostic>>,
    expressions: Expressions,
    pub charts: Charts,
}

/// What a kustomization gives.
#[derive(Clone)]
pub struct Kustomized {
    pub documents: Arc<[Document]>,
    pub notes: Arc<[Diagnostic]>,
}

/// One manifest of a file or a kustomization.
pub struct Document {
    node: Node,
    pub trail: Trail,
    /// Only `apiVersion` and `kind` are filled in: the rest of another kind is not ours to read.
    header: Template,
    body: OnceLock<Result<Arc<Template>, Diagnostic>>,
}

impl Document {
    pub fn header(&self) -> &Template {
        &self.header
    }

    pub fn body(&self, files: &Files) -> Result<&Template, Diagnostic> {
        let body = self.body.get_or_init(|| files.template(&self.node));
        body.as_deref().map_err(Clone::clone)
    }
}

impl Files {
    pub fn new(snapshot: Snapshot, fleet: &Fleet, budget: Budget) -> Self {
        Self {
            kustomizer: Kustomizer::new(snapshot.clone(), &budget),
            kustomized: Cache::default(),
            snapshot,
            budget,
            excluded: fleet.own_files.clone(),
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

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    pub fn reader(&self) -> Reader {
        Reader::new(&self.budget)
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
        self.reader()
            .load(path.as_str(), &self.snapshot.read(path)?)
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
            let nodes = documents::load(&self.reader(), file.as_str(), &self.snapshot.read(file)?)?;
            let trail = |node: &Node| Trail::default().then(How::Manifest, node.location(), node);
            nodes
                .iter()
                .map(|it| self.document(it, trail(it)))
                .collect()
        })
    }

    /// `None` unless the path is a kustomization.
    pub fn kustomized(&self, root: &Root) -> Result<Option<Kustomized>, Diagnostic> {
        self.kustomized.get(root, || {
            let Some(output) = self.kustomizer.output(root)? else {
                return Ok(None);
            };
            let documents = output.documents.into_iter();
            let documents = documents.map(|(node, trail)| self.document(&node, trail));
            Ok(Some(Kustomized {
                documents: documents.collect::<Result<_, _>>()?,
                notes: output.notes.into(),
            }))
        })
    }

    fn document(&self, node: &Node, trail: Trail) -> Result<Document, Diagnostic> {
        node.as_map()
            .ok_or_else(|| node.expected("a Kubernetes manifest"))?;
        if node.get("apiVersion").and(node.get("kind")).is_none() {
            // Says what is missing, or misspelt.
            super::header::sort(node)?;
        }
        Ok(Document {
            node: node.clone(),
            trail,
            header: Template::compile(&documents::header(node), &self.expressions)?,
            body: OnceLock::new(),
        })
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
    let (what, whose) = match file.as_str().rsplit('/').next() {
        Some(name) if FILE_NAMES.contains(&name) => ("a kustomization", "kustomization's"),
        Some("Chart.yaml") => ("a Helm chart", "chart's"),
        _ => return Ok(()),
    };
    let message = format!("{what} (`{file}`) cannot be read as plain manifests");
    Err(Diagnostic::new(message).with_help(format!("give the {whose} folder a policy of its own")))
}
