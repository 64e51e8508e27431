use fleetwright_lab::{BlackHole, cluster};
use futures::future::join_all;
use tokio_util::sync::CancellationToken;

use super::imitation::Imitation;
use super::relay::{LOGIN, Relay, Style};
use super::*;

#[tokio::test]
async fn everything_shares_one_connection_even_from_a_cold_start() {
    let cluster = cluster().unwrap();
    let relay = Relay::start(&cluster, Style::Tcp).await;
    let connection = connect(relay.in_place_of(&cluster));
    let watch = connection.clone().watch(CancellationToken::new());
    let (observed, _) = tokio::join!(
        until_whole(&watch),
        join_all((0..8).map(|_| read_whole(&connection)))
    );
    let create = Request::Create(pool("a"));
    connection
        .write(&pools(&observed).api, "a", &create, false)
        .await
        .unwrap();
    until_pool(&watch, "a").await;
    assert_eq!(relay.connections(), 1);
}

#[tokio::test]
async fn a_front_without_http2_carries_reads_watches_and_writes() {
    let cluster = cluster().unwrap();
    let relay = Relay::start(&cluster, Style::Http1Front).await;
    let connection = connect(relay.in_place_of(&cluster));
    for _ in 0..10 {
        connection.get("get the version", "/version").await.unwrap();
    }
    assert!(relay.connections() < 10, "idle connections are reused");
    let watch = connection.watch(CancellationToken::new());
    let observed = until_whole(&watch).await;
    let create = Request::Create(pool("a"));
    connection
        .write(&pools(&observed).api, "a", &create, false)
        .await
        .unwrap();
    until_pool(&watch, "a").await;
    assert!(
        relay.connections() > observed.kinds.len(),
        "each watch has its own"
    );
}

#[tokio::test]
async fn each_kind_of_proxy_works_with_its_password_and_not_without() {
    let cluster = cluster().unwrap();
    for (scheme, style, refusal) in [
        ("http", Style::Connect, "proxy authorization required"),
        (
            "https",
            Style::ConnectOverTls,
            "proxy authorization required",
        ),
        ("socks5", Style::Socks5, "credentials not accepted"),
    ] {
        let relay = Relay::start(&cluster, style).await;
        let through = |login| {
            let mut context = relay.trusted_by(cluster.context());
            context.cluster["proxy-url"] = format!("{scheme}://{login}@{}", relay.address).into();
            connect(context)
        };
        read_whole(&through(LOGIN)).await;
        assert_eq!(relay.connections(), 1, "{style:?}");
        let cause = why_unknown(&through("me:hunter2")).await.cause;
        assert!(
            cause.contains(&format!("through the proxy {}", relay.address)),
            "{cause}"
        );
        assert!(
            cause.ends_with(refusal) && !cause.contains("hunter2"),
            "{cause}"
        );
    }
}

#[tokio::test]
async fn the_servers_certificate_is_checked_unless_told_not_to() {
    let cluster = cluster().unwrap();
    let stranger = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let unknown = why_unknown(&connect(Context::new(
        cluster.url(),
        &stranger.cert.pem(),
        "any",
    )))
    .await;
    assert_eq!(unknown.kind, UnknownKind::Unreachable);
    assert!(
        unknown
            .cause
            .ends_with("not trusted: it is signed by an unknown authority"),
        "{unknown}"
    );

    let mut context = cluster.context();
    context.cluster["tls-server-name"] = "other.test".into();
    let unknown = why_unknown(&connect(context.clone())).await;
    assert!(
        unknown.cause.ends_with("not valid for the name other.test"),
        "{unknown}"
    );

    context.cluster["certificate-authority-data"] = "".into();
    context.cluster["insecure-skip-tls-verify"] = true.into();
    read_whole(&connect(context)).await;
}

fn unverified(url: &str) -> Context {
    Context {
        cluster: json!({"server": url, "insecure-skip-tls-verify": true}),
        user: json!({}),
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_server_costs_one_timeout() {
    let hole = BlackHole::start().unwrap();
    let connection = connect_within(unverified(hole.url()), Duration::from_secs(10));
    let start = tokio::time::Instant::now();
    for unknown in join_all((0..3).map(|_| why_unknown(&connection))).await {
        let peer = hole.url().trim_start_matches("https://");
        assert_eq!(unknown.kind, UnknownKind::Unreachable);
        assert_eq!(unknown.cause, format!("no answer from {peer} in 10s"));
    }
    assert_eq!(start.elapsed().as_secs(), 10, "by the paused clock");
}

#[tokio::test]
async fn the_deadline_covers_a_body_that_never_ends() {
    let server = Imitation::start(|_| Some(imitation::open_watch("{".into()))).await;
    let unknown = why_unknown(&connect_within(
        server.context(),
        Duration::from_millis(300),
    ))
    .await;
    assert!(unknown.cause.ends_with("in 0.3s"), "{unknown}");
}

#[tokio::test]
async fn a_refused_connection_is_said_plainly() {
    // Bound, so that nobody else has the port, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    let unknown = why_unknown(&connect(unverified(&format!("https://{address}")))).await;
    assert_eq!(
        unknown.cause,
        format!("cannot connect to {address}: connection refused")
    );
}

#[tokio::test]
async fn a_web_page_is_not_taken_for_a_cluster() {
    let server = Imitation::start(|_| Some(axum::response::Response::new("<html>".into()))).await;
    let unknown = why_unknown(&connect(server.context())).await;
    assert_eq!(unknown.kind, UnknownKind::Other);
    assert!(
        unknown
            .cause
            .contains("not what a Kubernetes API server sends"),
        "{unknown}"
    );
    let unknown = why_unknown(&connect(unverified(&server.url.replace("http", "https")))).await;
    assert!(
        unknown.cause.ends_with("it does not speak TLS"),
        "{unknown}"
    );
}
