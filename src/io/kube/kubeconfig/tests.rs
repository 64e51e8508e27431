use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::*;

const TIMEOUT: Duration = Duration::from_secs(1);

fn write(folder: &TempDir, name: &str, text: &str) -> PathBuf {
    let path = folder.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    path
}

fn config(context: &str, cluster: &str, user: &str) -> String {
    format!(
        "contexts: [{{name: '{context}', context: {{cluster: c, user: u}}}}]\n\
         clusters: [{{name: c, cluster: {{{cluster}}}}}]\n\
         users: [{{name: u, user: {{{user}}}}}]\n"
    )
}

fn load(text: &str) -> Result<Kubeconfigs, KubeconfigError> {
    let folder = TempDir::new().unwrap();
    Kubeconfigs::load_in(&[write(&folder, "config", text)], &Environment::default())
}

#[test]
fn the_first_file_to_name_an_entry_wins_it_whole() {
    let folder = TempDir::new().unwrap();
    let first = write(&folder, "a", &config("one", "server: first", "token: t"));
    let second = write(&folder, "b", &config("two", "server: second", "as: admin"));
    let merged = Kubeconfigs::load_in(&[first, second], &Environment::default()).unwrap();
    assert_eq!(merged.contexts(), ["one", "two"]);
    let (cluster, user) = merged.resolve("two").unwrap();
    assert_eq!(cluster.server.as_deref(), Some("first"));
    assert_eq!(user.as_user, None);
}

#[test]
fn paths_are_relative_to_their_own_file_and_a_bare_command_is_not_a_path() {
    let folder = TempDir::new().unwrap();
    let users = "users:\n\
        - {name: u, user: {tokenFile: token, client-key: /key, exec: {command: ./login}}}\n\
        - {name: bare, user: {exec: {command: aws}}}";
    let paths = [
        write(&folder, "a/config", users),
        write(
            &folder,
            "b/config",
            &config("x", "certificate-authority: ca", ""),
        ),
    ];
    let merged = Kubeconfigs::load_in(&paths, &Environment::default()).unwrap();
    let (cluster, user) = merged.resolve("x").unwrap();
    assert_eq!(
        cluster.certificate_authority,
        Some(folder.path().join("b/ca"))
    );
    assert_eq!(user.token_file, Some(folder.path().join("a/token")));
    assert_eq!(user.client_key, Some("/key".into()));
    assert_eq!(user.exec.unwrap().command, folder.path().join("a/login"));
    assert_eq!(
        merged.users["bare"].exec.as_ref().unwrap().command,
        Path::new("aws")
    );
}

#[test]
fn sources_are_tried_in_order() {
    let folder = TempDir::new().unwrap();
    let given = write(&folder, "given", &config("given", "", ""));
    let listed = write(&folder, "listed", &config("listed", "", ""));
    write(&folder, ".kube/config", &config("home", "", ""));
    let mut environment = Environment {
        kubeconfig: env::join_paths([&folder.path().join("absent"), Path::new(""), &listed]).ok(),
        home: Some(folder.path().into()),
        service: Some(("::1".into(), "443".into())),
        service_account: folder.path().into(),
        ..Environment::default()
    };
    let found =
        |paths: &[PathBuf], environment: &_| Kubeconfigs::load_in(paths, environment).unwrap();
    assert_eq!(found(&[given], &environment).contexts(), ["given"]);
    assert_eq!(found(&[], &environment).contexts(), ["listed"]);
    environment.kubeconfig = Some("".into());
    assert_eq!(found(&[], &environment).contexts(), ["home"]);
    environment.home = None;
    let (cluster, user) = found(&[], &environment).resolve("in-cluster").unwrap();
    assert_eq!(cluster.server.as_deref(), Some("https://[::1]:443"));
    assert_eq!(user.token_file, Some(folder.path().join("token")));
}

#[test]
fn a_missing_file_is_named() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("absent");
    let environment = Environment {
        kubeconfig: Some(path.clone().into()),
        ..Environment::default()
    };
    let error = |paths: &[PathBuf]| {
        Kubeconfigs::load_in(paths, &environment)
            .unwrap_err()
            .to_string()
    };
    let shown = path.display();
    assert_eq!(
        error(std::slice::from_ref(&path)),
        format!("cannot read the kubeconfig {shown}: no such file or directory")
    );
    assert!(error(&[]).starts_with(&format!("found no kubeconfig at {shown}:")));
}

#[test]
fn empty_files_and_null_lists_are_fine() {
    for text in [
        "",
        "\n",
        "# nothing\n",
        "---\n",
        "{}",
        "clusters: null\nusers:\ncontexts: []",
    ] {
        assert_eq!(load(text).unwrap().contexts(), [""; 0], "{text:?}");
    }
    let as_eks_writes = "exec: {command: aws, env: null, args: [--account, 012345678901, yes]}";
    let merged = load(&config("x", "", as_eks_writes)).unwrap();
    let args = merged.resolve("x").unwrap().1.exec.unwrap().args;
    assert_eq!(args, ["--account", "012345678901", "yes"]);
}

