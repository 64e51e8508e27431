//! Findings that follow from another, and so are no news of their own.

use super::blocker::Blocker;
use super::pods::Refusal;
use super::{Code, Finding, Severity};
use crate::model::humanize::name_of;

/// The errors that leave pods without nodes.
const BLOCKS_LAUNCHES: [Code; 10] = [
    Code::ControllerDown,
    Code::ClassNotReady,
    Code::PoolNotReady,
    Code::ClaimChurn,
    Code::LaunchFailing,
    Code::InsufficientCapacity,
    Code::NoInstanceTypes,
    Code::RegistrationFailing,
    Code::NodeNotInitialized,
    Code::AtLimit,
];

/// The errors that take a pool out of Karpenter's choice, so that it finds none for the pool's pods.
const EXCLUDES_POOL: [Code; 4] = [
    Code::ClassNotReady,
    Code::PoolNotReady,
    Code::InsufficientCapacity,
    Code::NoInstanceTypes,
];

/// Whether its pool launches nothing. A pool at its limit is left out: Karpenter names that itself.
pub fn stops_launches(finding: &Finding) -> bool {
    finding.severity == Severity::Error
        && finding.code != Code::AtLimit
        && BLOCKS_LAUNCHES.contains(&finding.code)
}

/// Of one cluster's findings, those that no error among them explains.
pub fn causes(findings: &[Finding]) -> impl Iterator<Item = &Finding> {
    let errors = findings.iter().filter(|it| it.severity == Severity::Error);
    findings.iter().filter(move |finding| {
        let effect = (finding.code, finding.cause.as_str());
        !(errors.clone()).any(|error| explains(error.code, effect, error.object == finding.object))
    })
}

/// Whether an error accounts for a finding of its cluster, given by its code and cause.
fn explains(error: Code, (code, cause): (Code, &str), is_the_same_object: bool) -> bool {
    let starves = BLOCKS_LAUNCHES.contains(&error);
    let is_down = error == Code::ControllerDown;
    let detail = cause.split_once(':').map_or("", |(_, detail)| detail);
    match code {
        // Where Karpenter says why it refuses a pod, a fault elsewhere is no excuse.
        Code::PodsPending if detail == name_of(Refusal::Unanswered) => starves,
        Code::PodsPending if detail == name_of(Refusal::Limits) => error == Code::AtLimit,
        Code::PodsPending => EXCLUDES_POOL.contains(&error),
        Code::ClassNotReady | Code::PoolNotReady if detail == "unreported" => is_down,
        Code::ClassNotReady => error == Code::UnsupportedImageFamily && is_the_same_object,
        // A class that is not there has no finding.
        Code::PoolNotReady => {
            error == Code::ClassNotReady
                && detail.starts_with("NodeClassReady:")
                && !detail.ends_with("NodeClassNotFound")
        }
        Code::StaticPoolShort => {
            is_down || ((starves || error == Code::NodesNotReady) && is_the_same_object)
        }
        Code::NodeRepairBlocked => error == Code::NodesNotReady,
        Code::ReplacementStalled
            if detail == name_of(Blocker::BudgetInUse) && error == Code::NodesNotReady =>
        {
            true
        }
        Code::ReplacementStalled => {
            is_the_same_object && (starves || error == Code::NonconformingNode)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::karpenter::GroupKind;

    #[test]
    fn a_consequence_is_left_out_only_beside_its_cause() {
        let on = |code: Code, pool: &str| {
            code.on(
                &GroupKind::pool().named(pool),
                Severity::Error,
                String::new(),
            )
        };
        let findings = [
            on(Code::ClaimChurn, "gpu"),
            on(Code::StaticPoolShort, "gpu"),
            on(Code::StaticPoolShort, "ingress"),
            on(Code::PodsPending, "shop").because("unanswered"),
        ];
        assert!(causes(&findings).eq([&findings[0], &findings[2]]));
        assert!(causes(&findings[1..]).eq(&findings[1..]));
    }

    #[test]
    fn an_error_explains_only_what_it_can_bring_about() {
        use Code::*;
        for (error, code, detail, expected) in [
            (LaunchFailing, PodsPending, "unanswered", true),
            (LaunchFailing, PodsPending, "no-pool", false),
            (AtLimit, PodsPending, "topology", false),
            (AtLimit, PodsPending, "limits", true),
            (ClassNotReady, PodsPending, "limits", false),
            (ClassNotReady, PodsPending, "no-pool", true),
            (
                ClassNotReady,
                PoolNotReady,
                "NodeClassReady:UnhealthyDependents",
                true,
            ),
            (
                ClassNotReady,
                PoolNotReady,
                "NodeClassReady:NodeClassNotFound",
                false,
            ),
            (ClassNotReady, PoolNotReady, "terminating", false),
            (ControllerDown, PoolNotReady, "unreported", true),
            (ControllerDown, StaticPoolShort, "gpu", true),
        ] {
            let cause = format!("{}:{detail}", name_of(code));
            assert_eq!(
                explains(error, (code, &cause), false),
                expected,
                "{error:?}, {cause}"
            );
        }
    }
}
