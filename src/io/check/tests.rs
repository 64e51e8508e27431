use serde_json::{Value, json};

use super::*;

fn judged(answer: &Value) -> CheckVerdict {
    let query = Query {
        text: String::new(),
        min: Some(0.0),
        max: Some(1.0),
    };
    query.judge(StatusCode::OK, answer.to_string().as_bytes())
}

fn vector(values: &[&str]) -> Value {
    let series = values
        .iter()
        .map(|value| json!({"metric": {"job": "web"}, "value": [1.5, value]}));
    json!({"status": "success", "data": {"resultType": "vector", "result": Vec::from_iter(series)}})
}

#[test]
fn every_series_must_keep_to_the_bounds() {
    assert_eq!(judged(&vector(&["0", "1"])), CheckVerdict::Passed);
    let above = r#"2 for {job="web"} is above the maximum of 1"#;
    assert_eq!(
        judged(&vector(&["0", "NaN", "2"])),
        CheckVerdict::Failed(above.into())
    );
    assert!(matches!(
        judged(&vector(&["-Inf"])),
        CheckVerdict::Failed(_)
    ));
}

#[test]
fn a_partial_or_foreign_answer_does_not_pass() {
    let mut partial = vector(&["0"]);
    partial["warnings"] = json!(["a store is down"]);
    for answer in [partial, vector(&["0", "NaN"]), json!({}), json!("ok")] {
        assert!(
            matches!(judged(&answer), CheckVerdict::Inconclusive(_)),
            "{answer}"
        );
    }
}

#[test]
fn a_clusters_name_cannot_change_the_query() {
    let query = Query {
        text: r#"up{cluster="${cluster}"}"#.into(),
        min: None,
        max: None,
    };
    assert_eq!(query.text_for(r#"a"} or \"#), r#"up{cluster="a\"} or \\"}"#);
}

#[test]
fn a_webhook_fails_a_gate_only_with_an_answer_of_its_own() {
    let verdict = |status| judge_webhook(StatusCode::from_u16(status).unwrap(), b"too\nslow");
    assert_eq!(verdict(204), CheckVerdict::Passed);
    assert_eq!(
        verdict(500),
        CheckVerdict::Failed("it answered 500 Internal Server Error: too slow".into())
    );
    for status in [302, 401, 404, 429, 502, 503] {
        assert!(
            matches!(verdict(status), CheckVerdict::Inconclusive(_)),
            "{status}"
        );
    }
}
