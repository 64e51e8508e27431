//! Stands before every route, and lets a request through only if the table of routes says so.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};

use super::access::{Access, Caller, Fingerprint, Peer, Role, SignInError, bearer_token};
use super::pages::encoded;
use super::route::{self, Gives};
use super::{WebState, cookie, routes};
use crate::model::humanize::name_of;

const SAFE_HEADERS: [(&str, &str); 6] = [
    ("cache-control", "no-store"),
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
         img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    ),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
enum Denial {
    #[error("ask for the hub as localhost or 127.0.0.1")]
    ForeignHost,
    #[error("another site cannot give the hub commands")]
    ForeignOrigin,
    #[error("the hub needs a bearer token; the commands take it from FLEETWRIGHT_HUB_TOKEN")]
    Anonymous,
    #[error(transparent)]
    SignIn(#[from] SignInError),
    #[error("this needs the role `{}`", name_of(.0))]
    Role(Role),
    #[error("the request lacks this session's X-CSRF-Token: reload the page")]
    Forged,
}

pub async fn guard(
    State(site): State<Arc<WebState>>,
    Extension(Peer(from)): Extension<Peer>,
    mut request: Request,
    next: Next,
) -> Response {
    let (method, headers) = (request.method(), request.headers());
    let path = request.extensions().get::<MatchedPath>();
    let route = path.and_then(|path| routes::find(method, path.as_str()));
    let need = route.map_or(Some(route::usual_role(method)), |route| route.role);
    let is_page = route.is_some_and(|route| matches!(route.gives, Gives::Page));
    let takes_none =
        route.is_some_and(|it| matches!(it.gives, Gives::Json(_)) && it.query.is_empty());
    let has_stray_query = takes_none && request.uri().query().is_some_and(|it| !it.is_empty());
    let mut response = match admit(&site.access, need, method, headers, from) {
        // To ignore a filter would pass the whole fleet off as a part of it.
        Ok(_) if has_stray_query => {
            (StatusCode::BAD_REQUEST, "this route takes no parameters\n").into_response()
        }
        Ok(caller) => {
            request.extensions_mut().insert(caller);
            let late = (StatusCode::REQUEST_TIMEOUT, "the request took too long\n");
            let answer = tokio::time::timeout(
                route.map_or(route::DEADLINE, |it| it.deadline),
                next.run(request),
            )
            .await;
            answer.unwrap_or_else(|_| late.into_response())
        }
        Err(Denial::Anonymous) if is_page => {
            let asked = encoded(&request.uri().to_string());
            Redirect::to(&format!("/sign-in?next={asked}")).into_response()
        }
        Err(denial) => denial.into_response(),
    };
    for (name, value) in SAFE_HEADERS {
        (response.headers_mut()).insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Gives no caller for a route that needs no role.
fn admit(
    access: &Access,
    need: Option<Role>,
    method: &Method,
    headers: &HeaderMap,
    from: IpAddr,
) -> Result<Option<Caller>, Denial> {
    if !method.is_safe() && is_cross_site(headers) {
        return Err(Denial::ForeignOrigin);
    }
    let Some(need) = need else { return Ok(None) };
    let caller = identify(access, headers, from)?;
    if caller.role() < need {
        return Err(Denial::Role(need));
    }
    let proof = text(headers, "x-csrf-token").map(Fingerprint::of);
    match &caller {
        Caller::Session { csrf, .. }
            if !method.is_safe() && proof != Some(Fingerprint::of(csrf)) =>
        {
            Err(Denial::Forged)
        }
        _ => Ok(Some(caller)),
    }
}

fn identify(access: &Access, headers: &HeaderMap, from: IpAddr) -> Result<Caller, Denial> {
    if access.is_open() {
        return is_local(headers)
            .then_some(Caller::Local)
            .ok_or(Denial::ForeignHost);
    }
    let session = cookie::SESSION.read(headers);
    // A session goes first, since a proxy in front may add an `Authorization` of its own.
    if let Some(caller) = session.and_then(|id| access.by_session(&id)) {
        return Ok(caller);
    }
    let token = bearer_token(headers).ok_or(Denial::Anonymous)?;
    Ok(Caller::Bearer(access.by_token(token, from)?))
}

/// A web page elsewhere could point its own name at loopback, and so read the fleet.
fn is_local(headers: &HeaderMap) -> bool {
    let host = text(headers, "host").and_then(|host| host.parse::<Authority>().ok());
    host.is_some_and(|host| {
        let address = host.host().trim_matches(['[', ']']).parse::<IpAddr>();
        host.host() == "localhost" || address.is_ok_and(|address| address.is_loopback())
    })
}

/// A browser says where a request comes from, and no page can alter that. Programs say nothing.
fn is_cross_site(headers: &HeaderMap) -> bool {
    match (text(headers, "sec-fetch-site"), headers.get(header::ORIGIN)) {
        (Some(site), _) => site != "same-origin",
        (None, Some(origin)) => {
            let origin = origin.to_str().ok().and_then(|it| it.split_once("://"));
            origin.is_none_or(|(_, host)| Some(host) != text(headers, "host"))
        }
        (None, None) => false,
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

impl IntoResponse for Denial {
    fn into_response(self) -> Response {
        let words = format!("{self}\n");
        let status = match self {
            Self::Anonymous => StatusCode::UNAUTHORIZED,
            Self::SignIn(error) => error.status(),
            _ => StatusCode::FORBIDDEN,
        };
        match status {
            StatusCode::UNAUTHORIZED => {
                (status, [(header::WWW_AUTHENTICATE, "Bearer")], words).into_response()
            }
            _ => (status, words).into_response(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn post(headers: &[(&'static str, &str)]) -> Result<Option<Caller>, Denial> {
        let parse = |(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
        let (access, headers) = (
            Access::new(None, None).unwrap(),
            headers.iter().map(parse).collect(),
        );
        admit(
            &access,
            Some(Role::Operator),
            &Method::POST,
            &headers,
            [127, 0, 0, 1].into(),
        )
    }

    #[test]
    fn with_no_sign_in_only_a_local_program_or_the_hubs_own_page_is_obeyed() {
        let host = ("host", "localhost:8080");
        for own in [
            ("accept", "*/*"),
            ("origin", "http://localhost:8080"),
            ("sec-fetch-site", "same-origin"),
        ] {
            assert_eq!(post(&[host, own]), Ok(Some(Caller::Local)));
        }
        for foreign in [
            ("origin", "http://localhost:3000"),
            ("origin", "null"),
            ("sec-fetch-site", "same-site"),
            ("sec-fetch-site", "cross-site"),
        ] {
            assert_eq!(post(&[host, foreign]), Err(Denial::ForeignOrigin));
        }
        let rebound = [
            ("host", "localhost.pages.example"),
            ("sec-fetch-site", "same-origin"),
        ];
        assert_eq!(post(&rebound), Err(Denial::ForeignHost));
        assert_eq!(post(&[]), Err(Denial::ForeignHost));
    }
}
