//! Signed commits, GitHub Apps, private authorities and proxies.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::extract::Request;
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use fleetwright_lab::git::{HttpServer, SshServer};
use fleetwright_lab::{self as lab, Kind, Kubeconfig, tool};
use http::{HeaderMap, StatusCode};
use hyper_util::rt::TokioIo;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use serde_json::{Value, json};

use crate::support::*;

fn project() -> Project {
    Project::with_contexts(&["dev"], &Kubeconfig::default())
}

fn sign_with_ssh(project: &Project, key: &Path) {
    let keygen = lab::checkout().join("target/lab/ssh/ssh-keygen");
    for (name, value) in [
        ("commit.gpgSign", "true"),
        ("gpg.format", "ssh"),
        ("gpg.ssh.program", keygen.to_str().unwrap()),
        ("user.signingKey", key.to_str().unwrap()),
    ] {
        project.repo.git(&["config", name, value]);
    }
}

/// Pushes the last commit with another message, and its signature as it was.
fn tamper(project: &Project) {
    let forged = project.home.path().join("forged");
    fs::write(
        &forged,
        project.repo.git(&["cat-file", "commit", "HEAD"]) + " and more\n",
    )
    .unwrap();
    let id = project.repo.git(&[
        "hash-object",
        "-t",
        "commit",
        "-w",
        forged.to_str().unwrap(),
    ]);
    project
        .repo
        .git(&["push", "--force", "origin", &format!("{id}:main")]);
}

#[test]
fn only_a_commit_that_a_listed_ssh_key_signed_is_used() -> Result {
    let project = project();
    let keys = SshServer::start(&project.repo)?;
    let render = || project.read(&["render", "--trusted-keys", "trusted"]);
    for algorithm in ["ed25519", "ecdsa", "rsa"] {
        let key = keys.stranger_key(algorithm, "")?;
        let public = fs::read_to_string(format!("{}.pub", key.display()))?;
        fs::write(
            project.home.path().join("trusted"),
            format!("# Releases\nci@fleetwright.invalid {public}"),
        )?;
        render().exits(2).says(if algorithm == "ed25519" {
            "is not signed"
        } else {
            "no good signature"
        });
        sign_with_ssh(&project, &key);
        project.push();
        render().exits(0);
    }
    tamper(&project);
    render().exits(2).says("no good signature");
    Ok(())
}

/// GnuPG, with its keys in a project's home.
struct Gpg<'a>(&'a Project);

impl<'a> Gpg<'a> {
    fn new(project: &'a Project) -> Result<Self> {
        let (home, program) = (project.home.path(), project.home.path().join("gpg"));
        // Its agent leaves once this folder has gone.
        let script = format!(
            "#!/bin/sh\nexec '{}' --homedir '{}' --batch \"$@\"\n",
            tool("gpg")?.canonicalize()?.display(),
            home.display()
        );
        fs::write(&program, script)?;
        fs::set_permissions(&program, PermissionsExt::from_mode(0o755))?;
        let repo = &project.repo;
        repo.git(&["config", "commit.gpgSign", "true"]);
        repo.git(&["config", "gpg.program", program.to_str().unwrap()]);
        Ok(Self(project))
    }

    fn run(&self, args: &str) -> String {
        let mut command = Command::new("sh");
        command.current_dir(self.0.home.path());
        command
            .args(["gpg", "--passphrase", ""])
            .args(args.split(' '));
        Run::of(&mut command).exits(0).stdout
    }

    /// Makes a key with a signing subkey, and gives both fingerprints.
    fn key(&self, name: &str, options: &str) -> [String; 2] {
        let fingerprint = |position| {
            let listing = self.run(&format!("--with-colons --list-keys {name}"));
            let mut found = listing.lines().filter_map(|line| line.strip_prefix("fpr"));
            found.nth(position).unwrap().trim_matches(':').to_owned()
        };
        self.run(&format!(
            "{options}--quick-generate-key {name} rsa2048 cert never"
        ));
        let primary = fingerprint(0);
        self.run(&format!(
            "{options}--quick-add-key {primary} ed25519 sign never"
        ));
        [primary, fingerprint(1)]
    }

    fn sign_as(&self, name: &str) {
        self.0.repo.git(&["config", "user.signingKey", name]);
        self.0.push();
    }

