//! Signing in through a provider.

use fleetwright_lab::{Browser, Kubeconfig, Response, http};
use serde_json::json;

use crate::support::*;

fn start() -> (Project, Provider, Hub) {
    let (project, provider) = (
        Project::with_contexts(&["dev"], &Kubeconfig::default()),
        Provider::start(),
    );
    // The provider sends browsers back here, so the hub must be told its address beforehand.
    let address = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string();
    std::fs::write(
        project.home.path().join("config.yaml"),
        provider.config(&format!("http://{address}")),
    )
    .unwrap();
    let hub =
        Hub::start(&mut project.command(&["hub", "--config", "config.yaml", "--listen", &address]));
    (project, provider, hub)
}

/// Goes to the provider. Gives the browser's cookie, and where the provider sends it back to.
fn begin(hub: &Hub) -> (String, String) {
    let location = |answer: &Response| answer.headers["location"].to_str().unwrap().to_owned();
    let leaving = hub.get("/sign-in/oidc");
    let returning = http("GET", &location(&leaving), &[], "").unwrap();
    (
        cookie(&leaving, "fleetwright-sign-in"),
        location(&returning),
    )
}

fn finish((cookie, callback): &(String, String)) -> Response {
    http("GET", callback, &[("Cookie", cookie)], "").unwrap()
}

#[track_caller]
fn refused(answer: Response, words: &str) {
    assert!(
        answer.status == 403 && answer.body.contains(words),
        "{words}: {answer:?}"
    );
    assert!(!format!("{:?}", answer.headers).contains("fleetwright-session"));
}

/// Signs in, and checks whom the dashboard greets.
#[track_caller]
fn signs_in_as(hub: &Hub, name: &str, role: &str) {
    let answer = finish(&begin(hub));
    assert_eq!(answer.status, 303, "{}", answer.body);
    let session = cookie(&answer, "fleetwright-session");
    let page = hub.send("GET", "/", &[("Cookie", &session)], "").body;
    assert!(page.contains(&format!("{name}, {role}")), "{page}");
}

#[test]
fn a_browser_signs_in_gets_its_groups_role_and_lands_where_it_was_going() -> Result {
    let (_project, provider, hub) = start();
    let browser = Browser::start()?;
    for (groups, shown, can_pause) in [
        (
            json!(["sales", "developers"]),
            "on-call@example.com, viewer",
            false,
        ),
        (
            json!(["developers", "platform"]),
            "on-call@example.com, operator",
            true,
        ),
    ] {
        provider.vouch_for(json!({"email": "on-call@example.com", "groups": groups}));
        browser.open(&format!("{}/rollout", hub.url()))?;
        browser.click("#oidc")?;
        browser.await_text("#user", shown)?;
        browser.await_text("h1", "Rollout")?;
        assert_eq!(browser.text("#controls button")? == "Pause", can_pause);
        browser.click("#sign-out")?;
        browser.await_text("#oidc", "Sign in")?;
    }
    assert_eq!(browser.errors()?, [""; 0]);
    assert!(!hub.log().contains(CLIENT_SECRET));
    Ok(())
}

#[test]
fn no_session_comes_of_an_answer_that_is_wrong_in_any_way() {
    let (_project, provider, hub) = start();
    let good = json!({"groups": "platform", "email": "boss@example.com", "email_verified": false});
    for (change, words) in [
        (json!({"groups": ["sales"]}), "42 is in no group"),
        (json!({"aud": "another-client"}), "audience"),
        (json!({"aud": ["a", "b"], "azp": "hub"}), "audience"),
        (json!({"aud": ["hub", "b"], "azp": "b"}), "another client"),
        (json!({"iss": "https://id.example"}), "issuer"),
        (json!({"exp": 1}), "xpired"),
        (json!({"nonce": "of-another-sign-in"}), "nonce"),
    ] {
        provider.vouch_for(with(good.clone(), change));
        refused(finish(&begin(&hub)), words);
    }
    provider.vouch_for(good);
    let (mine, theirs) = (begin(&hub), begin(&hub));
    refused(
        finish(&(mine.0.clone(), theirs.1.clone())),
        "did not begin in this browser",
    );
    for _ in 0..20 {
        refused(
            finish(&("a=b".into(), theirs.1.clone())),
            "did not begin in this browser",
        );
    }
    // Others' failures do not count against it.
    cookie(&finish(&mine), "fleetwright-session");
    refused(finish(&mine), "invalid_grant");
    provider.forge();
    refused(finish(&begin(&hub)), "ignature");
}

#[test]
fn the_id_tokens_of_common_providers_are_accepted() {
    let (_project, provider, hub) = start();
    let usual = json!({"groups": ["platform"], "email": "ann@example.com"});
    for (change, name) in [
        (
            json!({"updated_at": "2030-01-31T18:00:00.123Z"}),
            "ann@example.com",
        ),
        (
            json!({"aud": ["a-project", "hub"], "azp": "hub"}),
            "ann@example.com",
        ),
        (json!({"aud": ["hub", "a-project"]}), "ann@example.com"),
        (json!({"email_verified": "true"}), "ann@example.com"),
        (json!({"email_verified": "false"}), "42"),
    ] {
        provider.vouch_for(with(usual.clone(), change));
        signs_in_as(&hub, name, "operator");
    }
}

#[test]
fn groups_that_the_id_token_lacks_come_from_user_info_about_the_same_person() {
    let (_project, provider, hub) = start();
    provider.vouch_for(json!({"preferred_username": "ann"}));
    refused(finish(&begin(&hub)), "UserInfo failed");
    provider.answer("/userinfo", json!({"sub": "43", "groups": ["platform"]}));
    refused(finish(&begin(&hub)), "UserInfo failed");
    provider.answer("/userinfo", json!({"sub": "42"}));
    refused(finish(&begin(&hub)), "ann is in no group");
    provider.answer("/userinfo", json!({"sub": "42", "groups": ["developers"]}));
    signs_in_as(&hub, "ann", "viewer");
}

#[test]
fn groups_that_entra_id_leaves_out_come_from_microsoft_graph() {
    let (_project, provider, hub) = start();
    provider.vouch_for(json!({
        "_claim_names": {"groups": "src1"},
        "_claim_sources": {"src1": {"endpoint": "https://graph.invalid/users/42/getMemberObjects"}},
    }));
    refused(finish(&begin(&hub)), "403 Forbidden. Grant the application");
    let groups = (0..300).map(|number| number.to_string());
    let groups = Vec::from_iter(groups.chain(["platform".into()]));
    provider.answer("/v1.0/me/getMemberGroups", json!({"value": groups}));
    signs_in_as(&hub, "42", "operator");
}

#[test]
fn no_endpoint_that_the_provider_names_is_used_over_plain_http() {
    let words = "it names http://id.invalid, and credentials are never sent over plain http";
    for (endpoint, claims) in [
        ("authorization_endpoint", None),
        ("jwks_uri", None),
        ("token_endpoint", Some(json!({}))),
        ("userinfo_endpoint", Some(json!({}))),
        ("userinfo_endpoint", Some(json!({"hasgroups": true}))),
    ] {
        let (_project, provider, hub) = start();
        provider.advertise(json!({endpoint: "http://id.invalid/path"}));
        if let Some(claims) = claims {
            provider.vouch_for(claims);
            refused(finish(&begin(&hub)), words);
        } else {
            let answer = hub.get("/sign-in/oidc");
            assert!(
                answer.status == 502 && answer.body.contains(words),
                "{answer:?}"
            );
        }
    }
}
