//! Tokens, redirects and deadlines, against `git http-backend`.

use std::fs;
use std::net::TcpListener;
use std::time::Duration;

use fleetwright_lab::git::HttpServer;
use fleetwright_lab::wait_for;

use super::*;

fn token(token: &str) -> GitOptions {
    GitOptions {
        token: Some(token.into()),
        ..GitOptions::default()
    }
}

fn bearer(text: &str) -> GitOptions {
    GitOptions {
        bearer: true,
        ..token(text)
    }
}

fn logins(server: &HttpServer) -> Vec<String> {
    let requests = server.take_requests().into_iter();
    requests.filter_map(|request| request.login).collect()
}

#[test]
fn a_token_comes_from_the_options_or_the_url() {
    let repo = repo();
    let server = HttpServer::http(&repo, Some("s3/cret")).unwrap();
    let named = GitOptions {
        username: Some("deploy".into()),
        ..token("s3/cret")
    };
    for (in_url, options, login) in [
        ("", token("s3/cret\n"), "x-access-token:s3/cret"),
        ("", named, "deploy:s3/cret"),
        ("me:old@", token("s3/cret"), "me:s3/cret"),
        ("me:s3%2Fcret@", GitOptions::default(), "me:s3/cret"),
        ("s3%2Fcret@", GitOptions::default(), "s3/cret:"),
    ] {
        let url = server.url().replace("://", &format!("://{in_url}"));
        assert_eq!(fetch(&url, options).unwrap(), "one");
        assert_eq!(logins(&server)[0], login);
    }
}

#[test]
fn a_bearer_token_goes_with_every_request_and_never_as_a_password() {
    let repo = repo();
    let server = HttpServer::http(&repo, Some("s3cret")).unwrap();
    assert_eq!(fetch(&server.url(), bearer("s3cret\n")).unwrap(), "one");
    let requests = server.take_requests();
    assert!(requests.iter().any(|it| it.method == "POST"));
    assert!(
        requests
            .iter()
            .all(|it| it.login.as_deref() == Some("Bearer:s3cret"))
    );

    assert_fails(fetch(&server.url(), bearer("wrong")), "refused the token");
    assert_eq!(logins(&server), ["Bearer:wrong"]);
    let error = fetch(&server.url(), bearer("s3cret\nmore")).unwrap_err();
    assert!(
        error.contains("one line") && !error.contains("s3cret"),
        "{error}"
    );
}

#[test]
fn a_refused_token_is_offered_once_and_never_shown() {
    let repo = repo();
    let server = HttpServer::http(&repo, Some("right")).unwrap();
    let url = server.url();
    let refused = format!("cannot read the repository {url}: the server refused the token");
    let embedded = url.replace("://", "://me:wrong@");
    for (url, options) in [(&url, token("wrong")), (&embedded, GitOptions::default())] {
        let error = fetch(url, options).unwrap_err();
        let (headline, help) = error.split_once('\n').unwrap();
        assert_eq!(headline, refused);
        assert!(help.contains("--git-username") && help.contains("--git-bearer-auth"));
        assert_eq!(logins(&server).len(), 1);
    }
    assert_fails(fetch(&url, GitOptions::default()), "asks for a token");
    let elsewhere = url.replace("origin.git", "other.git");
    assert_fails(fetch(&elsewhere, token("right")), "no such repository");
}

#[test]
fn the_token_file_is_read_at_each_fetch() {
    let repo = repo();
    let server = HttpServer::http(&repo, None).unwrap();
    let file = repo.workdir().with_file_name("token");
    let options = GitOptions {
        token_file: Some(file.clone()),
        ..GitOptions::default()
    };
    let source = Source::open(origin(&server.url(), None), options, None).unwrap();
    assert_fails(source.snapshot(), "cannot use the token file");
    for token in ["first", "second"] {
        server.set_token(token);
        fs::write(&file, format!("{token}\n")).unwrap();
        assert_eq!(fleet(&source.snapshot().unwrap()), "one");
    }
    fs::write(&file, "\n").unwrap();
    assert_fails(source.snapshot(), "it is empty");
}

#[test]
fn a_token_is_not_paired_with_plain_http_beyond_loopback() {
    // Opening connects to nothing.
    let open = |url, options| Source::open(origin(url, None), options, None).map(drop);
    assert_fails(open("http://git.test/a", token("t")), "plain http");
    assert_fails(open("http://localhost.test/a", token("t")), "plain http");
    let embedded = open("http://me:t@git.test/a", GitOptions::default());
    assert_fails(embedded, "http://git.test/a: credentials are never sent");
    open("http://git.test/a", GitOptions::default()).unwrap();
    open("https://git.test/a", token("t")).unwrap();
    open("http://[::1]/a", token("t")).unwrap();
}

