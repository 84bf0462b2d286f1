//! What every route demands.

use std::collections::BTreeSet;
use std::slice;

use corewood_wire::access::Operation::{Describe, Read};
use corewood_wire::kafka::ErrorCode;

use crate::harness::delayed::{self, NEVER};
use crate::harness::pki::Pki;
use crate::harness::policy::{Right, everything, on_cluster, on_group, on_topic};
use crate::harness::secured::{ADMIN, password_of};
use crate::harness::web::Web;
use crate::harness::{Member, Server, Session, Setup, Worker, batch, dial};
use crate::security::{ANN, start};

/// Every path that the server answers is a string in one of these.
const ROUTES_SOURCE: &str = include_str!("../../../server/src/protocols/http/routes.rs");
const FILES_SOURCE: &str = include_str!("../../../server/src/protocols/http/page/mod.rs");

/// Open by design, since a load balancer has no login.
const OPEN: [&str; 2] = ["/healthz", "/readyz"];

/// A request, its rights, the status without one of them, and text that only they reveal.
struct Row(&'static str, Vec<Right>, u16, &'static str);

fn rows() -> [Row; 9] {
    let (cluster, topic) = (|| on_cluster(Describe), || on_topic(Describe, "orders"));
    let both = |name| vec![on_group(Describe, name), topic()];
    [
        Row("/metrics", vec![cluster()], 403, "corewood_info"),
        Row("/api/overview", vec![cluster()], 403, "cluster_id"),
        Row("/api/topic?name=orders", vec![topic()], 403, "in_sync"),
        Row(
            "/api/messages?topic=orders&partition=0",
            vec![on_topic(Read, "orders")],
            403,
            "precious",
        ),
        // A list has only what the user may see.
        Row("/api/topics", vec![topic()], 200, "orders"),
        Row(
            "/api/groups",
            vec![on_group(Describe, "readers")],
            200,
            "readers",
        ),
        Row("/api/groups", both("readers"), 200, "orders"),
        Row("/api/queues", both("jobs"), 200, "orders"),
        Row(
            "/api/queues",
            vec![on_topic(Describe, "reminders")],
            200,
            "reminders",
        ),
    ]
}

fn paths_in(source: &str) -> BTreeSet<&str> {
    let starts = source.match_indices("\"/").map(|(at, _)| &source[at + 1..]);
    starts.map(|rest| rest.split_once('"').unwrap().0).collect()
}

/// A server with something for each route to show. The worker keeps its queue open.
async fn scene() -> (Server, Session, Worker) {
    let (server, mut admin) = start(Setup::new().with_http()).await;
    let topic = admin.create_named("orders", 1, &[]).await;
    admin.append(&topic, 0, batch::of(&["precious"])).await;
    let mut member = Member::on(server.connect().await, "readers", &topic).await;
    assert_eq!(member.commit(&topic, 0, 0).await, ErrorCode::NONE);
    admin.configure_queue("jobs", &[]).await;
    let mut worker = Worker::new(server.connect().await, "jobs", &topic);
    worker.wait_for(1).await;
    let reminders = admin
        .create_named("reminders", 1, &[delayed::ENABLED])
        .await;
    admin
        .append(&reminders, 0, delayed::of(&[("surprise", NEVER)]))
        .await;
    admin.pending(&reminders).await;
    (server, admin, worker)
}

async fn assert_refuses_stranger(web: &Web, path: &str) {
    for method in ["GET", "HEAD"] {
        let reply = web.exchange(&web.request(method, path)).await.unwrap();
        assert_eq!(reply.status, 401, "{method} {path}");
        assert!(
            reply
                .header("WWW-Authenticate")
                .unwrap()
                .starts_with("Basic")
        );
    }
}

