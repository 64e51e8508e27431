//! What a kubelet reports of a pod.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{CRASHING_IMAGE, USER_DATA_CRASHES_PODS, has_line, to_the_second};
use crate::Json;
use crate::aws::Instance;

/// The status to report, unless the pod has it already. A pod runs until it is deleted.
pub fn next_status(pod: &Value, machine: &Instance, now: Timestamp) -> Option<Value> {
    let crashes = |container: &Value| {
        container["image"] == CRASHING_IMAGE || has_line(machine, USER_DATA_CRASHES_PODS)
    };
    let containers = pod["spec"]["containers"].items();
    let is_ready = !containers.iter().any(crashes);
    match pod["status"]["phase"].text() {
        "Pending" => {}
        "Running" if pod.is("Ready") != is_ready => {}
        _ => return None,
    }
    let now = to_the_second(now);
    let condition = |kind: &str, holds: bool| {
        let status = if holds { "True" } else { "False" };
        let reason = (!holds).then_some("ContainersNotReady");
        json!({"type": kind, "status": status, "reason": reason, "lastTransitionTime": now})
    };
    let container = |container| container_status(container, crashes(container), &now);
    Some(json!({
        "phase": "Running",
        "startTime": pod["status"]["startTime"].as_str().unwrap_or(&now),
        "conditions": [
            condition("Initialized", true),
            condition("ContainersReady", is_ready),
            condition("Ready", is_ready),
        ],
        "containerStatuses": Value::from_iter(containers.iter().map(container)),
    }))
}

fn container_status(container: &Value, crashes: bool, now: &str) -> Value {
    let (restarts, state, last_state) = if crashes {
        let exit = json!({"exitCode": 1, "reason": "Error", "startedAt": now, "finishedAt": now});
        let waiting = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        (3, waiting, json!({"terminated": exit}))
    } else {
        (0, json!({"running": {"startedAt": now}}), json!({}))
    };
    json!({
        "name": container["name"], "image": container["image"], "imageID": "",
        "ready": !crashes, "started": !crashes,
        "restartCount": restarts, "state": state, "lastState": last_state,
    })
}
