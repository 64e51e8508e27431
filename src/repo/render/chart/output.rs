//! From what Helm printed to documents.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::layout::{self, Part};
use super::package::CHART_FILE;
use super::{Failure, Job, Outcome, Package, volatile};
use crate::repo::render::documents;
use crate::repo::render::header::{self, Sort};
use crate::repo::yaml::{Diagnostic, Node, Origin, Reader};

/// What Helm puts before each document, followed by the chart's name and the template's path.
const HEADING: &str = "---\n# Source: ";

pub struct Output {
    pub documents: Vec<Node>,
    pub notes: Vec<Diagnostic>,
}

pub fn read(job: &Job, outcome: &Outcome) -> Result<Output, Diagnostic> {
    let package = &job.package;
    let [first, second] = outcome.as_ref().map_err(|it| explain(package, it))?;
    let by_template = parse(package, first)?;
    if first != second {
        check_repeatable(&by_template, &parse(package, second)?)?;
    }
    let notes = volatile::notes(job, &in_use(package, &by_template));
    let documents = by_template.into_values().flatten().collect();
    Ok(Output { documents, notes })
}

/// The templates that gave objects of ours, and those that gave nothing but might have.
fn in_use<'a>(package: &'a Package, by_template: &ByTemplate) -> Vec<&'a str> {
    let mut printed = BTreeMap::new();
    for (template, documents) in by_template.iter().filter(|(_, it)| !it.is_empty()) {
        if let Some((part, name)) = layout::locate(&package.parts, template, Part::printed_folder) {
            let has_ours = printed
                .entry(format!("{}{name}", part.folder))
                .or_insert(false);
            *has_ours |= documents.iter().any(is_ours);
        }
    }
    let files = || package.files.keys().map(String::as_str);
    let silent =
        files().filter(|file| !printed.contains_key(*file) && !file.ends_with("NOTES.txt"));
    let mut in_use = package.templates.naming_our_kinds(silent);
    in_use.extend(files().filter(|file| printed.get(*file) == Some(&true)));
    in_use
}

fn explain(package: &Package, failure: &Failure) -> Diagnostic {
    let path = &package.path;
    match failure {
        Failure::Refused(words) => Diagnostic::new(format!("Helm refused `{path}`: {words}")),
        Failure::Unavailable(cause) => {
            Diagnostic::new(format!("cannot render the chart `{path}`: {cause}")).transient()
        }
    }
}

type ByTemplate<'a> = BTreeMap<&'a str, Vec<Node>>;

/// Each template's output is read as a file of its own, which is where faults in it are placed.
fn parse<'a>(package: &Package, printed: &'a str) -> Result<ByTemplate<'a>, Diagnostic> {
    let mut texts = BTreeMap::<_, Vec<_>>::new();
    let starts = printed.match_indices(HEADING).map(|(at, _)| at);
    let starts = starts.filter(|&at| printed[..at].ends_with('\n'));
    let bounds: Vec<_> = [0]
        .into_iter()
        .chain(starts)
        .chain([printed.len()])
        .collect();
    for bound in bounds.windows(2) {
        let part = &printed[bound[0]..bound[1]];
        let headed = part
            .strip_prefix(HEADING)
            .and_then(|it| it.split_once('\n'));
        let (source, text) = headed.unwrap_or(("", part));
        let template = source.split_once('/').map_or(source, |(_, inner)| inner);
        texts.entry(template).or_default().push(text);
    }
    let load = |(template, texts): (&'a str, Vec<&str>)| {
        let reader = Reader::new(&package.budget).with_origin(origin(package, template));
        let name = format!("{}/{template} output", package.path);
        let mut documents = documents::load(&reader, &name, texts.join("---\n").as_bytes())?;
        documents.retain(outlives_install);
        Ok((template, documents))
    };
    texts.into_iter().map(load).collect()
}

/// The file behind a heading of Helm's output. A template can print any heading.
fn origin(package: &Package, template: &str) -> Option<Origin> {
    let (part, name) = layout::locate(&package.parts, template, Part::printed_folder)?;
    Some(match package.files.get(&format!("{}{name}", part.folder)) {
        Some(content) => part.home.origin(name, Some(Arc::clone(content))),
        None => part.home.origin(CHART_FILE, Some(Arc::default())),
    })
}

/// Charts often make pools in an install hook, to wait for the CRDs. Other hooks never ran.
fn outlives_install(document: &Node) -> bool {
    let events = || {
        let annotations = document.get("metadata")?.get("annotations")?;
        annotations.get("helm.sh/hook")?.as_str()
    };
    events().is_none_or(|events| events.contains("-install") || events.contains("-upgrade"))
}

fn is_ours(document: &Node) -> bool {
    matches!(header::sort(document), Ok(Sort::Delivered(_)))
}

/// Other kinds may differ: a chart's random password is not ours to deliver.
fn check_repeatable(first: &ByTemplate, second: &ByTemplate) -> Result<(), Diagnostic> {
    let [first, second] = [first, second].map(|run| {
        let documents = run.values().flatten();
        documents.filter(|it| is_ours(it)).collect::<Vec<_>>()
    });
    let differing = first
        .iter()
        .zip(&second)
        .find_map(|(a, b)| difference(a, b));
    let extra = || first.get(second.len()).or(second.get(first.len())).copied();
    match differing.or_else(extra) {
        None => Ok(()),
        Some(node) => Err(node
            .error("this differs from one run of Helm to the next, so it could replace nodes at every run")
            .with_help("use no `now`, `rand…` or `uuidv4` here, and put `sortAlpha` after `keys`")),
    }
}

/// The deepest part of `a` that holds the first difference.
fn difference<'a>(a: &'a Node, b: &Node) -> Option<&'a Node> {
    if a.view() == b.view() {
        return None;
    }
    let mut fields = a.as_map().into_iter().flatten();
    let in_fields = fields.find_map(|(name, it)| difference(&it.value, &b.field(name)?.value));
    let [ours, theirs] = [a.as_list(), b.as_list()].map(Option::unwrap_or_default);
    let index = ours
        .iter()
        .zip(theirs)
        .position(|(a, b)| a.view() != b.view());
    let in_items = || index.and_then(|at| difference(&a.as_list()?[at], &theirs[at]));
    Some(in_fields.or_else(in_items).unwrap_or(a))
}
