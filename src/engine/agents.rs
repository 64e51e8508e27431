//! Issues and revokes the agents' tokens, and lets agents join.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use hyper::upgrade::OnUpgrade;
use jiff::Timestamp;
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard, watch};

use crate::decide::agent::{Hello, JoinError, TokenHash, Tokens};
use crate::decide::timeline::{Entry, Event};
use crate::io::kube::AgentLinks;
use crate::io::store::{Store, StoreError};
use crate::report::{AgentStatus, ListedAgent};

const DOCUMENT: &str = "agents";
/// Each costs the hub a full read of the cluster, and two entries of history.
const MAX_JOINS: usize = 20;
const JOIN_WINDOW: Duration = Duration::from_mins(1);

#[derive(Debug)]
pub struct Agents {
    pub(super) links: Arc<AgentLinks>,
    store: Store,
    /// `None` until the store has answered.
    tokens: Mutex<Option<Tokens>>,
    /// Only of callers who had a valid token, so that a stranger can make the hub keep nothing.
    attempts: std::sync::Mutex<BTreeMap<String, Attempts>>,
    /// Tells the open pages.
    changes: watch::Sender<()>,
}

#[derive(Debug, Default)]
struct Attempts {
    joins: Vec<Instant>,
    /// Why the last one was refused, and when.
    refusal: Option<(JoinError, Instant)>,
}

impl Attempts {
    /// An agent that is refused goes on trying, so an older refusal is over.
    fn refusal(&self) -> Option<&JoinError> {
        let recent = self
            .refusal
            .as_ref()
            .filter(|(_, at)| at.elapsed() < JOIN_WINDOW);
        recent.map(|(error, _)| error)
    }
}

impl Agents {
    pub(super) fn new(store: Store, changes: watch::Sender<()>) -> Self {
        Self {
            links: Arc::default(),
            store,
            tokens: Mutex::default(),
            attempts: std::sync::Mutex::default(),
            changes,
        }
    }

    pub async fn add(&self, cluster: &str, token: &str, by: String) -> Result<(), StoreError> {
        let mut tokens = self.tokens().await?;
        let mut next = tokens.clone();
        next.add(cluster, TokenHash::of(token));
        self.store.save(DOCUMENT, &next).await?;
        *tokens = next;
        self.record(cluster, Event::AgentAdded {}, Some(by));
        Ok(())
    }

    /// Says whether it had a token. The agent is cut off even if the store then fails.
    pub async fn revoke(&self, cluster: &str, by: String) -> Result<bool, StoreError> {
        let mut tokens = self.tokens().await?;
        if tokens.revoke(cluster) {
            self.links.of(cluster).close_unless(|_| false);
            self.attempts(cluster, |it| it.refusal = None);
            self.record(cluster, Event::AgentRevoked {}, Some(by));
        } else {
            // The store may have missed an earlier revocation.
            let stored = self.store.load::<Tokens>(DOCUMENT).await?;
            if !stored.unwrap_or_default().revoke(cluster) {
                return Ok(false);
            }
        }
        self.store.save(DOCUMENT, &*tokens).await.map(|()| true)
    }

    /// If this succeeds, the link starts once the caller has answered with an upgrade.
    pub async fn join(
        self: &Arc<Self>,
        hello: Hello,
        token: &str,
        upgrade: OnUpgrade,
    ) -> Result<(), JoinError> {
        let (hash, name) = (TokenHash::of(token), &hello.cluster);
        let admitted = self.admit(&hello, &hash).await;
        if let Err(error) = &admitted
            && !matches!(error, JoinError::UnknownToken | JoinError::Store)
        {
            let is_news = self.attempts(name, |it| {
                let is_news = it.refusal().is_none();
                it.refusal = Some((error.clone(), Instant::now()));
                is_news
            });
            if is_news {
                self.record(
                    name,
                    Event::AgentRefused {
                        reason: error.to_string(),
                    },
                    None,
                );
            }
        }
        admitted?;
        tokio::spawn(Arc::clone(self).serve(hello, hash, upgrade));
        Ok(())
    }

