//! Events, less the fields that we never use.

use jiff::Timestamp;
use serde::Deserialize;

/// A pod that fits no pool gets a sentence for each of them.
const MAX_MESSAGE_BYTES: usize = 4096;

/// Something that Karpenter has said of an object, once or many times.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Served")]
pub struct Event {
    pub about: Subject,
    /// Can be empty.
    pub reason: String,
    pub message: String,
    pub first: Timestamp,
    pub last: Timestamp,
}

/// What an Event is about.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Subject {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl Event {
    /// The components that send Karpenter's Events. The second is EKS Auto Mode's.
    pub const SOURCES: [&str; 2] = ["karpenter", "eks-auto-mode/compute"];

    pub const BLOCKED: &str = "DisruptionBlocked";
    pub const FAILED_DRAINING: &str = "FailedDraining";
    pub const FAILED_SCHEDULING: &str = "FailedScheduling";
    pub const NO_CAPACITY: &str = "InsufficientCapacityError";
    pub const NO_INSTANCE_TYPES: &str = "NoCompatibleInstanceTypes";
    pub const REPAIR_BLOCKED: &str = "NodeRepairBlocked";
}

/// The two Event APIs keep their times in different fields.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Served {
    metadata: Metadata,
    involved_object: Subject,
    reason: String,
    message: String,
    first_timestamp: Option<Timestamp>,
    last_timestamp: Option<Timestamp>,
    event_time: Option<Timestamp>,
    series: Option<Series>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    creation_timestamp: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Series {
    last_observed_time: Option<Timestamp>,
}

impl From<Served> for Event {
    fn from(event: Served) -> Self {
        let last =
            (event.series.and_then(|series| series.last_observed_time)).or(event.last_timestamp);
        let first = (event.first_timestamp.or(event.event_time).or(last))
            .or(event.metadata.creation_timestamp)
            .unwrap_or_default();
        let end = event.message.floor_char_boundary(MAX_MESSAGE_BYTES);
        Self {
            about: event.involved_object,
            reason: event.reason,
            message: event.message[..end].into(),
            first,
            last: last.unwrap_or(first),
        }
    }
}
