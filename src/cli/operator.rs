//! What the commands of an operator share: the hub that they go to, and the choice of clusters.

use std::collections::BTreeSet;
use std::time::Duration;

use clap::Args;

use super::args::{HubAddress, Name, Shared};
use super::{Error, output};
use crate::model::period::parse_lasting;
use crate::model::suggest;
use crate::report::RolloutReport;

#[derive(Debug, Args)]
pub struct Operator {
    #[command(flatten)]
    pub hub: HubAddress,
    #[command(flatten)]
    pub name: Name,
}

#[derive(Debug, Args)]
pub struct Lasting {
    /// After this long, as `6h`, an alert says that it is still in force. It does not end by itself
    #[arg(id = "for", long, value_name = "TIME", value_parser = parse_lasting)]
    pub time: Option<Duration>,
}

/// As the API takes it.
pub fn lasting_text(time: Duration) -> String {
    format!("{}ms", time.as_millis())
}

/// A command that changes clusters never takes all of them by default.
pub fn choose(
    shared: &Shared,
    report: &RolloutReport,
    named: &[String],
    all: bool,
) -> Result<Vec<String>, Error> {
    let named: BTreeSet<_> = named.iter().chain(&shared.clusters.cluster).collect();
    let selector = &shared.clusters.selector;
    if named.is_empty() && selector.is_none() && !all {
        return Err(Error::Usage(
            "choose the clusters: by name, with --cluster or with -l".into(),
        ));
    }
    let known = || report.clusters().map(|cluster| cluster.name.as_str());
    if let Some(slip) = named
        .iter()
        .find(|name| known().all(|known| known != name.as_str()))
    {
        let help = suggest::did_you_mean(slip, known()).map(|help| format!(" ({help})"));
        return Err(Error::Usage(format!(
            "the hub has no cluster `{slip}`{}",
            help.unwrap_or_default()
        )));
    }
    let chosen = report.clusters().filter(|cluster| {
        (named.is_empty() || named.contains(&cluster.name))
            && selector
                .iter()
                .all(|it| it.matches_named(&cluster.name, &cluster.labels))
    });
    let chosen: Vec<_> = chosen.map(|cluster| cluster.name.clone()).collect();
    match chosen.is_empty() && selector.is_some() {
        true => Err(Error::Usage("no cluster matches the selector".into())),
        false => Ok(chosen),
    }
}

pub fn show(text: &str) {
    output::note(&text.replace(|c: char| c.is_control() && c != '\n', " "));
}
