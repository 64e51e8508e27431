//! What `apiVersion`, `kind` and `metadata.name` say about a document.
//!
//! A pool that is skipped looks like a pool that left Git. So a document counts as another kind
//! only if it cannot be a misspelt one of ours.

use crate::model::karpenter::{GroupKind, ObjectId};
use crate::model::suggest;
use crate::repo::fleet::names::{NAME_RULE, delivered, delivered_kinds, is_object_name};
use crate::repo::yaml::{Diagnostic, Node};

/// Karpenter's kinds from before v1beta1 that say what a pool or class now says.
const ALPHA: [&str; 2] = ["Provisioner", "AWSNodeTemplate"];

/// Karpenter's kinds that only it writes.
const CONTROLLER_MADE: [&str; 2] = ["NodeClaim", "Machine"];

pub enum Sort {
    Delivered(GroupKind),
    Alpha(String),
    Other(String),
}

pub fn sort(document: &Node) -> Result<Sort, Diagnostic> {
    let (api_version, kind) = (
        required(document, "apiVersion")?,
        required(document, "kind")?,
    );
    let (api_text, kind_text) = (api_version.string()?, kind.string()?);
    let found = GroupKind::of_manifest(api_text, kind_text);
    let (group, version) = api_text.split_once('/').unwrap_or(("", api_text));
    let named_group = if group.is_empty() { version } else { group };

    if delivered().contains(&(group, kind_text)) {
        return check_version(api_version, version).map(|()| Sort::Delivered(found));
    }
    if is_karpenters(group) && ALPHA.contains(&kind_text) {
        return Ok(Sort::Alpha(kind_text.into()));
    }
    if is_karpenters(group) && CONTROLLER_MADE.contains(&kind_text) {
        return Ok(Sort::Other(kind_text.into()));
    }
    // Another provider's class may be named much like one that we know.
    let known_kind = delivered()
        .into_iter()
        .any(|(_, kind)| kind == kind_text && kind != "NodeClass");
    if found.role().is_some() && !known_kind && !is_karpenters(group) {
        return check_version(api_version, version).map(|()| Sort::Delivered(found));
    }

    let meant = suggest::closest(kind_text, delivered_kinds());
    let meant = delivered()
        .into_iter()
        .find(|(_, kind)| Some(*kind) == meant);
    match meant {
        Some((group, meant))
            if meant == kind_text
                && (resembles_ours(named_group)
                    || found.role().is_some()
                    || found.group.is_empty()) =>
        {
            let error = api_version.error(format!("`{api_text}` is not the apiVersion of {meant}"));
            Err(error.with_help(format!(
                "write `{group}/` and a version, such as `{group}/v1`"
            )))
        }
        Some((_, meant))
            if is_karpenters(group)
                || (is_slip(kind_text, meant) && (group.is_empty() || resembles_ours(group))) =>
        {
            let error = kind.error(format!("unknown kind `{kind_text}`"));
            Err(error.with_help(format!("did you mean `{meant}`?")))
        }
        _ if is_karpenters(named_group) => {
            let error = kind.error(format!("`{api_text}` has no kind `{kind_text}`"));
            Err(error.with_help(suggest::one_of(kind_text, &delivered_kinds())))
        }
        _ => Ok(Sort::Other(kind_text.into())),
    }
}

/// The identity of a document of a kind that we deliver.
pub fn identify(kind: GroupKind, document: &Node) -> Result<ObjectId, Diagnostic> {
    let metadata = required(document, "metadata")?;
    metadata.map()?;
    let name = required(metadata, "name")?;
    let text = name.string()?;
    if !is_object_name(text) {
        return Err(name
            .error(format!("`{text}` is not a valid name"))
            .with_help(NAME_RULE));
    }
    Ok(ObjectId {
        kind,
        name: text.into(),
    })
}

fn required<'a>(map: &'a Node, key: &str) -> Result<&'a Node, Diagnostic> {
    map.get(key)
        .filter(|value| value.as_str() != Some(""))
        .ok_or_else(|| {
            let names = map.as_map().into_iter().flat_map(|fields| fields.keys());
            let near = suggest::closest(key, names.map(|name| &**name).filter(|name| *name != key));
            match near.and_then(|name| Some((name, map.field(name)?))) {
                Some((name, field)) => (field.key.error(format!("unknown key `{name}`")))
                    .with_help(format!("did you mean `{key}`?")),
                None if matches!(key, "metadata" | "name") => {
                    map.error(format!("`{key}` is missing"))
                }
                None => (map.error(format!("this document has no `{key}`")))
                    .with_help("every document in a policy must be a Kubernetes manifest"),
            }
        })
}

fn check_version(api_version: &Node, version: &str) -> Result<(), Diagnostic> {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
    let valid = version.strip_prefix('v').is_some_and(|rest| {
        let staged = rest.split_once("alpha").or_else(|| rest.split_once("beta"));
        staged.map_or(is_number(rest), |(major, minor)| {
            is_number(major) && is_number(minor)
        })
    });
    if !valid {
        let error = api_version.error(format!("`{version}` is not an API version"));
        return Err(error.with_help("a version is like `v1` or `v1beta1`"));
    }
    Ok(())
}

/// A group that holds nothing but Karpenter's kinds.
fn is_karpenters(group: &str) -> bool {
    group.starts_with("karpenter.") && delivered().iter().any(|(known, _)| *known == group)
}

fn resembles_ours(group: &str) -> bool {
    let groups = Vec::from_iter(delivered().into_iter().map(|(group, _)| group));
    group.to_lowercase().contains("karpenter") || suggest::closest(group, groups).is_some()
}

fn is_slip(written: &str, meant: &str) -> bool {
    strsim::osa_distance(&written.to_lowercase(), &meant.to_lowercase()) <= 2
}
