//! What a gate makes of the team's own checks.

use jiff::Timestamp;

use super::Evidence;
use crate::decide::rollout::observation::{Error, ErrorKey};
use crate::decide::rollout::{Phase, Wait};
use crate::model::code::Code;
use crate::model::karpenter::GroupKind;

#[derive(Clone, Debug, PartialEq)]
pub enum CheckVerdict {
    Passed,
    Failed(String),
    /// It gave no usable answer. That neither passes the gate nor fails it.
    Inconclusive(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CheckResult {
    pub verdict: CheckVerdict,
    pub started: Timestamp,
}

impl Evidence<'_> {
    pub(super) fn failed_checks(self) -> Vec<Error> {
        let failure = |name: &String| match &self.detail.checks.get(name)? {
            CheckResult {
                verdict: CheckVerdict::Failed(reason),
                started,
            } => Some(Error {
                key: ErrorKey {
                    code: Code::CheckFailed,
                    object: GroupKind::new("", "Check").named(name),
                },
                message: reason.clone(),
                evidence: Vec::new(),
                since: Some(*started),
                claims: Vec::new(),
            }),
            _ => None,
        };
        self.checks.iter().filter_map(failure).collect()
    }

    /// Until each has passed in a run that began at that time or later.
    pub(super) fn wait_for_checks(self, since: Timestamp) -> Option<Wait> {
        self.checks
            .iter()
            .find_map(|name| match self.detail.checks.get(name) {
                Some(CheckResult {
                    verdict: CheckVerdict::Passed,
                    started,
                }) if *started >= since => None,
                Some(CheckResult {
                    verdict: CheckVerdict::Inconclusive(reason),
                    ..
                }) => Some((
                    self.unless_overdue(Phase::Soaking, Phase::Blocked),
                    format!("check `{name}` has not passed: {reason}"),
                )),
                _ => Some((Phase::Soaking, format!("waits for check `{name}`"))),
            })
    }
}