#[test]
fn a_broken_file_is_located_and_explained_and_not_quoted() {
    for (line, cause) in [
        ("  user: hunter2", "expected a map"),
        ("  user: {token: [hunter2]}", "expected a string"),
        ("  user: {as-groups: hunter2}", "expected a list"),
        ("  user: {token: hunter2: x}", "invalid YAML: "),
        ("  user: {token: \"hunter2}", "invalid YAML: "),
        ("  user: {token: @hunter2}", "this character"),
        ("  user: {token: *hunter2}", "anchor"),
        ("  user: {hunter2: a, hunter2: b}", "given twice"),
        ("- {user: {token: hunter2}}", "the key `name` is missing"),
        (
            "  user: {exec: {provideClusterInfo: hunter2}}",
            "expected a boolean",
        ),
    ] {
        let error = load(&format!("users:\n- name: u\n{line}")).unwrap_err();
        let message = error.to_string();
        assert!(
            message.contains("/config:3:") && message.contains(cause),
            "{line}: {error}"
        );
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
}

#[test]
fn an_unknown_context_gets_a_suggestion_if_one_is_close() {
    let arn = "arn:aws:eks:eu-west-1:111122223333:cluster/prod-1";
    let error = |has, asked| {
        let merged = load(&config(has, "", "")).unwrap();
        merged.connect(asked, TIMEOUT).unwrap_err().to_string()
    };
    assert_eq!(
        error("prod-1", "prdo-1"),
        r#"no kubeconfig has a context named "prdo-1"; did you mean "prod-1"?"#
    );
    assert!(error(arn, "prod-1").contains(arn));
    assert!(!error("prod-1", "staging").contains("did you mean"));
}

#[test]
fn an_unusable_entry_says_why_without_its_secret() {
    let server = "server: 'https://127.0.0.1', insecure-skip-tls-verify: true";
    let bad_proxy = format!("{server}, proxy-url: 'ftp://me:hunter2@127.0.0.1'");
    let both = format!("{server}, certificate-authority-data: AAAA");
    for (cluster, user, expected) in [
        ("", "", "has no server"),
        (
            "server: 'ssh://me:hunter2@127.0.0.1'",
            "",
            "not an http or https URL",
        ),
        (
            "server: 'https://127.0.0.1:99999'",
            "",
            "not an http or https URL",
        ),
        (
            "server: 127.0.0.1, certificate-authority-data: AAAA",
            "",
            "no PEM certificate",
        ),
        (
            "server: 127.0.0.1, certificate-authority: absent",
            "",
            "/absent: no such file",
        ),
        (
            &bad_proxy,
            "",
            "proxy-url is not an http, https or socks5 URL",
        ),
        (&both, "", "cannot be set with a certificate-authority"),
        (server, r#"token: "hunter2\nmore""#, "not one line"),
        (
            server,
            "client-certificate-data: hunter2!",
            "client-certificate-data is not base64",
        ),
        (
            server,
            "client-certificate-data: AAAA",
            "client certificate is not PEM",
        ),
        (
            server,
            "auth-provider: {name: gcp}",
            r#""gcp" is not supported"#,
        ),
        (server, "auth-provider: {name: oidc}", "has no id-token"),
        (
            server,
            "exec: {command: x, args: [hunter2], interactiveMode: Always}",
            "needs a terminal",
        ),
    ] {
        let merged = load(&config("x", cluster, user)).unwrap();
        let error = merged.connect("x", TIMEOUT).unwrap_err().to_string();
        assert!(
            error.contains(expected) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn a_context_with_a_dangling_name_fails_alone() {
    let text = "clusters: [{name: c, cluster: {server: 'http://127.0.0.1'}}]\n\
        contexts:\n\
        - {name: good, context: {cluster: c}}\n\
        - {name: bad, context: {cluster: c, user: gone}}";
    let merged = load(text).unwrap();
    assert!(merged.connect("good", TIMEOUT).is_ok());
    assert_eq!(
        merged.connect("bad", TIMEOUT).unwrap_err().to_string(),
        r#"the context "bad" names the user "gone", which no kubeconfig has"#
    );
}

#[test]
fn one_file_can_hold_ten_thousand_clusters() {
    let section = |entry: &str| {
        String::from_iter((0..10_000).map(|it| format!("- {{name: c{it}, {entry}}}\n")))
    };
    let authority = "A".repeat(1500);
    let text = format!(
        "clusters:\n{}users:\n{}contexts:\n{}",
        section(&format!(
            "cluster: {{server: s, certificate-authority-data: {authority}}}"
        )),
        section(
            "user: {exec: {apiVersion: v, command: aws, args: [--region, r, eks, get-token, --cluster-name, c]}}"
        ),
        section("context: {cluster: c0, user: c0}"),
    );
    assert_eq!(load(&text).unwrap().contexts().len(), 10_000);
}
