//! Versions and kinds that Karpenter has removed.

use super::{Code, Finding, Problem};
use crate::model::karpenter::{FieldPath, is_old_version};
use crate::repo::render::{Manifest, Rendered};
use crate::repo::yaml::Diagnostic;

pub fn of_manifest(manifest: &Manifest) -> Option<Problem> {
    is_old_version(&manifest.api_version).then(|| {
        let message = format!(
            "{} was removed in Karpenter 1.1, and is never written",
            manifest.api_version
        );
        let help = "`fleetwright migrate` moves it to v1, where fields and defaults have changed";
        Code::OldApi
            .at(FieldPath::of(&["apiVersion"]), message)
            .with_help(help)
    })
}

pub fn of_skipped(rendered: &Rendered) -> impl Iterator<Item = Finding> {
    rendered.alpha.iter().map(|(location, kind)| {
        let message = format!("{kind} is one of Karpenter's alpha kinds, and is not delivered");
        let fault =
            Diagnostic::at(location, message).with_help("rewrite it as a NodePool or a NodeClass");
        Finding::of(Code::OldApi, Code::OldApi.severity(), &fault)
    })
}
