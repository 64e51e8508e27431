//! Recognises the commands that ask for an EKS token.

use std::collections::BTreeMap;
use std::env;

use crate::io::kube::access::Exec;

/// The variables that an entry may set, for us to sign in its place.
const UNDERSTOOD: [&str; 7] = [
    "AWS_DEFAULT_PROFILE",
    "AWS_DEFAULT_REGION",
    "AWS_PROFILE",
    "AWS_REGION",
    "AWS_STS_REGIONAL_ENDPOINTS",
    "AWS_USE_DUALSTACK_ENDPOINT",
    "AWS_USE_FIPS_ENDPOINT",
];
/// With keys and `--region`, every version of the AWS CLI treats these alike.
const UNAMBIGUOUS: [&str; 7] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_DEFAULT_REGION",
    "AWS_EC2_METADATA_DISABLED",
    "AWS_PAGER",
    "AWS_REGION",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
];
/// What follows the region in the host of an EKS cluster, in each partition, and with IPv6.
const AFTER_REGION: [&str; 8] = [
    ".eks.amazonaws.",
    ".eks.c2s.ic.gov",
    ".eks.sc2s.sgov.gov",
    ".eks.cloud.adc-e.uk",
    ".eks.csp.hci.ic.gov",
    ".api.aws",
    ".api.amazonwebservices.",
    ".api.cloud-aws.",
];

type Variables = BTreeMap<String, String>;

/// Not `Debug`: it holds keys.
pub struct TokenRequest {
    pub cluster: String,
    pub principal: Principal,
    /// Unless `~/.aws` says more, the AWS CLI would certainly sign just as we do.
    pub is_self_contained: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Program {
    AwsCli,
    Authenticator,
    ArgoCd,
}

/// Whose credentials sign. Clusters that agree on this share them.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Principal {
    pub program: Program,
    /// From `--profile` alone.
    pub profile: Option<String>,
    /// It wins over the profile's.
    pub region: Option<String>,
    /// For when nothing else gives a region.
    pub server_region: Option<String>,
    pub role: Option<String>,
    /// The `AWS_` variables that the program would see.
    variables: Variables,
}

impl Principal {
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    /// In the order of version 2 of the CLI. Version 1 has the two variables the other way round.
    pub fn selected_profile(&self) -> Option<&str> {
        let variable = self
            .variable("AWS_PROFILE")
            .or(self.variable("AWS_DEFAULT_PROFILE"));
        self.profile.as_deref().or(variable)
    }
}

impl TokenRequest {
    /// `None` for any other program, and for an argument or variable whose meaning we would lose.
    pub fn of(exec: &Exec, server: Option<&str>) -> Option<Self> {
        let inherited = env::vars_os().filter_map(|(name, value)| {
            let name = name
                .into_string()
                .ok()
                .filter(|it| it.starts_with("AWS_"))?;
            Some((name, value.to_string_lossy().into()))
        });
        Self::in_environment(exec, server, inherited.collect())
    }

    fn in_environment(exec: &Exec, server: Option<&str>, mut variables: Variables) -> Option<Self> {
        let (program, flags) = parse_command(exec)?;
        let flag = |meaning| {
            flags
                .get(meaning)
                .filter(|it| !it.is_empty())
                .map(|it| (*it).to_owned())
        };
        let own = exec
            .env
            .iter()
            .map(|it| (it.name.clone(), it.value.clone()));
        let own = Variables::from_iter(own);
        if !own.keys().all(|name| UNDERSTOOD.contains(&name.as_str())) {
            return None;
        }
        variables.extend(own.clone());
        variables.retain(|_, value| !value.is_empty());
        let server_region = server.and_then(region_of);
        let region = flag("region")
            .or_else(|| region_in(&own))
            // One Argo CD may have clusters in several partitions.
            .or_else(|| server_region.clone().filter(|_| program == Program::ArgoCd))
            .or_else(|| region_in(&variables));
        let is_unambiguous = |(name, value): (&String, &String)| {
            UNAMBIGUOUS.contains(&name.as_str())
                || (name == "AWS_STS_REGIONAL_ENDPOINTS" && value == "regional")
        };
        // A region becomes part of the host that credentials are sent to.
        region.as_deref().is_none_or(is_host_label).then_some(Self {
            cluster: flag("cluster")?,
            is_self_contained: program == Program::AwsCli
                && flag("region").is_some()
                && flag("profile").is_none()
                && variables.contains_key("AWS_ACCESS_KEY_ID")
                && variables.iter().all(is_unambiguous),
            principal: Principal {
                program,
                profile: flag("profile"),
                role: flag("role"),
                region,
                server_region,
                variables,
            },
        })
    }
}

/// The program, and its flags by their meaning.
fn parse_command(exec: &Exec) -> Option<(Program, BTreeMap<&str, &str>)> {
    let (mut words, mut flags) = (Vec::new(), BTreeMap::new());
    let mut args = exec.args.iter().map(String::as_str);
    while let Some(arg) = args.next() {
        if !arg.starts_with('-') {
            words.push(arg);
            continue;
        }
        let (flag, value) = arg.split_once('=').or_else(|| Some((arg, args.next()?)))?;
        let meaning = match flag {
            "--cluster-name" | "--cluster-id" | "-i" => "cluster",
            "--role-arn" | "--role" | "-r" => "role",
            "--profile" => "profile",
            "--region" => "region",
            "--output" => continue,
            _ => return None,
        };
        flags.insert(meaning, value);
    }
    let program = match (exec.command.file_name()?.to_str()?, &words[..]) {
        ("aws", ["eks", "get-token"]) => Program::AwsCli,
        ("aws-iam-authenticator", ["token"]) => Program::Authenticator,
        ("argocd-k8s-auth", ["aws"]) => Program::ArgoCd,
        _ => return None,
    };
    Some((program, flags))
}

