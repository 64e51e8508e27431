//! `drift`, which only reads.

use super::args::{DriftArgs, Shared};
use super::fanout::{self, Reached};
use super::{Error, output};
use crate::decide::drift::ClusterDrift;
use crate::decide::plan::Survey;
use crate::report::{HandEdits, Overrides, Verdict};

pub async fn drift(shared: &Shared, args: &DriftArgs) -> Result<Verdict, Error> {
    let (user_data, as_patches) = (args.diff.user_data(), args.patch);
    let compare = move |name: String, reached| async move {
        match reached {
            Ok(Reached {
                desired, observed, ..
            }) => {
                let survey = Survey::take(&desired, &observed);
                (
                    ClusterDrift::new(&name, &desired.revision, &survey, user_data),
                    as_patches.then(|| HandEdits::of(&desired, &observed, &survey, user_data)),
                )
            }
            Err(cause) => (ClusterDrift::failed(&name, cause), None),
        }
    };
    let compared = fanout::each_reached(shared, compare).await?;
    let (clusters, edits): (Vec<_>, Vec<_>) = compared.into_iter().unzip();
    if !as_patches {
        return output::report(clusters, shared.output);
    }
    let edits = Vec::from_iter(edits.into_iter().flatten());
    output::printout(
        Overrides::new(&edits).printout(clusters.iter(), shared.output),
        shared.output,
    )
}
