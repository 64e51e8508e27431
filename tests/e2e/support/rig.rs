//! A hub with two clusters, one of which is behind a proxy that a test can make fail.

use std::cell::Cell;
use std::process::Command;

use fleetwright_lab::{self as lab, Context, Kind, Kubeconfig, Lease, Proxy, Verdict};
use serde_json::{Value, json};

use super::{Hub, Project, Result, named, pool, with};

pub struct Rig {
    pub hub: Hub,
    pub project: Project,
    pub proxy: Proxy,
    pub weak: Lease,
    pub well: Lease,
    limit: Cell<u32>,
}

impl Rig {
    pub fn start() -> Result<Self> {
        Self::start_with(|project| project.command(&["hub", "--poll", "1h"]))
    }

    pub fn start_with(command: impl FnOnce(&Project) -> Command) -> Result<Self> {
        let [weak, well] = lab::clusters()?;
        let proxy = Proxy::start(&weak)?;
        let contexts =
            Kubeconfig::new(&[("well", &well)]).with("weak", weak.context().server(proxy.url()));
        let project = Project::with_contexts(&["weak", "well"], &contexts);
        let first = project.put(&pool("spare")).push();
        let hub = Hub::start(&mut command(&project));
        ["weak", "well"]
            .iter()
            .for_each(|name| hub.await_in_sync(name, &first));
        Ok(Self {
            hub,
            project,
            proxy,
            weak,
            well,
            limit: Cell::new(1000),
        })
    }

    /// Rewrites the kubeconfig.
    pub fn reach_weak_by(&self, context: Context) -> Result {
        let contexts = Kubeconfig::new(&[("well", &self.well)]);
        (contexts.with("weak", context.server(self.proxy.url()))).write(self.project.kubeconfig())
    }

    /// Pushes a change to the pool `web`, for which no pods need to be read.
    pub fn push(&self) -> String {
        self.limit.update(|limit| limit + 1);
        let change = json!({"spec": {"limits": {"cpu": self.limit.get()}}});
        self.project.put(&with(pool("web"), change)).push()
    }

    /// Waits until the weak cluster is unknown for this cause. The other must be none the worse.
    #[track_caller]
    pub fn await_unknown(&self, cause: &str) -> Value {
        let status = self.hub.await_cluster("status", "weak", |status| {
            status["health"] == "unknown" && status["error"].to_string().contains(cause)
        });
        self.hub.await_in_sync("well", &self.push());
        assert!(named(&self.hub.report("status")["clusters"], "well")["error"].is_null());
        status
    }

    /// Ends any fault of the proxy's. The hub must catch up by itself, having deleted nothing.
    #[track_caller]
    pub fn recovers(&self) -> Result {
        self.proxy.intercept(|_| Verdict::Forward);
        self.proxy.come_back();
        let newest = self.project.repo.git(&["rev-parse", "HEAD"]);
        for (name, cluster) in [("weak", &self.weak), ("well", &self.well)] {
            self.hub.await_in_sync(name, newest.trim());
            self.hub
                .await_cluster("status", name, |status| status["error"].is_null());
            let limit = cluster.get(Kind::NODE_POOL, "web")?["spec"]["limits"]["cpu"].take();
            assert_eq!(limit, self.limit.get());
            assert_eq!(
                cluster.get(Kind::NODE_POOL, "spare")?["metadata"]["generation"],
                1
            );
            assert!(cluster.writes()?.iter().all(|write| write.verb != "delete"));
        }
        Ok(())
    }
}
