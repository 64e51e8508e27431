//! Systems Manager's public parameters, through which an alias such as `al2023@latest` resolves.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde_json::{Value, json};

use super::account::{Account, Image, KUBERNETES_VERSION};
use super::{Answer, ApiError};
use crate::Json as _;

pub fn respond(account: &mut Account, target: &str, body: &str) -> Response {
    let request: Value = serde_json::from_str(body).unwrap_or_default();
    let answer = match target {
        "AmazonSSM.GetParameter" => get_parameter(account, request["Name"].text()),
        _ => Err(account.unsupported(target)),
    };
    let (status, body) = match answer {
        Ok(result) => (StatusCode::OK, result),
        Err(error) => (
            StatusCode::BAD_REQUEST,
            json!({"__type": error.code, "message": error.message}),
        ),
    };
    (
        status,
        [("content-type", "application/x-amz-json-1.1")],
        Json(body),
    )
        .into_response()
}

fn get_parameter(account: &Account, name: &str) -> Answer {
    let is_named = |image: &&Image| {
        let Image {
            architecture,
            variant,
            ..
        } = image;
        let folder = format!(
            "/aws/service/eks/optimized-ami/{KUBERNETES_VERSION}/amazon-linux-2023/{architecture}/{variant}"
        );
        ["recommended", &image.name]
            .iter()
            .any(|release| name == format!("{folder}/{release}/image_id"))
    };
    let newest = account.images.iter().rfind(is_named);
    let image = newest.ok_or_else(|| ApiError::new("ParameterNotFound", name))?;
    Ok(json!({"Parameter": {"Name": name, "Type": "String", "Value": image.id}}))
}
