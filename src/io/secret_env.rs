//! The environment variables that hold our secrets, which no program that we start may inherit.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::sync::{Mutex, PoisonError};

/// The PostgreSQL driver reads these where the URL gives none.
const DATABASE: [&str; 2] = ["PGPASSWORD", "PGSSLKEY"];

static READ: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Reads a secret from a variable of any name, and from then on counts it among [`names`].
pub fn read(name: &str) -> Option<String> {
    let mut read = READ.lock().unwrap_or_else(PoisonError::into_inner);
    read.insert(name.into());
    env::var(name).ok()
}

/// Those that are set. All of our own variables count, since any URL can hold a password.
pub fn names() -> Vec<OsString> {
    let read = READ.lock().unwrap_or_else(PoisonError::into_inner);
    let is_secret = |name: &str| {
        name.starts_with("FLEETWRIGHT_") || DATABASE.contains(&name) || read.contains(name)
    };
    let names = env::vars_os().map(|(name, _)| name);
    names
        .filter(|name| name.to_str().is_some_and(is_secret))
        .collect()
}
