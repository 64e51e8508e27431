//! `render`: each cluster's objects, with no marks of ours and no server defaults.

use rayon::prelude::*;
use serde::Serialize;

use super::args::{Format, Shared};
use super::inputs::Target;
use super::{Error, output};
use crate::repo::render::Manifest;
use crate::report::{Report, Verdict};

#[derive(Serialize)]
struct ClusterRender<'a> {
    name: &'a str,
    error: Option<String>,
    objects: Vec<&'a Manifest>,
}

pub fn run(shared: &Shared) -> Result<Verdict, Error> {
    let targets = shared.targets()?;
    let clusters: Vec<_> = targets.iter().map(ClusterRender::of).collect();
    let failed = clusters.iter().any(|cluster| cluster.error.is_some());
    match shared.output {
        Format::Json => output::json(&Report { clusters })?,
        _ => {
            let documents: Result<String, Error> =
                clusters.par_iter().map(ClusterRender::to_yaml).collect();
            output::text(&documents?)?;
        }
    }
    // The process is about to end, and freeing a large fleet takes as long as printing it.
    std::mem::forget(targets);
    Ok(if failed {
        Verdict::Incomplete
    } else {
        Verdict::Clean
    })
}

impl<'a> ClusterRender<'a> {
    fn of(target: &'a Target) -> Self {
        let manifests = target
            .desired
            .iter()
            .flat_map(|desired| desired.rendered.objects.values());
        Self {
            name: &target.cluster.name,
            error: target.desired.as_ref().err().map(ToString::to_string),
            objects: manifests.map(AsRef::as_ref).collect(),
        }
    }

    fn to_yaml(&self) -> Result<String, Error> {
        let document = |object| {
            let text = output::to_yaml(object)?;
            Ok(format!(
                "---\n# cluster: {}\n{text}",
                self.name.escape_debug()
            ))
        };
        self.objects.iter().map(document).collect()
    }
}
