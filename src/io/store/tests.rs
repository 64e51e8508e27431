//! Each test drives the writer step by step, on a real file and, unless it is about that file,
//! on a real PostgreSQL server: directly, and through a real PgBouncer.

use std::fs;

use fleetwright_lab::PgBouncer;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::decide::timeline::Event;

struct Rig {
    store: Store,
    writer: Writer,
    home: Home,
}

struct Home {
    location: Location,
    dir: TempDir,
    _pooler: Option<PgBouncer>,
}

impl Home {
    fn file() -> Self {
        // A URL would read these characters as its own.
        let dir = TempDir::with_prefix("a b?c#%41").unwrap();
        Self {
            location: Location::under(dir.path()),
            dir,
            _pooler: None,
        }
    }

    /// Directly, and with each kind of pooling.
    fn postgres() -> [Self; 3] {
        [None, Some("session"), Some("transaction")].map(|pool_mode| {
            let pooler = pool_mode.map(|mode| PgBouncer::start(mode).unwrap());
            let url = match &pooler {
                Some(pooler) => pooler.url().to_owned(),
                None => fleetwright_lab::database().unwrap(),
            };
            Self {
                location: Location::postgres(&url, None).unwrap(),
                _pooler: pooler,
                ..Self::file()
            }
        })
    }

    async fn store(
        &self,
        retention: Retention,
        fence: Fence,
    ) -> Result<(Store, Writer), StoreError> {
        Store::open(self.location.clone(), retention, fence).await
    }
}

impl Rig {
    async fn new() -> Self {
        Self::open(Home::file(), Retention::default()).await
    }

    async fn all() -> Vec<Self> {
        let mut rigs = vec![Self::new().await];
        for home in Home::postgres() {
            rigs.push(Self::open(home, Retention::default()).await);
        }
        rigs
    }

    async fn open(home: Home, retention: Retention) -> Self {
        let (store, writer) = home.store(retention, Fence::default()).await.unwrap();
        Self {
            store,
            writer,
            home,
        }
    }

    async fn close(self) -> Home {
        let stop = tokio_util::sync::CancellationToken::new();
        stop.cancel();
        self.writer.run(stop).await;
        self.home
    }

    async fn write(&mut self, entries: impl IntoIterator<Item = Entry>) -> bool {
        self.store.record(entries.into_iter().collect());
        self.writer.step().await
    }

    async fn revisions(&self, query: Query) -> Vec<String> {
        let (records, _) = self.store.history(&query).await.unwrap();
        records.iter().map(revision).collect()
    }

    async fn sql(&self, statement: &'static str) {
        let database = self.store.database().unwrap();
        database.pool.run_script(statement).await.unwrap();
    }

    /// For a setting that each connection has for itself.
    async fn pragma(&self, statement: &'static str) {
        let sql::Pool::Sqlite(pool) = self.store.database().unwrap().pool else {
            panic!("only SQLite has pragmas")
        };
        let mut held = Vec::new();
        for _ in 0..pool.options().get_max_connections() {
            let mut connection = pool.acquire().await.unwrap();
            sqlx::raw_sql(statement)
                .execute(&mut *connection)
                .await
                .unwrap();
            held.push(connection);
        }
    }

    fn error(&self) -> String {
        self.store.status().error.unwrap_or_default()
    }
}

fn revision(record: &Record) -> String {
    record.details["revision"].as_str().unwrap_or("").into()
}

fn commit(revision: impl ToString, time: Timestamp) -> Entry {
    let (revision, subject) = (revision.to_string(), Some("a\0subject".into()));
    Event::Commit {
        revision,
        subject,
        author: None,
        email: None,
    }
    .at(time)
}

fn commits(count: usize) -> impl Iterator<Item = Entry> {
    let now = Timestamp::now();
    (0..count).map(move |number| commit(number, now))
}

fn days_ago(days: i64) -> Timestamp {
    let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
    now - SignedDuration::from_hours(24 * days)
}

#[tokio::test]
async fn pages_neither_repeat_nor_skip_while_entries_arrive() {
    for mut rig in Rig::all().await {
        rig.write(commits(250)).await;
        let (mut query, mut seen) = (Query::default(), Vec::new());
        loop {
            let (records, next) = rig.store.history(&query).await.unwrap();
            seen.extend(records.iter().map(revision));
            rig.write([commit("newer", Timestamp::now())]).await;
            let Some(next) = next else { break };
            query.after = Some(next.to_string().parse().unwrap());
        }
        let expected: Vec<_> = (0..250).rev().map(|number| number.to_string()).collect();
        assert_eq!(seen, expected);
    }
}

