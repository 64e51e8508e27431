//! Recognises the commands that ask for an EKS token.

use std::collections::BTreeMap;

use crate::cluster::access::Exec;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wish {
    pub cluster: String,
    pub principal: Principal,
}

/// Whose credentials sign. Clusters that agree on this share them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Principal {
    pub profile: Option<String>,
    pub region: Option<String>,
    pub role: Option<String>,
}

impl Wish {
    /// `None` for any other program, and for an argument or variable whose meaning we would lose.
    pub fn of(exec: &Exec, server: Option<&str>) -> Option<Self> {
        let (mut words, mut given) = (Vec::new(), BTreeMap::new());
        for variable in &exec.env {
            let meaning = match variable.name.as_str() {
                "AWS_PROFILE" => "profile",
                "AWS_REGION" | "AWS_DEFAULT_REGION" => "region",
                "AWS_STS_REGIONAL_ENDPOINTS" => continue,
                _ => return None,
            };
            given.insert(meaning, variable.value.as_str());
        }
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
            given.insert(meaning, value);
        }
        let is_known = matches!(
            (exec.command.file_name()?.to_str()?, &words[..]),
            ("aws", ["eks", "get-token"])
                | ("aws-iam-authenticator", ["token"])
                | ("argocd-k8s-auth", ["aws"])
        );
        let value = |meaning| {
            given
                .get(meaning)
                .filter(|it| !it.is_empty())
                .map(|it| (*it).to_owned())
        };
        let region = value("region").or_else(|| region_of(server?));
        // It becomes part of the host that credentials are sent to.
        let is_plain = |it: &String| {
            it.bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        (is_known && region.iter().all(is_plain)).then_some(Self {
            cluster: value("cluster")?,
            principal: Principal {
                profile: value("profile"),
                role: value("role"),
                region,
            },
        })
    }
}

/// As in `https://ID.gr7.eu-west-1.eks.amazonaws.com`.
fn region_of(server: &str) -> Option<String> {
    Some(
        server
            .split_once(".eks.amazonaws.com")?
            .0
            .rsplit('.')
            .next()?
            .into(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn wish(line: &str, variable: &str) -> Option<String> {
        let (command, args) = line.split_once(' ').unwrap();
        let exec = json!({"command": command, "args": Vec::from_iter(args.split(' ')), "env": [{"name": variable, "value": "dev"}]});
        let server = Some("https://A1.gr7.eu-west-1.eks.amazonaws.com");
        let Wish {
            cluster,
            principal: it,
        } = Wish::of(&serde_json::from_value(exec).unwrap(), server)?;
        Some(
            [Some(cluster), it.profile, it.region, it.role]
                .map(Option::unwrap_or_default)
                .join(" "),
        )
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
            assert_eq!(wish(line, "AWS_PROFILE").as_deref(), Some(expected));
        }
    }

    #[test]
    fn what_is_not_wholly_understood_is_left_to_the_program() {
        assert_eq!(
            wish("aws eks get-token --cluster-name a", "AWS_CONFIG_FILE"),
            None
        );
        for line in [
            "aws eks get-token",
            "aws eks get-token --cluster-name a --endpoint-url b",
            "aws eks get-token --cluster-name a --region a.example/",
            "aws-vault exec dev aws eks get-token --cluster-name a",
        ] {
            assert_eq!(wish(line, "AWS_PROFILE"), None, "{line}");
        }
    }
}
