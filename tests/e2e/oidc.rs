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
        browser.await_text("#controls ~ section h2", "Wave")?;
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
    let refused = |answer: Response, words: &str| {
        assert!(
            answer.status == 403 && answer.body.contains(words),
            "{words}: {answer:?}"
        );
        assert!(!format!("{:?}", answer.headers).contains("fleetwright-session"));
    };
    let good = json!({"groups": "platform", "email": "boss@example.com", "email_verified": false});
    for (change, words) in [
        (json!({"groups": ["sales"]}), "42 is in no group"),
        (json!({"aud": "another-client"}), "audience"),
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
    refused(
        finish(&("a=b".into(), theirs.1)),
        "did not begin in this browser",
    );
    cookie(&finish(&mine), "fleetwright-session");
    refused(finish(&mine), "invalid_grant");
    provider.forge();
    refused(finish(&begin(&hub)), "ignature");
}
