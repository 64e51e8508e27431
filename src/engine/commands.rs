//! Runs a hub's rollout controller, and gives it the operators' commands.

use std::time::{Duration, Instant};

use tokio::sync::mpsc;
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
        let request = tokio::select! {
            () = stop.cancelled() => return controller.save().await,
            Some(request) = requests.recv() => Some(request),
            () = controller.wait() => None,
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
                Ok([done, _]) => unanswered.push((Instant::now(), done, reply)),
                Err(error) => drop(reply.send(Err(error))),
            }
        }
        let mut clusters = controller.outcome().clusters.values();
        let is_recording = !unanswered.is_empty() && clusters.any(|it| it.is_unsaved && it.is_busy);
        for (_, done, reply) in unanswered.extract_if(.., |(since, ..)| {
            !is_recording || since.elapsed() > RECORDING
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
