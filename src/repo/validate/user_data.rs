//! `userData` that EC2, Karpenter or its AMI family cannot take, which shows only at launch or at boot.
//! Messages give line numbers and never the text, which can hold secrets.

mod bottlerocket;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use regex::Regex;
use toml::de::{DeTable, DeValue};

use super::{Code, Problem, Subject};
use crate::model::code::Severity;
use crate::model::humanize::thousands;
use crate::model::karpenter::{AWS, FieldPath, ami_family};
use crate::repo::yaml;

const NODE_CONFIG_TYPE: &str = "application/node.eks.aws";

/// EC2's limit on a launch template's user data, before base64.
const MAX_BYTES: usize = 16_384;
/// About what Karpenter adds: half is the cluster's CA certificate, and much of the rest is labels.
const ADDED_BYTES: usize = 3_000;
/// Parsing can take 300 times the text's size in memory, and more than this cannot launch anyway.
const MAX_PARSED_BYTES: usize = 4 * MAX_BYTES;

static PLACEHOLDER: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let forms = [
        // With no underscore it may be a shell's `<<EOF>>file`.
        r"<<[A-Z][A-Z0-9]*_[A-Z0-9_]+>>",
        r"(?-u:\b)(?:REPLACE|CHANGE)_?ME(?-u:\b)",
        r"\{\{-? *\.Values\.[A-Za-z0-9_.]+ *-?\}\}",
        r"\$\{(?<variable>[A-Za-z_][A-Za-z0-9_]*)\}",
    ];
    Regex::new(&forms.join("|")).ok()
});

pub fn check(class: &Subject<'_>) -> Vec<Problem> {
    let Some(text) = class.spec()["userData"]
        .as_str()
        .filter(|text| !text.trim().is_empty())
    else {
        return Vec::new();
    };
    let family = ami_family(class.spec());
    let is_ec2 = class.id.kind.group == AWS.group;
    if text.len() > MAX_PARSED_BYTES {
        return Vec::from_iter(too_large(text.len(), family).filter(|_| is_ec2));
    }
    let (mut size, mut settings) = (text.len(), Vec::new());
    let unreadable = match family {
        "Bottlerocket" => match parse_toml(text) {
            Ok(document) => {
                size = bottlerocket::min_size(&document);
                settings = bottlerocket::check(&document, text);
                None
            }
            Err(fault) => Some(fault),
        },
        "AL2023" | "AL2" | "Custom" if is_mime(text) => mime_fault(text, family),
        "AL2023" | "AL2" => bare_fault(text, family),
        _ => None,
    };
    let mut problems = Vec::from_iter(unreadable.as_deref().map(problem));
    let has_shell = family != "Bottlerocket" && (is_mime(text) || !is_node_config(text));
    if let Some((line, name)) = placeholder(text, has_shell) {
        // What else is wrong with that line depends on what was meant to be there.
        settings.retain(|(other, _)| *other != line);
        problems.push(problem(&format!(
            "has the placeholder `{name}` on its line {line}, which nothing fills in"
        )));
    }
    problems.extend(settings.into_iter().map(|(_, problem)| problem));
    if is_ec2 {
        problems.extend(too_large(size, family));
    }
    problems
}

fn problem(predicate: &str) -> Problem {
    let path = FieldPath::of(&["spec", "userData"]);
    Code::UserData.at(path, format!("`userData` {predicate}"))
}

fn too_large(size: usize, family: &str) -> Option<Problem> {
    let [bytes, limit, added] = [size, MAX_BYTES, ADDED_BYTES].map(thousands);
    let problem = if size > MAX_BYTES {
        problem(&format!(
            "has {bytes} bytes, but EC2 takes at most {limit}, so no node launches"
        ))
        .with_severity(Severity::Error)
    } else if family != "Custom" && size + ADDED_BYTES > MAX_BYTES {
        problem(&format!(
            "has {bytes} bytes, and Karpenter adds about {added}: over EC2's limit of {limit}, \
             no node launches"
        ))
    } else {
        return None;
    };
    Some(problem.with_help("put large files in the image, or download them at boot"))
}

fn line_at(text: &str, offset: usize) -> usize {
    text.bytes()
        .take(offset)
        .filter(|byte| *byte == b'\n')
        .count()
        + 1
}

