//! `validate`: every cluster's render, checked offline.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;

use super::args::{Format, Shared, ValidateArgs};
use super::{Error, output};
use crate::io::git::{GitOptions, Origin, Source};
use crate::io::helm;
use crate::model::code::{Code, Severity};
use crate::model::snapshot::{FileError, Snapshot};
use crate::repo::fleet::FLEET_FILE;
use crate::repo::render::Desired;
use crate::repo::validate::schema::{SchemaSource, Schemas};
use crate::repo::validate::{self, Against, Finding};
use crate::repo::yaml::Diagnostic;
use crate::report::{FindingReport, SharedFinding, Validation, Verdict};

pub fn run(shared: &Shared, args: &ValidateArgs) -> Result<Verdict, Error> {
    let snapshot = shared.snapshot()?;
    let given = args.crds.as_ref().map(|folder| {
        let source = Source::open(Origin::Folder(folder.clone()), GitOptions::default(), None)?;
        Ok::<_, Error>(Schemas::from_snapshot_folder(&source.snapshot()?)?)
    });
    let (report, is_complete) = match check(shared, &snapshot, given.transpose()?) {
        // A fault in the repository is what this command is for. Having no fleet at all is not one.
        Err(Error::Repository(fault)) if has_fleet(&snapshot) => (
            Validation {
                findings: vec![SharedFinding {
                    finding: FindingReport::new(&unrendered(&fault)),
                    clusters: Vec::new(),
                }],
                schemas: BTreeMap::new(),
            },
            true,
        ),
        other => other?,
    };
    match shared.output {
        Format::Github => output::text(&report.to_annotations()),
        format => output::document(&report, || report.page(), format),
    }?;
    Ok(if is_complete {
        report.verdict()
    } else {
        Verdict::Incomplete
    })
}

/// Also says whether every cluster could be judged.
fn check(
    shared: &Shared,
    snapshot: &Snapshot,
    given: Option<Schemas>,
) -> Result<(Validation, bool), Error> {
    let fleet = Arc::new(shared.load(snapshot)?);
    let clusters = shared.selection().of(&fleet)?;
    let schemas = match given {
        Some(schemas) => schemas,
        None => Schemas::saved(snapshot)?.unwrap_or_else(Schemas::built_in),
    };
    let check_one = |render: Result<Desired, Diagnostic>| {
        let findings = match render {
            Ok(desired) => validate::check(
                &desired,
                Against::Offline(&schemas.of(&desired.cluster.name)),
            ),
            Err(fault) => vec![unrendered(&fault)],
        };
        findings.iter().map(FindingReport::new).collect::<Vec<_>>()
    };
    let renders = Desired::render(snapshot, &fleet, &clusters, helm::run);
    // With no verdict on a chart, there is none on the repository.
    let mut faults = renders.iter().filter_map(|render| render.as_ref().err());
    let is_complete = !faults.any(|fault| fault.is_transient);
    let of_fleet = validate::check_fleet(&Vec::from_iter(renders.iter().flatten()));
    let mut findings: Vec<_> = renders.into_par_iter().map(check_one).collect();
    for of_cluster in &mut findings {
        of_cluster.extend(of_fleet.iter().map(FindingReport::new));
    }

    let names = || clusters.iter().map(|cluster| cluster.name.as_str());
    let mut sources = BTreeMap::<_, Vec<_>>::new();
    for name in names() {
        let source = match schemas.of(name).source() {
            SchemaSource::Saved => "saved",
            SchemaSource::Folder => "given",
            SchemaSource::BuiltIn => "built-in",
        };
        sources.entry(source).or_default().push(name.to_owned());
    }
    let report = Validation {
        findings: SharedFinding::merge(names().zip(findings)),
        schemas: sources,
    };
    Ok((report, is_complete))
}

/// `checks:` has no say in this: a cluster that does not render gets nothing.
fn unrendered(fault: &Diagnostic) -> Finding {
    Finding::of(Code::Render, Severity::Error, fault)
}

fn has_fleet(snapshot: &Snapshot) -> bool {
    let read = snapshot
        .base()
        .join(FLEET_FILE)
        .and_then(|path| snapshot.read(&path));
    !matches!(read, Err(FileError::NotFound(_)))
}
