//! IAM's instance profiles, which Karpenter makes from a class's `role`. Every role exists.

use serde_json::{Value, json};

use super::account::{Account, InstanceProfile};
use super::query::Query;
use super::{Answer, ApiError};

pub const VERSION: &str = "2010-05-08";

pub fn answer(account: &mut Account, query: &Query) -> Answer {
    let name = query["InstanceProfileName"].text();
    let missing = || ApiError::new("NoSuchEntity", name);
    let profiles = &mut account.instance_profiles;
    Ok(match query["Action"].text() {
        "CreateInstanceProfile" => {
            let path = query["Path"].text().to_owned();
            let created = profiles.entry(name.to_owned());
            let created = created.or_insert(InstanceProfile { path, role: None });
            json!({"InstanceProfile": describe(name, created)})
        }
        "GetInstanceProfile" => {
            json!({"InstanceProfile": describe(name, profiles.get(name).ok_or_else(missing)?)})
        }
        "ListInstanceProfiles" => {
            let prefix = query["PathPrefix"].text();
            let found = profiles
                .iter()
                .filter(|(_, it)| it.path.starts_with(prefix));
            json!({"InstanceProfiles": Value::from_iter(found.map(|(name, it)| describe(name, it)))})
        }
        action @ ("AddRoleToInstanceProfile" | "RemoveRoleFromInstanceProfile") => {
            let role = action
                .starts_with("Add")
                .then(|| query["RoleName"].text().to_owned());
            profiles.get_mut(name).ok_or_else(missing)?.role = role;
            json!({})
        }
        "DeleteInstanceProfile" => {
            profiles.remove(name).ok_or_else(missing)?;
            json!({})
        }
        action => return Err(account.unsupported(action)),
    })
}

fn describe(name: &str, profile: &InstanceProfile) -> Value {
    let roles = profile.role.iter().map(|role| json!({"RoleName": role}));
    json!({"InstanceProfileName": name, "Path": profile.path, "Roles": Value::from_iter(roles)})
}
