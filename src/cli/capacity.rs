//! `capacity`: the fleet's nodes, totalled.

use super::args::{CapacityArgs, Shared};
use super::{Error, contexts, output};
use crate::engine::reports::capacity;
use crate::report::Verdict;

pub async fn run(shared: &Shared, args: &CapacityArgs) -> Result<Verdict, Error> {
    let targets = contexts::choose(shared, &args.read.contexts).await?;
    let report = capacity::of_targets(args.by.clone(), targets).await;
    output::printout(
        report.and_then(|it| it.printout(shared.output)),
        shared.output,
    )
}
