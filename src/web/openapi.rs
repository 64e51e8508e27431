//! The OpenAPI document, from the table of routes and the types that they answer with.

use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::route::{Gives, Route};

pub fn document(routes: &[Route]) -> Value {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    let mut schemas = settings
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .into_generator();
    let mut paths = json!({});
    for route in routes {
        paths[route.path][route.method.as_str().to_lowercase()] = operation(route, &mut schemas);
    }
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Fleetwright hub",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Later releases may add keys and values.",
        },
        "paths": paths,
        "components": {
            "schemas": schemas.take_definitions(true),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}

fn operation(route: &Route, schemas: &mut SchemaGenerator) -> Value {
    let text = json!({"schema": {"type": "string"}});
    let content = match route.gives {
        Gives::Page => json!({"text/html": text}),
        Gives::Text(kind) => json!({kind: text}),
        Gives::Json(describe) => json!({"application/json": {"schema": describe(schemas)}}),
    };
    let in_path =
        (route.path.split('/')).filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path = in_path.map(
        |name| json!({"name": name, "in": "path", "required": true, "schema": text["schema"]}),
    );
    let in_query = route.query.iter().map(|(name, meaning)| {
        json!({"name": name, "in": "query", "description": meaning, "schema": text["schema"]})
    });
    let mut operation = json!({
        "summary": route.summary,
        "tags": [if route.path.starts_with("/api/") { "api" } else { "site" }],
        "security": Vec::from_iter(route.role.map(|role| json!({"token": [role]}))),
        "parameters": Vec::from_iter(in_path.chain(in_query)),
        "responses": {
            "2XX": {"description": route.summary, "content": content},
            "default": {"description": "Why not", "content": {"text/plain": text}},
        },
    });
    if let Some(describe) = route.takes {
        let content = json!({"application/json": {"schema": describe(schemas)}});
        operation["requestBody"] = json!({"required": true, "content": content});
    }
    operation
}
