//! `drift`, which only reads.

use std::io;

use super::args::{DriftArgs, Format, Shared};
use super::fanout::{self, Reached};
use super::{Error, output};
use crate::decide::drift::ClusterDrift;
use crate::decide::plan::Survey;
use crate::report::{HandEdits, Overrides, Report, Verdict};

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
    for cluster in &clusters {
        if let Some(error) = &cluster.error {
            output::error(&format!(
                "{}: {}",
                cluster.name,
                error.replace(char::is_control, " ")
            ));
        }
    }
    let edits: Vec<_> = edits.into_iter().flatten().collect();
    let verdict = Report { clusters }.verdict();
    print(&Overrides::new(&edits), verdict, shared.output)?;
    Ok(verdict)
}

fn print(overrides: &Overrides, verdict: Verdict, format: Format) -> Result<(), Error> {
    if format == Format::Json {
        return output::json(overrides);
    }
    let text = overrides.to_yaml().map_err(io::Error::other);
    let text = text.map_err(Error::io("print the result"))?;
    if text.is_empty() && verdict != Verdict::Incomplete {
        output::note("No hand edit was found to put into Git.");
    }
    output::text(&text)
}
