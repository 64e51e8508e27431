//! Charts and remote resources. None is fetched, so each stops the build, unless the policy declares
//! that it holds none of our kinds.

use super::file::Text;
use crate::repo::yaml::{self, Diagnostic, Field, Node};

/// The fields that list charts, and the key of a chart's name in each.
pub const CHART_FIELDS: [(&str, &str); 2] = [
    ("helmChartInflationGenerator", "chartName"),
    ("helmCharts", "name"),
];

/// The name of each chart in such a field.
pub fn chart_names(field: &Field, key: &str) -> Result<Vec<Node>, Diagnostic> {
    let name = |chart: &Node| {
        let name = chart.get(key).cloned();
        name.ok_or_else(|| chart.error(format!("`{key}` is missing")))
    };
    match field.value.is_null() {
        true => Ok(Vec::new()),
        false => field.value.list()?.iter().map(name).collect(),
    }
}

pub fn is_remote(path: &str) -> bool {
    let hosts = ["git@", "git::", "github.com/", "github.com:"];
    path.contains("://") || path.contains("?ref=") || hosts.iter().any(|it| path.starts_with(it))
}

pub fn skip_chart(name: &Node, skipped: &[String]) -> Result<(), Diagnostic> {
    let text = name.string()?;
    let error = name.error(format!(
        "the chart `{text}` is not rendered in a kustomization"
    ));
    skip(text, skipped, error, "make the chart a policy of its own")
}

pub fn skip_remote(url: &Text, skipped: &[String]) -> Result<(), Diagnostic> {
    skip(
        url,
        skipped,
        not_fetched(url),
        "copy it into the repository",
    )
}

pub fn not_fetched(url: &Text) -> Diagnostic {
    url.error("this is a remote base or file, and nothing is fetched")
}

fn skip(
    name: &str,
    skipped: &[String],
    error: Diagnostic,
    otherwise: &str,
) -> Result<(), Diagnostic> {
    let matches = |pattern: &String| yaml::matches_parts(&Vec::from_iter(pattern.split('*')), name);
    if skipped.iter().any(matches) {
        return Ok(());
    }
    Err(error.with_help(format!(
        "if it holds no pool, class or overlay, add `skipExternal: [\"{name}\"]` to the policy \
         in fleet.yaml; otherwise {otherwise}"
    )))
}
