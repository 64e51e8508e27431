//! Which server gets the token. Nothing here makes a request.

use crate::io::config::OperatorConfig;
use crate::io::git::Origin;

/// The URL that statuses of `acme/infra` go to, up to the repository's name.
fn api(repo: &str, fields: &str) -> Result<String, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = format!("commitStatus: {{repository: acme/infra, token: t, type: {fields}}}");
    std::fs::write(&file, text).unwrap();
    let origin = Origin::Git {
        url: repo.into(),
        rev: None,
        path: None,
    };
    let config = OperatorConfig::load(file.path(), &origin).map_err(|error| error.to_string())?;
    let url = config.commit_status.unwrap().url("id");
    Ok(url.as_str().rsplit_once("/acme").unwrap().0.into())
}

#[test]
fn the_api_is_on_the_host_of_the_repository_unless_another_is_given() {
    for (repos, fields, expected) in [
        (
            &[
                "https://github.com/acme/infra.git",
                "https://www.GitHub.com/acme/infra",
                "git@github.com:acme/infra.git",
                "ssh://git@ssh.github.com:443/acme/infra",
            ][..],
            "github",
            "https://api.github.com/repos",
        ),
        (
            &[
                "https://me:pw@git.test/acme/infra",
                "git.test:acme/infra",
                "[git@git.test:2222]:acme/infra",
            ],
            "github",
            "https://git.test/api/v3/repos",
        ),
        (
            &["https://github.com.test/acme/infra"],
            "github",
            "https://github.com.test/api/v3/repos",
        ),
        (
            &[
                "git@gitlab.com:acme/infra.git",
                "https://gitlab.com/a/mirror",
            ],
            "gitlab",
            "https://gitlab.com/api/v4/projects",
        ),
        (
            &["https://git.test:8443/gitlab/acme/infra.git"],
            "gitlab",
            "https://git.test:8443/gitlab/api/v4/projects",
        ),
        (
            &["http://127.0.0.1:3000/acme/infra"],
            "gitea",
            "http://127.0.0.1:3000/api/v1/repos",
        ),
        (
            &["/srv/infra", "https://gitlab.com/acme/infra"],
            "github, apiUrl: 'https://api.test'",
            "https://api.test/repos",
        ),
    ] {
        for repo in repos {
            assert_eq!(api(repo, fields).as_deref(), Ok(expected), "{repo}");
        }
    }
}

#[test]
fn a_token_goes_neither_to_a_guessed_host_nor_in_the_clear() {
    for (repo, fields, words) in [
        ("/srv/infra", "github", "names no server"),
        ("file:///srv/infra", "gitlab", "names no server"),
        ("http://git.test/acme/infra", "gitlab", "plain http"),
        ("https://gitlab.com/acme/infra", "github", "another type"),
        ("git@github.com:acme/infra", "gitea", "another type"),
        (
            "/srv/infra",
            "gitea, apiUrl: 'http://git.test'",
            "plain http",
        ),
        ("git.test:a", "github, ref: main", "only for GitLab"),
    ] {
        let error = api(repo, fields).unwrap_err();
        assert!(error.contains(":1:") && error.contains(words), "{error}");
    }
}
