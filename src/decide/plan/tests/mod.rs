mod admission;
mod breaker;
mod drift;
mod emergency;
mod freeze;
mod guards;
mod holds;
mod removal;
mod retirement;
mod settling;
mod stale;
mod workloads;

use serde_json::{Value, json};

use super::fixtures::{NOW, Server, claim, class, desired, plan, pool, with};
use super::*;
use crate::model::humanize::name_of;
use crate::repo::render::Desired;

const WEB: &str = "NodePool/web";
const GENERAL: &str = "EC2NodeClass/general";
const EXPIRE: &str = "/spec/template/spec/expireAfter";

/// Git with one class and one pool, and a cluster that has them.
fn delivered(settings: &str) -> (Desired, Server) {
    let git = desired(settings, &[class("general"), pool("web")]);
    let server = Server::synced(&git);
    (git, server)
}

/// Each change as `action Kind/name: what comes next`.
fn summary(plan: &Plan) -> Vec<String> {
    let line = |change: &Change| {
        let next = match &change.next {
            Next::Write(_) => "write".into(),
            Next::Later => "later".into(),
            Next::Observed => "observed".into(),
            Next::Waiting(_) => "waiting".into(),
            Next::Held(holds) => {
                let kinds: Vec<_> = holds.iter().map(|hold| hold.kind.name()).collect();
                format!("hold {}", kinds.join("+"))
            }
            Next::Blocked(by) => format!("blocked by {by}"),
            Next::Invalid(_) => "invalid".into(),
            Next::Failed(_) => "failed".into(),
        };
        format!("{} {}: {next}", name_of(change.action), change.id)
    };
    plan.changes.iter().map(line).collect()
}

const NOTHING: [&str; 0] = [];