#[tokio::test]
async fn filters_combine_and_a_period_includes_only_its_start() {
    for mut rig in Rig::all().await {
        let times = [3, 2, 1].map(days_ago);
        let entry = |name, time, cluster: &str, pool: &str| Entry {
            cluster: Some(cluster.into()),
            ..commit(name, time).in_pool(Some(pool))
        };
        rig.write([
            entry("a", times[0], "dev", "web"),
            entry("b", times[1], "prod", "web"),
            entry("c", times[2], "prod", "gpu"),
        ])
        .await;
        let query = |clusters: &[&str], pools: &[&str]| Query {
            clusters: clusters.iter().map(ToString::to_string).collect(),
            pools: pools.iter().map(ToString::to_string).collect(),
            kinds: vec!["commit".into()],
            ..Query::default()
        };
        assert_eq!(rig.revisions(query(&["prod"], &[])).await, ["c", "b"]);
        assert_eq!(
            rig.revisions(query(&["dev", "prod"], &["web"])).await,
            ["b", "a"]
        );
        assert!(rig.revisions(query(&["' OR 1=1 --"], &[])).await.is_empty());
        let period = Query {
            since: Some(times[1]),
            until: Some(times[2]),
            ..Query::default()
        };
        assert_eq!(rig.revisions(period).await, ["b"]);
    }
}

#[tokio::test]
async fn the_oldest_entries_go_by_age_and_by_count_and_those_for_audits_last() {
    for mut rig in Rig::all().await {
        assert_eq!(rig.store.oldest(Kinds::All).await, Ok(None));
        let commits = [401, 399, 2].map(|days| commit(days, days_ago(days)));
        let upgrade = |days| {
            Event::ControllerChanged {
                from: None,
                to: "1".into(),
            }
            .at(days_ago(days))
        };
        let others = [91, 89, 1].map(upgrade);
        let oldest = [
            (Kinds::All, commits[1].time),
            (Kinds::NotAudit, others[1].time),
        ];
        rig.write(commits.into_iter().chain(others)).await;
        for (kinds, time) in oldest {
            assert_eq!(rig.store.oldest(kinds).await, Ok(Some(time)));
        }
        assert_eq!(rig.revisions(Query::default()).await, ["", "2", "", "399"]);
        for (entries, kept) in [(3, &["", "2", "399"][..]), (1, &["2"])] {
            rig = Rig::open(
                rig.close().await,
                Retention {
                    entries,
                    ..Retention::default()
                },
            )
            .await;
            rig.writer.step().await;
            assert_eq!(rig.revisions(Query::default()).await, kept);
        }
    }
}

#[tokio::test]
async fn documents_checkpoints_and_queued_entries_outlive_a_restart() {
    for rig in Rig::all().await {
        rig.store.save("a", &json!({"n": 1})).await.unwrap();
        rig.store.save("a", &json!({"n": 2})).await.unwrap();
        rig.store.record_up_to(commits(1).collect(), "git", &7);
        for number in 0..150 {
            rig.store
                .record_up_to(Vec::new(), &format!("cluster/{number}"), &number);
        }
        let rig = Rig::open(rig.close().await, Retention::default()).await;
        assert_eq!(rig.store.load("a").await, Ok(Some(json!({"n": 2}))));
        assert_eq!(rig.store.load::<Value>("b").await, Ok(None));
        assert!(rig.store.load::<u8>("a").await.is_err());
        assert_eq!(rig.store.checkpoint("git"), Some(7));
        for number in 0..150 {
            assert_eq!(
                rig.store.checkpoint(&format!("cluster/{number}")),
                Some(number)
            );
        }
        assert_eq!(rig.store.checkpoint("other"), Some(0));
        assert_eq!(rig.revisions(Query::default()).await, ["0"]);
    }
}

#[tokio::test]
async fn a_batch_that_is_written_twice_is_stored_once() {
    for mut rig in Rig::all().await {
        rig.store.record(commits(2).collect());
        let batch = rig.store.state().queue.batch();
        rig.store.database().unwrap().write(&batch).await.unwrap();
        assert!(rig.writer.step().await);
        assert_eq!(rig.revisions(Query::default()).await, ["1", "0"]);
    }
}

#[tokio::test]
async fn a_kind_from_a_later_release_is_still_read() {
    for rig in Rig::all().await {
        rig.sql(
            "INSERT INTO timeline VALUES (1, 1, NULL, NULL, 'novel', 'me', 'it happened', '{}')",
        )
        .await;
        let (records, _) = rig.store.history(&Query::default()).await.unwrap();
        assert_eq!(
            [&records[0].kind, &records[0].summary],
            ["novel", "it happened"]
        );
    }
}