#[tokio::test]
async fn every_route_refuses_a_stranger_and_a_user_without_its_rights() {
    let covered = rows().map(|it| it.0.split('?').next().unwrap());
    assert_eq!(
        BTreeSet::from_iter(covered.into_iter().chain(OPEN)),
        paths_in(ROUTES_SOURCE)
    );
    let (server, mut admin, _worker) = scene().await;
    let stranger = server.setup().web();
    let ann = stranger.as_user(ANN);
    for path in OPEN {
        assert_eq!(
            stranger.get(path).await.body.trim(),
            r#"{"state":"serving"}"#
        );
    }
    // The page's files hold no data, so any user may have them.
    assert!(paths_in(FILES_SOURCE).contains("/"));
    for path in paths_in(FILES_SOURCE) {
        assert_refuses_stranger(&stranger, path).await;
        assert_eq!(ann.get(path).await.status, 200, "{path}");
    }
    for Row(path, needs, status, text) in rows() {
        assert_refuses_stranger(&stranger, path).await;
        for lacking in &needs {
            let rest = Vec::from_iter(needs.iter().filter(|&it| it != lacking).cloned());
            for (allowed, denied) in [
                (&rest[..], &[][..]),
                (&everything(), slice::from_ref(lacking)),
            ] {
                admin.set_rights(ANN, allowed, denied).await;
                let reply = ann.get(path).await;
                let is_refused = reply.status == status && !reply.body.contains(text);
                assert!(is_refused, "{path} without {lacking:?}: {reply:?}");
            }
        }
        admin.set_rights(ANN, &needs, &[]).await;
        let reply = ann.get(path).await;
        assert!(
            reply.status == 200 && reply.body.contains(text),
            "{path}: {reply:?}"
        );
    }
}

#[tokio::test]
async fn a_hidden_topic_looks_absent_and_a_side_topic_is_no_way_around_its_main_one() {
    let (server, mut admin, _worker) = scene().await;
    let ann = server.setup().web().as_user(ANN);
    for route in ["/api/topic?name=", "/api/messages?partition=0&topic="] {
        let (hidden, absent) = (
            ann.get(&format!("{route}orders")).await,
            ann.get(&format!("{route}absent")).await,
        );
        assert_eq!((hidden.status, hidden.body), (403, absent.body));
    }
    let side = format!("__held-{}", admin.topic("reminders").await.id);
    let path = format!("/api/messages?topic={side}&partition=0");
    admin
        .set_rights(ANN, &everything(), &[on_topic(Read, "reminders")])
        .await;
    assert_eq!(ann.get(&path).await.status, 404);
}

#[tokio::test]
async fn only_the_right_password_will_do_and_nothing_can_be_changed() {
    let (server, _) = start(Setup::new().with_http()).await;
    let web = server.setup().web();
    let wrong = web
        .with_password(ADMIN, &password_of(ANN))
        .get("/metrics")
        .await;
    let unknown = web.as_user("nobody").get("/metrics").await;
    assert_eq!((wrong.status, wrong.body), (401, unknown.body));
    for authorization in [
        "Basic",
        "Basic !",
        "Basic YWRtaW4=",
        "Basic YWRtaW46",
        "Bearer admin",
    ] {
        let web = Web {
            authorization: Some(authorization.to_owned()),
            ..web.clone()
        };
        assert_eq!(web.get("/metrics").await.status, 401, "{authorization}");
    }
    for path in ["/absent", "/healthz/../metrics", "//metrics"] {
        assert_eq!(web.get(path).await.status, 401, "{path}");
    }
    let admin = web.as_user(ADMIN);
    for method in ["POST", "PUT", "DELETE"] {
        let reply = admin.exchange(&admin.request(method, "/api/topics")).await;
        assert_eq!(reply.unwrap().status, 405);
    }
}

#[tokio::test]
async fn a_certificate_is_a_login_and_a_health_check_needs_none() {
    let setup = Setup::new().with_http().set("super-users", "root");
    let (pki, foreign) = (Pki::new(setup.home()), Pki::new(setup.home()));
    let server = setup
        .with_client_certificates(&pki, "certificate")
        .start()
        .await;
    let web = server.setup().web();
    assert_eq!(web.get("/healthz").await.status, 200);
    assert_eq!(web.get("/metrics").await.status, 401);
    assert_eq!(web.as_user("root").get("/metrics").await.status, 401);
    for (issuer, user, status) in [
        (&pki, "root", Some(200)),
        (&pki, ANN, Some(403)),
        (&foreign, "root", None),
    ] {
        let (certificate, key) = issuer.issue(user);
        let tls = Some(dial::tls_config(
            &pki.authority(),
            Some((&certificate, &key)),
        ));
        let reply = Web { tls, ..web.clone() }.try_get("/metrics").await;
        assert_eq!(reply.ok().map(|it| it.status), status, "{user}");
    }
    assert!(Web { tls: None, ..web }.try_get("/healthz").await.is_err());
}

#[tokio::test]
async fn without_auth_a_web_page_cannot_get_in_under_its_own_name() {
    let server = Setup::new().with_http().start().await;
    let web = server.setup().web();
    for (host, status) in [("localhost:9200", 200), ("rebound.example", 421)] {
        let request = format!("GET /api/topics HTTP/1.1\r\nHost: {host}\r\n\r\n");
        assert_eq!(web.exchange(&request).await.unwrap().status, status);
    }
}
