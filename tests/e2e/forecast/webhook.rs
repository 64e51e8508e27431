//! Admission for one test: a mutating webhook on loopback, and a policy that warns.

use std::sync::Arc;

use axum::serve::Listener;
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use fleetwright_lab::{self as lab, Cluster, Kind};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio_rustls::rustls::{ServerConfig, crypto, pki_types::PrivatePkcs8KeyDer};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::support::*;

const API_VERSION: &str = "admissionregistration.k8s.io/v1";
const NAME: &str = "pools.test.example";

/// Admission of pools. Servers are shared, so it is removed when dropped.
pub struct Admission {
    cluster: Cluster,
    kinds: Vec<&'static str>,
    _server: Option<Runtime>,
}

impl Admission {
    /// Lays a merge patch over each pool whose `weight` is 5 or more.
    pub fn mutating(cluster: &Cluster, patch: Value) -> Result<Self> {
        let review = move |Json(review): Json<Value>| {
            let object = &review["request"]["object"];
            let mutated = match object["spec"]["weight"].as_u64() {
                Some(5..) => with(object.clone(), patch.clone()),
                _ => object.clone(),
            };
            let patch = json!(json_patch::diff(object, &mutated)).to_string();
            std::future::ready(Json(json!({
                "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
                "response": {
                    "uid": review["request"]["uid"], "allowed": true,
                    "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch),
                },
            })))
        };
        let (client_config, server) = serve_tls(Router::new().fallback(review))?;
        let mut admission = Self::new(cluster, Some(server));
        let webhook = json!({
            "name": NAME, "clientConfig": client_config, "rules": [pools()], "sideEffects": "None",
            "admissionReviewVersions": ["v1"], "failurePolicy": "Ignore",
        });
        admission.create(
            "MutatingWebhookConfiguration",
            json!({"webhooks": [webhook]}),
        )?;
        let probe = with(pool("probe"), json!({"spec": {"weight": 5}}));
        let untouched = with(cluster.dry_run(&pool("probe"))?.json()?, probe.clone());
        lab::try_wait_for("the webhook to take effect", || {
            Ok((cluster.dry_run(&probe)?.json()?["spec"] != untouched["spec"]).then_some(()))
        })?;
        Ok(admission)
    }

    /// Warns about each pool whose `weight` is 77.
    pub fn warning(cluster: &Cluster, message: &str) -> Result<Self> {
        let mut admission = Self::new(cluster, None);
        let rule = "!has(object.spec.weight) || object.spec.weight != 77";
        let policy = json!({"spec": {
            "matchConstraints": {"resourceRules": [pools()]},
            "validations": [{"expression": rule, "message": message}],
        }});
        admission.create("ValidatingAdmissionPolicy", policy)?;
        let binding = json!({"spec": {"policyName": NAME, "validationActions": ["Warn"]}});
        admission.create("ValidatingAdmissionPolicyBinding", binding)?;
        let probe = with(pool("probe"), json!({"spec": {"weight": 77}}));
        lab::try_wait_for("the policy to take effect", || {
            Ok((cluster.dry_run(&probe)?.headers.contains_key("warning")).then_some(()))
        })?;
        Ok(admission)
    }

    fn new(cluster: &Cluster, server: Option<Runtime>) -> Self {
        Self {
            cluster: cluster.clone(),
            kinds: Vec::new(),
            _server: server,
        }
    }

    fn create(&mut self, kind: &'static str, body: Value) -> Result {
        let head = json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": NAME}});
        self.cluster.create(&with(head, body))?;
        self.kinds.push(kind);
        Ok(())
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        for kind in &self.kinds {
            let _ = self.cluster.delete(Kind::new(API_VERSION, kind), NAME);
        }
    }
}

fn pools() -> Value {
    json!({
        "apiGroups": ["karpenter.sh"], "apiVersions": ["v1"], "resources": ["nodepools"],
        "operations": ["CREATE", "UPDATE"],
    })
}

/// Gives the webhook's `clientConfig`. It serves until the runtime is dropped.
fn serve_tls(routes: Router) -> Result<(Value, Runtime)> {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    #[expect(deprecated, reason = "loopback needs no post-quantum key exchange")]
    let config = ServerConfig::builder_with_provider(crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key.into())?;
    let mut builder = Builder::new_multi_thread();
    let runtime = builder.worker_threads(1).enable_all().build()?;
    let socket = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let client_config = json!({
        "url": format!("https://{}", socket.local_addr()?),
        "caBundle": BASE64_STANDARD.encode(identity.cert.pem()),
    });
    let listener = TlsListener(socket, Arc::new(config).into());
    runtime.spawn(axum::serve(listener, routes).into_future());
    Ok((client_config, runtime))
}

struct TlsListener(TcpListener, TlsAcceptor);

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = std::net::SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            let (socket, address) = Listener::accept(&mut self.0).await;
            if let Ok(stream) = self.1.accept(socket).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<Self::Addr> {
        self.0.local_addr()
    }
}
