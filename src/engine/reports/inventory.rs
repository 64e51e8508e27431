//! `images`, `versions` and `get`, which read each cluster afresh and need no render.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Concurrency, Target};
use crate::decide::health::{self, DeadClaims};
use crate::decide::inventory::{
    ClassImages, Evidence, Filter, ImagePods, Resource, Upgrade, UpgradeTarget,
};
use crate::io::kube::Scope;
use crate::model::cluster::{Knowledge, Observed, describe_unknown};
use crate::model::karpenter::Minor;
use crate::report::{
    ClusterImages, ClusterListing, ClusterStatus, ClusterVersions, Format, ImageReport, Listing,
    Printout, Verdict,
};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(
    tag = "list",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
pub enum Query {
    Images {
        image: Option<String>,
        max_age_seconds: Option<u64>,
    },
    Versions {
        to: UpgradeTarget,
    },
    Get {
        resource: Resource,
        filter: Option<String>,
    },
    /// For `images update`. It gives JSON, whatever the format.
    ImageEvidence {
        from: String,
    },
}

impl Query {
    pub async fn answer(
        self,
        targets: Vec<Target>,
        concurrency: Concurrency,
        format: Format,
    ) -> Result<Printout, String> {
        match self {
            Self::Images {
                image,
                max_age_seconds,
            } => {
                let max_age = max_age_seconds.map(Duration::from_secs);
                ImageReport::new(
                    concurrency.each(targets, |it| it.images(max_age)).await?,
                    image,
                )
                .printout(format)
            }
            Self::Versions { to } => {
                format.report(concurrency.each(targets, |it| it.versions(to)).await?)
            }
            Self::Get { resource, filter } => {
                let filter = filter.as_deref().map(Filter::parse).transpose();
                let filter =
                    Arc::new(filter.map_err(|fault| format!("cannot use --where: {fault}"))?);
                let clusters = concurrency
                    .each(targets, |it| it.list(resource, Arc::clone(&filter)))
                    .await?;
                Listing { resource, clusters }.printout(format)
            }
            Self::ImageEvidence { from } => {
                let json = serde_json::to_string(&evidence(targets, concurrency, from).await?);
                Ok(Printout::new(
                    json.map_err(|it| it.to_string())?,
                    Verdict::Clean,
                ))
            }
        }
    }
}

async fn evidence(
    targets: Vec<Target>,
    concurrency: Concurrency,
    source: String,
) -> Result<Evidence, String> {
    let target = targets
        .iter()
        .find(|it| it.name == source)
        .ok_or_else(|| format!("there is no cluster `{source}`"))?;
    let images = async {
        let observed = target.observe(Scope::All).await?;
        unread(&observed).next().cloned().map_or(Ok(()), Err)?;
        let mut pods = ImagePods::new(
            &observed,
            target.policy().settings().pods_not_ready_after,
            Timestamp::now(),
        );
        target
            .connection
            .clone()?
            .for_each_pod(|pod| pods.add(pod))
            .await?;
        Knowledge::Ok(pods.finish())
    };
    let images = images
        .await
        .map_err(|unknown| format!("cannot read {source}: {unknown}"))?;
    let version = async |it: Target| {
        let version = async { it.connection?.kubernetes_version().await }
            .await
            .map_err(|it| it.to_string());
        (
            it.name,
            version.and_then(|text| Minor::of(&text).ok_or(format!("it says `{text}`"))),
        )
    };
    let kubernetes = BTreeMap::from_iter(concurrency.each(targets, version).await?);
    match kubernetes.get(&source) {
        Some(Err(cause)) => Err(format!("cannot read the version of {source}: {cause}")),
        _ => Ok(Evidence {
            source,
            images,
            kubernetes,
        }),
    }
}

/// What keeps a cluster's images from being counted.
fn unread(observed: &Observed) -> impl Iterator<Item = &crate::model::cluster::Unknown> {
    observed
        .unread()
        .into_iter()
        .chain(observed.claims.as_ref().err())
        .chain(observed.nodes.as_ref().err())
}

impl Target {
    async fn images(self, max_age: Option<Duration>) -> ClusterImages {
        let max_age = max_age.unwrap_or(self.policy().settings().image_max_age.unsigned_abs());
        let oldest = Timestamp::now()
            .checked_sub(max_age)
            .unwrap_or(Timestamp::MIN);
        match self.observe(Scope::All).await {
            Ok(observed) => ClusterImages {
                name: self.name,
                error: describe_unknown(unread(&observed)),
                classes: ClassImages::all(&observed, |released| released < oldest),
                kubernetes_version: observed.kubernetes_version,
            },
            Err(unknown) => ClusterImages {
                name: self.name,
                error: describe_unknown([&unknown]),
                ..Default::default()
            },
        }
    }

    async fn versions(self, to: UpgradeTarget) -> ClusterVersions {
        let observed = self.observe(Scope::Health).await;
        let assessment = health::assess(
            &observed,
            self.policy(),
            &DeadClaims::default(),
            Vec::new(),
            Timestamp::now(),
        );
        let status = ClusterStatus::new(&self.name, assessment);
        let asked = observed.ok().filter(|_| to != UpgradeTarget::default());
        let others = match (&self.connection, to.kubernetes) {
            (Ok(connection), Some(_)) => connection.other_nodes().await,
            _ => Ok(Vec::new()),
        };
        ClusterVersions::new(
            &status,
            asked.map(|it| Upgrade::of(&it, &status.classes, &others, to)),
        )
    }

    /// An object that the filter cannot judge is an error, since leaving it out would answer "no".
    async fn list(self, resource: Resource, filter: Arc<Option<Filter>>) -> ClusterListing {
        let observed = self
            .observe(if resource == Resource::Nodes {
                Scope::All
            } else {
                Scope::Config
            })
            .await;
        let listed = observed.and_then(|it| resource.list(&it, Timestamp::now()));
        let mut error = describe_unknown(listed.as_ref().err());
        let mut items = listed.unwrap_or_default();
        if let Some(filter) = &*filter {
            items.retain(|item| {
                filter
                    .matches(item, (&self.name, &self.labels))
                    .unwrap_or_else(|cause| {
                        error.get_or_insert_with(|| {
                            format!("--where fails on {}: {cause}", item.0["name"])
                        });
                        false
                    })
            });
        }
        ClusterListing {
            name: self.name,
            error,
            items,
        }
    }
}
