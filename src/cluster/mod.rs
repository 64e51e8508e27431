//! The edge that talks to clusters: connect, watch, write.

mod observed;

pub use observed::{ApiKind, KindView, Knowledge, Observed, Unknown};