    fn export(&self, name: &str) -> String {
        self.run(&format!("--export --armor {name}"))
    }

    /// Renders with these exports in the file of trusted keys.
    fn render(&self, exports: &[&str]) -> Run {
        fs::write(self.0.home.path().join("trusted"), exports.concat()).unwrap();
        self.0.read(&["render", "--trusted-keys", "trusted"])
    }
}

#[test]
fn only_a_commit_that_a_listed_openpgp_key_signed_is_used() -> Result {
    let project = project();
    let gpg = Gpg::new(&project)?;
    gpg.run("--quick-generate-key stranger ed25519");
    gpg.key("releases", "");
    let trusted = gpg.export("releases");

    gpg.sign_as("stranger");
    gpg.render(&[&trusted]).exits(2).says("no good signature");
    gpg.render(&[&trusted, &gpg.export("stranger")]).exits(0);
    gpg.sign_as("releases");
    gpg.render(&[&trusted]).exits(0);
    tamper(&project);
    gpg.render(&[&trusted]).exits(2).says("no good signature");
    Ok(())
}

#[test]
fn a_revocation_counts_whichever_other_exports_of_the_key_are_listed() -> Result {
    let project = project();
    let (gpg, home) = (Gpg::new(&project)?, project.home.path());
    let assert_revoked = |name: &str, revoke: &str| {
        let old = gpg.export(name);
        gpg.sign_as(name);
        gpg.render(&[&old]).exits(0);
        gpg.run(revoke);
        let new = gpg.export(name);
        for exports in [&[&*new][..], &[&old, &new], &[&new, &old]] {
            gpg.render(exports).exits(2).says("the key is revoked");
        }
    };
    let [primary, _] = gpg.key("whole", "");
    let certificate = fs::read_to_string(home.join(format!("openpgp-revocs.d/{primary}.rev")))?;
    fs::write(
        home.join("revocation"),
        certificate.replace(":-----", "-----"),
    )?;
    assert_revoked("whole", "--import revocation");

    gpg.key("part", "");
    fs::write(home.join("answers"), "key 1\nrevkey\ny\n0\n\ny\nsave\n")?;
    assert_revoked("part", "--command-file answers --edit-key part");
    Ok(())
}

#[test]
fn the_newest_export_says_whether_a_key_has_expired() -> Result {
    let project = project();
    let gpg = Gpg::new(&project)?;
    let on = |day: u32| format!("--faked-system-time 2020010{day}T000000! ");
    let [primary, subkey] = gpg.key("releases", &on(1));
    gpg.sign_as("releases");
    let mut exports = gpg.export("releases");
    for (day, change, code) in [
        (2, "30d".to_owned(), 2),
        (3, "never".to_owned(), 0),
        (4, format!("30d {subkey}"), 2),
        (5, format!("never {subkey}"), 0),
    ] {
        gpg.run(&format!("{}--quick-set-expire {primary} {change}", on(day)));
        exports += &gpg.export("releases");
        let run = gpg.render(&[&exports]).exits(code);
        assert_eq!(run.stderr.contains("has expired"), code == 2, "{run}");
    }
    Ok(())
}

#[test]
fn a_hub_stays_on_the_last_signed_commit() -> Result {
    let cluster = lab::cluster()?;
    let project = Project::new(&[("dev", &cluster)]);
    let keys = SshServer::start(&project.repo)?;
    let key = keys.stranger_key("ed25519", "")?;
    sign_with_ssh(&project, &key);
    let signed = project.push();
    let hub = Hub::start(&mut project.command(&[
        "hub",
        "--trusted-keys",
        &format!("{}.pub", key.display()),
    ]));
    hub.await_in_sync("dev", &signed);

    project.repo.git(&["config", "commit.gpgSign", "false"]);
    let unsigned = project.put(&pool("unsigned")).push();
    hub.await_report("fleet", |fleet| {
        fleet["source"]["fetchError"]
            .to_string()
            .contains("is not signed")
    });
    let status = ["rollout", "status", "--hub", hub.url()];
    let status = Run::of(project.bare_command().args(status));
    status.exits(2).says("is not signed");
    assert_eq!(cluster.try_get(Kind::NODE_POOL, "unsigned")?, None);
    sign_with_ssh(&project, &key);
    hub.await_in_sync("dev", &project.remove("unsigned").push());
    // The branch has it now, and its signed successor does not vouch for it alone.
    let expedite = ["rollout", "expedite", &unsigned, "--reason", "INC-1"];
    project
        .operate(&hub, &expedite)
        .exits(2)
        .says("is not signed");
    Ok(())
}

