//! Brings one revision from a server into our clone, within a deadline.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use git2::cert::Cert;
use git2::{
    AutotagOption, ErrorCode, FetchOptions, Oid, RemoteCallbacks, RemoteRedirect, Repository,
};
use secrecy::ExposeSecret;

use super::cache;
use super::credentials::{Credentials, GitOptions};
use super::error::GitError;
use super::origin::Remote;
use super::rev::{Refs, RevError, Wanted, is_full_id};
use super::settings;

const EVERYTHING: [&str; 3] = [
    "HEAD",
    "refs/heads/*:refs/heads/*",
    "refs/tags/*:refs/tags/*",
];

/// A download of this only connects and lists the refs. git2's `connect` cannot send a header.
const NOTHING: [&str; 1] = ["refs/fleetwright/nothing"];

/// How much history a download brings, in libgit2's numbers.
#[derive(Clone, Copy)]
enum Depth {
    Full = 0,
    Tip = 1,
    /// Also what an earlier download of a tip left behind.
    Unshallow = 0x7fff_ffff,
}

/// What to fetch.
#[derive(Clone)]
pub(super) struct Request {
    pub remote: Remote,
    pub options: GitOptions,
    pub rev: Option<String>,
    /// Whether the commit's ancestors can be left behind.
    pub shallow: bool,
    pub deadline: Duration,
}

/// Runs each fetch on a thread of its own, since libgit2 cannot be interrupted while it looks up a
/// name or reads a reply that trickles in.
pub(super) struct Fetcher {
    pub request: Request,
    /// A fetch that passed its deadline. No other starts until it ends, so they cannot pile up.
    overdue: Option<JoinHandle<()>>,
}

impl Fetcher {
    pub fn new(request: Request) -> Self {
        Self {
            request,
            overdue: None,
        }
    }

    /// The commit that the revision means now, which `clone` then has.
    pub fn fetch(&mut self, clone: &Path) -> Result<Oid, GitError> {
        self.within_deadline(clone, fetch)
    }

    /// The same, for another revision of the repository.
    pub fn fetch_other(&mut self, clone: &Path, rev: &str) -> Result<Oid, GitError> {
        let own = self.request.rev.replace(rev.into());
        let fetched = self.fetch(clone);
        self.request.rev = own;
        fetched
    }

    /// Brings `clone` the history that shallow fetches left behind. Later fetches leave none.
    pub fn deepen(&mut self, clone: Option<&Path>) -> Result<(), GitError> {
        if let Some(clone) = clone.filter(|_| self.request.shallow) {
            self.within_deadline(clone, deepen)?;
        }
        self.request.shallow = false;
        Ok(())
    }

    fn within_deadline<T: Send + 'static>(
        &mut self,
        clone: &Path,
        run: fn(&Request, &Path) -> Result<T, GitError>,
    ) -> Result<T, GitError> {
        self.overdue.take_if(|thread| thread.is_finished());
        if self.overdue.is_some() {
            return Err(GitError::Busy);
        }
        let (request, clone) = (self.request.clone(), PathBuf::from(clone));
        let (reply, result) = mpsc::sync_channel(1);
        let thread = thread::Builder::new()
            .name("git-fetch".into())
            .spawn(move || drop(reply.send(run(&request, &clone))))
            .map_err(|error| GitError::Thread(error.to_string()))?;
        match result.recv_timeout(self.request.deadline) {
            Ok(result) => result,
            Err(RecvTimeoutError::Disconnected) => Err(GitError::Thread("it crashed".into())),
            Err(RecvTimeoutError::Timeout) => {
                self.overdue = Some(thread);
                Err(GitError::Deadline(self.request.deadline))
            }
        }
    }
}

fn fetch(request: &Request, clone: &Path) -> Result<Oid, GitError> {
    let repo = cache::open_clone(clone)?;
    // A full id means the same commit for ever, so the server has nothing to add.
    let id = request.rev.as_deref().filter(|rev| is_full_id(rev));
    if let Some(Ok(commit)) = id.map(|id| Wanted::Id(id).commit(&repo)) {
        return Ok(commit);
    }
    in_session(request, |session| session.fetch(&repo))
}

fn deepen(request: &Request, clone: &Path) -> Result<(), GitError> {
    let repo = cache::open_clone(clone)?;
    if !repo.is_shallow() {
        return Ok(());
    }
    in_session(request, |session| {
        let mut remote = repo.remote_anonymous(request.remote.url())?;
        Ok(session.download(&mut remote, &EVERYTHING, Depth::Unshallow)?)
    })
}

fn in_session<T>(
    request: &Request,
    talk: impl FnOnce(&Session<'_>) -> Result<T, GitError>,
) -> Result<T, GitError> {
    super::https::check_behind_proxy(&request.remote, &request.options)?;
    let session = Session {
        request,
        credentials: Credentials::load(&request.remote, &request.options)?,
        started: Instant::now(),
        last_heard: Cell::new(Instant::now()),
        stopped: Cell::new(None),
    };
    talk(&session).map_err(|error| match error {
        GitError::Libgit2(error) => session.explain(error),
        other => other,
    })
}

/// One connection to the server.
struct Session<'a> {
    request: &'a Request,
    credentials: Credentials<'a>,
    started: Instant,
    last_heard: Cell<Instant>,
    /// Why a callback stopped the fetch: libgit2 would put its own words in place of ours.
    stopped: Cell<Option<GitError>>,
}

