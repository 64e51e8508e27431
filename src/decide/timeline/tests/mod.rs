mod recordings;
mod states;

use std::collections::BTreeMap;

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::*;
use crate::decide::plan::fixtures::{self, Server};
use crate::repo::render::Desired;

/// A cluster that is looked at by hand.
struct Scene {
    server: Server,
    desired: Desired,
    checkpoint: Checkpoint,
    memory: Memory,
    findings: Vec<Finding>,
    version: Option<&'static str>,
    deleted: Vec<Arc<Claim>>,
    warnings: BTreeMap<String, Arc<karpenter::Event>>,
    is_reachable: bool,
    now: Timestamp,
}

impl Scene {
    fn new(objects: &[Value]) -> Self {
        let desired = fixtures::desired("", objects);
        Self {
            server: Server::synced(&desired),
            desired,
            checkpoint: Checkpoint::default(),
            memory: Memory::resume(&Checkpoint::default()),
            findings: Vec::new(),
            version: None,
            deleted: Vec::new(),
            warnings: BTreeMap::new(),
            is_reachable: true,
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
        }
    }

    fn restart(&mut self) {
        self.memory = Memory::resume(&self.checkpoint);
    }

    fn pass(&mut self, minutes: i64) {
        self.now += SignedDuration::from_mins(minutes);
    }

    /// Takes a claim away, as a watch tells of it.
    fn delete(&mut self, claim: &Value) {
        let name = claim["metadata"]["name"].as_str().unwrap();
        self.server.remove(&format!("NodeClaim/{name}"));
        self.deleted
            .push(serde_json::from_value(claim.clone()).unwrap());
    }

    fn warn(&mut self, event: Value) {
        let name = event["metadata"]["name"].to_string();
        self.warnings
            .insert(name, serde_json::from_value(event).unwrap());
    }

    fn entries(&mut self) -> Vec<Entry> {
        let (mut observed, revision) = (self.server.observed(), &self.desired.revision);
        observed.health_signals.warnings = Ok(self.warnings.clone());
        let drift = if self.is_reachable {
            let survey = fixtures::plan(&self.desired, &observed, &[]).survey;
            ClusterDrift::new("dev", revision, &survey, UserData::Digest)
        } else {
            ClusterDrift::failed("dev", "no answer")
        };
        let sight = if self.is_reachable {
            Coverage::ALL
        } else {
            Coverage::Nothing
        };
        // As in a hub, which keeps only the JSON between looks.
        self.checkpoint = serde_json::from_str(&json!(self.checkpoint).to_string()).unwrap();
        let entries = self.memory.look(
            &mut self.checkpoint,
            Look {
                observed: self.is_reachable.then_some(&observed),
                deleted: &std::mem::take(&mut self.deleted),
                findings: &self.findings,
                sight: Some(&sight),
                drift: &drift,
                karpenter_version: self.version,
                revision: Some(revision),
                now: self.now,
            },
        );
        for entry in &entries {
            assert!(Event::KINDS.contains(&json!(entry.event)["kind"].as_str().unwrap()));
        }
        entries
    }

    fn look(&mut self) -> Vec<String> {
        let entries = self.entries();
        entries
            .iter()
            .map(|entry| entry.event.to_string())
            .collect()
    }

    #[track_caller]
    fn has_no_news(&mut self) {
        assert_eq!(self.look(), [""; 0]);
    }
}
