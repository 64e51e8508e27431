//! Writes a made-up week into the hub's store, leading up to the fleet as it is.

use std::f64::consts::TAU;
use std::path::Path;

use anyhow::Result;
use fleetwright_lab::Json;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection};

const SAMPLE_MINUTES: i64 = 20;
const DAY: i64 = 24 * 3600;
/// How many hours ago each was, its subject, and the object that it changed.
const COMMITS: [(i64, &str, &str); 4] = [
    (150, "Let general use spot", "NodePool/general"),
    (
        101,
        "Move the canary to a new image",
        "EC2NodeClass/default",
    ),
    (55, "Give payments a pool of its own", "NodePool/payments"),
    (19, "Slow replacement in office hours", "NodePool/general"),
];
const POOLS: [(&str, &str, f64); 2] = [("general", "spot", 0.55), ("payments", "on-demand", 0.45)];
const NAMESPACES: [(&str, f64); 4] = [
    ("shop", 0.27),
    ("payments", 0.3),
    ("search", 0.12),
    ("(idle)", 0.31),
];

/// `capacity` and `fleet` are those routes' answers.
pub fn make_up(store: &Path, capacity: &Value, fleet: &Value) -> Result<()> {
    let now = Timestamp::now();
    let write = async {
        let mut connection = SqliteConnectOptions::new()
            .filename(store)
            .connect()
            .await?;
        let mut all = connection.begin().await?;
        let samples = samples(&capacity["now"], now).to_string();
        sqlx::query("INSERT OR REPLACE INTO documents VALUES ('capacity', $1)")
            .bind(samples)
            .execute(&mut *all)
            .await?;
        for (cluster, brief) in capacity["clusters"]
            .items()
            .iter()
            .zip(fleet["clusters"].items())
        {
            for days in 0..7 {
                let day = (now - SignedDuration::from_secs(days * DAY))
                    .strftime("%F")
                    .to_string();
                let seconds = if days == 0 {
                    now.as_second() % DAY
                } else {
                    DAY
                };
                let usage = usage(
                    &cluster["totals"],
                    &brief["labels"],
                    seconds,
                    load(days as f64 * 24.0),
                );
                let insert = sqlx::query("INSERT OR REPLACE INTO daily_usage VALUES ($1, $2, $3)");
                insert
                    .bind(day)
                    .bind(cluster["name"].text())
                    .bind(usage.to_string())
                    .execute(&mut *all)
                    .await?;
            }
        }
        for (id, (time, cluster, kind, summary, details)) in (1_i64..).zip(entries(now)) {
            let insert = sqlx::query(
                "INSERT INTO timeline VALUES ((SELECT coalesce(max(id), 0) + 1 FROM timeline), $1, $2, NULL, $3, NULL, $4, $5)",
            );
            insert
                .bind(time.as_microsecond() + id)
                .bind(cluster)
                .bind(kind)
                .bind(summary)
                .bind(details.to_string())
                .execute(&mut *all)
                .await?;
        }
        all.commit().await
    };
    // The caller is on a runtime of its own.
    let run = || {
        anyhow::Ok(
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?
                .block_on(write)?,
        )
    };
    std::thread::scope(|scope| scope.spawn(run).join())
        .map_err(|_| anyhow::anyhow!("the past could not be written"))?
}

/// Against the present: a daily swing, on slow growth.
fn load(hours_ago: f64) -> f64 {
    (1.0 - hours_ago / 700.0)
        * (1.0 + 0.18 * (TAU * hours_ago / 24.0).sin() + 0.05 * (hours_ago / 9.0).sin())
}

fn samples(present: &Value, now: Timestamp) -> Value {
    let sample = |step: i64| {
        let hours = (step * SAMPLE_MINUTES) as f64 / 60.0;
        let is_cluster_lost = (76.0..83.0).contains(&hours);
        let scaled = |key: &str| {
            present[key].as_f64().unwrap_or_default()
                * load(hours)
                * if is_cluster_lost { 0.75 } else { 1.0 }
        };
        json!({
            "time": now - SignedDuration::from_mins(step * SAMPLE_MINUTES), "seconds": SAMPLE_MINUTES * 60,
            "nodes": scaled("nodes").round() as u64, "vcpu": scaled("vcpu").round(), "usdPerHour": scaled("usdPerHour"),
            "spotNodes": (scaled("spotNodes") * if hours > 150.0 { 0.2 } else { 1.0 }).round() as u64, "clustersUnknown": u8::from(is_cluster_lost),
            "launches": 3, "launchSeconds": 3.0_f64.mul_add(8.0 * load(hours * 3.0), 100.0) as u64 + fastrand::u64(..9),
            "failures": if (30.0..32.0).contains(&hours) { fastrand::u64(10..30) } else { 0 },
        })
    };
    (0..7 * 24 * 60 / SAMPLE_MINUTES)
        .rev()
        .map(sample)
        .collect()
}

fn usage(totals: &Value, labels: &Value, seconds: i64, load: f64) -> Value {
    let over_the_day =
        |key: &str| totals[key].as_f64().unwrap_or_default() * load * seconds as f64 / 3600.0;
    let nodes = POOLS.map(|(pool, capacity_type, share)| json!([
        {"karpenter.sh/capacity-type": capacity_type, "karpenter.sh/nodepool": pool},
        {"nodeHours": share * over_the_day("nodes"), "vcpuHours": share * over_the_day("vcpu"), "usd": share * over_the_day("usdPerHour")},
    ]));
    let namespaces = Value::from_iter(
        NAMESPACES.map(|(name, share)| (name, share * over_the_day("usdPerHour"))),
    );
    json!({"labels": labels, "seconds": seconds, "nodes": nodes, "namespaces": namespaces})
}

/// Each with its time, cluster, kind, summary and details.
fn entries(now: Timestamp) -> Vec<(Timestamp, Option<&'static str>, &'static str, String, Value)> {
    let mut entries = Vec::new();
    for (hours, subject, object) in COMMITS {
        let (time, id) = (
            now - SignedDuration::from_hours(hours),
            String::from_iter((0..40).map(|_| fastrand::digit(16))),
        );
        entries.push((
            time,
            None,
            "commit",
            format!("{id:.7} {subject}"),
            json!({"revision": id, "subject": subject, "author": "Fleetwright demo"}),
        ));
        for (at, (cluster, _)) in (1..).zip(crate::story::CAST) {
            let later = time + SignedDuration::from_mins(at * 12);
            entries.push((
                later,
                Some(cluster),
                "write",
                format!("updated {object} at {id:.7}"),
                json!({"revision": id, "object": object}),
            ));
        }
    }
    entries
}
