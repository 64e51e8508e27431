//! Finds AWS credentials in the AWS CLI's order, which is not the SDK's.

use aws_config::SdkConfig;
use aws_config::ecs::EcsCredentialsProvider;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileSet};
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::web_identity_token::{StaticConfiguration, WebIdentityTokenCredentialsProvider};
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};

use super::profiles;
use super::token_request::{Principal, Program};
use crate::model::humanize::one_line;

/// The credentials that the principal starts from, before it assumes its role.
pub fn provider(
    principal: &Principal,
    profiles: &ProfileSet,
    settings: &ProviderConfig,
) -> Result<SharedCredentialsProvider, String> {
    // Only `--profile` comes before the environment. `AWS_PROFILE` does not.
    let variable = |name| {
        principal
            .variable(name)
            .filter(|_| principal.profile.is_none())
    };
    if let Some(key) = variable("AWS_ACCESS_KEY_ID") {
        let secret = variable("AWS_SECRET_ACCESS_KEY");
        let secret = secret.ok_or("AWS_ACCESS_KEY_ID is set without AWS_SECRET_ACCESS_KEY")?;
        let token = variable("AWS_SECURITY_TOKEN").or(variable("AWS_SESSION_TOKEN"));
        let keys = Credentials::new(key, secret, token.map(Into::into), None, "environment");
        return Ok(SharedCredentialsProvider::new(keys));
    }
    // The programs written in Go put a web identity before a profile's role.
    let role_comes_first = principal.program == Program::AwsCli
        && profiles.get("role_arn").is_some()
        && profiles.get("web_identity_token_file").is_none();
    if let Some(file) = variable("AWS_WEB_IDENTITY_TOKEN_FILE").filter(|_| !role_comes_first) {
        let role = variable("AWS_ROLE_ARN").or(profiles.get("role_arn"));
        let session = variable("AWS_ROLE_SESSION_NAME").or(profiles.get("role_session_name"));
        let identity = StaticConfiguration {
            web_identity_token_file: file.into(),
            role_arn: role
                .ok_or("AWS_WEB_IDENTITY_TOKEN_FILE is set without AWS_ROLE_ARN")?
                .into(),
            session_name: session.map_or_else(profiles::default_session_name, Into::into),
        };
        let provider = WebIdentityTokenCredentialsProvider::builder().configure(settings);
        return Ok(SharedCredentialsProvider::new(
            provider.static_configuration(identity).build(),
        ));
    }
    let profile = ProfileFileCredentialsProvider::builder()
        .configure(settings)
        .profile_name(profiles.selected_profile())
        .profile_files(profiles::files(profiles)?);
    let chain = CredentialsProviderChain::first_try("profile", profile.build())
        .or_else(
            "container",
            EcsCredentialsProvider::builder()
                .configure(settings)
                .build(),
        )
        .or_else(
            "instance",
            ImdsCredentialsProvider::builder()
                .configure(settings)
                .build(),
        );
    Ok(SharedCredentialsProvider::new(chain))
}

/// `config` has the [`provider`].
pub async fn get(principal: &Principal, config: &SdkConfig) -> Result<Credentials, String> {
    let credentials = match (&principal.role, config.credentials_provider()) {
        (Some(role), _) => {
            // A trust policy can test the name. The other programs make one up each time.
            let session = match principal.program {
                Program::AwsCli => "EKSGetTokenAuth",
                Program::Authenticator | Program::ArgoCd => "fleetwright",
            };
            let role = AssumeRoleProvider::builder(role)
                .session_name(session)
                .configure(config);
            role.build().await.provide_credentials().await
        }
        (None, Some(provider)) => provider.provide_credentials().await,
        (None, None) => return Err("there are no AWS credentials".into()),
    };
    credentials.map_err(|error| describe(&error))
}

fn describe(error: &CredentialsError) -> String {
    // Its causes list every place that the SDK has looked in.
    if matches!(error, CredentialsError::CredentialsNotLoaded(_)) {
        return "the AWS SDK finds no credentials".into();
    }
    let error: &dyn std::error::Error = error;
    let causes = std::iter::successors(Some(error), |error| error.source());
    one_line(&Vec::from_iter(causes.map(ToString::to_string)).join(": "))
}
