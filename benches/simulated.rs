//! The rows on simulated clusters.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use fleetwright_lab::{Kind, Simulator, try_wait_for};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::fleet::{Fleet, Form, POOL, name};
use crate::hub::Hub;
use crate::{RUNS, median, on_every_core, process, row, timed, under};

const PAGES: [&str; 15] = [
    "/",
    "/?colour=image&by=health",
    "/findings",
    "/rollout",
    "/drift",
    "/pools",
    "/nodes",
    "/nodes?nodes.sort=zone",
    "/nodes?nodes.q=spot",
    "/capacity",
    "/capacity?by=pool&hours=720",
    "/images",
    "/history",
    "/search?q=ip-",
    "/search?q=nothing",
];
const EDITS: usize = 300;
/// Long enough for all that the hub does by the clock.
const AT_REST: Duration = Duration::from_mins(1);

/// Simulated clusters that are in step with Git.
pub struct Setup {
    pub fleet: Fleet,
    pub simulator: Simulator,
    nodes: usize,
    /// The peak of the `sync` that created their objects.
    pub first_sync_mib: f64,
}

impl Setup {
    pub fn new(clusters: usize, nodes_each: usize, form: Form) -> Result<Self> {
        let (simulator, fleet) = (Simulator::start(clusters)?, Fleet::new(clusters, form));
        fleet.connect(|cluster| simulator.context(cluster))?;
        let sync = &mut fleet.command(&["sync", "--all-at-once", "--timeout", "10m"])?;
        let first_sync_mib = process::peak_mib_of(sync)?;
        on_every_core(clusters, |cluster| simulator.populate(cluster, nodes_each))?;
        Ok(Self {
            fleet,
            simulator,
            nodes: clusters * nodes_each,
            first_sync_mib,
        })
    }

    /// Starts a hub several times. Gives the seconds and MiB of the median start.
    fn median_start(&mut self) -> Result<(f64, f64)> {
        let starts = (0..RUNS).map(|_| self.start_hub().map(|scene| scene.start));
        let mut starts = starts.collect::<Result<Vec<_>>>()?;
        starts.sort_by(|a, b| a.0.total_cmp(&b.0));
        eprintln!(
            "{} clusters, seconds and MiB to start: {starts:.2?}",
            self.fleet.clusters
        );
        Ok(starts[RUNS / 2])
    }

    /// The hub has an empty data directory.
    pub fn start_hub(&mut self) -> Result<Scene<'_>> {
        let pod_lists_due = self.simulator.counts()?.pod_lists + self.fleet.clusters;
        let hub = Hub::start(&self.fleet)?;
        hub.until_in_sync(None)?;
        let start = (hub.started.elapsed().as_secs_f64(), hub.peak_mib()?);
        let nodes =
            serde_json::from_str::<Value>(&hub.get("/api/v1/fleet")?)?["totals"]["nodes"].take();
        ensure!(nodes == self.nodes, "the hub sees {nodes} nodes");
        Ok(Scene {
            hub,
            fleet: &mut self.fleet,
            simulator: &self.simulator,
            start,
            pod_lists_due,
        })
    }
}

/// A hub that has read all the clusters of a [`Setup`].
pub struct Scene<'a> {
    pub hub: Hub,
    pub fleet: &'a mut Fleet,
    pub simulator: &'a Simulator,
    /// Seconds to the full view, and MiB at the peak until then.
    pub start: (f64, f64),
    pod_lists_due: usize,
}