#[tokio::test]
async fn a_store_of_a_newer_release_is_refused_by_name_and_left_as_it_was() {
    for rig in Rig::all().await {
        rig.sql("INSERT INTO migrations VALUES (999, '9.1.0')")
            .await;
        let home = rig.close().await;
        let bytes = || fs::read(home.dir.path().join("store.sqlite")).ok();
        let before = bytes();
        let refusal = home
            .store(Retention::default(), Fence::default())
            .await
            .unwrap_err();
        assert!(refusal.to_string().contains("Fleetwright 9.1.0"));
        assert!(before == bytes());
    }
}

#[tokio::test]
async fn a_hub_that_has_been_succeeded_writes_nothing_though_it_believes_it_leads() {
    for home in Home::postgres() {
        let fence = Fence::default();
        let (old, mut writer) = home
            .store(Retention::default(), fence.clone())
            .await
            .unwrap();
        old.save("rollout", &1).await.unwrap();
        let new = Rig::open(home, Retention::default()).await;
        new.store.save("rollout", &2).await.unwrap();

        assert!(fence.is_open());
        assert_eq!(old.save("rollout", &3).await, Err(StoreError::Superseded));
        assert!(!fence.is_open());
        old.record(commits(1).collect());
        // The second step connects anew, which must not take the database back.
        assert!(!writer.step().await && !writer.step().await);
        new.home.store(Retention::default(), fence).await.ok();

        assert_eq!(new.store.load("rollout").await, Ok(Some(2)));
        assert_eq!(new.revisions(Query::default()).await, [""; 0]);
        new.store.save("rollout", &4).await.unwrap();
    }
}

#[tokio::test]
async fn a_database_that_replicas_have_used_is_refused_to_a_hub_without_their_lease() {
    for mut home in Home::postgres() {
        home.location.lease = "default/hub".into();
        let mut home = Rig::open(home, Retention::default()).await.close().await;
        home.location.lease.clear();
        let refusal = home.store(Retention::default(), Fence::default()).await;
        assert_eq!(
            refusal.err(),
            Some(StoreError::Foreign("default/hub".into()))
        );
    }
}

#[tokio::test]
async fn on_a_full_disk_entries_wait_then_overflow_and_the_gap_is_recorded() {
    let mut rig = Rig::new().await;
    rig.write([commit("before", days_ago(1))]).await;
    rig.pragma("PRAGMA max_page_count = 1").await;
    assert!(!rig.write(commits(queue::CAPACITY + 3)).await);
    assert!(!rig.writer.step().await);
    assert!(rig.error().contains("disk is full"), "{}", rig.error());
    assert_eq!(rig.store.save("a", &1).await, Err(StoreError::Full));
    assert_eq!(rig.revisions(Query::default()).await, ["before"]);

    rig.pragma("PRAGMA max_page_count = 1000000").await;
    assert!(rig.writer.step().await && rig.writer.step().await);
    let recovered = StoreStatus {
        faults: 1,
        dropped: 3,
        ..StoreStatus::default()
    };
    assert_eq!(rig.store.status(), recovered);
    let (records, _) = rig.store.history(&Query::default()).await.unwrap();
    assert_eq!(records[0].kind, "entries-lost");
    assert_eq!(records[0].details["entries"], 3);
    assert_eq!(revision(&records[1]), (queue::CAPACITY - 1).to_string());
}

#[tokio::test]
async fn a_damaged_store_is_left_alone_until_it_is_moved_away() {
    for damaged in [0..100, 40_000..60_000] {
        let mut rig = Rig::new().await;
        rig.write(commits(1_000)).await;
        let home = rig.close().await;
        let file = home.dir.path().join("store.sqlite");
        let mut bytes = fs::read(&file).unwrap();
        bytes[damaged].fill(0xAB);
        fs::write(&file, &bytes).unwrap();

        let one = Retention {
            entries: 1,
            ..Retention::default()
        };
        let mut rig = Rig::open(home, one).await;
        assert!(!rig.write([commit("waiting", Timestamp::now())]).await);
        assert!(!rig.writer.step().await);
        assert!(rig.error().contains("damaged"), "{}", rig.error());
        assert!(bytes == fs::read(&file).unwrap());

        fs::rename(&file, rig.home.dir.path().join("aside")).unwrap();
        assert!(rig.writer.step().await, "{}", rig.error());
        assert_eq!(rig.revisions(Query::default()).await, ["waiting"]);
    }
}

#[tokio::test]
async fn a_deleted_store_is_started_again_with_the_checkpoints() {
    let mut rig = Rig::new().await;
    rig.store.record_up_to(Vec::new(), "git", &7);
    rig.writer.step().await;
    fs::remove_file(rig.home.dir.path().join("store.sqlite")).unwrap();
    assert!(!rig.write(commits(1)).await);
    assert!(rig.writer.step().await, "{}", rig.error());
    let rig = Rig::open(rig.close().await, Retention::default()).await;
    assert_eq!(rig.store.checkpoint("git"), Some(7));
    assert_eq!(rig.revisions(Query::default()).await, ["0"]);
}
