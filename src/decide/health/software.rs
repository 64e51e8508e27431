//! Old images, and versions that do not go together.

use jiff::SignedDuration;

use super::{ClusterIndex, Code, Finding};
use crate::decide::inventory::{ClassImages, KarpenterVersion, too_old};
use crate::model::humanize::{capitalized, count, list};
use crate::model::karpenter::{Minor, Provider};

pub fn findings(
    facts: &ClusterIndex<'_>,
    classes: &[ClassImages],
    karpenter: Option<&KarpenterVersion>,
) -> Vec<Finding> {
    let mut findings = Vec::from_iter(
        classes
            .iter()
            .filter_map(|it| old_image(it, facts.settings.image_max_age)),
    );
    if let Some(kubernetes) = facts.observed.kubernetes() {
        findings.extend(unsupported_families(facts, kubernetes));
        findings.extend(
            karpenter
                .and_then(|it| too_old(facts.observed, it, kubernetes))
                .map(|(cause, fix)| {
                    let code = Code::KarpenterTooOld;
                    let finding = code.on(
                        &super::controller::whole_cluster(),
                        code.severity(),
                        format!("{cause}."),
                    );
                    finding
                        .because(kubernetes)
                        .advising(capitalized(&fix) + ".")
                }),
        );
    }
    findings
}

fn old_image(class: &ClassImages, limit: SignedDuration) -> Option<Finding> {
    let old = Vec::from_iter(class.images.iter().filter(|it| it.old && it.nodes > 0));
    let oldest = old.iter().min_by_key(|it| it.released)?;
    let nodes = count(old.iter().map(|it| it.nodes).sum(), "node");
    let mut titles = Vec::from_iter(old.iter().map(|it| it.title()));
    titles.dedup();
    let message = format!(
        "An image from {} is still on {nodes}: {}.",
        oldest.released?,
        list(titles, 3)
    );
    let advice = match (oldest.superseded, class.pinned) {
        (true, _) => {
            "The class has a newer image. Find out what keeps these nodes from being replaced."
        }
        (false, true) => "Raise the pin in Git.",
        (false, false) => {
            "No newer image is known. Check the class's image selector, and the pool's `expireAfter`."
        }
    };
    let finding = Code::OldImage.on(&class.id, Code::OldImage.severity(), message);
    Some(
        finding
            .since(oldest.released_at()?.checked_add(limit).ok())
            .advising(advice),
    )
}

fn unsupported_families(
    facts: &ClusterIndex<'_>,
    kubernetes: Minor,
) -> impl Iterator<Item = Finding> {
    facts.observed.classes().filter_map(move |class| {
        let support = (Provider::of_class_kind(&class.kind).family_support)(&class.spec)?;
        let ((cause, fix), code) = (support.gap(kubernetes)?, Code::UnsupportedImageFamily);
        let finding = code.on(&class.id(), code.severity(), format!("{cause}."));
        Some(
            finding
                .because(support.family)
                .advising(capitalized(&fix) + "."),
        )
    })
}
