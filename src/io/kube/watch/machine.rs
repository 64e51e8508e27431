//! The decisions of one list-then-watch loop, with no I/O and no clock.

use std::time::Duration;

use http::StatusCode;

use super::backoff;
use crate::model::cluster::ClusterError;
use crate::model::karpenter::Text;

/// A watch that stays open this long works, and has had time to replay what we missed.
pub const PROVEN_AFTER: Duration = Duration::from_secs(1);
/// A watch that stays open this long wipes the slate of earlier failures.
const STEADY_AFTER: Duration = Duration::from_secs(10);

/// What to ask of the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    List,
    /// From the last version seen.
    Watch,
}

/// How a call went.
#[derive(Debug)]
pub enum Outcome {
    Listed,
    ListFailed(ClusterError),
    /// The watch is over, after being open for `lasted`. With no error, the server ended it.
    WatchEnded {
        lasted: Duration,
        error: Option<ClusterError>,
    },
    /// The kind's CRD changed, and with it the fields and defaults that the server gives.
    Redefined,
}

/// What the outcome means for the objects that we hold.
#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Unchanged,
    Current,
    Unknown(ClusterError),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Step {
    pub verdict: Verdict,
    pub pause: Duration,
    pub next: Call,
}

pub struct Machine {
    resource: Text,
    /// Since the last steady watch. A list that works does not reset it: with a watch that does
    /// not, the loop would never slow down.
    failures: u32,
    /// Once a watch has failed, only a proven watch makes the objects known again. Otherwise they
    /// would flicker between known and unknown with each list.
    watch_failed: bool,
    /// The server takes a moment to follow a CRD. A watch opened in that moment still prunes objects
    /// by the old schema, until the server closes it.
    just_redefined: bool,
}

impl Machine {
    pub fn new(resource: &str) -> Self {
        Self {
            resource: resource.into(),
            failures: 0,
            watch_failed: false,
            just_redefined: false,
        }
    }

    pub fn step(&mut self, outcome: Outcome, jitter: f64) -> Step {
        match outcome {
            Outcome::Listed if self.watch_failed => at_once(Verdict::Unchanged, Call::Watch),
            Outcome::Listed => at_once(Verdict::Current, Call::Watch),
            Outcome::ListFailed(error) => self.back_off(error, Call::List, jitter),
            Outcome::WatchEnded { lasted, error } => {
                let mut step = self.after_watch(lasted, error, jitter);
                if std::mem::take(&mut self.just_redefined) {
                    step.next = Call::List;
                }
                step
            }
            Outcome::Redefined => {
                self.just_redefined = true;
                at_once(Verdict::Unchanged, Call::List)
            }
        }
    }

    fn after_watch(&mut self, lasted: Duration, error: Option<ClusterError>, jitter: f64) -> Step {
        if lasted >= STEADY_AFTER {
            self.failures = 0;
        }
        if lasted >= PROVEN_AFTER {
            self.watch_failed = false;
            if error.is_none() {
                return at_once(Verdict::Unchanged, Call::Watch);
            }
        }
        let error = error.unwrap_or_else(|| ClusterError::WatchClosed(self.resource.to_string()));
        let next = if spoils_version(&error) {
            Call::List
        } else {
            Call::Watch
        };
        // Servers do both of these in good health. Only a repeat is a fault.
        let is_routine =
            matches!(error, ClusterError::WatchClosed(_)) || error.code() == Some(StatusCode::GONE);
        if is_routine && self.failures == 0 {
            self.failures = 1;
            return at_once(Verdict::Unchanged, next);
        }
        self.watch_failed = true;
        self.back_off(error, next, jitter)
    }

    fn back_off(&mut self, error: ClusterError, next: Call, jitter: f64) -> Step {
        self.failures = self.failures.saturating_add(1);
        Step {
            pause: backoff::pause(self.failures, &error, jitter),
            verdict: Verdict::Unknown(error),
            next,
        }
    }
}

fn at_once(verdict: Verdict, next: Call) -> Step {
    Step {
        verdict,
        pause: Duration::ZERO,
        next,
    }
}

