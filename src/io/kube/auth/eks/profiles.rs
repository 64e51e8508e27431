//! The profiles in `~/.aws`.

use aws_config::profile::ProfileSet;
use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};
use aws_types::os_shim_internal::{Env, Fs};
use jiff::Timestamp;

use crate::io::secret_env;
use crate::model::cluster::error::root_cause;

/// As in the CLI, a profile that is named must exist, even if the keys come from elsewhere.
pub async fn load(name: Option<&str>) -> Result<ProfileSet, String> {
    let selected = name.unwrap_or("default").to_owned().into();
    let (fs, env, files) = (Fs::real(), Env::real(), EnvConfigFiles::default());
    let profiles = aws_config::profile::load(&fs, &env, &files, Some(selected)).await;
    let profiles = profiles
        .map_err(|error| format!("cannot read the AWS profiles: {}", root_cause(&error)))?;
    match name {
        Some(name) if profiles.get_profile(name).is_none() => {
            Err(format!("there is no AWS profile {name:?}"))
        }
        _ => Ok(profiles),
    }
}

/// The name under which the CLI assumes a role where the profile gives none.
pub fn default_session_name() -> String {
    format!("botocore-session-{}", Timestamp::now().as_second())
}

/// The usual files, and a last one that overrides what the SDK has no setting for: the session's
/// name, and the environment of a `credential_process`.
pub fn files(profiles: &ProfileSet) -> Result<EnvConfigFiles, String> {
    let has = |key| profiles.get(key).is_some();
    // The CLI chooses by the file that the keys are in, which the SDK does not tell.
    if has("aws_access_key_id") && has("credential_process") && !has("role_arn") {
        let name = profiles.selected_profile();
        return Err(format!(
            "the AWS profile {name:?} has both keys and a credential_process: remove one"
        ));
    }
    let secrets = secret_env::names().into_iter();
    let unset =
        secrets.map(|name| format!("-u '{}' ", name.to_string_lossy().replace('\'', r"'\''")));
    let unset = String::from_iter(unset);
    let mut overrides = String::new();
    for profile in profiles
        .profiles()
        .filter_map(|it| profiles.get_profile(it))
    {
        overrides += &format!("[{}]\n", profile.name());
        if let Some(command) = profile.get("credential_process") {
            let command = command.replace('\n', " ");
            overrides += &format!("credential_process = /usr/bin/env {unset}{command}\n");
        }
        if profile.get("role_session_name").is_none() {
            overrides += &format!("role_session_name = {}\n", default_session_name());
        }
    }
    Ok(EnvConfigFiles::builder()
        .include_default_config_file(true)
        .include_default_credentials_file(true)
        .with_contents(EnvConfigFileKind::Credentials, overrides)
        .build())
}
