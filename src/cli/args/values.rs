//! The kinds of value that several flags take.

use std::path::Path;
use std::time::Duration;

use secrecy::SecretString;

use crate::cli::Error;
use crate::io::text_file;
use crate::model::karpenter::parse_duration;
use crate::repo::fleet::Selector;

const MAX_WAIT: Duration = Duration::from_hours(7 * 24);

/// A secret comes from a variable or a file, never from an argument, which any user can list.
pub fn secret_variable(name: &str) -> Option<SecretString> {
    let value = crate::io::secret_env::read(name);
    value.filter(|value| !value.is_empty()).map(Into::into)
}

/// The secret in a file, if one is named, or else in a variable.
pub fn secret(file: Option<&Path>, variable: &str) -> Result<Option<SecretString>, Error> {
    let Some(path) = file else {
        return Ok(secret_variable(variable));
    };
    let file = path.display();
    let text = text_file::read(path).map_err(Error::io(format!("read `{file}`")))?;
    match text.trim() {
        "" => Err(Error::Usage(format!("the secret in `{file}` is empty"))),
        secret => Ok(Some(secret.into())),
    }
}

/// An empty one is usually a variable that was never set, and would choose every cluster.
pub fn selector(text: &str) -> Result<Selector, String> {
    if text.trim().is_empty() {
        return Err("it is empty: to choose every cluster, leave it out".into());
    }
    text.parse::<Selector>().map_err(|error| error.to_string())
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text)
        .or_else(|| text.parse().ok().map(Duration::from_secs))
        .filter(|duration| !duration.is_zero() && *duration <= MAX_WAIT)
        .ok_or("expected a time like 500ms, 30s or 5m: above zero, and at most a week")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_are_above_zero_and_bounded() {
        assert_eq!(duration("5"), Ok(Duration::from_secs(5)));
        assert_eq!(duration("1m30s"), Ok(Duration::from_secs(90)));
        for text in ["0", "0s", "soon", "18446744073709551615"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
