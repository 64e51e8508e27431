//! Where the files of a chart and its dependencies lie: in the repository, in the copy that Helm is
//! given, and in Helm's output.

use std::sync::Arc;

use crate::model::snapshot::RepoPath;
use crate::repo::yaml::Origin;

/// The folder of one chart in the repository.
#[derive(Clone)]
pub struct ChartLocation {
    /// A folder, or the outermost archive.
    path: RepoPath,
    /// The folder in that archive: empty, or with a final `/`.
    in_archive: Option<String>,
}

/// The chart, or one of its dependencies under one name.
#[derive(Clone)]
pub struct Part {
    pub home: ChartLocation,
    /// In Helm's copy: empty, or with a final `/`.
    pub folder: String,
    /// The name or alias of each dependency on the way to it. Its values lie under these keys.
    pub names: Vec<String>,
}

impl ChartLocation {
    pub fn new(path: &RepoPath) -> Self {
        Self {
            path: path.clone(),
            in_archive: super::package::is_archive(path.as_str()).then(String::new),
        }
    }

    pub fn is_packed(&self) -> bool {
        self.in_archive.is_some()
    }

    /// A folder or an archive inside this one.
    pub fn child(&self, name: &str) -> Self {
        match &self.in_archive {
            None => Self::new(&self.path_of(name)),
            Some(folder) => Self {
                path: self.path.clone(),
                in_archive: Some(format!("{folder}{name}/")),
            },
        }
    }

    /// The path that a file would have if every archive were a folder.
    pub fn path_of(&self, name: &str) -> RepoPath {
        let folder = self.in_archive.as_deref().unwrap_or_default();
        let path = self.path.join(&format!("{folder}{name}"));
        path.unwrap_or_else(|_| self.path.clone())
    }

    pub fn origin(&self, name: &str, template: Option<Arc<[u8]>>) -> Origin {
        let member = self.in_archive.as_ref().map(|it| format!("{it}{name}"));
        let file = member
            .as_ref()
            .map_or_else(|| self.path_of(name), |_| self.path.clone());
        Origin {
            file: file.as_str().into(),
            member,
            template,
        }
    }

    /// A file, for a message.
    pub fn describe(&self, name: &str) -> String {
        match &self.in_archive {
            None => self.path_of(name).to_string(),
            Some(folder) => format!("{} ({folder}{name})", self.path),
        }
    }
}

impl Part {
    /// Its folder, as Helm's output names it.
    pub fn printed_folder(&self) -> String {
        self.names
            .iter()
            .map(|name| format!("charts/{name}/"))
            .collect()
    }
}

/// The innermost part whose folder holds the file, and the file's name there. `folder` says how
/// folders are named.
pub fn locate<'a>(
    parts: &'a [Part],
    file: &'a str,
    folder: impl Fn(&Part) -> String,
) -> Option<(&'a Part, &'a str)> {
    let holding = (parts.iter()).filter_map(|part| Some((part, file.strip_prefix(&folder(part))?)));
    holding.min_by_key(|(_, name)| name.len())
}

/// A file of Helm's copy, for a message.
pub fn describe(parts: &[Part], file: &str) -> String {
    let found = locate(parts, file, |part| part.folder.clone());
    found.map_or_else(|| file.into(), |(part, name)| part.home.describe(name))
}
