//! How far a claim has come, and when.

use jiff::{SignedDuration, Timestamp};

use super::{Claim, Condition, parse_duration};

/// What a claim goes through, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Launched,
    Registered,
    Initialized,
}

impl Stage {
    fn condition(self) -> &'static str {
        match self {
            Self::Launched => "Launched",
            Self::Registered => "Registered",
            Self::Initialized => "Initialized",
        }
    }
}

// A claim's spec is frozen, and only deletion moves its generation: its conditions are never stale.
impl Claim {
    pub fn has_reached(&self, stage: Stage) -> bool {
        self.status.conditions.is_true(stage.condition())
    }

    pub fn reached(&self, stage: Stage) -> Option<Timestamp> {
        self.true_since(stage.condition())
    }

    /// The condition that says why it has not reached a stage, once Karpenter has tried.
    pub fn obstacle(&self, stage: Stage) -> Option<&Condition> {
        let condition = self.status.conditions.get(stage.condition())?;
        let is_untried = matches!(&*condition.reason, "" | "AwaitingReconciliation");
        (!self.has_reached(stage) && !is_untried).then_some(condition)
    }

    pub fn drifted_since(&self) -> Option<Timestamp> {
        self.true_since("Drifted")
    }

    /// How long its pods may hold up its deletion. `None` is for ever.
    pub fn grace_period(&self) -> Option<SignedDuration> {
        let period = parse_duration(self.spec.termination_grace_period.as_deref()?)?;
        period.try_into().ok()
    }

    fn true_since(&self, name: &str) -> Option<Timestamp> {
        let conditions = &self.status.conditions;
        let condition = conditions.get(name).filter(|_| conditions.is_true(name))?;
        (condition.last_transition_time.get()).or(self.metadata.creation_timestamp.get())
    }
}
