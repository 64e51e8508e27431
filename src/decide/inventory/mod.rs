//! What a cluster runs: its images and versions, what an upgrade needs, and its objects as rows.

mod images;
mod karpenter_version;
mod proven;
mod query;
#[cfg(test)]
mod tests;
mod update;
mod upgrade;

pub use images::{ClassImages, ImageUse};
pub use karpenter_version::KarpenterVersion;
pub use proven::{ImagePods, ProvenImage};
pub use query::{Filter, Listed, Resource};
pub use update::{Evidence, NewImage};
pub use upgrade::{Upgrade, UpgradeTarget, too_old};
