//! One real API server.

use std::io::{Seek, Write};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::audit::AuditLog;
use crate::crds::{self, Installed};
use crate::stand_in::Control;
use crate::{
    Api, Context, CrdSet, Identity, Kind, Kubeconfig, Lab, Mark, Process, Request, StandIn, User,
    lock, tool,
};

const RBAC: &str = "rbac.authorization.k8s.io/v1";
/// Neither Kubernetes' own, nor those of `deploy/rbac`.
const NOT_BUILT_IN: &str =
    "labelSelector=!kubernetes.io/bootstrapping,app.kubernetes.io/component!=member-access";

/// The built-in kinds that a reset removes, as API version, plural and query.
const LITTER: [(&str, &str, &str); 13] = [
    ("v1", "secrets", ""),
    ("v1", "nodes", ""),
    ("v1", "pods", ""),
    ("v1", "events", ""),
    ("apps/v1", "daemonsets", ""),
    ("apps/v1", "deployments", ""),
    ("batch/v1", "cronjobs", ""),
    ("policy/v1", "poddisruptionbudgets", ""),
    (
        "coordination.k8s.io/v1",
        "leases",
        "labelSelector=!apiserver.kubernetes.io/identity",
    ),
    (RBAC, "clusterrolebindings", NOT_BUILT_IN),
    (RBAC, "clusterroles", NOT_BUILT_IN),
    (RBAC, "rolebindings", NOT_BUILT_IN),
    (RBAC, "roles", NOT_BUILT_IN),
];

/// A handle on a running API server; clones share it. It dereferences to the admin's [`Api`].
#[derive(Clone)]
pub struct Cluster(Arc<Server>);

struct Server {
    // Before `lab`, so that it stops before etcd does.
    process: Mutex<Option<Process>>,
    name: String,
    lab: Arc<Lab>,
    folder: PathBuf,
    secret: String,
    admin: Api,
    audit: AuditLog,
    leased_at: Mutex<Mark>,
    crds: Mutex<Installed>,
    stand_in: Mutex<Option<Arc<Control>>>,
}

impl Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.0.admin
    }
}

impl Cluster {
    /// Starts a server with the default CRDs. It stops when its last handle is dropped.
    pub fn start(lab: &Arc<Lab>) -> Result<Self> {
        Self::start_with(lab, CrdSet::Default)
    }

    /// The same, with these CRDs.
    pub fn start_with(lab: &Arc<Lab>, crds: CrdSet) -> Result<Self> {
        let name = format!("apiserver-{:08x}", fastrand::u32(..));
        // The one source of strong randomness at hand is a fresh key.
        let key = rcgen::KeyPair::generate()?;
        let secret = key.public_key_raw()[1..17]
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect::<String>();
        let (process, admin) = lab.start_api_server(&name, &secret)?;
        let folder = lab.sandbox.path().join(&name);
        let cluster = Self(Arc::new(Server {
            process: Mutex::new(Some(process)),
            name,
            lab: Arc::clone(lab),
            audit: AuditLog(folder.join("audit.log")),
            folder,
            secret,
            admin,
            leased_at: Mutex::default(),
            crds: Mutex::default(),
            stand_in: Mutex::default(),
        }));
        let context = cluster.context().token(&cluster.token(User::Admin));
        Kubeconfig::default()
            .with("lab", context)
            .write(cluster.0.folder.join("kubeconfig"))?;
        cluster.apply_shipped_rbac()?;
        cluster.set_crds(crds)?;
        Ok(cluster)
    }

    fn apply_shipped_rbac(&self) -> Result<()> {
        for file in [
            include_str!("../../../deploy/rbac/manage.yaml"),
            include_str!("../../../deploy/rbac/observe.yaml"),
        ] {
            for object in serde_saphyr::from_multiple::<Value>(file)? {
                self.create(&object)?;
            }
        }
        // The server takes up roles in order, so the last one speaks for all.
        let product = self.as_user(User::Product);
        crate::wait_for("the shipped roles to take effect", || {
            product.list(Kind::NODE).ok().map(drop)
        })
    }

    /// Kills the server, calls `meanwhile`, and starts it again on the same data and port.
    pub fn restart(&self, meanwhile: impl FnOnce()) -> Result<()> {
        lock(&self.0.process).take();
        meanwhile();
        let process = self.0.lab.restart_api_server(&self.0.name, self)?;
        *lock(&self.0.process) = Some(process);
        Ok(())
    }

    /// The authority (PEM) behind the server's certificate, and any proxy's.
    pub fn ca(&self) -> &str {
        &self.0.lab.pki.ca
    }

    /// A user's bearer token, which no other cluster takes.
    pub fn token(&self, user: User) -> String {
        user.token(&self.0.secret)
    }

    /// A client certificate for [`User::Product`].
    pub fn client_certificate(&self) -> &Identity {
        &self.0.lab.pki.product
    }

    /// A kubeconfig context for [`User::Product`].
    pub fn context(&self) -> Context {
        Context::new(self.url(), self.ca(), &self.token(User::Product))
    }

    /// Access as another user than the admin.
    pub fn as_user(&self, user: User) -> Api {
        Api::new(self.client.clone(), self.url(), &self.token(user))
    }

