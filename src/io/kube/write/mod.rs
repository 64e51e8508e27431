//! Sends one write, and says what its failure means for the caller.

mod warnings;

use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::{StatusCode, request};
use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::Connection;
use super::collection::Collection;
use super::connection::{read_body, successful};
use super::reduced::{Identifiers, decode};
use crate::model::cluster::{ApiKind, ClusterError, Request, WriteError, redact};
use crate::model::humanize::one_line;
use crate::model::karpenter::LiveObject;

const JSON: &str = "application/json";
const JSON_PATCH: &str = "application/json-patch+json";

impl Connection {
    /// Like [`Self::write_with_warnings`], but logs the warnings.
    pub async fn write(
        &self,
        api: &ApiKind,
        name: &str,
        request: &Request,
        dry_run: bool,
    ) -> Result<Option<LiveObject>, WriteError> {
        let (result, warnings) = self.write_with_warnings(api, name, request, dry_run).await;
        for warning in warnings {
            tracing::warn!("{}/{name}: {warning}", api.plural);
        }
        result
    }

    /// Returns the object as the server now has it, or `None` for a delete. The server's warnings
    /// come with it, even if it refused the write.
    pub async fn write_with_warnings(
        &self,
        api: &ApiKind,
        name: &str,
        request: &Request,
        dry_run: bool,
    ) -> (Result<Option<LiveObject>, WriteError>, Vec<String>) {
        let mut warnings = Vec::new();
        let result = self.send_write(api, name, request, dry_run, &mut warnings);
        (result.await, warnings)
    }

    async fn send_write(
        &self,
        api: &ApiKind,
        name: &str,
        request: &Request,
        dry_run: bool,
        warnings: &mut Vec<String>,
    ) -> Result<Option<LiveObject>, WriteError> {
        // Such a name would address the whole collection.
        if matches!(name, "" | "." | "..") || name.contains(['/', '%']) {
            return Err(WriteError::Refused(format!("{name:?} is not a valid name")));
        }
        if api.is_old() {
            let (group, version) = (&api.kind.group, &api.version);
            return Err(WriteError::Refused(format!(
                "{group}/{version} is never written"
            )));
        }
        let collection = Collection::of(api);
        let (verb, head, body) = encode(&collection, name, request, dry_run);
        let what = format!("{}/{name}", collection.resource);
        let action = format!("{verb} {what}");
        let head = head.extension(self.fence.clone());
        let response = self.send(&action, head, body.to_string().into()).await;
        let response = response.map_err(WriteError::Failed)?;
        *warnings = warnings::read(response.headers(), &body);
        let response = match successful(&action, response).await {
            Ok(response) => response,
            Err(error) if self.lost_race(&error, &collection, name, request).await => {
                return Err(WriteError::Stale);
            }
            Err(error) => return Err(classify(error, &body)),
        };
        if matches!(request, Request::Delete { .. }) {
            return Ok(None);
        }
        let reply = read_body(response).await.map_err(WriteError::Failed)?;
        match decode(&reply) {
            Ok(object) => Ok(Some(Arc::unwrap_or_clone(object))),
            Err(cause) => Err(WriteError::Failed(ClusterError::malformed(what, cause))),
        }
    }

    /// The server applies a patch before it compares versions. So when another writer has removed
    /// a key that the patch names, the answer is 422, not 409.
    async fn lost_race(
        &self,
        error: &ClusterError,
        collection: &Collection,
        name: &str,
        request: &Request,
    ) -> bool {
        let is_invalid = error.code() == Some(StatusCode::UNPROCESSABLE_ENTITY);
        let Some(planned) = planned_version(request).filter(|_| is_invalid) else {
            return false;
        };
        match self
            .get("get the object", &collection.object_url(name))
            .await
        {
            Ok(body) => Identifiers::of(&body).is_ok_and(|live| live.resource_version != planned),
            Err(error) => error.code() == Some(StatusCode::NOT_FOUND),
        }
    }
}

/// The verb as RBAC names it, the request's head, and its body.
fn encode(
    collection: &Collection,
    name: &str,
    request: &Request,
    dry_run: bool,
) -> (&'static str, request::Builder, Value) {
    let mut query = format!(
        "fieldManager={}&fieldValidation=Strict",
        request.field_manager()
    );
    if dry_run {
        query.push_str("&dryRun=All");
    }
    let object_url = collection.object_url(name);
    match request {
        Request::Create(manifest) => {
            let head = http::Request::post(collection.url(&query));
            ("create", head.header(CONTENT_TYPE, JSON), manifest.clone())
        }
        Request::Patch(patch) | Request::Annotate(patch) => {
            let head = http::Request::patch(format!("{object_url}?{query}"));
            ("patch", head.header(CONTENT_TYPE, JSON_PATCH), json!(patch))
        }
        Request::Delete {
            uid,
            resource_version,
        } => {
            let mut options = json!({
                "apiVersion": "v1",
                "kind": "DeleteOptions",
                "preconditions": {"uid": uid, "resourceVersion": resource_version},
            });
            // A delete that has a body ignores its query: `dryRun` there would really delete.
            if dry_run {
                options["dryRun"] = json!(["All"]);
            }
            let head = http::Request::delete(object_url);
            ("delete", head.header(CONTENT_TYPE, JSON), options)
        }
    }
}

fn planned_version(request: &Request) -> Option<&str> {
    let (Request::Patch(patch) | Request::Annotate(patch)) = request else {
        return None;
    };
    patch.iter().find_map(|operation| match operation {
        PatchOperation::Replace(step) if step.path == "/metadata/resourceVersion" => {
            step.value.as_str()
        }
        _ => None,
    })
}

fn classify(mut error: ClusterError, sent: &Value) -> WriteError {
    let ClusterError::Status { code, message, .. } = &mut error else {
        return WriteError::Failed(error);
    };
    *message = redact(message, sent);
    // A webhook chooses its own code, so only the server's preamble marks its verdict.
    let is_denial = message.starts_with("admission webhook ");
    match code.as_u16() {
        408 | 429 => WriteError::Failed(error),
        _ if is_denial => WriteError::Refused(one_line(message)),
        404 | 409 => WriteError::Stale,
        400 | 422 if !message.is_empty() => WriteError::Refused(one_line(message)),
        400..500 => WriteError::Refused(error.to_string()),
        _ => WriteError::Failed(error),
    }
}
