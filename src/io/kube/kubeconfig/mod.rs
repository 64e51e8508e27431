//! Finds kubeconfigs and merges them as kubectl does.

mod file;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt, io};

pub(super) use self::file::user_paths;
use self::file::{Context, File, Named, ParseError};
use super::access::{Cluster, User, is_rotation};
use super::transport::ProxyVariables;
use super::{Connection, DiscoveredClusters};
use crate::model::cluster::ClusterError;
use crate::model::cluster::error::root_cause;
use crate::repo::fleet::{self, Via};

pub const IN_CLUSTER: &str = "in-cluster";
const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Why no cluster at all can be reached. No message quotes a file's text.
#[derive(Debug, thiserror::Error)]
pub enum KubeconfigError {
    #[error("cannot read the kubeconfig {}: {}", .path.display(), root_cause(.error))]
    Unreadable { path: PathBuf, error: io::Error },
    #[error("{}{} is not a valid kubeconfig: {}", .path.display(), .error.place, .error.cause)]
    Invalid { path: PathBuf, error: ParseError },
    #[error("found no kubeconfig{}: pass --kubeconfig or set KUBECONFIG", tried(.0))]
    NotFound(Vec<PathBuf>),
}

fn tried(paths: &[PathBuf]) -> String {
    let paths = paths.iter().map(|path| format!(" at {}", path.display()));
    paths.collect::<Vec<_>>().join(" or")
}

/// The contexts of one or more kubeconfigs.
#[derive(Clone, Default)]
pub struct Kubeconfigs {
    clusters: BTreeMap<String, Cluster>,
    users: BTreeMap<String, User>,
    contexts: BTreeMap<String, Context>,
    /// In a pod, its service account.
    pod: Option<(Cluster, User)>,
    /// For the names that no file has.
    roster: Arc<DiscoveredClusters>,
    proxy_variables: ProxyVariables,
}

/// What the process's surroundings say of clusters.
#[derive(Default)]
struct Environment {
    kubeconfig: Option<OsString>,
    home: Option<PathBuf>,
    /// The API server's host and port, in a pod.
    service: Option<(String, String)>,
    service_account: PathBuf,
    proxy_variables: ProxyVariables,
}

impl Environment {
    fn of_process() -> Self {
        let variable = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        Self {
            kubeconfig: env::var_os("KUBECONFIG"),
            home: env::home_dir(),
            service: variable("KUBERNETES_SERVICE_HOST").zip(variable("KUBERNETES_SERVICE_PORT")),
            service_account: SERVICE_ACCOUNT.into(),
            proxy_variables: ProxyVariables::read(variable),
        }
    }

    fn pod(&self) -> Option<(Cluster, User)> {
        let server = match self.service.as_ref()? {
            (host, port) if host.contains(':') => format!("https://[{host}]:{port}"),
            (host, port) => format!("https://{host}:{port}"),
        };
        let cluster = Cluster {
            server: Some(server),
            certificate_authority: Some(self.service_account.join("ca.crt")),
            ..Cluster::default()
        };
        let token_file = Some(self.service_account.join("token"));
        Some((
            cluster,
            User {
                token_file,
                ..User::default()
            },
        ))
    }

    fn default_paths(&self) -> Vec<PathBuf> {
        match self.kubeconfig.as_ref().filter(|list| !list.is_empty()) {
            Some(list) => env::split_paths(list)
                .filter(|path| !path.as_os_str().is_empty())
                .collect(),
            None => Vec::from_iter(self.home.as_ref().map(|home| home.join(".kube/config"))),
        }
    }
}

impl Kubeconfigs {
    /// Reads the given files; else those in `KUBECONFIG`; else `~/.kube/config`; and in a pod,
    /// offers its service account as the context `in-cluster`.
    pub fn load(paths: &[PathBuf]) -> Result<Self, KubeconfigError> {
        Self::load_in(paths, &Environment::of_process())
    }

    fn load_in(paths: &[PathBuf], environment: &Environment) -> Result<Self, KubeconfigError> {
        let mut merged = Self {
            proxy_variables: environment.proxy_variables.clone(),
            pod: environment.pod(),
            ..Self::default()
        };
        let mut paths = paths.to_vec();
        if paths.is_empty() {
            paths = environment.default_paths();
            paths.retain(|path| !matches!(path.try_exists(), Ok(false)));
        }
        if paths.is_empty() && merged.pod.is_none() {
            return Err(KubeconfigError::NotFound(environment.default_paths()));
        }
        for path in &paths {
            merged.add(File::read(path)?);
        }
        Ok(merged)
    }

    fn add(&mut self, file: File) {
        add_missing(&mut self.clusters, file.clusters);
        add_missing(&mut self.users, file.users);
        add_missing(&mut self.contexts, file.contexts);
    }

    pub fn roster(&self) -> Arc<DiscoveredClusters> {
        Arc::clone(&self.roster)
    }

    pub fn with(self, roster: Arc<DiscoveredClusters>) -> Self {
        Self { roster, ..self }
    }

