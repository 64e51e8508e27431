//! An operator's command on its way to the rollout controller.

use tokio::sync::oneshot;

use crate::decide::rollout::{Command, Refusal, RolloutEvent};
use crate::model::audit::Act;

#[derive(Debug)]
pub struct Request {
    pub command: Command,
    pub act: Act,
    pub reply: oneshot::Sender<Result<Vec<RolloutEvent>, CommandError>>,
}

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("nothing was done, since {0}")]
    Unavailable(String),
}
