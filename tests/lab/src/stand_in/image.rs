//! Made-up images for an alias of Amazon Linux 2023.

use serde_json::{Value, json};

use super::requirement::ARCH;
use crate::aws::KUBERNETES_VERSION;
use crate::object::Json;

const ID_PREFIX: &str = "ami-01ab";
const LATEST: &str = "20260101";

/// A class's `status.amis`. Any other selector resolves none.
pub fn resolve(class: &Value) -> Vec<Value> {
    let alias = class["spec"]["amiSelectorTerms"][0]["alias"].text();
    let date = alias
        .strip_prefix("al2023@v")
        .or((alias == "al2023@latest").then_some(LATEST));
    let image = |date: &str, (arch, name, digit): (&str, &str, u8)| {
        json!({
            "id": format!("{ID_PREFIX}{digit}0000{date}"),
            "name": format!("amazon-eks-node-al2023-{name}-standard-{KUBERNETES_VERSION}-v{date}"),
            "requirements": [{"key": ARCH, "operator": "In", "values": [arch]}],
        })
    };
    let images =
        date.map(|date| [("amd64", "x86_64", 1), ("arm64", "arm64", 2)].map(|it| image(date, it)));
    images.into_iter().flatten().collect()
}

/// The id of the image that a claim would launch with now.
pub fn for_claim(class: &Value, claim: &Value) -> Option<String> {
    let fits =
        |image: &Value| image["requirements"][0]["values"][0] == claim["metadata"]["labels"][ARCH];
    Some(resolve(class).into_iter().find(fits)?["id"].text().into())
}

/// Only of the images that it made up itself can the stand-in tell.
pub fn is_outdated(class: &Value, claim: &Value) -> bool {
    let own = claim["status"]["imageID"].text();
    own.starts_with(ID_PREFIX) && for_claim(class, claim).is_some_and(|it| it != own)
}