    pub(super) fn without_roster(&self) -> Self {
        self.clone().with(Arc::default())
    }

    /// The contexts' names, sorted. A pod's own cluster counts only where there is no other.
    pub fn contexts(&self) -> Vec<String> {
        let names = BTreeSet::from_iter(
            self.contexts
                .keys()
                .chain(self.roster.members().keys())
                .cloned(),
        );
        match names.is_empty() && self.pod.is_some() {
            true => vec![IN_CLUSTER.into()],
            false => names.into_iter().collect(),
        }
    }

    /// Prepares a connection on which every call has the deadline `timeout`. Nothing is dialled,
    /// and no plugin runs, until the first call.
    pub fn connect(&self, context: &str, timeout: Duration) -> Result<Connection, ClusterError> {
        let (cluster, user) = self.resolve(context)?;
        let reread = self
            .roster
            .reread(context)
            .filter(|_| self.is_discovered(context));
        Connection::new(cluster, user, reread, &self.proxy_variables, timeout)
    }

    /// The same for a cluster of a fleet, where there is no hub.
    pub fn reach(
        &self,
        cluster: &fleet::Cluster,
        timeout: Duration,
    ) -> Result<Connection, ClusterError> {
        match cluster.via {
            Via::Kubeconfig => self.connect(&cluster.context, timeout),
            Via::Agent => Err(ClusterError::NeedsHub),
        }
    }

    /// Whether a connection that was made from `before` still serves. If only its discovered
    /// credential has been rotated, it does, and is given the new one.
    pub fn keeps(&self, connection: &Connection, before: &Self, context: &str) -> bool {
        let (Ok(old), Ok(new)) = (before.resolve(context), self.resolve(context)) else {
            return false;
        };
        if old == new {
            return true;
        }
        let is_kept = before.is_discovered(context) && is_rotation(&old, &new);
        if is_kept {
            connection.transport().credentials().rotate(new.1);
        }
        is_kept
    }

    fn is_discovered(&self, context: &str) -> bool {
        !self.contexts.contains_key(context) && self.roster.access(context).is_some()
    }

    /// The files that [`Self::load`] would try.
    pub(super) fn paths(given: &[PathBuf]) -> Vec<PathBuf> {
        match given {
            [] => Environment::of_process().default_paths(),
            given => given.to_vec(),
        }
    }

    pub(super) fn resolve(&self, name: &str) -> Result<(Cluster, User), ClusterError> {
        let Some(context) = self.contexts.get(name) else {
            let unknown = || ClusterError::UnknownContext {
                name: name.to_owned(),
                suggestion: self.nearest_context(name).cloned(),
            };
            let pod = self.pod.clone().filter(|_| name == IN_CLUSTER).map(Ok);
            // Argo CD also calls its own cluster `in-cluster`, and that need not be this pod's.
            return (self.roster.access(name).or(pod)).unwrap_or_else(|| Err(unknown()));
        };
        let undefined = |what: &str, missing: &str| {
            ClusterError::Configuration(format!(
                "the context \"{name}\" names the {what} \"{missing}\", which no kubeconfig has"
            ))
        };
        let cluster = self.clusters.get(&context.cluster).cloned();
        let cluster = cluster.ok_or_else(|| undefined("cluster", &context.cluster))?;
        let user = match &context.user {
            Some(user) => self
                .users
                .get(user)
                .cloned()
                .ok_or(undefined("user", user))?,
            None => User::default(),
        };
        Ok((cluster, user))
    }

    /// Clouds' tools put the cluster's name last in a long context, such as an ARN.
    fn nearest_context(&self, name: &str) -> Option<&String> {
        let likeness = |context: &str| {
            let last_part = context.rsplit(['/', '_', '@']).next().unwrap_or(context);
            let to = |candidate| strsim::normalized_damerau_levenshtein(name, candidate);
            to(context).max(to(last_part))
        };
        let scored = self.contexts.keys().map(|key| (likeness(key), key));
        let close = scored.filter(|(likeness, _)| *likeness >= 0.6);
        let nearest = close.min_by(|a, b| b.0.total_cmp(&a.0));
        nearest.map(|(_, context)| context)
    }
}

impl fmt::Debug for Kubeconfigs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.contexts.keys()).finish()
    }
}

/// The current context of a kubeconfig that is for one cluster, or else its first.
pub(super) fn sole_access(text: &str) -> Result<(Cluster, User), String> {
    let file = File::parse(text.as_bytes())
        .map_err(|it| format!("its kubeconfig{} is not valid: {}", it.place, it.cause))?;
    let name = (file.current.clone()).or_else(|| Some(file.contexts.first()?.name.clone()));
    let mut all = Kubeconfigs::default();
    all.add(file);
    all.resolve(&name.ok_or("its kubeconfig has no context")?)
        .map_err(|error| error.to_string())
}

/// The first entry of a name wins, whole.
fn add_missing<T: Default>(merged: &mut BTreeMap<String, T>, entries: Vec<Named<T>>) {
    for Named { name, entry } in entries {
        merged.entry(name).or_insert(entry.unwrap_or_default());
    }
}
