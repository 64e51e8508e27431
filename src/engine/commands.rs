//! Runs a hub's rollout controller, and gives it the operators' commands.

use std::time::Duration;

use futures::future::OptionFuture;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::command_request::Request;
use super::controller::RolloutController;
use crate::decide::rollout::{Outcome, RolloutEvent};
use crate::model::humanize::list;

/// How long an answer waits for the command to be recorded on the clusters.
const RECORDING: Duration = Duration::from_secs(3);

pub async fn serve(
    mut controller: RolloutController,
    mut requests: mpsc::Receiver<Request>,
    stop: &CancellationToken,
) {
    let mut unanswered = Vec::new();
    loop {
        let deadline = unanswered.first().map(|&(deadline, _, _)| deadline);
        let request = tokio::select! {
            () = stop.cancelled() => return controller.save().await,
            Some(request) = requests.recv() => Some(request),
            () = controller.wait() => None,
            Some(()) = OptionFuture::from(deadline.map(sleep_until)) => None,
        };
        let advanced = controller.advance().await;
        if let Some(Request {
            command,
            act,
            reply,
        }) = request
        {
            match async {
                advanced?;
                controller.apply(&command, &act).await
            }
            .await
            {
                Ok([done, _]) => unanswered.push((Instant::now() + RECORDING, done, reply)),
                Err(error) => drop(reply.send(Err(error))),
            }
        }
        let mut clusters = controller.outcome().clusters.values();
        let is_recording = !unanswered.is_empty() && clusters.any(|it| it.is_unsaved && it.is_busy);
        for (_, done, reply) in unanswered.extract_if(.., |(deadline, ..)| {
            !is_recording || *deadline <= Instant::now()
        }) {
            reply
                .send(Ok(with_unrecorded(done, controller.outcome())))
                .ok();
        }
    }
}

/// Until a cluster has the record, only this hub and its store know of the command.
fn with_unrecorded(mut done: Vec<RolloutEvent>, outcome: &Outcome) -> Vec<RolloutEvent> {
    let unsaved = outcome.clusters.iter().filter(|(_, it)| it.is_unsaved);
    let names = Vec::from_iter(unsaved.map(|(name, _)| name));
    if let Some(last) = done.last_mut().filter(|_| !names.is_empty()) {
        last.message += &format!(
            " (not yet recorded on {}: the hub keeps trying)",
            list(names, 5)
        );
    }
    done
}
