//! A chart and its dependencies, as the plain files that Helm is given.
//!
//! Symlinks are resolved, archives unpacked and `file://` dependencies copied in, all from the
//! snapshot. So Helm meets nothing that leads anywhere else, and nothing that was not checked.

use std::collections::BTreeMap;
use std::sync::Arc;

use encoding_rs::Encoding;

use super::job::{Digest, digest};
use super::{archive, schema};
use crate::source::{FileError, RepoPath, Snapshot};
use crate::yaml::{self, Diagnostic, Node};

const CHART_FILE: &str = "Chart.yaml";
const ARCHIVE: &str = ".tgz";
const MAX_MIB: usize = 64;
const MAX_FILES: usize = 10_000;
const MAX_NESTING: usize = 8;

/// By path from the chart's folder, with no `..` in it.
pub type Contents = BTreeMap<String, Arc<[u8]>>;

pub struct Package {
    pub path: RepoPath,
    pub name: String,
    pub files: Contents,
    pub digest: Digest,
    pub(super) notes: Vec<Diagnostic>,
}

/// Whether the path is a chart's folder, or a packaged chart.
pub fn is_chart(snapshot: &Snapshot, path: &RepoPath) -> bool {
    let chart_file = path.join(CHART_FILE).and_then(|file| snapshot.read(&file));
    path.as_str().ends_with(ARCHIVE) || !matches!(chart_file, Err(FileError::NotFound(_)))
}

impl Package {
    pub(super) fn read(snapshot: &Snapshot, path: &RepoPath) -> Result<Self, Diagnostic> {
        let mut reader = Reader {
            snapshot,
            allowance: Allowance::default(),
        };
        let Chart { name, mut files } = reader.in_repository(path, 0)?;
        let notes = schema::confine(&mut files, path)?;
        let parts = files.iter().flat_map(|(name, it)| [name.as_bytes(), it]);
        Ok(Self {
            path: path.clone(),
            name,
            digest: digest(parts),
            files,
            notes,
        })
    }
}

/// What one chart has taken so far, with all its dependencies.
#[derive(Default)]
pub struct Allowance {
    files: usize,
    bytes: usize,
}

impl Allowance {
    pub fn bytes_left(&self) -> usize {
        (MAX_MIB << 20).saturating_sub(self.bytes)
    }

    pub fn spend(&mut self, bytes: usize) -> Result<(), Diagnostic> {
        self.files += 1;
        self.bytes = self.bytes.saturating_add(bytes);
        if self.files > MAX_FILES || self.bytes > MAX_MIB << 20 {
            return Err(Diagnostic::new(format!(
                "this chart is larger than the limit of {MAX_FILES} files or {MAX_MIB} MiB"
            )));
        }
        Ok(())
    }
}

struct Chart {
    name: String,
    files: Contents,
}

struct Reader<'a> {
    snapshot: &'a Snapshot,
    allowance: Allowance,
}