impl Scene<'_> {
    /// A new hub lists each cluster's pods a few seconds after its prices. That ends its startup work.
    pub fn until_pods_are_listed(&self) -> Result<()> {
        try_wait_for("the first lists of pods", || {
            Ok((self.simulator.counts()?.pod_lists >= self.pod_lists_due).then_some(()))
        })
    }

    fn at_rest(&self, work: &str) -> Result<()> {
        let (before, cpu) = (self.simulator.counts()?, self.hub.cpu_time()?);
        sleep(AT_REST);
        let (after, cpu) = (self.simulator.counts()?, self.hub.cpu_time()? - cpu);
        let (writes, lists) = (after.writes - before.writes, after.lists - before.lists);
        let share = 100.0 * cpu.div_duration_f64(AT_REST);
        let measured = format!("{writes} writes, {lists} lists, {share:.1}% of a core");
        row(
            work,
            measured,
            "none, none, under 4%",
            writes + lists == 0 && share < 4.0,
        );
        Ok(())
    }

    /// Prints the row of the slowest page. Gives the size and path of the largest.
    pub fn pages(&self) -> Result<(usize, String)> {
        let cluster = format!("/clusters/{}", name(0));
        let own = [
            format!("{cluster}/pools/{POOL}"),
            format!("/pools/{POOL}"),
            cluster,
        ];
        let (mut slowest, mut largest) = ((Duration::ZERO, ""), (0, ""));
        for path in PAGES.into_iter().chain(own.iter().map(String::as_str)) {
            let page = self.hub.get(path)?;
            ensure!(!page.contains("Nothing to show"), "{path} is refused");
            let time = median(|| timed(|| self.hub.get(path).map(drop)))?;
            eprintln!("{path}: {time:.0?}, {} KB", page.len() / 1000);
            (slowest, largest) = (slowest.max((time, path)), largest.max((page.len(), path)));
        }
        under(
            &format!(
                "the slowest page, {} clusters ({})",
                self.fleet.clusters, slowest.1
            ),
            slowest.0,
            Duration::from_millis(200),
        );
        Ok((largest.0, largest.1.into()))
    }

    pub fn push(&mut self) -> Result<Duration> {
        let (commit, _) = self.fleet.prepare_change();
        let (due, start) = (
            self.simulator.counts()?.writes + self.fleet.clusters,
            Timestamp::now(),
        );
        self.fleet.publish(&commit);
        let done = try_wait_for("the writes", || {
            Ok(Some(self.simulator.counts()?).filter(|it| it.writes >= due))
        })?;
        self.hub.until_in_sync(Some(&commit))?;
        self.hub
            .until("/api/v1/rollout", |rollout| rollout["state"] == "complete")?;
        Ok(done.last_write.duration_since(start).unsigned_abs())
    }

    pub fn p99_of_edits(&self, gap: Duration) -> Result<Duration> {
        let edits = (0..EDITS).map(|_| {
            sleep(gap);
            self.edit(fastrand::usize(..self.fleet.clusters))
        });
        let mut edits = edits.collect::<Result<Vec<_>>>()?;
        edits.sort();
        Ok(edits[EDITS * 99 / 100])
    }

    /// From before the edit is sent until the API shows it.
    fn edit(&self, cluster: usize) -> Result<Duration> {
        let (api, route) = (
            self.simulator.api(cluster),
            format!("/api/v1/clusters/{}", name(cluster)),
        );
        let set = |weight: Value, state: &str| {
            api.merge_patch(Kind::NODE_POOL, POOL, &json!({"spec": {"weight": weight}}))?;
            self.hub.until(&route, |it| it["drift"]["state"] == state)
        };
        api.get(Kind::NODE_POOL, POOL)?;
        let time = timed(|| set(7.into(), "drifted"))?;
        set(Value::Null, "in-sync").map(|()| time)
    }
}

pub fn row_of_edits(clusters: usize, p99: Duration) {
    under(
        &format!("hand edit to reported drift, p99, {clusters} clusters"),
        p99,
        Duration::from_millis(50),
    );
}

pub fn run() -> Result<()> {
    let set_up = |clusters, nodes| Setup::new(clusters, nodes, Form::Expressions);
    scales(
        "ten times the nodes, 500 to 5,000",
        set_up(1, 500)?.median_start()?,
        set_up(1, 5000)?.median_start()?,
    );
    let small_start = set_up(100, 100)?.median_start()?;
    let mut setup = set_up(1000, 100)?;
    let start = setup.median_start()?;
    scales("ten times the clusters, 100 to 1,000", small_start, start);
    let seconds = Duration::from_secs;
    under(
        "hub start to full view, 1,000 clusters, 100,000 nodes",
        Duration::from_secs_f64(start.0),
        seconds(8),
    );

    let mut large = setup.start_hub()?;
    let at_start = large.hub.cpu_time()?;
    under(
        "hub, push to last write, 1,000 clusters",
        median(|| large.push())?,
        Duration::from_millis(1500),
    );

    let a_push = (large.hub.cpu_time()? - at_start).div_f64(RUNS as f64);
    eprintln!(
        "the hub's CPU time: {at_start:.1?} to start, and {a_push:.1?} for a push and all that follows"
    );

    large.until_pods_are_listed()?;
    large.at_rest("hub at rest, silent clusters")?;
    large.simulator.start_heartbeats()?;
    // A Lease that appears is news.
    sleep(seconds(5));
    large.at_rest("hub at rest, with Leases renewed and Nodes reporting")?;
    // The gap lets the hub go back to batching heartbeats, which is the worst case for an edit.
    row_of_edits(1000, large.p99_of_edits(Duration::from_millis(100))?);
    // Last, since looking at a cluster makes the hub list its pods.
    let largest = large.pages()?;
    row(
        &format!("the largest page ({})", largest.1),
        format!("{} KB", largest.0 / 1000),
        "under 300 KB",
        largest.0 < 300_000,
    );
    let (peak, now) = (large.hub.peak_mib()?, large.hub.resident_mib()?);
    row(
        "hub memory at peak, through all of that",
        format!("{peak:.0} MiB; {now:.0} MiB at rest"),
        "under 250 MiB",
        peak < 250.0,
    );
    Ok(())
}

fn scales(work: &str, (time, memory): (f64, f64), (more_time, more_memory): (f64, f64)) {
    let measured = format!("{time:.2} to {more_time:.2} s; {memory:.0} to {more_memory:.0} MiB");
    row(
        work,
        measured,
        "at most 12 times",
        more_time <= 12.0 * time && more_memory <= 12.0 * memory,
    );
}
