use serde_json::json;

use crate::decide::plan::fixtures::{class, desired, with};
use crate::model::humanize::name_of;
use crate::repo::validate::schema::Schemas;
use crate::repo::validate::{Against, Finding, check};

/// Each finding as `severity: message (help)`.
fn said(family: &str, text: &str) -> Vec<String> {
    let spec =
        json!({"amiFamily": family, "amiSelectorTerms": [{"id": "ami-1"}], "userData": text});
    let desired = desired("", &[with(class("a"), "/spec", spec)]);
    let line = |found: Finding| {
        let (severity, help) = (name_of(found.severity), found.help.unwrap_or_default());
        format!("{severity}: {} ({help})", found.message)
    };
    let findings = check(&desired, Against::Offline(&Schemas::built_in().of("dev")));
    findings.into_iter().map(line).collect()
}

#[track_caller]
fn assert_one(found: &[String], parts: &[&str]) {
    let has_all = |only: &String| parts.iter().all(|part| only.contains(part));
    assert!(
        matches!(found, [only] if has_all(only)),
        "expected {parts:?} in {found:#?}"
    );
    assert!(!found[0].contains("s3cret"), "{found:?}");
}

#[test]
fn a_bottlerocket_setting_of_the_wrong_type_is_an_error_however_its_key_is_written() {
    for (text, expected) in [
        (
            "[settings.kubernetes]\nimage-gc-high-threshold-percent = 80",
            "`settings.kubernetes.image-gc-high-threshold-percent` only as a string",
        ),
        (
            "\nsettings.kubernetes.max-pods = 's3cret'",
            "remove the quotes",
        ),
        (
            "[settings]\n\"kubernetes\".'Max-Pods' = 1.5",
            "only as an integer",
        ),
        (
            "[settings]\nkubernetes = {seccomp-default = 1}",
            "true or false",
        ),
        ("[settings.kubernetes]\nlog-level = -1", "0 or more"),
        (
            "[settings.kubernetes]\ncluster-dns-ip = ['s3cret']",
            "give one value",
        ),
        (
            "[settings.kubernetes.eviction-hard]\nmemory.available = '5%'",
            "has a dot",
        ),
        (
            "[settings.kubernetes.node-labels]\ns3cret = true",
            "node-labels.*`",
        ),
        (
            "[settings.kubernetes.node-taints]\na = 'b:NoSchedule'",
            "square brackets",
        ),
        (
            "[settings.kubernetes.static-pods.s3cret]\nenabled = 'true'",
            "*.enabled`",
        ),
        (
            "[settings.bootstrap-commands.a]\ncommands = ['s3cret']",
            "commands[]`",
        ),
    ] {
        assert_one(&said("Bottlerocket", text), &["error", "line 2", expected]);
    }
}

#[test]
fn a_bottlerocket_key_that_karpenter_drops_is_a_warning() {
    for (text, expected) in [
        (
            "[settings.kubernetes]\nmax-parallel-image-pulls = 4",
            "no effect",
        ),
        (
            "[settings.kubernetes]\nkube-api-qsp = 40",
            "did you mean `kube-api-qps`?",
        ),
        (
            "\n[settings.kubernetes.s3cret]\na = 1\nb = 2",
            "in `settings.kubernetes`",
        ),
        (
            "[settings.kubernetes.credential-providers.a]\nenable = true",
            "`enabled`?",
        ),
        (
            "\n[setings.kubernetes]\nmax-pods = 1",
            "did you mean `settings`?",
        ),
    ] {
        assert_one(
            &said("Bottlerocket", text),
            &["warning", "line 2", expected],
        );
    }
}

#[test]
fn an_error_on_one_line_hides_no_warning_on_another() {
    let found = said(
        "Bottlerocket",
        "[settings.kubernetes]\nmax-pods = '1'\nmax-pod = 1",
    );
    assert_one(&found[..1], &["error", "line 2"]);
    assert_one(&found[1..], &["warning", "line 3"]);
}

#[test]
fn sound_bottlerocket_settings_and_the_tables_that_karpenter_passes_on_are_quiet() {
    let text = r#"
        [settings.kubernetes]
        registry-qps = 20
        log-level = 0x2
        "image-gc-low-threshold-percent" = "70"
        allowed-unsafe-sysctls = ["net.core.somaxconn"]
        eviction-hard."memory.available" = "15%"
        [settings.kubernetes.credential-providers.ecr]
        enabled = true
        environment = {AWS_PROFILE = "ecr"}
        [settings.bootstrap-commands.report]
        commands = [["apiclient", "report", "cis"]]
        [settings.kernel.sysctl]
        "vm.max_map_count" = 262144
    "#;
    assert_eq!(said("Bottlerocket", text), [""; 0]);
}

#[test]
fn a_size_over_ec2s_limit_is_an_error_and_one_that_karpenter_may_push_over_a_warning() {
    let script = |bytes: usize| "#".repeat(bytes);
    for family in ["AL2", "AL2023", "Windows2022", "Custom"] {
        assert_one(
            &said(family, &script(16_385)),
            &["error", "16,385 bytes", "16,384"],
        );
        assert_eq!(said(family, &script(13_000)), [""; 0]);
    }
    assert_one(
        &said("AL2023", &script(16_384)),
        &["warning", "Karpenter adds"],
    );
    assert_eq!(said("Custom", &script(16_384)), [""; 0]);
}

#[test]
fn bottlerockets_comments_do_not_count_towards_the_limit() {
    let long = "a".repeat(17_000);
    assert_eq!(
        said("Bottlerocket", &format!("# {long}\nsettings.motd = 'a'")),
        [""; 0]
    );
    assert_one(
        &said("Bottlerocket", &format!("settings.motd = '{long}'")),
        &["error", "16,384"],
    );
}

#[test]
fn a_mime_archive_may_end_in_a_bare_boundary_but_not_in_none() {
    let open = "Content-Type: multipart/mixed; boundary=B\n\n--B\n\n#!/bin/sh\n";
    assert_eq!(said("AL2023", &format!("{open}--B\n")), [""; 0]);
    assert_one(&said("AL2023", open), &["closing line"]);
}

#[test]
fn text_far_over_the_limit_is_refused_without_being_parsed() {
    let not_toml = "=".repeat(70_000);
    assert_one(&said("Bottlerocket", &not_toml), &["error", "70,000 bytes"]);
}
