//! Finds kubeconfigs and merges them as kubectl does.

mod file;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt, io};

use self::file::{Context, File, Named};
use super::access::{Cluster, User};
use super::error::root_cause;
use super::transport::ProxyVariables;
use super::{ClusterError, Connection};

const IN_CLUSTER: &str = "in-cluster";
const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Why no cluster at all can be reached. No message quotes a file's text.
#[derive(Debug, thiserror::Error)]
pub enum KubeconfigError {
    #[error("cannot read the kubeconfig {}: {}", .path.display(), root_cause(.error))]
    Unreadable { path: PathBuf, error: io::Error },
    #[error("{}{} is not a valid kubeconfig", .path.display(), at(*.place))]
    Invalid {
        path: PathBuf,
        /// Line and column.
        place: Option<(u64, u64)>,
    },
    #[error("found no kubeconfig{}: pass --kubeconfig or set KUBECONFIG", tried(.0))]
    NotFound(Vec<PathBuf>),
}

fn at(place: Option<(u64, u64)>) -> String {
    place.map_or_else(String::new, |(line, column)| format!(":{line}:{column}"))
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
    /// Reads the given files; else those in `KUBECONFIG`; else `~/.kube/config`; else, in a pod,
    /// offers its service account as the context `in-cluster`.
    pub fn load(paths: &[PathBuf]) -> Result<Self, KubeconfigError> {
        Self::load_in(paths, &Environment::of_process())
    }

    fn load_in(paths: &[PathBuf], environment: &Environment) -> Result<Self, KubeconfigError> {
        let mut merged = Self {
            proxy_variables: environment.proxy_variables.clone(),
            ..Self::default()
        };
        let mut paths = paths.to_vec();
        if paths.is_empty() {
            paths = environment.default_paths();
            paths.retain(|path| !matches!(path.try_exists(), Ok(false)));
        }
        if paths.is_empty() {
            let not_found = || KubeconfigError::NotFound(environment.default_paths());
            let (host, port) = environment.service.as_ref().ok_or_else(not_found)?;
            merged.add_service_account(host, port, &environment.service_account);
        }
        for path in &paths {
            let file = File::read(path)?;
            add_missing(&mut merged.clusters, file.clusters);
            add_missing(&mut merged.users, file.users);
            add_missing(&mut merged.contexts, file.contexts);
        }
        Ok(merged)
    }

    fn add_service_account(&mut self, host: &str, port: &str, folder: &Path) {
        let server = if host.contains(':') {
            format!("https://[{host}]:{port}")
        } else {
            format!("https://{host}:{port}")
        };
        let cluster = Cluster {
            server: Some(server),
            certificate_authority: Some(folder.join("ca.crt")),
            ..Cluster::default()
        };
        let user = User {
            token_file: Some(folder.join("token")),
            ..User::default()
        };
        let context = Context {
            cluster: IN_CLUSTER.into(),
            user: Some(IN_CLUSTER.into()),
        };
        self.clusters.insert(IN_CLUSTER.into(), cluster);
        self.users.insert(IN_CLUSTER.into(), user);
        self.contexts.insert(IN_CLUSTER.into(), context);
    }

    /// The contexts' names, sorted.
    pub fn contexts(&self) -> Vec<String> {
        self.contexts.keys().cloned().collect()
    }

    /// Prepares a connection on which every call has the deadline `timeout`. Nothing is dialled,
    /// and no plugin runs, until the first call.
    pub fn connect(&self, context: &str, timeout: Duration) -> Result<Connection, ClusterError> {
        let (cluster, user) = self.resolve(context)?;
        Connection::new(cluster, user, &self.proxy_variables, timeout)
    }

    /// Whether both reach that context's cluster in the same way, or fail to for the same reason.
    pub fn agrees_with(&self, other: &Self, context: &str) -> bool {
        self.resolve(context) == other.resolve(context)
    }

    /// The files that [`Self::load`] would try.
    pub(super) fn paths(given: &[PathBuf]) -> Vec<PathBuf> {
        match given {
            [] => Environment::of_process().default_paths(),
            given => given.to_vec(),
        }
    }

    fn resolve(&self, name: &str) -> Result<(Cluster, User), ClusterError> {
        let Some(context) = self.contexts.get(name) else {
            return Err(ClusterError::UnknownContext {
                name: name.to_owned(),
                suggestion: self.nearest_context(name).cloned(),
            });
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

/// The first entry of a name wins, whole.
fn add_missing<T: Default>(merged: &mut BTreeMap<String, T>, entries: Vec<Named<T>>) {
    for Named { name, entry } in entries {
        merged.entry(name).or_insert(entry.unwrap_or_default());
    }
}
