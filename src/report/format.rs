//! The forms in which a report is printed.

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Page, Report, Section, Verdict};
use crate::repo::yaml;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Table,
    Json,
    Yaml,
    Markdown,
    Html,
    Github,
    Csv,
}

/// All that a command prints, whether it or a hub did the work.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Printout {
    /// A table has ANSI colours.
    pub stdout: String,
    pub errors: Vec<String>,
    pub notes: Vec<String>,
    pub exit_code: u8,
}

impl Format {
    /// The document for programs, or its page for people.
    pub fn print(
        self,
        document: &impl Serialize,
        page: impl Fn() -> Page,
    ) -> Result<String, String> {
        match self {
            Self::Table | Self::Github | Self::Csv => Ok(page().to_terminal()),
            Self::Markdown => Ok(page().to_markdown()),
            Self::Html => Ok(page().to_html()),
            Self::Json => Ok(serde_json::to_string_pretty(document).map_err(unprintable)? + "\n"),
            Self::Yaml => yaml::to_string(document).map_err(unprintable),
        }
    }

    pub fn report<T: Section>(self, clusters: Vec<T>) -> Result<Printout, String> {
        let report = Report { clusters };
        let stdout = self.print(&report, || T::page(&report.clusters))?;
        Ok(Printout::new(stdout, report.verdict()))
    }
}

impl Printout {
    pub fn new(stdout: String, verdict: Verdict) -> Self {
        Self {
            stdout,
            exit_code: verdict as u8,
            ..Self::default()
        }
    }

    pub fn verdict(&self) -> Verdict {
        match (self.exit_code, self.errors.is_empty()) {
            (0, true) => Verdict::Clean,
            (1, true) => Verdict::Found,
            _ => Verdict::Incomplete,
        }
    }
}

pub(super) fn unprintable(error: impl std::fmt::Display) -> String {
    format!("cannot print the result: {error}")
}
