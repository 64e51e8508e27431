//! Finds the clusters, in `fleet.yaml` and in cluster files, and checks that each is its own.

use std::collections::{BTreeSet, HashMap};

use globset::GlobBuilder;

use super::file::ClusterEntry;
use super::names::{LABEL_RULE, is_label_key, is_label_value};
use super::selector::NAME_LABEL;
use super::{Cluster, Mode, Via, load};
use crate::model::karpenter::StringMap;
use crate::model::snapshot::{FileError, RepoPath, Snapshot};
use crate::repo::yaml::{self, Diagnostic, Located};

const MAX_GLOB_LENGTH: usize = 512;

/// The files that the globs match, each once.
pub fn find_files(
    snapshot: &Snapshot,
    globs: &[Located<String>],
    fleet_file: &RepoPath,
) -> Result<Vec<RepoPath>, Diagnostic> {
    let mut seen = BTreeSet::new();
    let mut files = Vec::new();
    for glob in globs {
        let mut matched = expand(snapshot, glob).map_err(|error| error.or_at(glob.location()))?;
        matched.retain(|file| file != fleet_file);
        if matched.is_empty() {
            let error = glob.error(format!("`{}` matches no file", **glob));
            return Err(error.with_help("`*` stays within one folder, and `**/` goes below it"));
        }
        files.extend(matched.into_iter().filter(|file| seen.insert(file.clone())));
    }
    Ok(files)
}

fn expand(snapshot: &Snapshot, glob: &str) -> Result<Vec<RepoPath>, Diagnostic> {
    if glob.len() > MAX_GLOB_LENGTH {
        let message = format!("this glob is longer than the limit of {MAX_GLOB_LENGTH} bytes");
        return Err(Diagnostic::new(message));
    }
    // Only the part before the first wildcard is listed, and it may lead up with `..`.
    let fixed = match glob.find(['*', '?', '[', '{']) {
        Some(wildcard) => glob[..wildcard].rfind('/').map_or(0, |slash| slash + 1),
        None => glob.len(),
    };
    let (folder, pattern) = glob.split_at(fixed);
    let folder = snapshot.base().join(folder)?;
    let pattern = GlobBuilder::new(pattern).literal_separator(true).build();
    let pattern =
        pattern.map_err(|error| Diagnostic::new(format!("invalid glob: {}", error.kind())))?;
    let pattern = pattern.compile_matcher();

    let mut files = match snapshot.files_under(&folder) {
        Err(FileError::NotFound(missing)) if missing == folder => Vec::new(),
        files => files?,
    };
    files.retain(|file| {
        let below = file.as_str().strip_prefix(folder.as_str());
        below.is_some_and(|below| pattern.is_match(below.trim_start_matches('/')))
    });
    Ok(files)
}

/// Each document is one cluster or a list of them.
pub fn read_file(
    snapshot: &Snapshot,
    reader: &yaml::Reader,
    path: &RepoPath,
) -> Result<Vec<ClusterEntry>, Diagnostic> {
    let documents = reader.load(path.as_str(), &snapshot.read(path)?)?;
    // A file that was cut short would drop its clusters in silence.
    if documents.is_empty() {
        let error = Diagnostic::new(format!("the cluster file `{path}` is empty"));
        return Err(error.with_help("remove it, or write `[]`"));
    }
    let entries = documents
        .iter()
        .flat_map(|document| document.as_list().unwrap_or(std::slice::from_ref(document)));
    entries.map(yaml::from_node).collect()
}

/// Fills in the defaults. Two entries for one context would undo each other's writes for ever.
pub fn resolve(entries: Vec<ClusterEntry>, mode: Mode) -> Result<Vec<Cluster>, Diagnostic> {
    let mut names = HashMap::new();
    let mut contexts = HashMap::new();
    for entry in &entries {
        let (name, context) = (&entry.name, entry.context.as_ref().unwrap_or(&entry.name));
        check_text(name, "name")?;
        check_text(context, "context")?;
        check_labels(entry)?;
        if let (Some(context), Via::Agent) = (&entry.context, entry.via) {
            let error = context.error("a cluster with `via: agent` has no context");
            return Err(error.with_help("remove it: the agent has its own way to the API server"));
        }
        if let Some(first) = names.insert(name.as_str(), name.location()) {
            let error = name.error(format!("two clusters are named `{}`", **name));
            return Err(error.with_related("the first", first));
        }
        if let Some((other, first)) = contexts.insert(context.as_str(), (name, context.location()))
        {
            let (other, name) = (other.as_str(), name.as_str());
            let message = format!(
                "clusters `{other}` and `{name}` both use the context `{}`",
                **context
            );
            return Err(context.error(message).with_related("first used", first));
        }
    }
    entries
        .into_iter()
        .map(|entry| cluster(entry, mode))
        .collect()
}

fn cluster(entry: ClusterEntry, fleet_mode: Mode) -> Result<Cluster, Diagnostic> {
    let labels = entry.labels.into_iter();
    Ok(Cluster {
        name: entry.name.to_string(),
        context: entry.context.unwrap_or(entry.name).into_inner(),
        via: entry.via,
        labels: StringMap::from_iter(labels.map(|(key, value)| (key, value.into_inner()))).into(),
        mode: entry.mode.unwrap_or(fleet_mode),
        values: load::values(entry.values)?,
    })
}

fn check_text(text: &Located<String>, what: &str) -> Result<(), Diagnostic> {
    if text.trim().is_empty() || text.contains(char::is_control) || text.contains("${{") {
        return Err(text.error(format!("a cluster's {what} must be one line of plain text")));
    }
    Ok(())
}

fn check_labels(entry: &ClusterEntry) -> Result<(), Diagnostic> {
    for (key, value) in &entry.labels {
        if key == NAME_LABEL {
            return Err(value.error(format!("`{key}` is built in: it is the cluster's name")));
        }
        let message = if !is_label_key(key) {
            format!("`{key}` is not a valid label key")
        } else if !is_label_value(value) {
            format!("`{}` is not a valid label value", **value)
        } else {
            continue;
        };
        return Err(value.error(message).with_help(LABEL_RULE));
    }
    Ok(())
}
