//! One page of the hub's timeline.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::csv_cell::inert;
use super::page::plain;
use super::{Page, Tone, Verdict};
use crate::decide::timeline::Record;
use crate::model::karpenter::DateTime;

/// What `history` prints, and `/api/v1/history` serves.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct History {
    /// Newest first.
    pub entries: Vec<Record>,
    /// The cursor of the next, older page.
    pub next: Option<String>,
    /// The time of the oldest entry in the store, whatever the filters.
    #[schemars(with = "Option<DateTime>")]
    pub oldest: Option<Timestamp>,
    /// The same for those about nodes, findings and versions, which are kept for less long.
    #[schemars(with = "Option<DateTime>")]
    pub oldest_operational: Option<Timestamp>,
    pub store: StoreStatus,
}

/// How the store is doing. The counts are since the hub started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct StoreStatus {
    /// Why nothing is being stored.
    pub error: Option<String>,
    #[schemars(with = "Option<DateTime>")]
    pub since: Option<Timestamp>,
    /// How often it has gone from working to not working.
    pub faults: u64,
    /// Entries that wait to be written.
    pub queued: usize,
    /// Entries that were lost because the queue was full.
    pub dropped: u64,
}

impl History {
    /// While the store cannot be written, the newest entries are missing.
    pub fn verdict(&self) -> Verdict {
        match self.store.error {
            Some(_) => Verdict::Incomplete,
            None => Verdict::Clean,
        }
    }

    /// For an empty page, which must not read as "nothing happened" before there were records.
    pub fn no_entries(&self) -> String {
        format!("No entries. {}", self.beginning())
    }

    pub fn beginning(&self) -> String {
        let day = |time: Timestamp| time.strftime("%F").to_string();
        match (self.oldest.map(day), self.oldest_operational.map(day)) {
            (Some(all), Some(others)) if all != others => {
                format!("Records begin on {all}, and those of nodes and findings on {others}.")
            }
            (Some(all), _) => format!("Records begin on {all}."),
            (None, _) => "Nothing has been recorded yet.".into(),
        }
    }

    pub fn to_csv(&self) -> csv::Result<Vec<u8>> {
        let mut out = csv::Writer::from_writer(Vec::new());
        out.write_record([
            "id", "time", "cluster", "pool", "kind", "actor", "summary", "details",
        ])?;
        for it in &self.entries {
            let [cluster, pool, actor] =
                [&it.cluster, &it.pool, &it.actor].map(|it| it.clone().unwrap_or_default());
            let row = [
                it.id.to_string(),
                it.time.to_string(),
                cluster,
                pool,
                it.kind.clone(),
                actor,
                it.summary.clone(),
                it.details.to_string(),
            ];
            out.write_record(row.map(|cell| inert(&cell)))?;
        }
        out.into_inner().map_err(|error| error.into_error().into())
    }

    /// What a reader of the entries alone would miss.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let missing = self
            .store
            .error
            .iter()
            .map(|error| format!("The newest entries are missing: {error}."));
        let more = self
            .next
            .iter()
            .map(|next| format!("For older entries, add `--cursor {next}` or `--all`."));
        let beginning = if self.entries.is_empty() {
            self.no_entries()
        } else {
            self.beginning()
        };
        [beginning].into_iter().chain(missing).chain(more)
    }

    pub fn page(&self) -> Page {
        let mut page = Page::default();
        let row = |record: &Record| {
            let or_dash = |text: &Option<String>| plain(text.as_deref().unwrap_or("-"));
            let by = record.unnamed_actor().map(|actor| format!(", by {actor}"));
            vec![
                Tone::Quiet.on(format!("{:.0}", record.time)),
                or_dash(&record.cluster),
                or_dash(&record.pool),
                plain(&record.kind),
                plain(format!("{}{}", record.summary, String::from_iter(by))),
            ]
        };
        let rows = self.entries.iter().map(row).collect();
        page.table(&["Time", "Cluster", "Pool", "Kind", "What"], rows);
        self.notes().for_each(|note| page.paragraph(plain(note)));
        page
    }
}
