//! The server's own record of what it was asked.
//!
//! A request is logged before it is handled, so one that was answered is always in the file. Its
//! status code is logged after the answer, so a reader waits for that.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{User, try_wait_for};

const WRITE_VERBS: [&str; 5] = ["create", "update", "patch", "delete", "deletecollection"];

/// A moment in a cluster's audit log.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark(u64);

/// A request that the server received.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// Such as `nodepools` or `nodepools/status`. Empty for discovery.
    pub resource: String,
    /// Empty for a collection.
    pub name: String,
    /// The path and query.
    pub uri: String,
    /// Whether it asked for a dry run.
    pub dry_run: bool,
    /// The status code of the answer.
    pub code: u16,
}

impl Request {
    /// Whether it tried to change something, with or without success. A dry run does not.
    pub fn is_write(&self) -> bool {
        WRITE_VERBS.contains(&self.verb.as_str()) && !self.dry_run
    }

    /// Whether it only saves a cluster's rollout record.
    pub fn is_record(&self) -> bool {
        self.uri.contains("fieldManager=fleetwright-rollout")
    }
}

pub(crate) fn policy() -> Value {
    let product = [User::Product, User::Observer, User::Restricted].map(User::name);
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "rules": [
            // The dry-run flag of a delete is in its body.
            {"level": "Request", "users": product, "verbs": ["delete", "deletecollection"]},
            {"level": "Metadata", "users": product},
            {"level": "Metadata", "users": [User::Karpenter.name()], "verbs": WRITE_VERBS},
        ],
    })
}

pub(crate) struct AuditLog(pub PathBuf);

impl AuditLog {
    pub fn mark(&self) -> Result<Mark> {
        Ok(Mark(self.open()?.metadata()?.len()))
    }

    /// The requests that arrived between `mark` and this call, in order of arrival.
    pub fn since(&self, mark: Mark, users: &[User]) -> Result<Vec<Request>> {
        let arrivals: Vec<_> = self
            .events(mark)?
            .into_iter()
            .filter(|event| event.stage == "RequestReceived")
            .filter(|event| {
                users
                    .iter()
                    .any(|user| event.user["username"] == user.name())
            })
            .collect();
        try_wait_for("the audit log to record every answer", || {
            let events = self.events(mark)?;
            let answers: HashMap<_, _> = events
                .iter()
                .filter_map(|event| Some((&event.id, event.answered()?)))
                .collect();
            Ok(arrivals
                .iter()
                .map(|arrival| answers.get(&arrival.id).cloned())
                .collect())
        })
    }

    fn events(&self, mark: Mark) -> Result<Vec<Event>> {
        let mut file = self.open()?;
        file.seek(SeekFrom::Start(mark.0))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        // The mark and the end of the file can each fall inside a line that was being written.
        bytes
            .split_inclusive(|&byte| byte == b'\n')
            .filter(|line| line.starts_with(br#"{"kind":"Event""#) && line.ends_with(b"\n"))
            .map(|line| serde_json::from_slice(line).context("unreadable audit event"))
            .collect()
    }

    fn open(&self) -> Result<File> {
        File::open(&self.0).with_context(|| format!("cannot read {}", self.0.display()))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    #[serde(rename = "auditID")]
    id: String,
    #[serde(rename = "requestURI")]
    uri: String,
    stage: String,
    verb: String,
    user: Value,
    object_ref: Value,
    request_object: Value,
    response_status: Value,
}

impl Event {
    fn answered(&self) -> Option<Request> {
        let code = self.response_status["code"].as_u64()?.try_into().ok()?;
        let part = |key: &str| self.object_ref[key].as_str();
        let resource: Vec<_> = ["resource", "subresource"]
            .into_iter()
            .filter_map(part)
            .collect();
        // The server ignores the query of a delete that has a body.
        let dry_run = match &self.request_object {
            Value::Null => self.uri.split(['?', '&']).any(|pair| pair == "dryRun=All"),
            options => options["dryRun"][0] == "All",
        };
        Some(Request {
            verb: self.verb.clone(),
            resource: resource.join("/"),
            name: part("name").unwrap_or_default().to_owned(),
            uri: self.uri.clone(),
            dry_run,
            code,
        })
    }
}