impl Reader<'_> {
    fn in_repository(&mut self, path: &RepoPath, depth: usize) -> Result<Chart, Diagnostic> {
        if path.as_str().ends_with(ARCHIVE) {
            let files = archive::unpack(path, &self.snapshot.read(path)?, &mut self.allowance)?;
            return self.complete(path, files, depth);
        }
        let mut listed = self.snapshot.files_under(path)?;
        // A listing leaves out names that start with a dot.
        let ignore_file = path.join(".helmignore")?;
        if !matches!(
            self.snapshot.read(&ignore_file),
            Err(FileError::NotFound(_))
        ) {
            listed.push(ignore_file);
        }
        let mut files = Contents::new();
        for file in listed {
            let content = self.snapshot.read(&file)?;
            self.allowance.spend(content.len())?;
            let name = &file.as_str()[path.as_str().len()..];
            files.insert(name.trim_start_matches('/').into(), content);
        }
        self.complete(path, files, depth)
    }

    /// Gives every dependency a plain folder under `charts/`.
    fn complete(
        &mut self,
        path: &RepoPath,
        mut files: Contents,
        depth: usize,
    ) -> Result<Chart, Diagnostic> {
        if depth > MAX_NESTING {
            return Err(Diagnostic::new(format!(
                "the dependencies of `{path}` form a loop, or nest more than {MAX_NESTING} deep"
            )));
        }
        transcode(&mut files);
        let metadata = document(path, &files, CHART_FILE)?;
        let metadata =
            metadata.ok_or_else(|| Diagnostic::new(format!("`{path}` has no `{CHART_FILE}`")))?;
        let mut subcharts = self.take_vendored(path, &mut files, depth)?;

        // Charts of `apiVersion: v1` list them in a file of their own.
        let requirements = document(path, &files, "requirements.yaml")?;
        let listed = requirements
            .as_ref()
            .unwrap_or(&metadata)
            .get("dependencies");
        for dependency in listed.map(Node::list).transpose()?.unwrap_or_default() {
            let name = name_of(dependency)?;
            if !subcharts.values().any(|chart| chart.name == name) {
                let chart = self.local_dependency(path, dependency, depth);
                let chart = chart.map_err(|error| error.or_at(dependency.location()))?;
                subcharts.insert(format!("local-{}", subcharts.len()), chart);
            }
        }
        for (folder, chart) in subcharts {
            let inner = chart.files.into_iter();
            files.extend(inner.map(|(name, it)| (format!("charts/{folder}/{name}"), it)));
        }
        let name = name_of(&metadata)?.into();
        Ok(Chart { name, files })
    }

    /// Takes all that is under `charts/` out of `files`, and gives the charts among it by folder.
    fn take_vendored(
        &mut self,
        path: &RepoPath,
        files: &mut Contents,
        depth: usize,
    ) -> Result<BTreeMap<String, Chart>, Diagnostic> {
        let mut folders = BTreeMap::<String, Contents>::new();
        for (name, content) in files.extract_if(.., |name, _| name.starts_with("charts/")) {
            let inner = &name["charts/".len()..];
            if inner.starts_with(['_', '.']) {
                continue;
            }
            if let Some((folder, rest)) = inner.split_once('/') {
                let folder = folders.entry(folder.into()).or_default();
                folder.insert(rest.into(), content);
            } else if let Some(stem) = inner.strip_suffix(ARCHIVE) {
                let unpacked = archive::unpack(&path.join(&name)?, &content, &mut self.allowance)?;
                folders.insert(stem.into(), unpacked);
            }
        }
        let complete = |(folder, files): (String, Contents)| {
            let path = path.join(&format!("charts/{folder}"))?;
            Ok((folder, self.complete(&path, files, depth + 1)?))
        };
        folders.into_iter().map(complete).collect()
    }

    /// What `helm dependency build` would do, as far as that takes no network.
    fn local_dependency(
        &mut self,
        parent: &RepoPath,
        dependency: &Node,
        depth: usize,
    ) -> Result<Chart, Diagnostic> {
        let repository = dependency.get("repository").and_then(Node::as_str);
        match repository.and_then(|url| url.strip_prefix("file://")) {
            Some(relative) => self.in_repository(&parent.join(relative)?, depth + 1),
            None => {
                let name = name_of(dependency)?;
                let message = format!("the dependency `{name}` is not in `{parent}/charts`");
                Err(Diagnostic::new(message).with_help(
                    "nothing is downloaded: run `helm dependency build`, and commit `charts/`",
                ))
            }
        }
    }
}

fn document(path: &RepoPath, files: &Contents, name: &str) -> Result<Option<Node>, Diagnostic> {
    let Some(content) = files.get(name) else {
        return Ok(None);
    };
    let documents = yaml::load(path.join(name)?.as_str(), content)?;
    Ok(documents.into_iter().next())
}

fn name_of(map: &Node) -> Result<&str, Diagnostic> {
    let name = map.get("name");
    name.ok_or_else(|| map.error("`name` is missing"))?.string()
}

/// Helm would take a UTF-16 template for text with no actions in it.
fn transcode(files: &mut Contents) {
    for (name, content) in files {
        let is_helms = name.starts_with("templates/") || !name.contains('/');
        if is_helms
            && let Some((encoding, _)) = Encoding::for_bom(content)
            && let (text, false) = encoding.decode_with_bom_removal(content)
        {
            *content = text.as_bytes().into();
        }
    }
}