impl Session<'_> {
    fn fetch(&self, repo: &Repository) -> Result<Oid, GitError> {
        let mut remote = repo.remote_anonymous(self.request.remote.url())?;
        self.download(&mut remote, &NOTHING, Depth::Full)?;
        self.heard();
        // What the server lists is the truth. A fetch of a deleted branch would succeed in silence.
        let refs = advertised(remote.list()?);
        let wanted = refs.select(self.request.rev.as_deref())?;
        match wanted {
            Wanted::Ref { object, .. } if repo.odb()?.exists(object) => {}
            Wanted::Ref { object, .. } => {
                let places = places_to_look(&refs, &object.to_string());
                let depth = if self.request.shallow {
                    Depth::Tip
                } else {
                    Depth::Full
                };
                self.download(&mut remote, &places, depth)?;
            }
            Wanted::Id(_) => match wanted.commit(repo) {
                Err(GitError::Rev(RevError::NoCommit(id))) => {
                    self.download(&mut remote, &places_to_look(&refs, &id), Depth::Full)?;
                    // If it is still not found, the next search need not start from nothing.
                    if let Ok(Ok(head)) = refs.select(None).map(|head| head.commit(repo)) {
                        cache::set_tip(repo, head)?;
                    }
                }
                found => return found,
            },
        }
        wanted.commit(repo)
    }

    /// Gets the objects of `refs`, and writes no ref.
    fn download(
        &self,
        remote: &mut git2::Remote<'_>,
        refs: &[&str],
        depth: Depth,
    ) -> Result<(), git2::Error> {
        let header = self.credentials.header();
        let headers = Vec::from_iter(header.iter().map(ExposeSecret::expose_secret));
        let mut options = FetchOptions::new();
        options
            .remote_callbacks(self.callbacks())
            .proxy_options(self.request.options.proxy_for(&self.request.remote))
            .custom_headers(&headers)
            // libgit2 still follows those within the host, and never from https to http.
            .follow_redirects(RemoteRedirect::None)
            .download_tags(AutotagOption::None)
            .depth(depth as i32);
        remote.download(refs, Some(&mut options))
    }

    fn callbacks(&self) -> RemoteCallbacks<'_> {
        let mut callbacks = RemoteCallbacks::new();
        callbacks
            .credentials(|url, user, allowed| {
                self.answer(self.credentials.offer(url, user, allowed))
            })
            .transfer_progress(|_| self.heard())
            .sideband_progress(|_| self.heard());
        // For HTTPS, any callback would cost a bad certificate its error code.
        if let Remote::Ssh { port, .. } = self.request.remote {
            let check = move |cert: &Cert<'_>, host: &str| {
                self.answer(self.credentials.check_host(cert, host, port))
            };
            callbacks.certificate_check(check);
        }
        callbacks
    }

    fn answer<T>(&self, answer: Result<T, GitError>) -> Result<T, git2::Error> {
        self.heard();
        answer.map_err(|error| {
            self.stopped.set(Some(error));
            git2::Error::from_str("stopped")
        })
    }

    /// Notes a sign of life, and says whether there is time to go on.
    fn heard(&self) -> bool {
        self.last_heard.set(Instant::now());
        self.started.elapsed() < self.request.deadline
    }

    /// Puts libgit2's error in words that name the cause.
    fn explain(&self, error: git2::Error) -> GitError {
        if let Some(ours) = self.stopped.take() {
            return ours;
        }
        if self.started.elapsed() >= self.request.deadline {
            return GitError::Deadline(self.request.deadline);
        }
        // Before the silence: behind a proxy, libgit2 hangs up so badly that it times out.
        if error.code() == ErrorCode::Certificate {
            let text = Some(error.message()).filter(|text| text.contains("certificate"));
            return GitError::Certificate(text.unwrap_or("it could not be verified").into());
        }
        // Each transport words a timeout differently, and TLS calls it a "syscall failure".
        let silence = settings::silence();
        if error.code() == ErrorCode::Timeout
            || has_run_out(silence, self.last_heard.get().elapsed())
        {
            return GitError::Silent(silence);
        }
        // libgit2 has no codes for these.
        match error.message() {
            text if text.starts_with("cannot redirect") => GitError::Redirected,
            text if text.ends_with("status code: 404") => GitError::NoRepository,
            text if text.ends_with("status code: 403") => {
                GitError::Refused("access to the repository (HTTP 403)".into())
            }
            text if text.starts_with("server requires authentication")
                && self.request.options.bearer =>
            {
                GitError::Refused("the token".into())
            }
            text if text.contains("private key") => self.credentials.unusable_key(error),
            _ => GitError::Libgit2(error),
        }
    }
}

/// libssh2 rounds its waits down to milliseconds, so it can give up just short of the limit.
fn has_run_out(limit: Duration, waited: Duration) -> bool {
    waited >= limit - limit / 100
}

fn advertised(heads: &[git2::RemoteHead<'_>]) -> Refs {
    let named = heads.iter().filter_map(|head| {
        // git2 panics on a name that is not UTF-8, and has no other way to read one. Someone
        // else's branch must not stop the fleet's.
        let name = catch_unwind(AssertUnwindSafe(|| head.name())).ok()?;
        (!name.ends_with("^{}")).then(|| (name.into(), head.oid()))
    });
    Refs(named.collect())
}

/// The refs to fetch for an object: one that points right at it, else every branch and tag.
fn places_to_look<'a>(refs: &'a Refs, id: &str) -> Vec<&'a str> {
    let id = id.to_lowercase();
    // Backwards, to come to `HEAD` last: libgit2 would mistake a tag of that name for it.
    match refs.0.iter().rfind(|(_, tip)| tip.to_string() == id) {
        Some((name, _)) => vec![name],
        None => EVERYTHING.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_that_was_rounded_down_is_still_a_timeout() {
        let limit = Duration::from_secs(1);
        assert!(has_run_out(limit, Duration::from_millis(999)));
        assert!(!has_run_out(limit, Duration::from_millis(900)));
    }
}
