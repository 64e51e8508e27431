//! `compare`: the clusters against each other. It renders nothing.

use clap::Args;

use super::args::{ContextArgs, DiffArgs, Shared};
use super::{Error, contexts, output};
use crate::decide::compare::compare;
use crate::report::{Compared, ComparisonReport, Verdict};

#[derive(Debug, Args)]
pub struct CompareArgs {
    /// Only these objects, as `web` or `NodePool/web`
    #[arg(value_name = "OBJECT")]
    objects: Vec<String>,
    #[command(flatten)]
    contexts: ContextArgs,
    #[command(flatten)]
    diff: DiffArgs,
}

pub async fn run(shared: &Shared, args: &CompareArgs) -> Result<Verdict, Error> {
    let targets = contexts::choose(shared, &args.contexts).await?;
    if targets.len() < 2 {
        return Err(Error::Usage(
            "`compare` needs two clusters or more; `drift` compares one with Git".into(),
        ));
    }
    let sights = contexts::read(targets).await?;
    let mut clusters = Vec::new();
    let mut known = Vec::new();
    for (target, observed) in &sights {
        let name = target.own_name(&sights);
        let error = match observed {
            Ok(observed) => {
                known.push((name, observed));
                observed.unread().map(ToString::to_string)
            }
            Err(unknown) => Some(unknown.to_string()),
        };
        clusters.push(Compared {
            name: name.into(),
            error,
        });
    }
    let mut objects = compare(&known);
    if clusters.iter().all(|cluster| cluster.error.is_none()) {
        contexts::check_called(&args.objects, objects.iter().map(|it| it.id.clone()))?;
    }
    objects.retain(|object| object.id.is_among(&args.objects));
    let report = ComparisonReport::new(clusters, objects, args.diff.user_data());
    output::document(&report, || report.page(), shared.output)?;
    Ok(report.verdict())
}
