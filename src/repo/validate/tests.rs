use serde_json::{Value, json};

use super::schema::Schemas;
use super::*;
use crate::decide::plan::fixtures::{Server, class, desired, pool, render, with};
use crate::model::humanize::name_of;

const NONE: [&str; 0] = [];
const BUDGETS: &str = "/spec/disruption/budgets";

fn offline(desired: &Desired) -> Vec<Finding> {
    check(desired, Against::Offline(&Schemas::built_in().of("dev")))
}

/// Each finding as `severity code: message`.
fn lines(findings: &[Finding]) -> Vec<String> {
    let line = |found: &Finding| {
        format!(
            "{} {}: {}",
            name_of(found.severity),
            name_of(found.code),
            found.message
        )
    };
    findings.iter().map(line).collect()
}

fn of_pool(settings: &str, pool: Value) -> Vec<String> {
    lines(&offline(&desired(settings, &[class("general"), pool])))
}

fn of_class(spec: Value) -> Vec<String> {
    lines(&offline(&desired(
        "",
        &[with(class("general"), "/spec", spec)],
    )))
}

#[track_caller]
fn assert_one(found: &[String], start: &str, part: &str) {
    let matches = matches!(found, [only] if only.starts_with(start) && only.contains(part));
    assert!(
        matches,
        "expected one `{start}` with `{part}`, in {found:#?}"
    );
}

fn budgeted(budgets: Value) -> Vec<String> {
    let pool = with(pool("web"), "/spec/disruption/consolidateAfter", "0s");
    of_pool("", with(pool, BUDGETS, budgets))
}

#[test]
fn uncapped_budget_says_how_many_hours() {
    let office = json!({"nodes": "0", "schedule": "0 9 * * mon-fri", "duration": "8h30m"});
    assert_one(
        &budgeted(json!([])),
        "warning uncapped-budget",
        "all 168 hours",
    );
    assert_one(
        &budgeted(json!([office])),
        "warning uncapped-budget",
        "125 hours 30 minutes",
    );
    assert_one(
        &budgeted(json!([{"nodes": "1", "reasons": ["Empty"]}])),
        "warning uncapped-budget",
        "168",
    );
    assert_eq!(budgeted(json!([office, {"nodes": "10%"}])), NONE);
}

#[test]
fn a_window_for_consolidation_leaves_the_other_hours_uncapped() {
    let budgets = json!([
        {"nodes": "10%", "reasons": ["Drifted"]},
        {"nodes": "2", "reasons": ["Underutilized"], "schedule": "0 1 * * *", "duration": "3h"},
    ]);
    let nightly = with(
        pool("web"),
        "/spec/disruption",
        json!({"consolidateAfter": "5m", "budgets": budgets}),
    );
    assert_one(
        &of_pool("", nightly.clone()),
        "warning uncapped-budget",
        "`Underutilized` for 147 hours",
    );
    for off in [
        json!({"disruption": {"consolidationPolicy": "WhenEmpty"}}),
        json!({"disruption": {"consolidateAfter": "Never"}}),
        json!({"replicas": 2, "limits": null}),
    ] {
        assert_eq!(of_pool("", with(nightly.clone(), "/spec", off)), NONE);
    }
}

