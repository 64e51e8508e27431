//! A chart and its dependencies, as the plain files that Helm is given.
//!
//! Symlinks are resolved, archives unpacked and `file://` dependencies copied in, all from the
//! snapshot. So Helm meets nothing that leads anywhere else, and nothing that was not checked.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use encoding_rs::Encoding;

use super::archive;
use super::job::{Digest, digest};
use super::layout::{ChartLocation, Part};
use super::schema::{self, AllowedKeys};
use super::templates::Templates;
use super::values::{self, ValuesFile};
use crate::model::snapshot::{FileError, RepoPath, Snapshot};
use crate::repo::yaml::{self, Budget, Diagnostic, Node, Reservation};

pub const CHART_FILE: &str = "Chart.yaml";
const ARCHIVE: &str = ".tgz";
const MAX_MIB: usize = 32;
const MAX_FILES: usize = 10_000;
const MAX_NESTING: usize = 8;

/// How the names end of the files that Helm reads by itself, outside `templates/`.
const HELMS_OWN: [&str; 5] = [".yaml", ".json", ".lock", ".helmignore", ARCHIVE];

/// How the names end of files that a chart carries for its readers.
const PICTURES: [&str; 7] = [".png", ".svg", ".jpg", ".jpeg", ".gif", ".ico", ".pdf"];

/// By path from the chart's folder, with no `..` in it.
pub type Contents = BTreeMap<String, Arc<[u8]>>;

pub struct Package {
    pub path: RepoPath,
    pub name: String,
    pub files: Contents,
    pub digest: Digest,
    pub(super) parts: Vec<Part>,
    pub(super) templates: Templates,
    /// The `values.yaml` of each part.
    pub(super) defaults: ValuesFile,
    pub(super) allowed_keys: AllowedKeys,
    pub(super) notes: Vec<Diagnostic>,
    pub(super) budget: Budget,
    /// For its files, and for what Helm has printed.
    memory: Mutex<Vec<Reservation>>,
}

/// Whether the path is a chart's folder, or a packaged chart.
pub fn is_chart(snapshot: &Snapshot, path: &RepoPath) -> bool {
    let chart_file = path.join(CHART_FILE).and_then(|file| snapshot.read(&file));
    is_archive(path.as_str()) || !matches!(chart_file, Err(FileError::NotFound(_)))
}

pub fn is_archive(name: &str) -> bool {
    name.ends_with(ARCHIVE)
}

impl Package {
    pub(super) fn read(
        snapshot: &Snapshot,
        budget: &Budget,
        path: &RepoPath,
    ) -> Result<Self, Diagnostic> {
        let mut reader = Reader {
            snapshot,
            budget,
            allowance: Allowance::default(),
            lfs_pointer: None,
        };
        let Chart {
            name,
            mut files,
            parts,
        } = reader.in_repository(path, 0)?;
        let memory = budget.reserve(reader.allowance.bytes)?;
        let templates = Templates::read(&files, budget)?;
        if let Some(pointer) = reader.lfs_pointer.filter(|_| templates.may_read_files()) {
            return Err(pointer.into());
        }
        let (allowed_keys, notes) = schema::confine(&mut files, &parts)?;
        Ok(Self {
            path: path.clone(),
            name,
            digest: digest(files.iter().flat_map(|(name, it)| [name.as_bytes(), it])),
            defaults: values::defaults(&files, &parts, budget),
            files,
            parts,
            templates,
            allowed_keys,
            notes,
            budget: budget.clone(),
            memory: Mutex::new(vec![memory]),
        })
    }

    /// Counts an output of Helm against the revision's memory, for as long as the render lasts.
    pub fn reserve(&self, bytes: usize) -> Result<(), Diagnostic> {
        let mut memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        self.budget.reserve(bytes).map(|it| memory.push(it))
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
    parts: Vec<Part>,
}

struct Reader<'a> {
    snapshot: &'a Snapshot,
    budget: &'a Budget,
    allowance: Allowance,
    /// One that was left out, since only a template could read it.
    lfs_pointer: Option<FileError>,
}

