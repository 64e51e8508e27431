//! `images`, `versions` and `get`.

use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};

use super::args::{ContextArgs, ReadArgs, Shared};
use super::image_update::UpdateArgs;
use super::{Error, contexts, output};
use crate::decide::inventory::{Resource, UpgradeTarget};
use crate::engine::reports::Concurrency;
use crate::engine::reports::inventory::Query;
use crate::model::karpenter::Minor;
use crate::model::period::parse_lasting;
use crate::report::Verdict;

#[derive(Debug, Args)]
pub struct ImagesArgs {
    #[command(subcommand)]
    pub command: Option<ImagesCommand>,
    /// Only this image, by its id, name or version; the exit code is 1 if any node runs it
    #[arg(long, value_name = "ID")]
    image: Option<String>,
    /// Mark images that were released longer ago than this [default: `health.imageMaxAge`, or 90d]
    #[arg(long, value_name = "AGE", value_parser = parse_lasting)]
    max_age: Option<Duration>,
    #[command(flatten)]
    pub read: ReadArgs,
}

#[derive(Debug, Subcommand)]
pub enum ImagesCommand {
    /// Rewrite the line that sets each image pin, and print the plan
    Update(UpdateArgs),
}

#[derive(Debug, Args)]
pub struct VersionsArgs {
    /// Show what blocks an upgrade to this Kubernetes version, and the nodes that it replaces
    #[arg(long, value_name = "VERSION")]
    to_kubernetes: Option<Minor>,
    /// The same, for this version of Karpenter
    #[arg(long, value_name = "VERSION")]
    to_karpenter: Option<Minor>,
    #[command(flatten)]
    pub read: ReadArgs,
}

#[derive(Debug, Args)]
pub struct GetArgs {
    /// What to list
    #[arg(value_enum, ignore_case = true)]
    resource: ResourceName,
    /// Only those for which this CEL expression is true, as in `!has(object.spec.limits)`
    #[arg(long = "where", value_name = "CEL")]
    filter: Option<String>,
    #[command(flatten)]
    pub read: ReadArgs,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum ResourceName {
    #[value(alias = "node")]
    Nodes,
    #[value(aliases = ["nodepool", "pools"])]
    Nodepools,
    #[value(aliases = ["nodeclass", "classes"])]
    Nodeclasses,
}

impl ImagesArgs {
    pub fn has_flags_of_its_own(&self) -> bool {
        self.image.is_some() || self.max_age.is_some() || self.read.hub.address().is_some()
    }

    pub fn query(&self) -> Query {
        Query::Images {
            image: self.image.clone(),
            max_age_seconds: self.max_age.map(|it| it.as_secs()),
        }
    }
}

impl VersionsArgs {
    pub fn query(&self) -> Query {
        Query::Versions {
            to: UpgradeTarget {
                kubernetes: self.to_kubernetes,
                karpenter: self.to_karpenter,
            },
        }
    }
}

impl GetArgs {
    pub fn query(&self) -> Query {
        let resource = match self.resource {
            ResourceName::Nodes => Resource::Nodes,
            ResourceName::Nodepools => Resource::NodePools,
            ResourceName::Nodeclasses => Resource::NodeClasses,
        };
        Query::Get {
            resource,
            filter: self.filter.clone(),
        }
    }
}

pub async fn run(shared: &Shared, contexts: &ContextArgs, query: Query) -> Result<Verdict, Error> {
    let targets = contexts::choose(shared, contexts).await?;
    output::printout(
        query
            .answer(targets, Concurrency::Unbounded, shared.output)
            .await,
        shared.output,
    )
}
