//! Findings that follow from another, and so are no news of their own.

use super::{Code, Finding, Severity};

/// The errors that leave pods without nodes.
const STARVING: [Code; 10] = [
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

/// Of one cluster's findings, those that no error among them explains.
pub fn causes(findings: &[Finding]) -> impl Iterator<Item = &Finding> {
    let errors = findings.iter().filter(|it| it.severity == Severity::Error);
    let is_explained =
        move |finding: &Finding| errors.clone().any(|error| explains(error, finding));
    findings
        .iter()
        .filter(move |finding| !is_explained(finding))
}

fn explains(error: &Finding, finding: &Finding) -> bool {
    let starves = STARVING.contains(&error.code);
    let is_the_same_pool = error.object == finding.object;
    match finding.code {
        Code::PodsPending => starves,
        Code::StaticPoolShort => starves && is_the_same_pool,
        Code::ReplacementStalled => {
            is_the_same_pool && (starves || error.code == Code::NonconformingNode)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::karpenter::GroupKind;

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
            on(Code::PodsPending, "shop"),
        ];
        assert!(causes(&findings).eq([&findings[0], &findings[2]]));
        assert!(causes(&findings[1..]).eq(&findings[1..]));
    }
}
