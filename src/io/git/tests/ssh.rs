//! Keys and host keys, against `sshd`.

use std::fs;

use fleetwright_lab::git::SshServer;
use fleetwright_lab::wait_for;

use super::*;

fn options(key: &Path, known_hosts: &Path) -> GitOptions {
    // With no timeout the socket blocks. After a refusal, libssh2 then restores that mode on the
    // closed descriptor, which another test may have been given.
    prepare_git(std::time::Duration::from_secs(30), None);
    GitOptions {
        ssh_key: Some(key.into()),
        known_hosts: Some(known_hosts.into()),
        ..GitOptions::default()
    }
}

#[test]
fn each_type_of_key_and_style_of_address_works() {
    let repo = repo();
    let server = SshServer::start(&repo).unwrap();
    let hashed = server.hashed_known_hosts().unwrap();
    assert!(fs::read_to_string(&hashed).unwrap().starts_with("|1|"));
    let no_user = server.url().replace(&format!("{}@", server.user()), "");
    for (kind, url) in [
        ("ed25519", server.url()),
        ("ecdsa", server.scp_url()),
        ("rsa", no_user),
    ] {
        let options = GitOptions {
            username: Some(server.user().into()),
            ..options(&server.allowed_key(kind, "").unwrap(), &hashed)
        };
        assert_eq!(fetch(&url, options).unwrap(), "one", "{}", server.log());
    }
}

#[test]
fn a_locked_key_needs_its_passphrase() {
    let repo = repo();
    let server = SshServer::start(&repo).unwrap();
    let key = server.allowed_key("ed25519", "open sesame").unwrap();
    let with = |passphrase: Option<&str>| {
        let options = GitOptions {
            ssh_passphrase: passphrase.map(Into::into),
            ..options(&key, &server.known_hosts().unwrap())
        };
        fetch(&server.url(), options)
    };
    assert_eq!(with(Some("open sesame")).unwrap(), "one");
    assert_fails(with(Some("wrong")), "passphrase");
    assert_fails(with(None), "passphrase");
}

#[test]
fn a_refused_key_is_offered_once() {
    let repo = repo();
    let server = SshServer::start(&repo).unwrap();
    let key = server.stranger_key("ed25519", "").unwrap();
    let with = |key: &Path| fetch(&server.url(), options(key, &server.known_hosts().unwrap()));
    assert_fails(
        with(&key),
        &format!("refused the SSH key {}", key.display()),
    );
    let ended = || Some(server.log()).filter(|log| log.contains("authenticating user"));
    let log = wait_for("the connection to end", ended).unwrap();
    assert_eq!(log.matches("Failed publickey").count(), 1, "{log}");
    assert_fails(with(&key.with_extension("gone")), "cannot use the SSH key");
    assert_fails(with(&key.with_extension("pub")), "not a private key");
}

#[test]
fn an_untrusted_host_is_offered_no_key() {
    let repo = repo();
    let (server, twin) = (
        SshServer::start(&repo).unwrap(),
        SshServer::start(&repo).unwrap(),
    );
    let key = server.allowed_key("ed25519", "").unwrap();
    let lines = |server: &SshServer| fs::read_to_string(server.known_hosts().unwrap()).unwrap();
    let (right, others) = (lines(&server), lines(&twin));
    let host = |lines: &str| lines.split(' ').next().unwrap().to_owned();
    let file = key.with_file_name("hosts");
    let attempt = || fetch(&server.url(), options(&key, &file));
    assert_fails(attempt(), "cannot read the known hosts");
    for (lines, words) in [
        (others.clone(), "the host is unknown"),
        (others.replace(&host(&others), &host(&right)), "has changed"),
        (
            right.replace(&host(&right), "@revoked *") + &right,
            "revoked",
        ),
    ] {
        fs::write(&file, lines).unwrap();
        assert_fails(attempt(), words);
    }
    assert!(!server.log().contains("publickey"), "{}", server.log());
}
