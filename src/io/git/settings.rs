//! libgit2's settings for the whole process: how long Git may take, what it keeps open, and whom
//! else it trusts.

use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

/// A whole fetch may take this many times the silence allowed, as a first one can be large.
const DEADLINE_FACTOR: u32 = 10;
const DEFAULT: Duration = Duration::from_secs(30);
/// Each fetch adds a pack, and libgit2 would keep every one open.
const MAX_OPEN_PACKS: usize = 16;

static TIMEOUT: OnceLock<Duration> = OnceLock::new();

/// Sets how long a Git server may stay silent, which libgit2 does not limit by itself, and adds
/// a private authority. `Source::open` reports a file that holds none.
///
/// `main` must call this before it starts any thread. Only the first call counts.
#[expect(unsafe_code, reason = "libgit2 has no other way to set these")]
pub fn prepare_git(timeout: Duration, ca_file: Option<&Path>) {
    TIMEOUT.get_or_init(|| {
        // To libgit2, zero means for ever.
        let millis = i32::try_from(timeout.as_millis()).map_or(i32::MAX, |millis| millis.max(1));
        // SAFETY: each call writes one C global that is otherwise only read, and
        // no other thread exists yet.
        unsafe {
            git2::opts::set_server_connect_timeout_in_milliseconds(millis).ok();
            git2::opts::set_server_timeout_in_milliseconds(millis).ok();
            git2::opts::set_mwindow_file_limit(MAX_OPEN_PACKS).ok();
            ca_file.map(|file| git2::opts::set_ssl_cert_file(file));
        }
        Duration::from_millis(millis.unsigned_abs().into())
    });
}

/// How long a server may stay silent.
pub(super) fn silence() -> Duration {
    TIMEOUT.get().copied().unwrap_or(DEFAULT)
}

/// How long a whole fetch may take.
pub(super) fn deadline() -> Duration {
    silence() * DEADLINE_FACTOR
}