    async fn admit(&self, hello: &Hello, hash: &TokenHash) -> Result<(), JoinError> {
        // A stranger may read this, so it does not say where the store is.
        let unavailable = |_| JoinError::Store;
        let mut tokens = self.tokens().await.map_err(unavailable)?;
        let next = tokens.used(hello, hash)?;
        self.attempts(&hello.cluster, |Attempts { joins, .. }| {
            joins.retain(|at| at.elapsed() < JOIN_WINDOW);
            (joins.len() < MAX_JOINS).then(|| joins.push(Instant::now()))
        })
        .ok_or(JoinError::TooOften)?;
        if let Some(next) = next {
            self.store
                .save(DOCUMENT, &next)
                .await
                .map_err(unavailable)?;
            *tokens = next;
        }
        Ok(())
    }

    async fn serve(
        self: Arc<Self>,
        hello: Hello,
        hash: TokenHash,
        upgrade: OnUpgrade,
    ) -> Option<()> {
        let (upgraded, name) = (upgrade.await.ok()?, hello.cluster.clone());
        let (version, read_only) = (hello.version.clone(), hello.read_only);
        let link = self.links.of(&name);
        // Held while the link opens, so that no revocation comes between.
        let tokens = self.tokens().await.ok().filter(|it| it.has(&name, &hash))?;
        let ended = Arc::clone(&link).open(upgraded, hello, hash).await.ok()?;
        // Only now, so that a rotation has no gap.
        link.close_unless(|hash| tokens.has(&name, hash));
        drop(tokens);
        self.record(&name, Event::AgentJoined { version, read_only }, None);
        ended.await;
        if link.state()?.connected_since.is_none() {
            self.record(&name, Event::AgentLeft {}, None);
        }
        Some(())
    }

    /// Of the clusters that have a token, and those in the fleet that need one.
    pub async fn list(&self, in_fleet: &BTreeSet<&str>) -> Result<Vec<ListedAgent>, StoreError> {
        let tokens = self.tokens().await?;
        let mut counts = BTreeMap::from_iter(in_fleet.iter().map(|name| (*name, 0)));
        counts.extend(tokens.counts());
        let listed = |(name, tokens): (&str, usize)| ListedAgent {
            name: name.into(),
            in_fleet: in_fleet.contains(name),
            tokens,
            status: self.status(name),
        };
        Ok(counts.into_iter().map(listed).collect())
    }

    pub fn status(&self, cluster: &str) -> AgentStatus {
        let state = self.links.of(cluster).state();
        let state = state.as_ref();
        AgentStatus {
            connected: state.is_some_and(|it| it.connected_since.is_some()),
            connected_since: state.and_then(|it| it.connected_since),
            last_seen: state.map(|it| it.last_seen),
            version: state.map(|it| it.hello.version.clone()),
            read_only: state.is_some_and(|it| it.hello.read_only),
            refused: self.attempts(cluster, |it| it.refusal().map(ToString::to_string)),
        }
    }

    async fn tokens(&self) -> Result<MappedMutexGuard<'_, Tokens>, StoreError> {
        let mut tokens = self.tokens.lock().await;
        if tokens.is_none() {
            *tokens = self.store.load(DOCUMENT).await?;
        }
        Ok(MutexGuard::map(tokens, Option::get_or_insert_default))
    }

    fn attempts<T>(&self, cluster: &str, with: impl FnOnce(&mut Attempts) -> T) -> T {
        let mut all = self.attempts.lock().unwrap_or_else(PoisonError::into_inner);
        with(all.entry(cluster.into()).or_default())
    }

    fn record(&self, cluster: &str, event: Event, actor: Option<String>) {
        tracing::info!(cluster, "{event}");
        let entry = event.at(Timestamp::now());
        self.store.record(vec![Entry {
            cluster: Some(cluster.into()),
            actor,
            ..entry
        }]);
        self.changes.send_replace(());
    }
}
