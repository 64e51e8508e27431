//! A route: its handler, who may call it, and what it takes and gives.

use std::sync::Arc;
use std::time::Duration;

use axum::handler::Handler;
use axum::routing::{self, MethodRouter};
use http::{Method, header};
use schemars::{JsonSchema, Schema, SchemaGenerator};

use super::WebState;
use super::access::Role;

/// For the body to arrive, and the answer to begin.
pub const DEADLINE: Duration = Duration::from_secs(30);

pub type Describe = fn(&mut SchemaGenerator) -> Schema;

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub summary: &'static str,
    /// `None` where anyone may call.
    pub role: Option<Role>,
    pub gives: Gives,
    pub takes: Option<Describe>,
    /// Each with its meaning.
    pub query: &'static [(&'static str, &'static str)],
    pub deadline: Duration,
    pub handler: MethodRouter<Arc<WebState>>,
}

pub enum Gives {
    Page,
    Json(Describe),
    /// Of this media type.
    Text(&'static str),
}

/// What a request needs unless the table says otherwise.
pub fn usual_role(method: &Method) -> Role {
    match method.is_safe() {
        true => Role::Viewer,
        false => Role::Operator,
    }
}

pub fn get<T: 'static>(
    path: &'static str,
    handler: impl Handler<T, Arc<WebState>>,
    summary: &'static str,
) -> Route {
    Route::new(Method::GET, path, routing::get(handler), summary)
}

pub fn post<T: 'static>(
    path: &'static str,
    handler: impl Handler<T, Arc<WebState>>,
    summary: &'static str,
) -> Route {
    Route::new(Method::POST, path, routing::post(handler), summary)
}

pub fn asset(path: &'static str, kind: &'static str, body: String) -> Route {
    get(
        path,
        ([(header::CONTENT_TYPE, kind)], body),
        "Part of the pages",
    )
    .text(kind)
}

impl Route {
    fn new(
        method: Method,
        path: &'static str,
        handler: MethodRouter<Arc<WebState>>,
        summary: &'static str,
    ) -> Self {
        Self {
            role: Some(usual_role(&method)),
            gives: Gives::Page,
            takes: None,
            query: &[],
            deadline: DEADLINE,
            method,
            path,
            summary,
            handler,
        }
    }

    pub fn role(self, role: Option<Role>) -> Self {
        Self { role, ..self }
    }

    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    pub fn json<T: JsonSchema>(self) -> Self {
        let gives = Gives::Json(SchemaGenerator::subschema_for::<T>);
        Self { gives, ..self }
    }

    pub fn text(self, kind: &'static str) -> Self {
        let gives = Gives::Text(kind);
        Self { gives, ..self }
    }

    pub fn takes<T: JsonSchema>(self) -> Self {
        let takes = Some(SchemaGenerator::subschema_for::<T> as Describe);
        Self { takes, ..self }
    }

    pub fn query(self, query: &'static [(&'static str, &'static str)]) -> Self {
        Self { query, ..self }
    }
}
