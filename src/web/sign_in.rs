//! The routes by which a browser gets a session, and gives it up.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::{HeaderMap, StatusCode};
use serde::Deserialize;

use super::access::{Attempt, OidcError, Peer, SignInError};
use super::{WebState, cookie, pages};
use crate::model::humanize::shorten;

/// So that it fits in a cookie.
const MAX_NEXT: usize = 2_000;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SignInQuery {
    token: String,
    next: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Callback {
    state: String,
    code: String,
    error: Option<String>,
}

pub async fn page(State(site): State<Arc<WebState>>, Query(query): Query<SignInQuery>) -> Response {
    match site.access.is_open() {
        true => Redirect::to("/").into_response(),
        false => pages::sign_in(&site.access, own_page(&query.next), None).into_response(),
    }
}

pub async fn with_token(
    State(site): State<Arc<WebState>>,
    Extension(Peer(from)): Extension<Peer>,
    headers: HeaderMap,
    Form(query): Form<SignInQuery>,
) -> Response {
    let session = site.access.sign_in_with_token(query.token.trim(), from);
    conclude(&site, &headers, &query.next, session).await
}

pub async fn with_provider(
    State(site): State<Arc<WebState>>,
    headers: HeaderMap,
    Query(query): Query<SignInQuery>,
) -> Response {
    let Some(oidc) = &site.access.oidc else {
        return no_provider();
    };
    match oidc.begin(own_page(&query.next).into()).await {
        Ok((url, attempt)) => {
            let kept = BASE64_URL_SAFE_NO_PAD.encode(serde_json::json!(attempt).to_string());
            let cookie = cookie::ATTEMPT.set(&kept, is_secure(&site, &headers));
            ([cookie], Redirect::to(url.as_str())).into_response()
        }
        Err(error) => refuse(&site, StatusCode::BAD_GATEWAY, &query.next, &error),
    }
}

pub async fn callback(
    State(site): State<Arc<WebState>>,
    Extension(Peer(from)): Extension<Peer>,
    headers: HeaderMap,
    Query(callback): Query<Callback>,
) -> Response {
    let Some(oidc) = &site.access.oidc else {
        return no_provider();
    };
    let kept = cookie::ATTEMPT.read(&headers);
    let kept = kept.and_then(|text| BASE64_URL_SAFE_NO_PAD.decode(text).ok());
    let attempt = kept.and_then(|json| serde_json::from_slice::<Attempt>(&json).ok());
    let next = attempt.as_ref().map_or("/", |attempt| &attempt.next);
    let user = match (&attempt, &callback.error) {
        (None, _) => Err(OidcError::Unasked),
        (Some(_), Some(code)) => {
            let code = shorten(code, 40).replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            Err(OidcError::Provider(format!("it answered `{code}`")))
        }
        (Some(attempt), None) => oidc.finish(attempt, &callback.state, &callback.code).await,
    };
    let response = match user {
        Ok(user) => conclude(&site, &headers, next, site.access.sign_in_vouched(user)).await,
        Err(error) => {
            tracing::warn!(%from, "a sign-in failed: {error}");
            refuse(&site, StatusCode::FORBIDDEN, next, &error)
        }
    };
    (AppendHeaders([cookie::ATTEMPT.clear()]), response).into_response()
}

pub async fn sign_out(State(site): State<Arc<WebState>>, headers: HeaderMap) -> Response {
    if let Some(id) = cookie::SESSION.read(&headers) {
        site.access.sign_out(&id);
        site.access.store_sessions(&site.fleet_state.store).await;
    }
    (StatusCode::NO_CONTENT, [cookie::SESSION.clear()]).into_response()
}

async fn conclude(
    site: &WebState,
    headers: &HeaderMap,
    next: &str,
    session: Result<String, SignInError>,
) -> Response {
    match session {
        Ok(id) => {
            site.access.store_sessions(&site.fleet_state.store).await;
            let cookie = cookie::SESSION.set(&id, is_secure(site, headers));
            ([cookie], Redirect::to(own_page(next))).into_response()
        }
        Err(error) => refuse(site, error.status(), next, &error),
    }
}

fn refuse(site: &WebState, status: StatusCode, next: &str, why: &impl ToString) -> Response {
    let page = pages::sign_in(&site.access, own_page(next), Some(&why.to_string()));
    (status, page).into_response()
}

fn no_provider() -> Response {
    (StatusCode::NOT_FOUND, "the hub has no OIDC provider\n").into_response()
}

/// Whether the browser speaks HTTPS, to us or to a proxy in front.
fn is_secure(site: &WebState, headers: &HeaderMap) -> bool {
    let begins = |name, start: &[u8]| {
        headers
            .get(name)
            .is_some_and(|it| it.as_bytes().starts_with(start))
    };
    site.tls.is_some()
        || begins("x-forwarded-proto", b"https")
        || begins("origin", b"https:")
        || (site.access.oidc.iter()).any(|oidc| oidc.hub_url().scheme() == "https")
}

/// A link to our sign-in page must not lead on to another site.
fn own_page(next: &str) -> &str {
    let is_plain = next
        .bytes()
        .all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    let is_path = next.starts_with('/') && !next.starts_with("//");
    match is_plain && is_path && next.len() <= MAX_NEXT {
        true => next,
        false => "/",
    }
}

#[cfg(test)]
mod tests {
    use super::own_page;

    #[test]
    fn a_sign_in_leads_only_to_the_hubs_own_pages() {
        assert_eq!(own_page("/drift?q=a%20b"), "/drift?q=a%20b");
        for next in [
            "",
            "https://a.example",
            "//a.example",
            "/\\a.example",
            "/\t/a.example",
        ] {
            assert_eq!(own_page(next), "/");
        }
    }
}