impl Reader<'_> {
    fn in_repository(&mut self, path: &RepoPath, depth: usize) -> Result<Chart, Diagnostic> {
        let home = ChartLocation::new(path);
        if home.is_packed() {
            let files = self.unpack(&home, &self.snapshot.read(path)?)?;
            return self.complete(&home, files, depth);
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
            let name = file.as_str()[path.as_str().len()..].trim_start_matches('/');
            match self.snapshot.read(&file) {
                Ok(content) => {
                    self.allowance.spend(content.len())?;
                    files.insert(name.into(), content);
                }
                Err(error) => self.leave_out(name, error)?,
            }
        }
        self.complete(&home, files, depth)
    }

    fn unpack(&mut self, home: &ChartLocation, bytes: &[u8]) -> Result<Contents, Diagnostic> {
        let mut files = Contents::new();
        for (name, content) in archive::unpack(&home.path_of(""), bytes, &mut self.allowance)? {
            match FileError::refuse_lfs_pointer(&home.path_of(&name), &content) {
                Ok(()) => drop(files.insert(name, content)),
                Err(error) => self.leave_out(&name, error)?,
            }
        }
        Ok(files)
    }

    /// Fails, unless the file is an LFS pointer that Helm itself would not read.
    fn leave_out(&mut self, name: &str, error: FileError) -> Result<(), FileError> {
        let is_helms = is_template(name) || HELMS_OWN.iter().any(|end| name.ends_with(end));
        if is_helms || !matches!(error, FileError::LfsPointer(_)) {
            return Err(error);
        }
        if !PICTURES.iter().any(|end| name.ends_with(end)) {
            self.lfs_pointer.get_or_insert(error);
        }
        Ok(())
    }

    /// Gives every dependency a plain folder under `charts/`.
    fn complete(
        &mut self,
        home: &ChartLocation,
        mut files: Contents,
        depth: usize,
    ) -> Result<Chart, Diagnostic> {
        let path = home.path_of("");
        if depth > MAX_NESTING {
            return Err(Diagnostic::new(format!(
                "the dependencies of `{path}` form a loop, or nest more than {MAX_NESTING} deep"
            )));
        }
        transcode(&mut files);
        let metadata = self.document(home, &files, CHART_FILE)?;
        let metadata =
            metadata.ok_or_else(|| Diagnostic::new(format!("`{path}` has no `{CHART_FILE}`")))?;
        let mut subcharts = self.take_vendored(home, &mut files, depth)?;

        // Charts of `apiVersion: v1` list them in a file of their own.
        let requirements = self.document(home, &files, "requirements.yaml")?;
        let listed = requirements
            .as_ref()
            .unwrap_or(&metadata)
            .get("dependencies");
        let mut aliases = Vec::new();
        for dependency in listed.map(Node::list).transpose()?.unwrap_or_default() {
            let name = name_of(dependency)?;
            aliases.extend((dependency.get("alias").and_then(Node::as_str)).map(|it| (name, it)));
            if !subcharts.values().any(|chart| chart.name == name) {
                let chart = self.local_dependency(&path, dependency, depth);
                let chart = chart.map_err(|error| error.or_at(dependency.location()))?;
                subcharts.insert(format!("local-{}", subcharts.len()), chart);
            }
        }
        let mut parts = vec![Part {
            home: home.clone(),
            folder: String::new(),
            names: Vec::new(),
        }];
        for (folder, chart) in subcharts {
            let aliases = aliases.iter().filter(|(name, _)| *name == chart.name);
            for name in aliases.map(|(_, alias)| *alias).chain([&*chart.name]) {
                for part in &chart.parts {
                    // Aliases multiply at each level.
                    self.allowance.spend(0)?;
                    parts.push(Part {
                        home: part.home.clone(),
                        folder: format!("charts/{folder}/{}", part.folder),
                        names: [name.into()]
                            .into_iter()
                            .chain(part.names.clone())
                            .collect(),
                    });
                }
            }
            let inner = chart.files.into_iter();
            files.extend(inner.map(|(name, it)| (format!("charts/{folder}/{name}"), it)));
        }
        let name = name_of(&metadata)?.into();
        Ok(Chart { name, files, parts })
    }

    /// Takes all that is under `charts/` out of `files`, and gives the charts among it by folder.
    fn take_vendored(
        &mut self,
        home: &ChartLocation,
        files: &mut Contents,
        depth: usize,
    ) -> Result<BTreeMap<String, Chart>, Diagnostic> {
        let mut folders = BTreeMap::<String, (ChartLocation, Contents)>::new();
        for (name, content) in files.extract_if(.., |name, _| name.starts_with("charts/")) {
            let inner = &name["charts/".len()..];
            if inner.starts_with(['_', '.']) {
                continue;
            }
            if let Some((folder, rest)) = inner.split_once('/') {
                let empty = || (home.child(&format!("charts/{folder}")), Contents::new());
                let (_, files) = folders.entry(folder.into()).or_insert_with(empty);
                files.insert(rest.into(), content);
            } else if let Some(stem) = inner.strip_suffix(ARCHIVE) {
                let home = home.child(&name);
                let unpacked = self.unpack(&home, &content)?;
                folders.insert(stem.into(), (home, unpacked));
            }
        }
        let complete =
            |(folder, (home, files))| Ok((folder, self.complete(&home, files, depth + 1)?));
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

    fn document(
        &self,
        home: &ChartLocation,
        files: &Contents,
        name: &str,
    ) -> Result<Option<Node>, Diagnostic> {
        let Some(content) = files.get(name) else {
            return Ok(None);
        };
        let origin = home.is_packed().then(|| home.origin(name, None));
        let reader = yaml::Reader::new(self.budget).with_origin(origin);
        let (documents, _) = reader.load_with_duplicates(home.path_of(name).as_str(), content)?;
        Ok(documents.into_iter().next())
    }
}

/// Of the chart or of a dependency.
pub fn is_template(name: &str) -> bool {
    name.starts_with("templates/") || (name.starts_with("charts/") && name.contains("/templates/"))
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
