//! Acting as another user.

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::io::kube::access::User;
use crate::model::cluster::ClusterError;

/// The headers for the user's `as`, `as-uid`, `as-groups` and `as-user-extra`.
pub fn impersonation_headers(user: &User) -> Result<HeaderMap, ClusterError> {
    let mut headers = HeaderMap::new();
    let mut add = |name: &str, values: &[String]| {
        values
            .iter()
            .try_for_each(|value| {
                let name = HeaderName::try_from(format!("impersonate-{name}")).ok()?;
                let value = HeaderValue::try_from(value).ok()?;
                headers.try_append(name, value).ok().map(drop)
            })
            .ok_or_else(|| {
                ClusterError::Configuration(format!(
                    "the {name} to impersonate is not one line of text"
                ))
            })
    };
    add("user", user.as_user.as_slice())?;
    add("uid", user.as_uid.as_slice())?;
    add("group", &user.as_groups)?;
    for (key, values) in &user.as_user_extra {
        let key = utf8_percent_encode(key, NON_ALPHANUMERIC);
        add(&format!("extra-{key}"), values)?;
    }
    Ok(headers)
}
