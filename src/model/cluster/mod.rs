//! What is known of a cluster, and the requests that change it, as plain values.

pub mod error;
mod health_signals;
mod observed;
mod permission;
mod query;
mod redact;
mod request;

pub use error::ClusterError;
pub use health_signals::{HealthSignals, Namespaced};
pub use observed::{
    ApiKind, KindView, Knowledge, Observed, Unknown, UnknownKind, describe_unknown,
};
pub use permission::{Permission, Purpose};
pub use redact::redact;
pub use request::{FIELD_MANAGER, RECORD_MANAGER, Request, WriteError};
