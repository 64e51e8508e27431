//! `compare`: the clusters against each other. It renders nothing.

use clap::Args;

use super::args::{DiffArgs, ReadArgs, Shared};
use super::{Error, contexts, output};
use crate::report::{ComparisonReport, Verdict};

#[derive(Debug, Args)]
pub struct CompareArgs {
    /// Only these objects, as `web` or `NodePool/web`
    #[arg(value_name = "OBJECT")]
    pub objects: Vec<String>,
    #[command(flatten)]
    pub read: ReadArgs,
    #[command(flatten)]
    pub diff: DiffArgs,
}

pub async fn run(shared: &Shared, args: &CompareArgs) -> Result<Verdict, Error> {
    let sights = contexts::read(contexts::choose(shared, &args.read.contexts).await?).await?;
    let read = sights
        .iter()
        .map(|(target, observed)| (contexts::own_name(target, &sights), observed));
    let report = ComparisonReport::of(read, &args.objects, args.diff.user_data());
    output::printout(
        report.and_then(|it| it.printout(shared.output)),
        shared.output,
    )
}
