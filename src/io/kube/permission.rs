//! Asks a cluster whether it allows something.

use http::header::CONTENT_TYPE;
use serde_json::{Value, json};

use super::Connection;
use super::connection::read_body;
use crate::model::cluster::{ClusterError, Permission};

impl Connection {
    /// Changes nothing, and needs no permission of its own.
    pub async fn allows(&self, permission: &Permission) -> Result<bool, ClusterError> {
        let Permission {
            verb,
            group,
            resource,
            name,
            ..
        } = permission;
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": {"verb": verb, "group": group, "resource": resource, "subresource": subresource, "name": name}},
        });
        let head = http::Request::post("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews");
        let answer = self.call(
            "ask what is allowed",
            head.header(CONTENT_TYPE, "application/json"),
            review.to_string().into(),
        );
        let answer: Value =
            serde_json::from_slice(&read_body(answer.await?).await?).unwrap_or_default();
        let allowed = answer["status"]["allowed"].as_bool();
        allowed.ok_or_else(|| ClusterError::malformed("an access review", "it has no verdict"))
    }
}