#[test]
fn a_redirect_takes_no_token_to_another_server() {
    let repo = repo();
    let other = HttpServer::http(&repo, Some("s3cret")).unwrap();
    let by_another_name = other.url().replace("127.0.0.1", "localhost");
    // The redirect comes before the token is asked for, or after.
    for asks in [None, Some("s3cret")] {
        for target in [&by_another_name, &other.url()] {
            let server = HttpServer::http(&repo, asks).unwrap();
            server.redirect_to(target);
            assert_fails(fetch(&server.url(), token("s3cret")), "redirects");
            assert_eq!(logins(&other), [""; 0], "{asks:?} {target}");
        }
    }
}

#[test]
fn no_request_follows_a_redirect_to_another_host() {
    let repo = repo();
    repo.write("fleet.yaml", "two").commit("Second");
    let other = HttpServer::http(&repo, None).unwrap();
    for options in [token("s3cret"), bearer("s3cret")] {
        let server = HttpServer::http(&repo, Some("s3cret")).unwrap();
        let source = Source::open(origin(&server.url(), None), options, None).unwrap();
        source.snapshot().unwrap();
        server.redirect_to(&other.url().replace("127.0.0.1", "localhost"));
        assert_fails(source.snapshot(), "redirects");
        assert_fails(source.deepen(), "redirects");
        assert_eq!(other.take_requests(), []);
    }
}

#[test]
fn neither_a_proxy_nor_a_submodules_server_gets_a_token_meant_for_loopback() {
    let repo = repo();
    let other = HttpServer::http(&repo, Some("s3cret")).unwrap();
    let modules = format!("[submodule \"m\"]\npath = m\nurl = {}\n", other.url());
    fs::create_dir(repo.workdir().join("m")).unwrap();
    let gitlink = format!("160000,{},m", repo.git(&["rev-parse", "HEAD"]));
    repo.git(&["update-index", "--add", "--cacheinfo", &gitlink]);
    repo.write(".gitmodules", modules).commit("Add a submodule");
    let server = HttpServer::http(&repo, Some("s3cret")).unwrap();
    let options = GitOptions {
        proxy: Some(other.url().replace("/origin.git", "").into()),
        ..token("s3cret")
    };
    let source = Source::open(origin(&server.url(), None), options, None).unwrap();
    assert_fails(list(&source.snapshot().unwrap(), "m"), "submodule");
    assert_eq!(other.take_requests(), []);
}

#[test]
fn a_renamed_repository_is_followed_within_its_server() {
    let repo = repo();
    let server = HttpServer::http(&repo, Some("s3cret")).unwrap();
    fs::rename(repo.origin(), repo.origin().with_file_name("new.git")).unwrap();
    server.redirect_to(&server.url().replace("origin.git", "new.git"));
    assert_eq!(fetch(&server.url(), token("s3cret")).unwrap(), "one");
}

#[test]
fn a_poll_that_finds_nothing_new_asks_for_no_objects() {
    let repo = repo();
    repo.git(&["tag", "-a", "-m", "A release", "v1"]);
    repo.git(&["push", "origin", "v1"]);
    let short = repo.git(&["rev-parse", "--short=9", "HEAD"]);
    let server = HttpServer::http(&repo, None).unwrap();
    let dir = tempfile::tempdir().unwrap();
    for (turn, rev) in [None, Some("v1"), Some(&*short)].into_iter().enumerate() {
        for cache in [None, Some(&*dir.path().join(turn.to_string()))] {
            let source = open(origin(&server.url(), rev), cache);
            assert_eq!(server.take_requests(), []);
            source.snapshot().unwrap();
            assert!(server.take_requests().iter().any(|r| r.method == "POST"));
            source.snapshot().unwrap();
            let methods = server.take_requests().into_iter().map(|r| r.method);
            assert_eq!(Vec::from_iter(methods), ["GET"]);
        }
    }
}

#[test]
fn a_fetch_ends_at_its_deadline_and_no_second_one_piles_up() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/a.git", listener.local_addr().unwrap());
    let source = open(origin(&url, None), None);
    source.set_deadline(Duration::from_millis(50));
    assert_fails(source.snapshot(), "the fetch did not finish in 50ms");
    assert_fails(source.snapshot(), "an earlier fetch");
    drop(listener.accept().unwrap());
    let free = || (!source.snapshot().err()?.to_string().contains("earlier")).then_some(());
    wait_for("the overdue fetch to end", free).unwrap();
}