fn region_in(variables: &Variables) -> Option<String> {
    let named = |name| variables.get(name).filter(|it| !it.is_empty());
    named("AWS_REGION").or(named("AWS_DEFAULT_REGION")).cloned()
}

/// As in `https://ID.gr7.eu-west-1.eks.amazonaws.com`.
fn region_of(server: &str) -> Option<String> {
    let (before, _) = AFTER_REGION.iter().find_map(|it| server.split_once(it))?;
    let region = before.rsplit('.').next().filter(|it| is_host_label(it));
    region.map(Into::into)
}

pub fn is_host_label(text: &str) -> bool {
    !text.is_empty()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn in_environment(line: &str, variable: &str, inherited: &[&str]) -> Option<TokenRequest> {
        let (command, args) = line.split_once(' ').unwrap();
        let env = json!([{"name": variable, "value": "dev"}]);
        let exec = json!({"command": command, "args": Vec::from_iter(args.split(' ')), "env": env});
        let server = Some("https://A1.gr7.eu-west-1.eks.amazonaws.com");
        let inherited = inherited
            .iter()
            .map(|name| ((*name).into(), "shell".into()));
        TokenRequest::in_environment(
            &serde_json::from_value(exec).unwrap(),
            server,
            inherited.collect(),
        )
    }

    fn token_request(line: &str, variable: &str) -> Option<String> {
        let TokenRequest {
            cluster,
            principal: it,
            ..
        } = in_environment(line, variable, &[])?;
        let profile = it.selected_profile().map(Into::into);
        let parts = [
            Some(cluster),
            profile,
            it.region.or(it.server_region),
            it.role,
        ];
        Some(parts.map(Option::unwrap_or_default).join(" "))
    }

    #[test]
    fn only_keys_and_a_region_leave_no_doubt_about_the_clis_answer() {
        let (usual, key) = (
            "aws eks get-token --cluster-name a --region r",
            "AWS_ACCESS_KEY_ID",
        );
        for (line, variable, inherited, expected) in [
            (usual, "AWS_REGION", &[key][..], true),
            (usual, "AWS_REGION", &[], false),
            (usual, "AWS_PROFILE", &[key], false),
            (usual, "AWS_REGION", &[key, "AWS_CONFIG_FILE"], false),
            (
                usual,
                "AWS_REGION",
                &[key, "AWS_STS_REGIONAL_ENDPOINTS"],
                false,
            ),
            (&format!("{usual} --profile p"), "AWS_REGION", &[key], false),
            (
                "aws eks get-token --cluster-name a",
                "AWS_REGION",
                &[key],
                false,
            ),
            (
                "aws-iam-authenticator token -i a --region r",
                "AWS_REGION",
                &[key],
                false,
            ),
        ] {
            let token_request = in_environment(line, variable, inherited).unwrap();
            assert_eq!(
                token_request.is_self_contained, expected,
                "{line} {variable} {inherited:?}"
            );
        }
    }

    #[test]
    fn the_region_is_read_from_a_server_in_any_partition() {
        for (host, region) in [
            ("A1.yl4.cn-north-1.eks.amazonaws.com.cn", Some("cn-north-1")),
            (
                "A1.gr7.eusc-de-east-1.eks.amazonaws.eu",
                Some("eusc-de-east-1"),
            ),
            ("A1.gr7.us-iso-east-1.eks.c2s.ic.gov", Some("us-iso-east-1")),
            ("A1.eks-cluster.us-west-2.api.aws", Some("us-west-2")),
            ("prod.eks.example.com", None),
        ] {
            assert_eq!(region_of(&format!("https://{host}")).as_deref(), region);
        }
    }

    #[test]
    fn each_tools_command_is_understood() {
        for (line, expected) in [
            (
                "aws --region us-east-2 eks get-token --cluster-name a --output json",
                "a dev us-east-2 ",
            ),
            (
                "/usr/bin/aws eks get-token --cluster-name=a --role arn --profile own",
                "a own eu-west-1 arn",
            ),
            (
                "aws-iam-authenticator token -i a -r arn",
                "a dev eu-west-1 arn",
            ),
            (
                "argocd-k8s-auth aws --cluster-name a --role-arn arn",
                "a dev eu-west-1 arn",
            ),
        ] {
            assert_eq!(
                token_request(line, "AWS_PROFILE").as_deref(),
                Some(expected)
            );
        }
    }

    #[test]
    fn what_is_not_wholly_understood_is_left_to_the_program() {
        assert_eq!(
            token_request("aws eks get-token --cluster-name a", "AWS_CONFIG_FILE"),
            None
        );
        for line in [
            "aws eks get-token",
            "aws eks get-token --cluster-name a --endpoint-url b",
            "aws eks get-token --cluster-name a --region a.example/",
            "aws-vault exec dev aws eks get-token --cluster-name a",
        ] {
            assert_eq!(token_request(line, "AWS_PROFILE"), None, "{line}");
        }
    }
}
