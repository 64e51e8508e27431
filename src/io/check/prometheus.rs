//! An instant query, and the bounds that each of its series must keep to.

use http::StatusCode;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::decide::rollout::CheckVerdict;
use crate::model::humanize::{list, one_line};
use crate::model::karpenter::StringMap;

const CLUSTER: &str = "${cluster}";

#[derive(Clone, Debug)]
pub struct Query {
    pub text: String,
    pub min: Option<f64>,
    pub max: Option<f64>,
}

#[derive(Deserialize)]
struct Answer {
    data: Option<Data>,
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    result_type: String,
    result: Value,
}

#[derive(Deserialize)]
struct Series {
    #[serde(default)]
    metric: StringMap,
    value: (f64, String),
}

pub fn endpoint(base: &Url) -> Url {
    let mut url = base.clone();
    url.set_path(&format!(
        "{}/api/v1/query",
        base.path().trim_end_matches('/')
    ));
    url
}

impl Query {
    /// A cluster's name can be any text, so it is escaped for a double-quoted string.
    pub(super) fn text_for(&self, cluster: &str) -> String {
        let escaped = cluster.replace('\\', r"\\").replace('"', "\\\"");
        self.text.replace(CLUSTER, &escaped)
    }

    pub(super) fn judge(&self, status: StatusCode, body: &[u8]) -> CheckVerdict {
        let (all, warnings) = match series(status, body) {
            Ok(found) => found,
            Err(reason) => return CheckVerdict::Inconclusive(reason),
        };
        let number = |series: &Series| series.value.1.parse().unwrap_or(f64::NAN);
        let breaches = Vec::from_iter(all.iter().filter_map(|it| self.breach(it, number(it))));
        if !breaches.is_empty() {
            CheckVerdict::Failed(list(breaches, 2))
        } else if all.is_empty() {
            CheckVerdict::Inconclusive("the query has no data".into())
        } else if all.iter().any(|it| number(it).is_nan()) {
            CheckVerdict::Inconclusive("the query gives NaN".into())
        } else if let Some(warning) = warnings.first() {
            // Thanos and Mimir say so when a part of their data is missing.
            CheckVerdict::Inconclusive(format!("the answer has a warning: {}", one_line(warning)))
        } else {
            CheckVerdict::Passed
        }
    }

    fn breach(&self, series: &Series, value: f64) -> Option<String> {
        let below = self
            .min
            .filter(|min| value < *min)
            .map(|min| ("below the minimum", min));
        let (side, bound) = below.or(self
            .max
            .filter(|max| value > *max)
            .map(|max| ("above the maximum", max)))?;
        let labels = Vec::from_iter(
            series
                .metric
                .iter()
                .map(|(key, value)| format!("{key}={value:?}")),
        );
        let of = if labels.is_empty() {
            String::new()
        } else {
            format!(" for {{{}}}", labels.join(", "))
        };
        Some(one_line(&format!("{value}{of} is {side} of {bound}")))
    }
}

/// With the answer's warnings.
fn series(status: StatusCode, body: &[u8]) -> Result<(Vec<Series>, Vec<String>), String> {
    let not_an_answer = || format!("the server answered {status}, and not as Prometheus does");
    let answer: Answer = serde_json::from_slice(body).map_err(|_| not_an_answer())?;
    if let Some(error) = answer.error {
        return Err(format!(
            "Prometheus refused the query: {}",
            one_line(&error)
        ));
    }
    let data = answer
        .data
        .filter(|_| status.is_success())
        .ok_or_else(not_an_answer)?;
    let series = match data.result_type.as_str() {
        "vector" => serde_json::from_value(data.result),
        "scalar" => serde_json::from_value(data.result).map(|value| {
            vec![Series {
                metric: StringMap::new(),
                value,
            }]
        }),
        "matrix" => {
            return Err(
                "the query gives a range vector: reduce it, as with `max_over_time`".into(),
            );
        }
        _ => return Err("the query gives no number".into()),
    };
    Ok((
        series.map_err(|_| "the query gives no plain number")?,
        answer.warnings,
    ))
}
