//! `history`: reads a hub's timeline.

use std::collections::BTreeSet;

use clap::Args;
use jiff::{SignedDuration, Timestamp};

use super::args::{Format, HubAddress, Shared};
use super::client::HubClient;
use super::{Error, output};
use crate::io::store::Query;
use crate::model::period::parse_moment;
use crate::report::{History, Verdict};

#[derive(Debug, Args)]
pub struct HistoryArgs {
    #[command(flatten)]
    hub: HubAddress,
    /// Only this pool; can be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pool: Vec<String>,
    /// Only this kind of entry, such as `write` or `node-removed`; can be repeated
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    kind: Vec<String>,
    /// Only what this person or field manager did; can be repeated
    #[arg(long, value_name = "NAME")]
    actor: Vec<String>,
    /// From this time, day or age on: 2030-01-31T18:00:00Z, 2030-01-31, 90m or 7d
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    /// Up to this time, day or age
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    until: Option<Timestamp>,
    /// What each cluster ran on this day, in UTC, and who approved it
    #[arg(long, value_name = "DAY", value_parser = moment, conflicts_with_all = ["pool", "kind", "actor", "since", "until", "cursor"])]
    on: Option<Timestamp>,
    /// How many entries make a page
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = 1..=i64::from(Query::LARGEST_PAGE))]
    limit: i64,
    /// Go on from where an earlier page ended
    #[arg(long)]
    cursor: Option<String>,
    /// Read every page
    #[arg(long, conflicts_with = "limit")]
    all: bool,
}

pub async fn run(shared: &Shared, args: &HistoryArgs) -> Result<Verdict, Error> {
    let client = HubClient::new(&args.hub, shared.clusters.timeout)?;
    let history = match args.on {
        Some(day) => on_day(&client, shared, day).await?,
        None => {
            read(
                &client,
                args.parameters(shared),
                args.cursor.clone(),
                args.all,
            )
            .await?
        }
    };
    if shared.output == Format::Csv {
        history.notes().for_each(|note| output::note(&note));
        output::csv(history.to_csv())?;
    } else {
        output::document(&history, || history.page(), shared.output)?;
    }
    Ok(history.verdict())
}

async fn read(
    client: &HubClient,
    parameters: Vec<(&str, String)>,
    cursor: Option<String>,
    all: bool,
) -> Result<History, Error> {
    let page = async |cursor: Option<String>| {
        let mut parameters = parameters.clone();
        parameters.extend(cursor.map(|cursor| ("cursor", cursor)));
        client.get::<History>("history", &parameters).await
    };
    let mut history = page(cursor).await?;
    while let Some(next) = history.next.take_if(|_| all) {
        let older = page(Some(next)).await?;
        history.entries.extend(older.entries);
        history.next = older.next;
    }
    Ok(history)
}

/// The day's assignments, and for each cluster the last one before it.
async fn on_day(client: &HubClient, shared: &Shared, day: Timestamp) -> Result<History, Error> {
    let end = day
        .checked_add(SignedDuration::from_hours(24))
        .unwrap_or(day);
    let clusters = shared
        .clusters
        .cluster
        .iter()
        .map(|name| ("cluster", name.clone()));
    let selector = shared
        .clusters
        .selector
        .iter()
        .map(|it| ("selector", it.to_string()));
    let rest = [
        ("kind", "assigned".into()),
        ("until", end.to_string()),
        ("limit", Query::LARGEST_PAGE.to_string()),
    ];
    let mut history = read(
        client,
        clusters.chain(selector).chain(rest).collect(),
        None,
        true,
    )
    .await?;
    let mut told = BTreeSet::new();
    (history.entries).retain(|entry| entry.time >= day || told.insert(entry.cluster.clone()));
    Ok(history)
}

impl HistoryArgs {
    fn parameters(&self, shared: &Shared) -> Vec<(&'static str, String)> {
        fn each<T: ToString>(
            name: &'static str,
            values: impl IntoIterator<Item = T>,
        ) -> Vec<(&'static str, String)> {
            let values = values.into_iter();
            values.map(|value| (name, value.to_string())).collect()
        }
        let limit = if self.all {
            Query::LARGEST_PAGE.into()
        } else {
            self.limit
        };
        [
            each("cluster", &shared.clusters.cluster),
            each("selector", &shared.clusters.selector),
            each("pool", &self.pool),
            each("kind", &self.kind),
            each("actor", &self.actor),
            each("since", self.since),
            each("until", self.until),
            each("limit", [limit]),
        ]
        .concat()
    }
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    parse_moment(text, Timestamp::now())
}
