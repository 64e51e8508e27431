//! The report of `images`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::page::{Cell, plain};
use super::{Format, Page, Printout, Tone, Verdict, notes};
use crate::decide::inventory::{ClassImages, ImageUse};
use crate::model::humanize::{count, list, thousands};
use crate::model::karpenter::{Minor, Text};

/// Other clouds' ids have the version in them.
const AMI: &str = "ami-";

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ImageReport {
    pub clusters: Vec<ClusterImages>,
    /// The one that was asked for.
    #[serde(skip)]
    wanted: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterImages {
    pub name: String,
    pub error: Option<String>,
    pub kubernetes_version: Option<Text>,
    pub classes: Vec<ClassImages>,
}

impl ImageReport {
    /// With `wanted`, only that image is left.
    pub fn new(mut clusters: Vec<ClusterImages>, wanted: Option<String>) -> Self {
        // A class forgets the name of an image that it has left, but another may still resolve it.
        let all = clusters
            .iter()
            .flat_map(|it| &it.classes)
            .flat_map(|it| &it.images);
        let named = BTreeMap::from_iter(
            all.filter(|it| it.resolved)
                .map(|it| (it.id.clone(), it.clone())),
        );
        let by_name = wanted
            .as_ref()
            .filter(|it| !it.starts_with(AMI) && !named.contains_key(&Text::from(it.as_str())));
        for cluster in &mut clusters {
            let images = cluster.classes.iter().flat_map(|it| &it.images);
            let nameless =
                images.filter(|it| it.id.starts_with(AMI) && !named.contains_key(&it.id));
            let doubts = by_name.map(|name| {
                (
                    name,
                    Vec::from_iter(nameless.filter(|it| !it.is_called(name)).map(|it| &it.id)),
                )
            });
            if let Some((name, ids)) = doubts.filter(|(_, ids)| !ids.is_empty()) {
                let doubt = format!(
                    "nodes run {}, which no class resolves, so it may be `{name}`: ask by id",
                    list(ids, 5)
                );
                cluster.error.get_or_insert(doubt);
            }
            for class in &mut cluster.classes {
                for image in class.images.iter_mut().filter(|it| !it.resolved) {
                    if let Some(known) = named.get(&image.id) {
                        let kubelets = std::mem::take(&mut image.kubelets);
                        *image = ImageUse {
                            nodes: image.nodes,
                            resolved: false,
                            superseded: image.superseded,
                            kubelets,
                            ..known.clone()
                        };
                    }
                }
                class
                    .images
                    .retain(|image| wanted.iter().all(|it| image.is_called(it)));
            }
            cluster
                .classes
                .retain(|it| wanted.is_none() || !it.images.is_empty());
        }
        Self { clusters, wanted }
    }

    fn nodes(&self, counts: impl Fn(&ImageUse) -> bool) -> usize {
        let images = self
            .clusters
            .iter()
            .flat_map(|it| &it.classes)
            .flat_map(|it| &it.images);
        images.filter(|it| counts(it)).map(|it| it.nodes).sum()
    }

    pub fn printout(&self, format: Format) -> Result<Printout, String> {
        let verdict = match self.clusters.iter().any(|it| it.error.is_some()) {
            true => Verdict::Incomplete,
            false if self.wanted.is_some() && self.nodes(|_| true) > 0 => Verdict::Found,
            false => Verdict::Clean,
        };
        Ok(Printout::new(format.print(self, || self.page())?, verdict))
    }

    fn page(&self) -> Page {
        let mut page = Page::default();
        let classes = self
            .clusters
            .iter()
            .flat_map(|cluster| cluster.classes.iter().map(move |class| (cluster, class)));
        page.table(
            &[
                "Cluster", "Class", "Selector", "Image", "Version", "Released", "Nodes", "Kubelet",
                "Notes",
            ],
            classes
                .flat_map(|(cluster, class)| rows(cluster, class))
                .collect(),
        );
        notes::add_errors(
            &mut page,
            self.clusters.iter().map(|it| (&it.name, &it.error)),
        );
        let nodes = count(self.nodes(|_| true), "node");
        page.paragraph(plain(match &self.wanted {
            Some(image) => format!("`{image}` is on {nodes}."),
            None => format!(
                "{nodes}: {} on an old image, {} on a deprecated one, {} on one that their class has left.",
                thousands(self.nodes(|it| it.old)),
                thousands(self.nodes(|it| it.deprecated)),
                thousands(self.nodes(|it| it.superseded)),
            ),
        }));
        page
    }
}

/// An alias resolves an image for each architecture and GPU. Those with no node share a row.
fn rows(cluster: &ClusterImages, class: &ClassImages) -> Vec<Vec<Cell>> {
    let selector = Some(class.selector.as_str()).filter(|it| !it.is_empty());
    let start = [
        plain(&cluster.name),
        plain(&class.id.name),
        selector.map_or(Tone::Quiet.on("(the cloud's)"), plain),
    ];
    let is_shown = |(at, image): &(usize, &ImageUse)| {
        image.nodes > 0
            || image.version.is_none()
            || class.images[..*at]
                .iter()
                .all(|it| !it.resolved || it.version != image.version)
    };
    let row = |(_, image): (_, &ImageUse)| {
        let tone = if image.old || image.deprecated {
            Tone::Warn
        } else {
            Tone::Plain
        };
        let cells = [
            plain(&image.id),
            plain(image.version.as_deref().unwrap_or_default()),
            plain(image.released.map(|it| it.to_string()).unwrap_or_default()),
            plain(thousands(image.nodes)),
            plain(list(image.kubelets.keys(), 2)),
            tone.on(remarks(cluster.kubernetes_version.as_deref(), class, image).join(", ")),
        ];
        [&start[..], &cells].concat()
    };
    match class.images.is_empty() {
        true => vec![[&start[..], &[Tone::Quiet.on("(none)")]].concat()],
        false => class
            .images
            .iter()
            .enumerate()
            .filter(is_shown)
            .map(row)
            .collect(),
    }
}

pub fn remarks(control_plane: Option<&str>, class: &ClassImages, image: &ImageUse) -> Vec<String> {
    let marks = [
        (!class.pinned && image.resolved, "floats"),
        (image.superseded, "superseded"),
        (image.deprecated, "deprecated"),
        (image.old, "old"),
    ];
    let kubelets = image.kubelets.keys().filter_map(|it| Minor::of(it));
    let skew = control_plane
        .and_then(Minor::of)
        .filter(|own| kubelets.clone().any(|it| it != *own));
    let marks = marks
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, mark)| mark.into());
    marks
        .chain(skew.map(|it| format!("control plane is {it}")))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::karpenter::GroupKind;

    #[test]
    fn an_image_whose_name_is_lost_may_be_the_version_that_is_asked_for() {
        let verdict = |wanted: &str| {
            let left = ImageUse {
                id: "ami-0a".into(),
                nodes: 2,
                ..ImageUse::default()
            };
            let id = GroupKind::new("karpenter.k8s.aws", "EC2NodeClass").named("general");
            let class = ClassImages {
                id,
                family: None,
                selector: String::new(),
                pinned: true,
                images: vec![left],
            };
            let cluster = ClusterImages {
                classes: vec![class],
                ..ClusterImages::default()
            };
            ImageReport::new(vec![cluster], Some(wanted.into()))
                .printout(Format::Json)
                .unwrap()
                .exit_code
        };
        assert_eq!(["v20260101", "ami-0a", "ami-0b"].map(verdict), [2, 1, 0]);
    }
}