/// Whether watching from the same version would fail the same way. 410 says that it is too old;
/// 504 that it is too new, as after a restore of etcd; and a bad event would only come again.
fn spoils_version(error: &ClusterError) -> bool {
    let code = error.code();
    matches!(code, Some(StatusCode::GONE | StatusCode::GATEWAY_TIMEOUT))
        || matches!(error, ClusterError::Malformed { .. })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(code: u16, retry_after: Option<u64>) -> ClusterError {
        ClusterError::Status {
            action: "watch nodes".into(),
            code: StatusCode::from_u16(code).unwrap(),
            message: String::new(),
            retry_after: retry_after.map(Duration::from_secs),
        }
    }

    fn ended(seconds: u64, error: Option<ClusterError>) -> Outcome {
        let lasted = Duration::from_secs(seconds);
        Outcome::WatchEnded { lasted, error }
    }

    fn listed() -> Machine {
        let mut machine = Machine::new("nodes");
        let step = machine.step(Outcome::Listed, 1.0);
        assert_eq!(step, at_once(Verdict::Current, Call::Watch));
        machine
    }

    fn pauses(machine: &mut Machine, outcome: impl Fn() -> Outcome) -> [f32; 8] {
        [(); 8].map(|()| machine.step(outcome(), 1.0).pause.as_secs_f32())
    }

    #[test]
    fn a_watch_that_ends_normally_resumes_with_no_list() {
        let step = listed().step(ended(300, None), 1.0);
        assert_eq!(step, at_once(Verdict::Unchanged, Call::Watch));
    }

    #[test]
    fn a_changed_crd_lists_at_once_and_again_after_the_next_watch() {
        let mut machine = listed();
        let outcomes = [
            Outcome::Redefined,
            Outcome::Listed,
            ended(5, None),
            Outcome::Listed,
            ended(300, None),
        ];
        let calls = outcomes.map(|outcome| machine.step(outcome, 1.0).next);
        assert_eq!(
            calls,
            [
                Call::List,
                Call::Watch,
                Call::List,
                Call::Watch,
                Call::Watch
            ]
        );
    }

    #[test]
    fn an_expired_version_lists_again_at_once_but_not_in_a_loop() {
        let mut machine = listed();
        let step = machine.step(ended(0, Some(status(410, None))), 1.0);
        assert_eq!(step, at_once(Verdict::Unchanged, Call::List));
        machine.step(Outcome::Listed, 1.0);
        let step = machine.step(ended(2, Some(status(410, None))), 1.0);
        assert_eq!(
            (step.next, step.pause),
            (Call::List, Duration::from_secs(1))
        );
        assert_eq!(step.verdict, Verdict::Unknown(status(410, None)));
    }

    #[test]
    fn a_failing_list_backs_off_up_to_a_limit() {
        let pauses = pauses(&mut listed(), || Outcome::ListFailed(status(403, None)));
        assert_eq!(pauses, [0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 30.0, 30.0]);
    }

    #[test]
    fn a_watch_closed_at_once_backs_off_until_one_is_steady() {
        let mut machine = listed();
        let pauses = pauses(&mut machine, || ended(0, None));
        assert_eq!(pauses, [0.0, 1.0, 2.0, 4.0, 8.0, 16.0, 30.0, 30.0]);
        let step = machine.step(ended(60, Some(status(500, None))), 1.0);
        assert_eq!(step.pause, Duration::from_millis(500));
    }

    #[test]
    fn a_list_alone_does_not_restore_what_cannot_be_watched() {
        let mut machine = listed();
        let step = machine.step(ended(0, Some(status(504, None))), 1.0);
        assert_eq!(step.next, Call::List);
        assert_eq!(
            machine.step(Outcome::Listed, 1.0).verdict,
            Verdict::Unchanged
        );
    }

    #[test]
    fn retry_after_is_a_floor_within_reason() {
        for (asked, pause) in [(20, 20), (u64::MAX, 300)] {
            let step = listed().step(ended(0, Some(status(429, Some(asked)))), 0.0);
            assert_eq!(
                (step.next, step.pause),
                (Call::Watch, Duration::from_secs(pause))
            );
        }
    }

    #[test]
    fn jitter_takes_off_up_to_half() {
        let step = listed().step(Outcome::ListFailed(status(500, None)), 0.0);
        assert_eq!(step.pause, Duration::from_millis(250));
    }
}
