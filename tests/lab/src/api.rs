//! A small blocking Kubernetes client over JSON values.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};

use crate::net::{self, Client};
use crate::{Json, Kind, Response};

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const JSON_PATCH: &str = "application/json-patch+json";
const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";
const APPLY_PATCH: &str = "application/apply-patch+yaml";

/// One user's access to one server. Writes are strict: a misspelt field is an error.
#[derive(Clone)]
pub struct Api {
    pub(crate) client: Client,
    url: String,
    authorization: String,
    manager: String,
}

impl Api {
    pub(crate) fn new(client: Client, url: &str, token: &str) -> Self {
        Self {
            client,
            url: url.to_owned(),
            authorization: format!("Bearer {token}"),
            manager: "lab".to_owned(),
        }
    }

    /// The server's address.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The same access under another field manager than `lab`.
    pub fn as_manager(&self, manager: &str) -> Self {
        Self {
            manager: manager.to_owned(),
            ..self.clone()
        }
    }

    /// Reads an object that must exist.
    pub fn get(&self, kind: Kind, name: &str) -> Result<Value> {
        self.try_get(kind, name)?
            .with_context(|| format!("there is no {} {name}", kind.name))
    }

    /// Reads an object that may be absent.
    pub fn try_get(&self, kind: Kind, name: &str) -> Result<Option<Value>> {
        let path = kind.path_of(name);
        match self.request("GET", &path, None)? {
            Response { status: 404, .. } => Ok(None),
            response => accepted("GET", &path, &response).map(Some),
        }
    }

    /// Reads every object of a kind, in order of name.
    pub fn list(&self, kind: Kind) -> Result<Vec<Value>> {
        self.items(&kind.path())
    }

    /// Creates an object, and returns it as stored.
    pub fn create(&self, object: &Value) -> Result<Value> {
        self.write("POST", &Kind::of(object)?.path(), JSON, object)
    }

    /// Sends a JSON merge patch, and returns the object as stored.
    pub fn merge_patch(&self, kind: Kind, name: &str, patch: &Value) -> Result<Value> {
        self.write("PATCH", &kind.path_of(name), MERGE_PATCH, patch)
    }

    /// Sends a JSON patch, and returns the object as stored.
    pub fn json_patch(&self, kind: Kind, name: &str, operations: &Value) -> Result<Value> {
        self.write("PATCH", &kind.path_of(name), JSON_PATCH, operations)
    }

    /// Creates or updates an object by server-side apply, and returns it as stored.
    pub fn apply(&self, object: &Value) -> Result<Value> {
        let path = Kind::of(object)?.path_of(object.name());
        self.write("PATCH", &path, APPLY_PATCH, object)
    }

    /// Sends a patch that merges a built-in kind's lists by key, as it does conditions by type.
    pub(crate) fn strategic_patch(&self, path: &str, patch: &Value) -> Result<Value> {
        self.write("PATCH", path, STRATEGIC_PATCH, patch)
    }

    /// Merges `status` into an object's status, and returns the object as stored.
    pub fn patch_status(&self, kind: Kind, name: &str, status: &Value) -> Result<Value> {
        self.merge_patch(kind, &format!("{name}/status"), &json!({"status": status}))
    }

    /// Asks for an object's deletion. Its finalizers may keep it for a while.
    pub fn delete(&self, kind: Kind, name: &str) -> Result<()> {
        let path = kind.path_of(name);
        accepted("DELETE", &path, &self.request("DELETE", &path, None)?).map(drop)
    }

    /// Asks whether the server would create an object, under strict field validation.
    pub fn dry_run(&self, object: &Value) -> Result<Response> {
        let path = format!(
            "{}?dryRun=All&fieldValidation=Strict",
            Kind::of(object)?.path()
        );
        self.request("POST", &path, Some(object))
    }

    /// Sends any request; `path` may have a query. The body of a `PATCH` is a JSON patch if it is
    /// a list, and a merge patch otherwise.
    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Response> {
        let content_type = match (method, body) {
            ("PATCH", Some(Value::Array(_))) => JSON_PATCH,
            ("PATCH", _) => MERGE_PATCH,
            _ => JSON,
        };
        let body = body.map(Value::to_string).unwrap_or_default();
        self.send(method, path, ("content-type", content_type), &body)
    }

    /// Watches a kind for as long as `heard` says to. It gets each piece of the stream as it comes.
    pub fn follow(
        &self,
        kind: Kind,
        mut heard: impl FnMut(&[u8]) -> bool + Send + 'static,
    ) -> Result<()> {
        let path = format!("{}?watch=1&resourceVersion=0", kind.path());
        let answer = self
            .client
            .request(self.prepare("GET", &path, ("accept", JSON), "")?);
        let mut body = net::block_on(async { Ok(answer.await?.into_body()) })?;
        net::runtime()?.spawn(async move {
            while let Some(Ok(frame)) = body.frame().await
                && frame.data_ref().is_none_or(|data| heard(data))
            {}
        });
        Ok(())
    }

    pub(crate) fn items(&self, path: &str) -> Result<Vec<Value>> {
        let mut list = accepted("GET", path, &self.request("GET", path, None)?)?;
        match list["items"].take() {
            Value::Array(items) => Ok(items),
            _ => Ok(Vec::new()),
        }
    }

    /// Removes every object that `query` selects in a collection, finalizers or not.
    pub(crate) fn purge(&self, api_version: &str, plural: &str, query: &str) -> Result<()> {
        let root = if api_version.contains('/') {
            "apis"
        } else {
            "api"
        };
        for object in self.items(&format!("/{root}/{api_version}/{plural}?{query}"))? {
            let metadata = &object["metadata"];
            let name = metadata["name"].as_str().unwrap_or_default();
            let scope = metadata["namespace"]
                .as_str()
                .map(|name| format!("namespaces/{name}/"));
            let path = format!(
                "/{root}/{api_version}/{}{plural}/{name}",
                scope.unwrap_or_default()
            );
            if !metadata["finalizers"].is_null() {
                self.unless_gone("PATCH", &path, &json!({"metadata": {"finalizers": null}}))?;
            }
            self.unless_gone("DELETE", &path, &json!({"gracePeriodSeconds": 0}))?;
        }
        Ok(())
    }

    pub(crate) fn unless_gone(&self, method: &str, path: &str, body: &Value) -> Result<()> {
        match self.request(method, path, Some(body))? {
            Response { status: 404, .. } => Ok(()),
            response => accepted(method, path, &response).map(drop),
        }
    }

    fn write(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Result<Value> {
        let target = format!(
            "{path}?fieldManager={}&fieldValidation=Strict",
            self.manager
        );
        let header = ("content-type", content_type);
        accepted(
            method,
            path,
            &self.send(method, &target, header, &body.to_string())?,
        )
    }

    pub(crate) fn send(
        &self,
        method: &str,
        path: &str,
        header: (&str, &str),
        body: &str,
    ) -> Result<Response> {
        net::send(&self.client, self.prepare(method, path, header, body)?)
    }

    pub(crate) fn prepare(
        &self,
        method: &str,
        path: &str,
        header: (&str, &str),
        body: &str,
    ) -> Result<http::Request<Full<Bytes>>> {
        let headers = [
            header,
            ("authorization", &self.authorization),
            ("user-agent", &self.manager),
        ];
        net::request(method, &format!("{}{path}", self.url), &headers, body)
    }
}

fn accepted(method: &str, path: &str, response: &Response) -> Result<Value> {
    let Response { status, body, .. } = response;
    ensure!(
        response.is_success(),
        "{method} {path} answered {status}: {body}"
    );
    response.json()
}
