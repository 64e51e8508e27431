//! An OpenID Connect provider on loopback. It signs in whoever the test says, without asking.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::extract::{Form, Query, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::Redirect;
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as URL_SAFE, Engine};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as P256, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::runtime::Runtime;

use super::receiver::serve;
use super::with;

pub const CLIENT_SECRET: &str = "the-clients-own-secret";
const ACCESS_TOKEN: &str = "an-access-token";

type Parameters = HashMap<String, String>;
type Shared = Arc<Mutex<Office>>;

pub struct Provider {
    office: Shared,
    _runtime: Runtime,
}

struct Office {
    url: String,
    published: Vec<u8>,
    key: EcdsaKeyPair,
    /// Laid over the claims of a good token.
    claims: Value,
    /// Laid over the discovery document.
    metadata: Value,
    /// What the access token can read at each path.
    resources: HashMap<String, Value>,
    /// The request behind each code that has yet to be used.
    codes: HashMap<String, Parameters>,
}

impl Provider {
    pub fn start() -> Self {
        let key = new_key();
        let office = Arc::new(Mutex::new(Office {
            url: String::new(),
            published: key.public_key().as_ref().into(),
            key,
            claims: json!({}),
            metadata: json!({}),
            resources: HashMap::new(),
            codes: HashMap::new(),
        }));
        let routes = Router::new()
            .route("/.well-known/openid-configuration", get(metadata))
            .route("/keys", get(keys))
            .route("/authorize", get(authorize))
            .route("/token", post(token))
            .route("/userinfo", get(resource))
            .route("/v1.0/me/getMemberGroups", post(resource));
        let (url, runtime) = serve(routes.with_state(Arc::clone(&office)));
        office.lock().unwrap().url = url;
        Self {
            office,
            _runtime: runtime,
        }
    }

    /// A hub's config file, with the groups `platform` and `developers`.
    pub fn config(&self, hub_url: &str) -> String {
        let issuer = &self.office.lock().unwrap().url;
        let oidc = json!({
            "issuer": issuer, "clientId": "hub", "clientSecret": CLIENT_SECRET, "hubUrl": hub_url,
            "operators": ["platform"], "viewers": ["developers"],
        });
        json!({"oidc": oidc}).to_string()
    }

    pub fn vouch_for(&self, claims: Value) {
        self.office.lock().unwrap().claims = claims;
    }

    pub fn advertise(&self, metadata: Value) {
        self.office.lock().unwrap().metadata = metadata;
    }

    /// Until this is called for a path, the path answers 403.
    pub fn answer(&self, path: &str, body: Value) {
        self.office
            .lock()
            .unwrap()
            .resources
            .insert(path.into(), body);
    }

    /// Signs from now on with a key that it does not publish.
    pub fn forge(&self) {
        self.office.lock().unwrap().key = new_key();
    }
}

fn new_key() -> EcdsaKeyPair {
    let random = SystemRandom::new();
    let key = EcdsaKeyPair::generate_pkcs8(&P256, &random).unwrap();
    EcdsaKeyPair::from_pkcs8(&P256, key.as_ref(), &random).unwrap()
}

async fn metadata(State(office): State<Shared>) -> Json<Value> {
    let office = office.lock().unwrap();
    let url = &office.url;
    let usual = json!({
        "issuer": url, "jwks_uri": format!("{url}/keys"),
        "authorization_endpoint": format!("{url}/authorize"), "token_endpoint": format!("{url}/token"),
        "response_types_supported": ["code"], "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["ES256"],
        "userinfo_endpoint": format!("{url}/userinfo"),
    });
    Json(with(usual, office.metadata.clone()))
}

async fn resource(
    State(office): State<Shared>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Json<Value>, StatusCode> {
    let body = office.lock().unwrap().resources.get(uri.path()).cloned();
    body.filter(|_| headers["authorization"] == format!("Bearer {ACCESS_TOKEN}"))
        .map(Json)
        .ok_or(StatusCode::FORBIDDEN)
}

async fn keys(State(office): State<Shared>) -> Json<Value> {
    let point = &office.lock().unwrap().published;
    let [x, y] = [&point[1..33], &point[33..]].map(|half| URL_SAFE.encode(half));
    Json(json!({"keys": [{"kty": "EC", "crv": "P-256", "use": "sig", "x": x, "y": y}]}))
}

async fn authorize(State(office): State<Shared>, Query(asked): Query<Parameters>) -> Redirect {
    assert_eq!(
        [&asked["response_type"], &asked["code_challenge_method"]],
        ["code", "S256"]
    );
    let code = fastrand::u64(..).to_string();
    let back = format!(
        "{}?code={code}&state={}",
        asked["redirect_uri"], asked["state"]
    );
    office.lock().unwrap().codes.insert(code, asked);
    Redirect::to(&back)
}

async fn token(
    State(office): State<Shared>,
    headers: HeaderMap,
    Form(given): Form<Parameters>,
) -> (StatusCode, Json<Value>) {
    let mut office = office.lock().unwrap();
    let client = format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("hub:{CLIENT_SECRET}"))
    );
    let challenge = URL_SAFE.encode(Sha256::digest(&given["code_verifier"]));
    let asked = office.codes.remove(&given["code"]);
    let Some(asked) =
        asked.filter(|it| it["code_challenge"] == challenge && headers["authorization"] == client)
    else {
        return (
            StatusCode::BAD_REQUEST,
            Json(json!({"error": "invalid_grant"})),
        );
    };
    let now = jiff::Timestamp::now().as_second();
    let good = json!({"iss": office.url, "aud": "hub", "sub": "42", "iat": now, "exp": now + 600, "nonce": asked["nonce"]});
    let parts = [json!({"alg": "ES256"}), with(good, office.claims.clone())];
    let signed = parts
        .map(|part| URL_SAFE.encode(part.to_string()))
        .join(".");
    let signature = office
        .key
        .sign(&SystemRandom::new(), signed.as_bytes())
        .unwrap();
    let id_token = format!("{signed}.{}", URL_SAFE.encode(signature));
    (
        StatusCode::OK,
        Json(json!({"access_token": ACCESS_TOKEN, "token_type": "Bearer", "id_token": id_token})),
    )
}
