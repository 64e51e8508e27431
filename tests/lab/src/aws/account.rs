//! What exists in an account.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::ApiError;
use super::catalog::{InstanceType, Zone};
use crate::object::Labels;

pub const KUBERNETES_VERSION: &str = "1.34";

#[derive(Default)]
pub struct Account {
    /// The value of the tag `karpenter.sh/discovery` on the subnets and the security group.
    pub cluster: String,
    /// Oldest first.
    pub images: Vec<Image>,
    pub launch_templates: BTreeMap<String, LaunchTemplate>,
    pub instances: BTreeMap<String, Instance>,
    pub instance_profiles: BTreeMap<String, InstanceProfile>,
    pub sold_out: BTreeSet<String>,
    pub launch_error: Option<String>,
    pub unsupported: BTreeSet<String>,
    last_serial: u32,
}

pub struct Image {
    pub id: String,
    pub name: String,
    pub architecture: &'static str,
    pub variant: &'static str,
    pub created: Timestamp,
}

#[derive(Clone)]
pub struct LaunchTemplate {
    pub user_data: String,
    pub security_groups: Vec<String>,
}

pub struct InstanceProfile {
    pub path: String,
    pub role: Option<String>,
}

#[derive(Clone)]
pub struct Instance {
    pub id: String,
    pub host_name: String,
    pub instance_type: InstanceType,
    pub zone: Zone,
    pub image: String,
    pub is_spot: bool,
    pub template: LaunchTemplate,
    pub tags: Labels,
    pub launched: Timestamp,
    pub is_dead: bool,
}

impl Account {
    pub fn new(cluster: &str) -> Self {
        let mut account = Self {
            cluster: cluster.to_owned(),
            ..Self::default()
        };
        account.publish_image("v20260101");
        account
    }

    /// A number for an id, never given before.
    pub fn next_serial(&mut self) -> u32 {
        self.last_serial += 1;
        self.last_serial
    }

    pub fn publish_image(&mut self, version: &str) {
        // Karpenter orders images by the second, and two may be published within one.
        let created = (self.images.last()).map_or(Timestamp::now(), |newest| {
            newest.created + SignedDuration::from_secs(1)
        });
        for (architecture, variant) in [
            ("x86_64", "standard"),
            ("x86_64", "nvidia"),
            ("arm64", "standard"),
        ] {
            let id = format!("ami-{:017x}", self.next_serial());
            self.images.push(Image {
                id,
                name: format!(
                    "amazon-eks-node-al2023-{architecture}-{variant}-{KUBERNETES_VERSION}-{version}"
                ),
                architecture,
                variant,
                created,
            });
        }
    }

    /// Refuses a call and records it, so that a newer controller's needs do not pass unseen.
    pub fn unsupported(&mut self, action: &str) -> ApiError {
        self.unsupported.insert(action.to_owned());
        ApiError::new(
            "InvalidAction",
            format!("the lab does not imitate {action}"),
        )
    }
}
