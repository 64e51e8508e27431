//! The values that a chart is given.

use serde_json::{Value, json};

use super::Package;
use super::layout::Part;
use super::package::Contents;
use crate::model::snapshot::{FileError, RepoPath};
use crate::model::suggest;
use crate::repo::expression::Scope;
use crate::repo::fleet::{Policy, ValueFile};
use crate::repo::render::files::Files;
use crate::repo::render::{Draft, check_count};
use crate::repo::yaml::{self, Budget, Data, Diagnostic, Field, Fields, Node, Reader};

const DEFAULTS_FILE: &str = "values.yaml";

/// How many of a file's duplicate keys get a note.
const MAX_NOTES: usize = 20;

#[derive(Clone, Default)]
pub struct ValuesFile {
    /// Helm lays them over one another.
    pub documents: Vec<Node>,
    pub notes: Vec<Diagnostic>,
}

impl ValuesFile {
    fn load(reader: &Reader, path: &RepoPath, bytes: &[u8]) -> Result<Self, Diagnostic> {
        let (documents, duplicates) = reader.load_with_duplicates(path.as_str(), bytes)?;
        let notes = documents.iter().flat_map(|it| duplicates.within(it));
        let notes = notes.map(|note| note.with_help("Helm takes the last value: remove the other"));
        let notes = notes.take(MAX_NOTES).collect();
        Ok(Self { documents, notes })
    }
}

/// The chart's own values and its dependencies', lowest first. Helm reads these files itself, so
/// one that we cannot read is left out.
pub fn defaults(files: &Contents, parts: &[Part], budget: &Budget) -> ValuesFile {
    let mut all = ValuesFile::default();
    for Part {
        home,
        folder,
        names,
    } in parts.iter().rev()
    {
        let origin = home.is_packed().then(|| home.origin(DEFAULTS_FILE, None));
        let reader = Reader::new(budget).with_origin(origin);
        let content = files.get(&format!("{folder}{DEFAULTS_FILE}"));
        let load = |bytes| ValuesFile::load(&reader, &home.path_of(DEFAULTS_FILE), bytes).ok();
        let file = content.and_then(|bytes| load(bytes)).unwrap_or_default();
        let nest = |document| {
            names
                .iter()
                .rev()
                .map(String::as_str)
                .fold(document, under_key)
        };
        all.documents.extend(file.documents.into_iter().map(nest));
        // A packaged chart is not the user's to edit.
        all.notes
            .extend(file.notes.into_iter().filter(|_| !home.is_packed()));
    }
    all
}

fn under_key(value: Node, name: &str) -> Node {
    let key = value.with_data(Data::String(name.into()));
    let at = value.location().clone();
    let fields = Fields::from_iter([(name.into(), Field { key, value })]);
    Node::new(Data::Map(fields), at)
}

/// What the fleet lays over the chart's defaults, lowest first.
pub fn layers(
    package: &Package,
    policy: &Policy,
    files: &Files,
    scope: &mut Scope,
    draft: &mut Draft,
) -> Result<Vec<Node>, Diagnostic> {
    let mut fill = |node: &Node| files.template(node)?.render(scope);
    let mut notes = Vec::new();
    let mut layers = Vec::new();
    layers.extend((draft.values.fleet.iter()).map(|it| shared(it, package, policy, &mut notes)));
    for entry in &policy.value_files {
        let path = fill(&entry.path)?;
        let file = read(entry, &path, files).map_err(|error| error.or_at(path.location()))?;
        layers.extend(file.documents);
        notes.extend(file.notes);
    }
    layers.extend(policy.values.as_ref().map(&mut fill).transpose()?);
    layers.extend((draft.values.rest.iter()).map(|it| shared(it, package, policy, &mut notes)));
    notes.into_iter().for_each(|note| draft.note(note));
    Ok(layers)
}

/// Values that other policies read too, without the keys that the chart's schema does not allow.
fn shared(layer: &Node, package: &Package, policy: &Policy, notes: &mut Vec<Diagnostic>) -> Node {
    let allowed = &package.allowed_keys;
    let Some(fields) = layer
        .as_map()
        .filter(|it| !it.keys().all(|key| allowed.has(key)))
    else {
        return layer.clone();
    };
    let own = || policy.for_each.iter().chain(&policy.values);
    let mut fields = fields.clone();
    fields.retain(|name, field| {
        if allowed.has(name) {
            return true;
        }
        // Such as `teams`, for a chart that takes one `team`.
        let is_read = || own().any(|it| json!(it).to_string().contains(&format!("values.{name}")));
        if let Some(help) = suggest::did_you_mean(name, allowed.names()).filter(|_| !is_read()) {
            let path = &package.path;
            let message =
                format!("the chart `{path}` does not get `{name}`, which its schema forbids");
            notes.push(field.key.error(message).with_help(help));
        }
        false
    });
    layer.with_data(Data::Map(fields))
}

fn read(entry: &ValueFile, path: &Node, files: &Files) -> Result<ValuesFile, Diagnostic> {
    if path.string()?.contains("://") {
        let error = path.error("a values file cannot be a URL");
        return Err(error.with_help("commit the file to the repository"));
    }
    let path = files.base().join(path.string()?)?;
    let read = |path: &RepoPath| match files.snapshot().read(path) {
        Err(FileError::NotFound(_)) => Ok(None),
        bytes => ValuesFile::load(&files.reader(), path, &bytes?).map(Some),
    };
    match files.charts.value_files.get(&path, || read(&path))? {
        Some(file) => Ok(file),
        None if entry.optional => Ok(ValuesFile::default()),
        None => Err(Diagnostic::from(FileError::NotFound(path))
            .with_help("if it may be absent, write `{path: …, optional: true}`")),
    }
}

/// As YAML. Nulls stay, since they tell Helm to drop one of the chart's own defaults.
pub fn merged(layers: &[Node]) -> Result<String, Diagnostic> {
    let mut values = json!({});
    check_count("the chart's values", layers.iter())?;
    for layer in layers {
        layer.map()?;
        lay(&mut values, layer);
    }
    yaml::to_string(&values)
        .map_err(|error| Diagnostic::new(format!("cannot write the values: {error}")))
}

fn lay(base: &mut Value, layer: &Node) {
    match (base, layer.as_map()) {
        (Value::Object(base), Some(fields)) => {
            for (name, field) in fields {
                lay(base.entry(&**name).or_insert(Value::Null), &field.value);
            }
        }
        (base, _) => *base = layer.to_json(),
    }
}
