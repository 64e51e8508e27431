use super::*;
use crate::model::code::Severity;

const SECRET: &str = "s3cr3t";

fn origin() -> Origin {
    Origin::Git {
        url: "https://git.test/a/b".into(),
        rev: None,
        path: None,
    }
}

fn read(text: &str) -> Result<OperatorConfig, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("url"), "http://127.0.0.1:9/s3cr3t\n").unwrap();
    let secrets = Secrets {
        folder: folder.path(),
        variable: &|name| (name == "TOKEN").then(|| SECRET.into()),
    };
    OperatorConfig::read("hub.yaml", text.as_bytes(), &secrets, &origin())
        .map_err(|fault| fault.to_string())
}

fn receiver(fields: &str) -> String {
    format!("alerts:\n  receivers:\n    - {{name: ops, type: slack, {fields}}}")
}

fn oidc(issuer: &str, rest: &str) -> String {
    format!("oidc: {{issuer: '{issuer}', clientId: hub, hubUrl: 'https://hub.example{rest}}}")
}

#[test]
fn an_empty_file_gives_the_defaults_and_a_full_one_shows_no_secret() {
    assert_eq!(read("").unwrap().retention, Retention::default());
    let receiver = receiver("url: {file: url}, bearerToken: {env: TOKEN}");
    let config = read(&format!(
        "history: {{keepFor: 7d, keepAuditFor: 1d, keepEntries: 5}}\n{receiver}"
    ))
    .unwrap();
    let (age, entries) = (Duration::from_hours(168), 5);
    assert_eq!(
        config.retention,
        Retention {
            age,
            audit_age: Duration::from_hours(24),
            entries
        }
    );
    assert_eq!(config.alerts.receivers[0].min_severity, Severity::Error);
    assert!(!format!("{config:?}").contains(SECRET));
}

#[test]
fn each_mistake_is_placed_and_explained_and_gives_no_secret_away() {
    let url = "url: 'http://127.0.0.1:9/s3cr3t'";
    let twice = format!(
        "{}\n    - {{name: ops, type: webhook, {url}}}",
        receiver(url)
    );
    for (text, line, words) in [
        ("alert: {}".into(), 1, "did you mean `alerts`?"),
        ("history:\n  keepFor: 90".into(), 2, "like 30s"),
        (
            oidc("http://id.example", "/', viewers: [a]"),
            1,
            "never sent over plain http",
        ),
        (
            oidc("https://id.example", "', viewers: [a]").replace("https://hub", "http://hub"),
            1,
            "never sent over plain http",
        ),
        (
            oidc("https://id.example", "/fleet', viewers: [a]"),
            1,
            "leave out the path",
        ),
        (oidc("https://id.example", "'"), 1, "nobody could sign in"),
        ("history: {keepFor: 0s}".into(), 1, "above zero"),
        ("history: {keepEntries: 0}".into(), 1, "above zero"),
        ("history: {keepEntries: s3cr3t}".into(), 1, "expected"),
        ("history: {}\n---\nalerts: {}".into(), 3, "one document"),
        (receiver(&format!("{url}, minSeverity: warn")), 3, "warning"),
        (
            receiver(&format!("{url}, bearertoken: s3cr3t")),
            3,
            "`bearerToken`?",
        ),
        (
            receiver(&format!("{url}, bearerToken: \"s3cr3t\\nx\"")),
            3,
            "one line",
        ),
        (receiver(&format!("{url}, bearerToken: ' '")), 3, "empty"),
        (receiver("http://127.0.0.1:9/s3cr3t"), 3, "unknown key"),
        (receiver("url: hooks.example/s3cr3t"), 3, "starts with http"),
        (receiver("url: {env: s3cr3t}"), 3, "not set"),
        (receiver("url: {file: s3cr3t}"), 3, "cannot read"),
        (
            receiver("url: {file: url, env: TOKEN}"),
            3,
            "expected a string",
        ),
        (receiver("url: *s3cr3t"), 3, "invalid YAML"),
        (twice, 4, "two receivers"),
        (
            "shards: [{name: EU, selector: a=b}]".into(),
            1,
            "lower-case",
        ),
        (
            "shards:\n- {name: a, selector: a=b}\n- {name: a, selector: a=c}".into(),
            3,
            "earlier shard",
        ),
        ("shards: [{name: a}]".into(), 1, "selector"),
    ] {
        let error = read(&text).unwrap_err();
        assert!(error.starts_with(&format!("hub.yaml:{line}:")), "{error}");
        assert!(error.contains(words) && !error.contains(SECRET), "{error}");
    }
}