    /// Gives [`User::Restricted`] these RBAC rules too, and waits until they hold.
    pub fn grant(&self, rules: &Value) -> Result<()> {
        let name = format!("granted-{:08x}", fastrand::u32(..));
        let canary = json!({"nonResourceURLs": [format!("/{name}")], "verbs": ["get"]});
        let rules: Vec<_> = rules
            .as_array()
            .map_or(vec![rules], |rules| rules.iter().collect());
        self.create(&json!({
            "apiVersion": RBAC, "kind": "ClusterRole", "metadata": {"name": name},
            "rules": ([rules, vec![&canary]].concat()),
        }))?;
        self.create(&json!({
            "apiVersion": RBAC, "kind": "ClusterRoleBinding", "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "User", "name": User::Restricted.name()}],
        }))?;
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
            "spec": {
                "user": User::Restricted.name(),
                "nonResourceAttributes": {"path": format!("/{name}"), "verb": "get"},
            },
        });
        crate::try_wait_for("the role to take effect", || {
            Ok((self.create(&review)?["status"]["allowed"] == true).then_some(()))
        })
    }

    /// Leaves the cluster with exactly these CRDs. One that goes or changes loses its objects.
    pub fn set_crds(&self, set: CrdSet) -> Result<()> {
        lock(&self.0.crds).converge(self, set.load()?)
    }

    /// Adds a CRD, and waits until it is served.
    pub fn install_crd(&self, crd: &Value) -> Result<()> {
        crds::wait_until_served(self, &self.create(crd)?)
    }

    /// Starts the Karpenter stand-in, in place of any that is running.
    pub fn start_stand_in(&self) -> Result<StandIn> {
        self.stop_stand_in();
        let stand_in = StandIn::start(self.as_user(User::Karpenter))?;
        *lock(&self.0.stand_in) = Some(Arc::clone(&stand_in.0));
        Ok(stand_in)
    }

    fn stop_stand_in(&self) {
        if let Some(stand_in) = lock(&self.0.stand_in).take() {
            stand_in.stop();
        }
    }

    /// Runs kubectl as the admin, and returns its stdout. A failure carries its stderr.
    pub fn kubectl(&self, args: &[&str]) -> Result<String> {
        self.kubectl_with_stdin(args, "")
    }

    /// Like [`Self::kubectl`], with input.
    pub fn kubectl_with_stdin(&self, args: &[&str], stdin: &str) -> Result<String> {
        let mut input = tempfile::tempfile()?;
        input.write_all(stdin.as_bytes())?;
        input.rewind()?;
        // A cache that outlived the call would remember CRDs that are gone.
        let cache = tempfile::tempdir_in(&self.0.folder)?;
        let output = Command::new(tool("kubectl")?)
            .env("KUBECONFIG", self.0.folder.join("kubeconfig"))
            .env("KUBECACHEDIR", cache.path())
            .env("KUBERC", "off")
            .args(args)
            .stdin(input)
            .output()?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "kubectl {} failed: {stderr}",
            args.join(" ")
        );
        Ok(String::from_utf8(output.stdout)?)
    }

    /// This moment in the audit log.
    pub fn mark(&self) -> Result<Mark> {
        self.0.audit.mark()
    }

    /// All that the product has asked since the lease began, as any of its users.
    pub fn requests(&self) -> Result<Vec<Request>> {
        let mark = *lock(&self.0.leased_at);
        self.requests_since(mark)
    }

    /// All that the product has asked since `mark`.
    pub fn requests_since(&self, mark: Mark) -> Result<Vec<Request>> {
        self.requests_by(&[User::Product, User::Observer, User::Restricted], mark)
    }

    /// The product's writes since the lease began: refused ones too, but no dry runs.
    pub fn writes(&self) -> Result<Vec<Request>> {
        Ok(self
            .requests()?
            .into_iter()
            .filter(Request::is_write)
            .collect())
    }

    /// The product's writes since `mark`.
    pub fn writes_since(&self, mark: Mark) -> Result<Vec<Request>> {
        Ok(self
            .requests_since(mark)?
            .into_iter()
            .filter(Request::is_write)
            .collect())
    }

    pub(crate) fn requests_by(&self, users: &[User], mark: Mark) -> Result<Vec<Request>> {
        self.0.audit.since(mark, users)
    }

    /// Stores an object as it is, without the server's validation.
    pub(crate) fn put_in_etcd(&self, key: &str, object: &Value) -> Result<()> {
        let [key, value] = [format!("/{}/{key}", self.0.name), object.to_string()]
            .map(|it| BASE64_STANDARD.encode(it));
        let url = format!("{}/v3/kv/put", self.0.lab.etcd_url);
        let answer = crate::http(
            "POST",
            &url,
            &[],
            &json!({"key": key, "value": value}).to_string(),
        )?;
        ensure!(answer.is_success(), "etcd answered {answer:?}");
        Ok(())
    }

    pub(crate) fn lab(&self) -> &Lab {
        &self.0.lab
    }

    /// Undoes what a test did.
    pub(crate) fn reset(&self) -> Result<()> {
        self.stop_stand_in();
        self.set_crds(CrdSet::Default)?;
        for crd in CrdSet::Default.load()? {
            crds::empty(self, &crd)?;
        }
        for (api_version, plural, query) in LITTER {
            self.purge(api_version, plural, query)?;
        }
        *lock(&self.0.leased_at) = self.mark()?;
        Ok(())
    }
}
