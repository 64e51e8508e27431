//! The agent's chart, installed by the command that `agents add` prints.

use fleetwright_lab::{Json, Kind, User, tool};

use super::*;

#[test]
fn the_printed_command_installs_an_agent_whose_own_account_can_deliver() -> Result {
    // Its ClusterRole and namespace would outlive a shared server's turn.
    let (dev, project) = (lab::Cluster::start(&lab::Lab::start()?)?, private());
    let (hub, home) = (project.hub(), project.home.path());
    let added = project.operate(&hub, &["agents", "add", "dev"]).exits(0);
    std::fs::write(home.join("token"), &added.stdout)?;
    Kubeconfig::default()
        .with("dev", dev.context().token(&dev.token(User::Admin)))
        .write(home.join("admin"))?;
    let printed = added
        .stderr
        .lines()
        .find_map(|it| it.trim().strip_prefix("helm "))
        .unwrap();
    let program = tool("helm")?;
    let helm = || {
        let mut helm = Command::new(&program);
        helm.env_clear()
            .env("HOME", home)
            .current_dir(lab::checkout())
            .args(printed.split(' '));
        helm.args(["--kube-context", "dev", "--kubeconfig"])
            .arg(home.join("admin"));
        helm
    };
    let install = |helm: &mut Command| {
        let installed = helm
            .stdin(std::fs::File::open(home.join("token"))?)
            .output()?;
        anyhow::ensure!(installed.status.success(), "{installed:?}");
        Ok(())
    };
    install(helm().args(["--set", "hubCA=PEM"]))?;
    // A rotation runs it again, and must keep the other values.
    install(&mut helm())?;

    let get = |api, kind, name| dev.get(Kind::new(api, kind).within("fleetwright"), name);
    let pod = get("apps/v1", "Deployment", "fleetwright-agent")?["spec"]["template"]["spec"].take();
    assert!(
        pod["affinity"]
            .to_string()
            .contains(r#"{"key":"karpenter.sh/nodepool","operator":"DoesNotExist"}"#)
    );
    let args = "agent --hub https://HUB_ADDRESS --cluster dev --token-file /etc/fleetwright/token/token --hub-ca-file /etc/fleetwright/config/hubCA";
    assert_eq!(
        pod["containers"][0]["args"],
        json!(Vec::from_iter(args.split(' ')))
    );
    let secret = get(
        "v1",
        "Secret",
        named(&pod["volumes"], "token")["secret"]["secretName"].text(),
    )?;
    let token = base64::Engine::decode(
        &base64::prelude::BASE64_STANDARD,
        secret["data"]["token"].text(),
    )?;
    let account = dev.kubectl(&[
        "create",
        "token",
        pod["serviceAccountName"].text(),
        "-n",
        "fleetwright",
    ])?;
    let _agent = Agent::start(
        hub.url(),
        "dev",
        &String::from_utf8(token)?,
        dev.context().token(account.trim()),
    );
    hub.await_in_sync("dev", &head(&project));
    let checked = project
        .operate(&hub, &["doctor", "--hub", hub.url(), "-o", "json"])
        .exits(0);
    assert_eq!(checked.cluster("dev")["missing"], json!([]));
    Ok(())
}