#[test]
fn a_receiver_with_a_credential_needs_https_beyond_loopback() {
    let with = |url: &str, fields: &str| {
        let text = format!("alerts: {{receivers: [{{name: ops, {fields}}}]}}");
        let secrets = Secrets {
            folder: Path::new("."),
            variable: &|_| Some(url.into()),
        };
        let text = text.replace("URL", &format!("'{url}'"));
        let config = OperatorConfig::read("hub.yaml", text.as_bytes(), &secrets, &origin());
        config.map(drop).map_err(|fault| fault.to_string())
    };
    for (rest, fields) in [
        ("HOST", "type: alertmanager, url: URL, bearerToken: s3cr3t"),
        ("me:s3cr3t@HOST", "type: alertmanager, url: URL"),
        ("s3cr3t@HOST", "type: webhook, url: URL"),
        ("HOST/?key=s3cr3t", "type: webhook, url: URL"),
        ("HOST/s3cr3t", "type: webhook, url: {env: HOOK}"),
        ("HOST/s3cr3t", "type: slack, url: URL"),
    ] {
        let at = |scheme, host| with(&format!("{scheme}://{rest}").replace("HOST", host), fields);
        assert_eq!(at("https", "alerts.example"), Ok(()));
        assert_eq!(at("http", "127.0.0.1"), Ok(()));
        let error = at("http", "alerts.example").unwrap_err();
        assert!(error.starts_with("hub.yaml:1:"), "{error}");
        assert!(error.contains("plain http") && !error.contains(SECRET));
    }
    for (path, fields) in [
        ("/prefix", "type: alertmanager, url: {env: HOOK}"),
        ("", "type: webhook, url: {env: HOOK}"),
        ("/alerts", "type: webhook, url: URL"),
    ] {
        let url = format!("http://alerts.monitoring:9093{path}");
        assert_eq!(with(&url, fields), Ok(()));
    }
}

#[test]
fn commit_statuses_need_a_repository_and_a_token() {
    let section = |fields: &str| read(&format!("commitStatus: {{{fields}}}"));
    for kind in ["github", "gitlab", "gitea"] {
        let config = section(&format!(
            "type: {kind}, repository: a/b, token: {{env: TOKEN}}"
        ))
        .unwrap();
        assert!(config.commit_status.is_some() && !format!("{config:?}").contains(SECRET));
    }
    for (fields, words) in [
        ("type: gitub, repository: a/b", "github"),
        ("type: github", "repository"),
        ("type: github, repository: a/b/c", "like acme/infra"),
        ("type: github, repository: a/b.git", "like acme/infra"),
        ("type: gitlab, repository: ../b", "or its id"),
        ("type: gitlab, repository: s3cr3t", "or its id"),
        ("type: github, repository: a/b, apiUrl: s3cr3t", "http://"),
        ("type: github, repository: a/b, context: ''", "1 to 255"),
    ] {
        let error = section(&format!("{fields}, token: s3cr3t")).unwrap_err();
        assert!(
            error.contains("hub.yaml:1:") && error.contains(words),
            "{error}"
        );
        assert!(!error.contains(SECRET), "{error}");
    }
}

#[test]
fn a_hub_is_a_shard_only_if_both_its_flag_and_its_file_say_so() {
    let shards = "shards: [{name: eu, selector: region=eu, url: 'https://eu.example'}, {name: us, selector: region=us}]";
    let choose = |text, name| {
        read(text)
            .unwrap()
            .choose_shard(name)
            .map(|it| it.map(|it| it.own))
    };
    assert_eq!(choose("", None), Ok(None));
    assert_eq!(choose(shards, Some("us")), Ok(Some("us".into())));
    assert!(choose(shards, None).unwrap_err().contains("give --shard"));
    assert!(
        choose(shards, Some("ap"))
            .unwrap_err()
            .contains("no shard `ap`")
    );
    assert!(
        choose("", Some("eu"))
            .unwrap_err()
            .contains("no shard `eu`")
    );
}
