//! Asks EKS for the address of a cluster that is known only by its ARN.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use aws_sigv4::http_request::SigningSettings;
use serde_json::Value;

use super::session::{self, Session};
use super::token_request::{TokenRequest, is_host_label};
use crate::io::kube::access::Cluster;
use crate::io::kube::collection::escape;
use crate::io::kube::lock;
use crate::io::outbound;
use crate::model::humanize::one_line;

/// A cluster that is made anew keeps its ARN, and gets another address.
const ASK_AGAIN: Duration = Duration::from_mins(10);

/// `arn:PARTITION:eks:REGION:ACCOUNT:cluster/NAME`.
pub struct ClusterArn<'a> {
    text: &'a str,
    partition: &'a str,
    pub region: &'a str,
    pub name: &'a str,
}

impl<'a> ClusterArn<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let ["arn", partition, "eks", region, _, resource] = Vec::from_iter(text.split(':'))[..]
        else {
            return None;
        };
        let name = resource.strip_prefix("cluster/")?;
        is_host_label(region).then_some(Self {
            text,
            partition,
            region,
            name,
        })
    }

    /// Its server and certificate authority. While EKS does not answer, its last answer stands.
    pub async fn locate(
        &self,
        token_request: &TokenRequest,
        timeout: Duration,
    ) -> Result<Cluster, String> {
        static KNOWN: Mutex<BTreeMap<String, (Instant, Cluster)>> = Mutex::new(BTreeMap::new());
        let known = lock(&KNOWN).get(self.text).cloned();
        if let Some((_, cluster)) = known.as_ref().filter(|(at, _)| at.elapsed() < ASK_AGAIN) {
            return Ok(cluster.clone());
        }
        let described = self.describe(token_request, timeout).await;
        let cluster = described.or_else(|error| known.map(|(_, cluster)| cluster).ok_or(error))?;
        lock(&KNOWN).insert(self.text.into(), (Instant::now(), cluster.clone()));
        Ok(cluster)
    }

    async fn describe(
        &self,
        token_request: &TokenRequest,
        timeout: Duration,
    ) -> Result<Cluster, String> {
        let session = session::get(&token_request.principal, timeout).await?;
        let url = format!(
            "{}/clusters/{}",
            self.api_url(&session).await?,
            escape(self.name)
        );
        let signature = session.sign("eks", &url, &[], SigningSettings::default());
        let url = outbound::parse_url(&url)?;
        let mut request = outbound::client(&url, timeout)?.get(url);
        for (name, value) in signature.ok_or("the request cannot be signed")?.headers() {
            request = request.header(name, value);
        }
        let response = request.send().await.map_err(outbound::describe)?;
        let status = response.status();
        let body: Value = response.json().await.unwrap_or_default();
        if !status.is_success() {
            let message = one_line(body["message"].as_str().unwrap_or_default());
            return Err(format!("eks:DescribeCluster failed ({status}): {message}"));
        }
        let text = |pointer| Some(body.pointer(pointer)?.as_str()?.to_owned());
        // The call takes only a name, and answers for the caller's own account.
        if text("/cluster/arn").as_deref() != Some(self.text) {
            return Err(
                "our AWS identity is in another account: give `awsAuthConfig.roleARN`".into(),
            );
        }
        Ok(Cluster {
            server: Some(text("/cluster/endpoint").ok_or("it has no endpoint yet")?),
            certificate_authority_data: text("/cluster/certificateAuthority/data").map(Into::into),
            ..Cluster::default()
        })
    }

    async fn api_url(&self, session: &Session) -> Result<String, String> {
        if let Some(url) = session::configured_url(&session.config, "EKS")? {
            return Ok(url);
        }
        let service = match (session.config.use_fips(), self.partition) {
            (Some(true), "aws") => "fips.eks",
            (Some(true), partition) if partition != "aws-us-gov" => "eks-fips",
            _ => "eks",
        };
        // The services of a region share a domain.
        let sts = session::sts_url(self.region, false, false).await?;
        Ok(sts.replacen("sts", service, 1))
    }
}