#[test]
fn a_zero_budget_says_that_nodes_still_expire() {
    let frozen = json!({"consolidateAfter": "Never", "budgets": [{"nodes": "0"}]});
    let frozen = with(pool("web"), "/spec/disruption", frozen);
    let run = |spec: Value| of_pool("", with(frozen.clone(), "/spec/template/spec", spec));
    let auto_mode = json!({"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "default"});
    for (spec, lifetime) in [
        (json!({}), "deleted after `expireAfter` (720h by default)"),
        (json!({"expireAfter": "48h"}), "(48h)"),
        (json!({"nodeClassRef": auto_mode}), "(336h by default)"),
    ] {
        assert_one(&run(spec), "warning blocked-budget", lifetime);
    }
    assert!(run(json!({"expireAfter": "Never"}))[0].ends_with("reaches a running node"));
}

#[test]
fn blocked_budget_fires_only_where_no_drifted_node_can_ever_go() {
    assert_one(
        &budgeted(json!([{"nodes": "0%"}])),
        "warning blocked-budget",
        "at all times",
    );
    assert_eq!(
        budgeted(json!([{"nodes": "0", "reasons": ["Underutilized"]}, {"nodes": "1"}])),
        NONE
    );

    let fixed = with(
        with(pool("web"), "/spec/replicas", 3),
        "/spec/limits",
        Value::Null,
    );
    let limited = |nodes: u32| of_pool("", with(fixed.clone(), "/spec/limits/nodes", nodes));
    assert_one(&limited(3), "warning blocked-budget", "no room");
    assert_eq!(limited(4), NONE);
}

#[test]
fn a_cron_that_karpenter_cannot_parse_is_an_invalid_pool() {
    let on_day = |day: u8| {
        budgeted(
            json!([{"nodes": "1"}, {"nodes": "0", "schedule": format!("0 9 * * {day}"), "duration": "1h"}]),
        )
    };
    assert_one(
        &on_day(7),
        "error invalid-pool",
        "`7` is not a valid weekday",
    );
    assert_eq!(on_day(0), NONE);
}

#[test]
fn missing_class_is_an_error_only_where_the_cluster_lacks_it_too() {
    let git = desired("", &[pool("web")]);
    assert_one(
        &lines(&offline(&git)),
        "warning missing-class",
        "EC2NodeClass/general",
    );
    let mut server = Server::default();
    let live = |server: &Server| lines(&check(&git, Against::Live(&server.observed())));
    assert_one(&live(&server), "error missing-class", "nor in the cluster");
    server.put(class("general"));
    assert_one(&live(&server), "warning missing-class", "not in the render");
    assert_eq!(of_pool("", pool("web")), NONE);
}

#[test]
fn floating_image_tells_moving_selectors_from_pinned_ones() {
    let selected =
        |term: Value| of_class(json!({"amiFamily": "AL2023", "amiSelectorTerms": [term]}));
    let ssm = |release: &str| json!({"ssmParameter": format!("/aws/service/eks/optimized-ami/1.34/{release}/image_id")});
    for term in [
        json!({"alias": "al2023@latest"}),
        json!({"name": "node-1.34-*"}),
        json!({"name": "node-1.34.2-*"}),
        json!({"tags": {"a": "b"}}),
        ssm("recommended"),
    ] {
        assert_one(
            &selected(term),
            "info floating-image",
            "replaces every node",
        );
    }
    for term in [
        json!({"id": "ami-1"}),
        json!({"name": "node-1"}),
        json!({"name": "node-*-v20260101"}),
        ssm("node-1.34-v20260101"),
    ] {
        assert_eq!(selected(term), NONE);
    }
}

#[test]
fn floating_image_is_a_warning_when_a_change_sets_it_or_a_rollout_is_bypassed() {
    let terms = json!([{"alias": "al2023@latest"}]);
    let floating = [with(class("general"), "/spec/amiSelectorTerms", terms)];
    let over = |live: Value| {
        let observed = Server::holding([live]).observed();
        lines(&check(&desired("", &floating), Against::Live(&observed)))
    };
    assert_one(&over(class("general")), "warning floating-image", "@latest");
    assert_one(&over(floating[0].clone()), "info floating-image", "@latest");
    let in_waves = desired("rollout: {waves: [{name: all}]}", &floating);
    assert_one(
        &lines(&offline(&in_waves)),
        "warning floating-image",
        "@latest",
    );
}

fn booting(family: &str, user_data: &str) -> Vec<String> {
    of_class(
        json!({"amiSelectorTerms": [{"alias": format!("{family}@v20260101")}], "userData": user_data}),
    )
}

const NODE_CONFIG: &str = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {}\n";

fn archive(part: &str, end: &str) -> String {
    format!(
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"B\"\n\n--B\nContent-Type: application/node.eks.aws\n\n{part}\n{end}\n"
    )
}

#[test]
fn user_data_must_parse_for_its_family_and_is_never_quoted() {
    let broken_config = format!("{NODE_CONFIG}s3cret: [");
    for (family, text, expected) in [
        ("bottlerocket", "[settings]\ntoken = s3cret", "its line 2"),
        ("bottlerocket", "#!/bin/sh\necho s3cret", "only TOML"),
        (
            "al2023",
            "[settings.kubernetes]\ntoken = 's3cret'",
            "Bottlerocket's TOML",
        ),
        ("al2023", &broken_config, "not valid YAML"),
        (
            "al2023",
            &archive(&broken_config, "--B--"),
            "not valid YAML",
        ),
        ("al2023", &archive(NODE_CONFIG, ""), "closing line"),
        ("al2023", "MIME-Version: 1.0\n\ns3cret", "multipart/mixed"),
        ("al2", NODE_CONFIG, "only AL2023"),
    ] {
        let found = booting(family, text);
        assert_one(&found, "warning user-data", expected);
        assert!(!found[0].contains("s3cret"), "{found:?}");
    }
    for (family, text) in [
        ("bottlerocket", "[settings]\ntoken = 'x'"),
        ("al2023", NODE_CONFIG),
        (
            "al2023",
            &archive(NODE_CONFIG, "--B--").replace('\n', "\r\n"),
        ),
        ("al2", "#!/bin/sh\necho [: {"),
    ] {
        assert_eq!(booting(family, text), NONE, "{text}");
    }
}

#[test]
fn a_leftover_placeholder_is_told_from_the_shells_own_variables() {
    for (family, text) in [
        ("al2", "join <<CLUSTER_NAME>>"),
        ("al2", "join ${CLUSTER_NAME}"),
        ("bottlerocket", "a = '${name}'"),
    ] {
        assert_one(&booting(family, text), "warning user-data", "placeholder");
    }
    assert_eq!(
        booting(
            "al2",
            "CLUSTER_NAME=a\ncat <<EOF>>log\n${CLUSTER_NAME} ${HOME}\nEOF"
        ),
        NONE
    );
}

#[test]
fn ambiguous_value_is_found_in_manifests_keys_and_values() {
    let found = |values: &str, tags: &str| {
        let class =
            format!("{}", with(class("general"), "/spec/tags", "TAGS")).replace("\"TAGS\"", tags);
        let all = offline(&render(&format!("values: {values}"), &class));
        lines(&all)
            .into_iter()
            .filter(|line| line.contains("ambiguous"))
            .collect::<Vec<_>>()
    };
    let account = "{a: 'id-${{ values.account }}'}";
    assert_one(
        &found("{account: 012345678901}", account),
        "warning ambiguous-value",
        "as `12345678901`",
    );
    assert_one(
        &found("{}", "{version: 1.30}"),
        "warning ambiguous-value",
        "`1.30` as `1.3`",
    );
    assert_one(
        &found("{}", "{on: x}"),
        "warning ambiguous-value",
        "`on` as `true`",
    );
    assert_eq!(
        found("{account: '012345678901', k: 12, b: True, f: 1.5}", account),
        NONE
    );
}

#[test]
fn old_api_covers_v1beta1_and_the_alpha_kinds_but_not_azures_current_version() {
    let old = with(pool("web"), "/apiVersion", "karpenter.sh/v1beta1");
    assert_one(&of_pool("", old), "error old-api", "v1beta1");
    let alpha = json!({"apiVersion": "karpenter.sh/v1alpha5", "kind": "Provisioner", "metadata": {"name": "a"}});
    let findings = offline(&desired("", &[class("general"), alpha]));
    assert_one(&lines(&findings), "error old-api", "Provisioner");
    assert!(!findings[0].stops(&crate::decide::plan::fixtures::id_of(&class("general"))));
    let azure = json!({"apiVersion": "karpenter.azure.com/v1beta1", "kind": "AKSNodeClass", "metadata": {"name": "a"}, "spec": {}});
    assert_eq!(of_pool("", azure), NONE);
}

#[test]
fn a_guardrail_is_proved_so_a_pool_that_never_mentions_the_key_fails() {
    let settings = "guardrails: [{name: g, requires: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]}]";
    let allowing = |values: Value| {
        let requirement =
            json!([{"key": "karpenter.sh/capacity-type", "operator": "In", "values": values}]);
        of_pool(
            settings,
            with(pool("web"), "/spec/template/spec/requirements", requirement),
        )
    };
    assert_one(&of_pool(settings, pool("web")), "error guardrail", "`g`");
    assert_one(
        &allowing(json!(["spot", "on-demand"])),
        "error guardrail",
        "spot",
    );
    assert_eq!(allowing(json!(["on-demand"])), NONE);
    let elsewhere = settings.replace("name: g", "name: g, clusters: env=prod");
    assert_one(
        &of_pool(&elsewhere, pool("web")),
        "warning render",
        "is for no cluster",
    );
}

#[test]
fn a_guardrails_rule_reads_object_cluster_and_values_and_fails_closed() {
    let ruled = |rule: &str| {
        let guardrail = format!("{{name: g, kind: NodePool, rule: \"{rule}\", message: too big}}");
        of_pool(
            &format!("values: {{most: 100}}\nguardrails: [{guardrail}]"),
            pool("web"),
        )
    };
    assert_eq!(
        ruled("object.spec.limits.cpu <= values.most && cluster.name == 'dev'"),
        NONE
    );
    assert_one(
        &ruled("object.spec.limits.cpu < values.most"),
        "error guardrail",
        "too big",
    );
    assert_one(
        &ruled("object.spec.weight > 1"),
        "error guardrail",
        "cannot be evaluated",
    );
    assert_one(
        &ruled("object.spec.limits"),
        "error guardrail",
        "neither true nor false",
    );
}

#[test]
fn checks_change_a_severity_everywhere_or_for_chosen_objects() {
    let severities = |setting: &str| {
        let findings = offline(&desired(
            &format!("checks: {{missing-class: {setting}}}"),
            &[pool("batch-1"), pool("web")],
        ));
        findings
            .iter()
            .map(|found| {
                format!(
                    "{} {}",
                    found.object.as_ref().unwrap().name,
                    name_of(found.severity)
                )
            })
            .collect::<Vec<_>>()
    };
    assert_eq!(severities("error"), ["batch-1 error", "web error"]);
    assert_eq!(severities("ignore"), NONE);
    assert_eq!(
        severities("{severity: ignore, name: 'batch-*'}"),
        ["web warning"]
    );
    assert_eq!(
        severities(
            "[{severity: error}, {severity: info, name: web}, {severity: ignore, clusters: env=prod}]"
        ),
        ["batch-1 error", "web info"]
    );
}
