//! Turns an OIDC provider's claims into a name and a role.

use serde_json::Value;

use super::{Role, User};
use crate::io::config::OidcSettings;
use crate::model::humanize::shorten;

const MAX_NAME: usize = 100;

/// Where a person's groups are to be read.
#[derive(Debug, PartialEq, Eq)]
pub enum GroupSource {
    IdToken,
    /// GitLab, for one, lists them only there.
    UserInfo,
    /// Entra ID's group overage: above 200 groups, the token only says that it left them out.
    MicrosoftGraph,
}

pub fn group_source(id_token: &Value, claim: &str) -> GroupSource {
    let is_overage =
        id_token["_claim_names"]["groups"].is_string() || id_token["hasgroups"] == true;
    if !groups(id_token, claim).is_empty() {
        GroupSource::IdToken
    } else if is_overage && claim == "groups" {
        GroupSource::MicrosoftGraph
    } else {
        GroupSource::UserInfo
    }
}

/// `None` for a person in none of the configured groups.
pub fn user(claims: &Value, settings: &OidcSettings) -> Option<User> {
    let groups = groups(claims, &settings.groups_claim);
    let is_in = |listed: &[String]| listed.iter().any(|it| groups.contains(&it.as_str()));
    let role = match (is_in(&settings.operators), is_in(&settings.viewers)) {
        (true, _) => Role::Operator,
        (false, true) => Role::Viewer,
        (false, false) => return None,
    };
    let name = name(claims);
    Some(User { name, role })
}

pub fn name(claims: &Value) -> String {
    // An address that the provider has not verified could be anyone's.
    let verified = &claims["email_verified"];
    let is_unverified = *verified == false || *verified == "false";
    let name = (claims["email"].as_str().filter(|_| !is_unverified))
        .or(claims["preferred_username"].as_str())
        .or(claims["sub"].as_str());
    shorten(name.unwrap_or_default(), MAX_NAME).replace(char::is_control, " ")
}

fn groups<'a>(claims: &'a Value, claim: &str) -> Vec<&'a str> {
    match &claims[claim] {
        Value::Array(groups) => groups.iter().filter_map(Value::as_str).collect(),
        one => Vec::from_iter(one.as_str()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unverified_address_is_not_the_name_however_that_is_written() {
        for (verified, expected) in [
            (json!(null), "ann@example.com"),
            (json!(true), "ann@example.com"),
            (json!("true"), "ann@example.com"),
            (json!(false), "42"),
            (json!("false"), "42"),
        ] {
            let claims =
                json!({"sub": "42", "email": "ann@example.com", "email_verified": verified});
            assert_eq!(name(&claims), expected);
        }
    }

    #[test]
    fn groups_are_looked_up_only_if_the_id_token_has_none() {
        for (token, source) in [
            (json!({"groups": ["a"]}), GroupSource::IdToken),
            (json!({"groups": "a"}), GroupSource::IdToken),
            (json!({"groups": []}), GroupSource::UserInfo),
            (json!({"groups_direct": ["a"]}), GroupSource::UserInfo),
            (
                json!({"_claim_names": {"address": "src1"}}),
                GroupSource::UserInfo,
            ),
            (
                json!({"_claim_names": {"groups": "src1"}}),
                GroupSource::MicrosoftGraph,
            ),
            (json!({"hasgroups": true}), GroupSource::MicrosoftGraph),
        ] {
            assert_eq!(group_source(&token, "groups"), source, "{token}");
        }
    }
}
