//! One page of the hub's timeline.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::page::plain;
use super::{Page, Tone, Verdict};
use crate::decide::timeline::Record;
use crate::model::karpenter::DateTime;

/// What `history` prints, and `/api/v1/history` serves.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct History {
    /// Newest first.
    pub entries: Vec<Record>,
    /// The cursor of the next, older page.
    pub next: Option<String>,
    /// The time of the oldest entry in the store, whatever the filters.
    #[schemars(with = "Option<DateTime>")]
    pub oldest: Option<Timestamp>,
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
        match self.oldest {
            Some(oldest) => format!("No entries. Records begin on {}.", oldest.strftime("%F")),
            None => "No entries. Nothing has been recorded yet.".into(),
        }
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
        if self.entries.is_empty() {
            page.paragraph(plain(self.no_entries()));
        }
        if let Some(error) = &self.store.error {
            page.paragraph(Tone::Bad.on(format!("The newest entries are missing: {error}.")));
        }
        if let Some(next) = &self.next {
            page.paragraph(plain(format!(
                "For older entries, add `--cursor {next}` or `--all`."
            )));
        }
        page
    }
}
