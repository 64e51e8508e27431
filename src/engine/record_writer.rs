//! Saves the rollout's record on a cluster.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::decide::health::{Code, Finding, Severity};
use crate::decide::plan::{disruptive_mutations, record};
use crate::decide::rollout::Record;
use crate::io::kube::Connection;
use crate::model::cluster::{Observed, WriteError};
use crate::model::karpenter::{LiveObject, ObjectId};
use crate::repo::render::Desired;

const AFTER_REFUSAL: SignedDuration = SignedDuration::from_secs(30);

#[derive(Debug, Default)]
pub struct RecordWriter {
    refused: BTreeMap<ObjectId, (Timestamp, String)>,
}

impl RecordWriter {
    /// The object to save the record on. With none, delivery goes on: a fix must not wait for it.
    pub fn holder<'a>(
        &self,
        observed: &'a Observed,
        desired: &Desired,
        now: Timestamp,
    ) -> Option<&'a LiveObject> {
        let is_refused = |live: &LiveObject| {
            let refusal = self.refused.get(&live.id());
            refusal.is_some_and(|(time, _)| now.duration_since(*time) < AFTER_REFUSAL)
        };
        record::holders(observed, desired, now)
            .into_iter()
            .find(|live| !is_refused(live))
    }

    /// Any write runs the mutating webhooks again, so a dry run first shows that no node is replaced.
    pub async fn save(
        &mut self,
        record: &Record,
        holder: &LiveObject,
        observed: &Observed,
        connection: &Connection,
    ) -> Result<(), WriteError> {
        let (id, text) = (holder.id(), serde_json::json!(record).to_string());
        let api = &observed.kinds.get(&id.kind).ok_or(WriteError::Stale)?.api;
        let request = record::save(holder, &text);
        let write = async {
            let stored = connection.write(api, &id.name, &request, true).await?;
            if let Some(mutations) =
                stored.and_then(|it| disruptive_mutations(holder, &request, &it))
            {
                return Err(WriteError::Refused(mutations));
            }
            let stored = connection.write(api, &id.name, &request, false).await?;
            match stored.is_some_and(|it| it.metadata.annotations.values().any(|it| *it == text)) {
                true => Ok(()),
                false => Err(WriteError::Refused(
                    "a mutating webhook or policy drops it".into(),
                )),
            }
        };
        let result = write.await;
        match &result {
            Ok(()) => self.refused.clear(),
            Err(WriteError::Refused(reason)) => {
                drop(self.refused.insert(id, (Timestamp::now(), reason.clone())))
            }
            Err(WriteError::Stale | WriteError::Failed(_)) => {}
        }
        result
    }

    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        self.refused.iter().take(1).map(|(id, (_, error))| {
            let message = "the rollout's progress could not be recorded on it".into();
            let finding = Code::InterventionFailed.on(id, Severity::Warning, message);
            let advice = "Let Fleetwright annotate this object, or a restart may lose a pause, an approval or a halt.";
            finding.quoting([error.clone()]).advising(advice)
        })
    }
}
