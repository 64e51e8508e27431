//! An imitation of the AWS APIs that Karpenter calls, in their own wire formats.

mod account;
mod catalog;
mod ec2;
mod fleet;
mod iam;
mod query;
mod ssm;

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use http::{HeaderMap, StatusCode, Uri};
use serde_json::{Value, json};

use self::account::Account;
pub(crate) use self::account::{Instance, KUBERNETES_VERSION};
pub(crate) use self::catalog::{MAX_PODS, REGION};
use self::query::{Protocol, Query};
use crate::lock;

/// One cluster's AWS account, and the faults that a test can give it. Clones share it.
#[derive(Clone)]
pub struct Cloud(Arc<Mutex<Account>>);

impl Cloud {
    pub(crate) fn new(cluster: &str) -> Self {
        Self(Arc::new(Mutex::new(Account::new(cluster))))
    }

    /// An instance type has no capacity in any zone. Karpenter remembers that for three minutes.
    pub fn sell_out(&self, instance_type: &str) {
        lock(&self.0).sold_out.insert(instance_type.to_owned());
    }

    /// Ends the shortage.
    pub fn restock(&self, instance_type: &str) {
        lock(&self.0).sold_out.remove(instance_type);
    }

    /// Every launch fails with this error code, such as `UnauthorizedOperation`.
    pub fn refuse_launches(&self, code: &str) {
        lock(&self.0).launch_error = Some(code.to_owned());
    }

    /// Ends the refusal.
    pub fn accept_launches(&self) {
        lock(&self.0).launch_error = None;
    }

    /// Releases a version of Amazon Linux 2023, such as `v20260202`. `v20260101` is there already.
    pub fn publish_image(&self, version: &str) {
        lock(&self.0).publish_image(version);
    }

    /// The machines that now run in a zone stop answering. EC2 still lists them as running.
    pub fn kill_zone(&self, zone: &str) {
        for instance in lock(&self.0).instances.values_mut() {
            instance.is_dead |= instance.zone.name == zone;
        }
    }

    /// The calls that came, and that this imitation has no answer to.
    pub fn unsupported_calls(&self) -> Vec<String> {
        lock(&self.0).unsupported.iter().cloned().collect()
    }

    pub(crate) fn instances(&self) -> Vec<Instance> {
        lock(&self.0).instances.values().cloned().collect()
    }

    /// All services share one address, as with `AWS_ENDPOINT_URL`.
    pub(crate) fn router(&self) -> Router {
        Router::new()
            .route("/", post(call))
            .route("/clusters/{name}", get(describe_cluster))
            .fallback(unsupported)
            .with_state(self.clone())
    }
}

/// An error answer.
#[derive(Debug)]
struct ApiError {
    code: String,
    message: String,
}

impl ApiError {
    fn new(code: &str, message: impl Into<String>) -> Self {
        Self {
            code: code.to_owned(),
            message: message.into(),
        }
    }
}

type Answer = Result<Value, ApiError>;

async fn call(State(cloud): State<Cloud>, headers: HeaderMap, body: String) -> Response {
    let mut account = lock(&cloud.0);
    if let Some(target) = headers.get("x-amz-target") {
        return ssm::respond(&mut account, target.to_str().unwrap_or_default(), &body);
    }
    let query = Query::parse(&body);
    let (protocol, answer) = match query["Version"].text() {
        iam::VERSION => (Protocol::Iam, iam::answer(&mut account, &query)),
        _ => (Protocol::Ec2, ec2::answer(&mut account, &query)),
    };
    protocol.respond(query["Action"].text(), answer)
}

async fn unsupported(State(cloud): State<Cloud>, uri: Uri) -> StatusCode {
    lock(&cloud.0).unsupported(uri.path());
    StatusCode::NOT_FOUND
}

/// EKS. Karpenter needs the service range for a node's configuration.
async fn describe_cluster() -> impl IntoResponse {
    let network = json!({"serviceIpv4Cidr": "10.0.0.0/24"});
    axum::Json(
        json!({"cluster": {"version": KUBERNETES_VERSION, "kubernetesNetworkConfig": network}}),
    )
}