#[test]
fn a_github_app_gets_a_token_that_only_reads_this_repository() -> Result {
    let project = project();
    let server = HttpServer::https(&project.repo, Some("ghs_issued"))?;
    let program = tool("openssl")?;
    let openssl = |line: &str| {
        Run::of(
            Command::new(&program)
                .current_dir(project.home.path())
                .args(line.split(' ')),
        )
        .exits(0)
    };
    openssl("genrsa -out app.pem 2048");
    openssl("genrsa -out other.pem 2048");
    openssl("rsa -in app.pem -RSAPublicKey_out -outform DER -out app.der");
    let public = UnparsedPublicKey::new(
        &RSA_PKCS1_2048_8192_SHA256,
        fs::read(project.home.path().join("app.der"))?,
    );
    let claims = move |headers: HeaderMap| -> Option<Value> {
        let (signed, signature) = headers["authorization"]
            .to_str()
            .ok()?
            .strip_prefix("Bearer ")?
            .rsplit_once('.')?;
        public
            .verify(
                signed.as_bytes(),
                &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?,
            )
            .ok()?;
        serde_json::from_slice(
            &BASE64_URL_SAFE_NO_PAD
                .decode(signed.split_once('.')?.1)
                .ok()?,
        )
        .ok()
    };
    let find = async move |headers| {
        let now = jiff::Timestamp::now().as_second();
        match claims(headers) {
            Some(it)
                if it["iss"] == "42"
                    && it["exp"]
                        .as_i64()
                        .is_some_and(|end| (now..now + 600).contains(&end)) =>
            {
                Ok(Json(json!({"id": 7})))
            }
            _ => Err((
                StatusCode::UNAUTHORIZED,
                Json(json!({"message": "A JSON web token could not be decoded"})),
            )),
        }
    };
    let issue = async |Json(scope): Json<Value>| {
        assert_eq!(
            scope,
            json!({"repositories": ["origin"], "permissions": {"contents": "read"}})
        );
        Json(json!({"token": "ghs_issued", "expires_at": "2099-01-01T00:00:00Z"}))
    };
    let routes = Router::new().route("/repos/origin/installation", get(find));
    let (api, _running) = serve(routes.route("/app/installations/7/access_tokens", post(issue)));

    let render = |key: &str| {
        let mut command = project.bare_command();
        command.args([
            "render",
            "--repo",
            &server.url(),
            "--github-app-id",
            "42",
            "--github-api-url",
            &api,
        ]);
        Run::of(
            command
                .args(["--github-app-key", key, "--git-ca-file"])
                .arg(server.ca_file()),
        )
    };
    render("app.pem").exits(0);
    render("other.pem").exits(2).says("could not be decoded");
    render("kubeconfig").exits(2).says("not an RSA private key");
    Ok(())
}

#[test]
fn https_goes_through_a_proxy_to_a_server_with_a_private_authority() -> Result {
    let project = project();
    let server = HttpServer::https(&project.repo, None)?;
    let tunnels = Arc::new(Mutex::new(0));
    let (count, address) = (
        Arc::clone(&tunnels),
        server.url().split('/').nth(2).unwrap().to_owned(),
    );
    let (proxy, _running) = serve(Router::new().fallback(async move |request: Request| {
        assert_eq!(
            format!("{} {}", request.method(), request.uri()),
            format!("CONNECT {address}")
        );
        *count.lock().unwrap() += 1;
        let mut far = tokio::net::TcpStream::connect(&address).await.unwrap();
        tokio::spawn(async move {
            let mut near = TokioIo::new(hyper::upgrade::on(request).await.unwrap());
            tokio::io::copy_bidirectional(&mut near, &mut far)
                .await
                .ok();
        });
    }));
    let mut command = project.bare_command();
    command.args(["render", "--repo", &server.url(), "--git-proxy", &proxy]);
    Run::of(&mut command).exits(2).says("--git-ca-file");
    Run::of(command.arg("--git-ca-file").arg(server.ca_file())).exits(0);
    assert!(*tunnels.lock().unwrap() >= 2);
    Ok(())
}
