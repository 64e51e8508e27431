//! A problem, with its place in the repository.

use super::Problem;
use crate::model::code::{Code, Severity};
use crate::model::karpenter::ObjectId;
use crate::repo::render::Manifest;
use crate::repo::yaml::{Diagnostic, Location};

/// It names no cluster, so clusters that share a fault have equal findings. Sorts worst first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub severity: Severity,
    pub location: Option<Location>,
    pub code: Code,
    pub object: Option<ObjectId>,
    pub message: String,
    pub help: Option<String>,
}

impl Finding {
    pub(super) fn in_object(manifest: &Manifest, problem: Problem) -> Self {
        Self {
            severity: problem.severity,
            location: Some(manifest.locate(&problem.path)),
            code: problem.code,
            object: Some(manifest.id.clone()),
            message: problem.message,
            help: problem.help,
        }
    }

    /// One that belongs to no single object.
    pub fn of(code: Code, severity: Severity, diagnostic: &Diagnostic) -> Self {
        let related = diagnostic.related.iter();
        let related: String = related
            .map(|(phrase, at)| format!(" ({phrase}: {at})"))
            .collect();
        Self {
            severity,
            location: diagnostic.location.clone(),
            code,
            object: None,
            message: format!("{}{related}", diagnostic.message),
            help: diagnostic.help.clone(),
        }
    }

    /// Whether it keeps an object from being written. An error in the values, or in how a patch
    /// applied, may have reached any object. An alpha object is not delivered at all.
    pub fn stops(&self, id: &ObjectId) -> bool {
        self.severity == Severity::Error
            && (self.object.as_ref()).map_or(self.code != Code::OldApi, |object| object == id)
    }
}
