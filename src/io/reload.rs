//! A value read from files that their owner may replace while we run.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// How old a look at the files may be.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// From each file's contents, in order. Its error must quote no secret.
type Parse<T> = fn(&[Vec<u8>]) -> Result<T, String>;

pub struct Reloading<T> {
    paths: Vec<PathBuf>,
    parse: Parse<T>,
    last: Mutex<Reading<T>>,
}

pub struct Reading<T> {
    at: Instant,
    /// The newest value that could be read.
    pub value: Arc<T>,
    /// Why the files do not give that now.
    pub fault: Option<String>,
}

impl<T> Reloading<T> {
    pub fn open(paths: Vec<PathBuf>, parse: Parse<T>) -> Result<Self, String> {
        let last = Mutex::new(Reading {
            at: Instant::now(),
            value: read(&paths, parse)?,
            fault: None,
        });
        Ok(Self { paths, parse, last })
    }

    /// Logs a fault once, when it appears.
    pub fn get(&self) -> Reading<T> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if last.at.elapsed() >= FRESH_FOR {
            last.at = Instant::now();
            match read(&self.paths, self.parse) {
                Ok(value) => (last.value, last.fault) = (value, None),
                Err(fault) if last.fault.as_ref() == Some(&fault) => {}
                Err(fault) => {
                    tracing::error!("{fault}");
                    last.fault = Some(fault);
                }
            }
        }
        Reading {
            at: last.at,
            value: Arc::clone(&last.value),
            fault: last.fault.clone(),
        }
    }
}

fn read<T>(paths: &[PathBuf], parse: Parse<T>) -> Result<Arc<T>, String> {
    let named = |path: &PathBuf| format!("`{}`", path.display());
    let read =
        |path| std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", named(path)));
    let contents = paths.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    parse(&contents).map(Arc::new).map_err(|why| {
        let names = crate::model::humanize::list(paths.iter().map(named), paths.len());
        format!("cannot use {names}: {why}")
    })
}