fn parse_toml(text: &str) -> Result<DeValue<'_>, String> {
    if text.starts_with("#!") || is_mime(text) {
        return Err("is a script or a MIME archive, but Bottlerocket reads only TOML".into());
    }
    let table = DeTable::parse(text).map_err(|error| {
        let line = line_at(text, error.span().map_or(0, |span| span.start));
        format!("is not the TOML that Bottlerocket reads: see its line {line}")
    })?;
    Ok(DeValue::Table(table.into_inner()))
}

fn is_mime(text: &str) -> bool {
    ["MIME-Version:", "Content-Type:"]
        .iter()
        .any(|header| text.trim_start().starts_with(header))
}

fn is_node_config(text: &str) -> bool {
    text.lines()
        .any(|line| line.trim().starts_with("apiVersion:") && line.contains("node.eks.aws"))
        && !text.starts_with("#!")
}

/// Karpenter runs as a script whatever it cannot read as anything else.
fn bare_fault(text: &str, family: &str) -> Option<String> {
    if text.lines().any(|line| line.starts_with("[settings")) && !text.starts_with("#!") {
        return Some(format!(
            "is Bottlerocket's TOML, which {family} would run as a script"
        ));
    }
    is_node_config(text).then(|| node_config_fault(text, family))?
}

fn node_config_fault(text: &str, family: &str) -> Option<String> {
    if family == "AL2" {
        return Some("holds a NodeConfig, which only AL2023 reads".into());
    }
    match yaml::load("userData", text.as_bytes()) {
        Err(error) => {
            let line = error.location.map_or(1, |location| location.line());
            Some(format!(
                "holds a NodeConfig that is not valid YAML: see the NodeConfig's line {line}"
            ))
        }
        Ok(documents) => {
            let mut kinds = documents
                .iter()
                .map(|document| document.get("kind")?.as_str());
            (kinds.any(|kind| kind != Some("NodeConfig")))
                .then(|| "holds a NodeConfig without `kind: NodeConfig`".into())
        }
    }
}

fn mime_fault(text: &str, family: &str) -> Option<String> {
    let fault = |what: &str| Some(format!("is a MIME archive {what}"));
    let Ok(archive) = mailparse::parse_mail(text.trim_start().as_bytes()) else {
        return fault("with a malformed header");
    };
    let boundary = archive.ctype.params.get("boundary");
    let Some(boundary) = boundary.filter(|_| archive.ctype.mimetype.starts_with("multipart/"))
    else {
        let needed = "without `Content-Type: multipart/mixed; boundary=…`";
        return (family != "Custom").then(|| fault(needed))?;
    };
    let has_line = |wanted: String| text.lines().any(|line| line.trim_end() == wanted);
    if !has_line(format!("--{boundary}")) {
        return fault("in which no part starts with its boundary");
    }
    // Karpenter takes a last boundary with nothing after it for the end, too.
    let ends_with_boundary = text.trim_end().ends_with(&format!("\n--{boundary}"));
    if !ends_with_boundary && !has_line(format!("--{boundary}--")) {
        return fault("that lacks its closing line, `--BOUNDARY--`");
    }
    let mut configs = archive
        .subparts
        .iter()
        .filter(|part| part.ctype.mimetype == NODE_CONFIG_TYPE);
    configs.find_map(|part| node_config_fault(&part.get_body().ok()?, family))
}

/// The first one, after its line.
fn placeholder(text: &str, has_shell: bool) -> Option<(usize, &str)> {
    // In a script, `${NAME}` is usually the shell's own. The cluster's details never are, unless
    // the script sets them.
    let is_shells = |name: &str| {
        let names_cluster = name.to_ascii_uppercase().starts_with("CLUSTER_");
        has_shell && (!names_cluster || text.contains(&format!("{name}=")))
    };
    let mut found = PLACEHOLDER.as_ref()?.captures_iter(text);
    let found = found.find(|found| {
        found
            .name("variable")
            .is_none_or(|name| !is_shells(name.as_str()))
    })?;
    let found = found.get(0)?;
    Some((line_at(text, found.start()), found.as_str()))
}
