//! Findings about the repository, with those that clusters share merged into one.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::page::plain;
use super::{Page, Tone, Verdict};
use crate::model::code::{Code, Severity};
use crate::model::humanize::{count, list, name_of};
use crate::repo::validate::Finding;

/// How many wordings of one fault are each shown.
const MAX_WORDINGS: usize = 4;

/// One finding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct FindingReport {
    pub severity: Severity,
    pub file: Option<String>,
    pub line: Option<usize>,
    pub column: Option<usize>,
    pub code: Code,
    pub kind: Option<String>,
    pub name: Option<String>,
    /// What is wrong, then what to do.
    pub message: String,
    /// The text of the line, for a file that could not be read or rendered.
    #[serde(skip)]
    source: Option<String>,
    /// The end of `message`.
    #[serde(skip)]
    help: Option<String>,
}

/// One finding, and the clusters that have it.
#[derive(Clone, Debug, Serialize)]
pub struct SharedFinding {
    #[serde(flatten)]
    pub finding: FindingReport,
    /// Empty where the fleet itself could not be read.
    pub clusters: Vec<String>,
}

/// The report of `validate`.
#[derive(Clone, Debug, Serialize)]
pub struct Validation {
    pub findings: Vec<SharedFinding>,
    /// The clusters that were checked, by where their schemas came from.
    pub schemas: BTreeMap<&'static str, Vec<String>>,
}

impl FindingReport {
    /// The errors and warnings.
    pub fn above_info(findings: &[Finding]) -> Vec<Self> {
        let shown = findings.iter().filter(|it| it.severity != Severity::Info);
        shown.map(Self::new).collect()
    }

    pub fn new(finding: &Finding) -> Self {
        let (location, object) = (finding.location.as_ref(), finding.object.as_ref());
        let help = finding.help.iter().map(|help| format!("; {help}"));
        let position = location.map(|at| at.position());
        let position = position.as_ref();
        let member = position.and_then(|at| at.member.as_ref());
        let member = member.map(|member| format!(" (at {member} in the archive)"));
        Self {
            severity: finding.severity,
            file: position.map(|at| at.file.into()),
            line: position.map(|at| at.line),
            column: position.and_then(|at| at.column),
            code: finding.code,
            help: finding.help.as_ref().map(ToString::to_string),
            kind: object.map(|id| id.kind.to_string()),
            name: object.map(|id| id.name.clone()),
            message: finding.message.clone() + &member.into_iter().chain(help).collect::<String>(),
            source: (location.filter(|_| finding.code == Code::Render))
                .map(|at| at.quoted_line().trim().chars().take(200).collect()),
        }
    }

    /// What is wrong, and what to do.
    pub fn cause_and_fix(&self) -> (&str, Option<&str>) {
        let apart = self.help.as_deref().and_then(|help| {
            Some((
                self.message.strip_suffix(help)?.strip_suffix("; ")?,
                Some(help),
            ))
        });
        apart.unwrap_or((&self.message, None))
    }

    /// `policies/web.yaml:12 NodePool/web`, or as much of that as it has.
    pub fn place(&self) -> String {
        let line = (self.file.as_ref().zip(self.line)).map(|(file, line)| format!("{file}:{line}"));
        [line, self.object()]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn object(&self) -> Option<String> {
        Some(format!("{}/{}", self.kind.as_ref()?, self.name.as_ref()?))
    }
}

impl SharedFinding {
    /// Takes each cluster's findings. Gives the worst first.
    pub fn merge<'a>(all: impl IntoIterator<Item = (&'a str, Vec<FindingReport>)>) -> Vec<Self> {
        let mut places = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for (cluster, findings) in all {
            let mut seen = BTreeMap::new();
            for mut finding in findings {
                let message = std::mem::take(&mut finding.message);
                let nth = *seen
                    .entry(finding.clone())
                    .and_modify(|nth| *nth += 1)
                    .or_insert(0);
                let wordings = places.entry((finding, nth)).or_default();
                wordings
                    .entry(message)
                    .or_default()
                    .push(cluster.to_owned());
            }
        }
        let mut merged = BTreeMap::<_, Vec<_>>::new();
        for ((place, _), wordings) in places {
            for (message, clusters) in fold(wordings) {
                let finding = FindingReport {
                    message,
                    ..place.clone()
                };
                merged.entry(finding).or_default().extend(clusters);
            }
        }
        (merged.into_iter())
            .map(|(finding, clusters)| Self { finding, clusters })
            .collect()
    }

    pub(super) fn add_to(&self, page: &mut Page) {
        let finding = &self.finding;
        let title = [
            Tone::from(finding.severity).on(name_of(finding.severity)),
            plain(name_of(finding.code)),
            plain(finding.place()),
        ];
        let (cause, fix) = finding.cause_and_fix();
        let source = finding
            .source
            .iter()
            .map(|text| Tone::Quiet.on(format!("| {text}")));
        let clusters = self.describe_clusters().map(|text| Tone::Quiet.on(text));
        page.item(
            title,
            [plain(finding.code.headline())]
                .into_iter()
                .chain(source)
                .chain([plain(cause)])
                .chain(fix.map(|it| Tone::Good.on(format!("fix: {it}"))))
                .chain(clusters)
                .collect::<Vec<_>>(),
        );
    }

    fn describe_clusters(&self) -> Option<String> {
        (!self.clusters.is_empty()).then(|| format!("in {}", list(&self.clusters, 6)))
    }

    /// A GitHub Actions workflow command.
    fn to_annotation(&self) -> String {
        let data = |text: &str| {
            text.replace('%', "%25")
                .replace('\r', "%0D")
                .replace('\n', "%0A")
        };
        let finding = &self.finding;
        let level = match finding.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Info => "notice",
        };
        let properties = [
            ("file", finding.file.clone()),
            ("line", finding.line.map(|line| line.to_string())),
            ("col", finding.column.map(|column| column.to_string())),
            ("title", Some(name_of(finding.code))),
        ];
        let property = |(name, value): (&str, Option<String>)| {
            Some(format!(
                "{name}={}",
                data(&value?).replace(':', "%3A").replace(',', "%2C")
            ))
        };
        let properties: Vec<_> = properties.into_iter().filter_map(property).collect();
        let object = finding
            .object()
            .map(|object| format!("{object}: "))
            .unwrap_or_default();
        let clusters = self
            .describe_clusters()
            .map(|text| format!(" ({text})"))
            .unwrap_or_default();
        let message = data(&format!("{object}{}{clusters}", finding.message));
        format!("::{level} {}::{message}\n", properties.join(","))
    }
}

impl Validation {
    pub fn verdict(&self) -> Verdict {
        match self.count(Severity::Error) {
            0 => Verdict::Clean,
            _ => Verdict::Found,
        }
    }

    pub fn page(&self) -> Page {
        let mut page = Page::default();
        self.findings
            .iter()
            .for_each(|finding| finding.add_to(&mut page));
        page.paragraph(plain(self.summary()));
        page
    }

    pub fn to_annotations(&self) -> String {
        self.findings
            .iter()
            .map(SharedFinding::to_annotation)
            .collect::<String>()
            + &self.summary()
            + "\n"
    }

    fn count(&self, severity: Severity) -> usize {
        self.findings
            .iter()
            .filter(|shared| shared.finding.severity == severity)
            .count()
    }

    fn summary(&self) -> String {
        let errors = count(self.count(Severity::Error), "error");
        let warnings = count(self.count(Severity::Warning), "warning");
        let checked = (self.schemas.iter()).map(|(source, clusters)| {
            format!(
                "{} against the {source} schemas",
                count(clusters.len(), "cluster")
            )
        });
        match list(checked, 3) {
            checked if checked.is_empty() => format!("{errors}, {warnings}."),
            checked if self.schemas.contains_key("built-in") => format!(
                "{errors}, {warnings}. Checked {checked}. The built-in ones are for Karpenter \
                 1.14: `fleetwright schemas pull` saves each cluster's own."
            ),
            checked => format!("{errors}, {warnings}. Checked {checked}."),
        }
    }
}

/// A message can quote a value that each cluster sets for itself. It is one fault all the same.
fn fold(wordings: BTreeMap<String, Vec<String>>) -> BTreeMap<String, Vec<String>> {
    let example = wordings
        .first_key_value()
        .filter(|_| wordings.len() > MAX_WORDINGS);
    let Some((message, clusters)) = example else {
        return wordings;
    };
    let message = format!(
        "{message} (that is in {}; the others differ in their values)",
        list(clusters, 1)
    );
    let mut clusters: Vec<_> = wordings.into_values().flatten().collect();
    clusters.sort();
    [(message, clusters)].into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::repo::yaml::Diagnostic;

    #[test]
    fn one_fault_is_one_finding_even_where_each_cluster_has_its_own_value() {
        let report = |message: String| {
            FindingReport::new(&Finding::of(
                Code::Schema,
                Severity::Error,
                &Diagnostic::new(message),
            ))
        };
        let merged = |clusters: usize| {
            let of = |number| {
                (
                    "c",
                    vec![
                        report("a is missing".into()),
                        report(format!("b is {number}")),
                    ],
                )
            };
            let merged = SharedFinding::merge((0..clusters).map(of));
            merged
                .iter()
                .map(|shared| shared.clusters.len())
                .collect::<Vec<_>>()
        };
        assert_eq!(merged(2), [2, 1, 1]);
        assert_eq!(merged(500), [500, 500]);
    }
}
