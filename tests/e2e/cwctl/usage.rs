//! What every subcommand has in common.

use std::process::Stdio;

use tokio::net::TcpSocket;

use super::rig::{Rig, Running};

#[tokio::test]
async fn bad_usage_exits_with_2_and_says_what_is_expected() {
    let rig = Rig::start().await;
    for (line, phrase) in [
        ("topic", "Usage"),
        ("topics list", "similar subcommand"),
        ("topic create t --partitions 0", "--partitions"),
        ("topic create t --set retention.ms", "NAME=VALUE"),
        ("topic alter t", "--set"),
        ("topic trim t", "--to"),
        ("group seek g --to 01/02/2026", "2026-03-01"),
        ("produce t --jsonl -K :", "cannot be used with"),
        (
            "produce t --delay 1s --at 2020-01-01",
            "cannot be used with",
        ),
        ("produce t --delay 90", "such as 90s"),
        ("produce t --delay 367d", "366 days"),
        ("produce t --at 9000-01-01", "366 days"),
        ("produce t --at 2h", "--delay"),
        ("produce t --delay 1s -H corewood-deliver-at=1", "keep one"),
        ("queue alter q", "--set"),
        ("queue cancel t 1", "--partition"),
        ("queue pending t --after 15", "mark"),
        ("consume t --format %x", "%%"),
        ("consume t -g g -p 0", "cannot be used with"),
        ("--json consume t --format %v", "keep one"),
        ("topic list --broker localhost", "HOST:PORT"),
        ("topic list --user a", "CWCTL_PASSWORD"),
        ("topic list --password-file f", "--user"),
        ("--tls-cert f topic list", "--tls-key"),
        ("user create a", "--new-password-file"),
        ("acl allow a --topic t", "--operation"),
        ("acl allow --topic t --producer", "name the users"),
        ("acl allow a -o read", "name a resource"),
        ("acl allow a --consumer --topic t", "--group"),
        ("acl allow a --producer -t t -g g", "--operation"),
        ("acl allow a -o write --group g", "no operation write"),
        ("acl allow a -o read -t t --host here", "IP address"),
        ("acl deny a -o read --topic t*", "--prefix"),
        ("acl deny a --producer --topic t", "only allow"),
        ("acl remove --permission allow", "--all"),
        ("quota set a", "--producer-rate"),
        ("quota set a --producer-rate 0", "10MB"),
        ("quota set --user a --producer-rate 1MB", "only logs in"),
    ] {
        let outcome = rig.run(line).await;
        outcome.assert(2, &[phrase]);
        assert_eq!(outcome.stdout, "");
    }
}

#[tokio::test]
async fn a_broker_that_is_not_there_is_named_with_the_remedy() {
    // Bound and never listening, so that nothing else can be at this address.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let running = Running::start(&address, "topic list", Stdio::null(), None);
    running.finish().await.assert(1, &[&address, "--broker"]);
}

#[tokio::test]
async fn users_text_cannot_act_on_the_terminal() {
    let rig = Rig::start().await;
    rig.output("topic create events").await;
    let name = "a\x1b[2J\nb";
    rig.output(&format!("group seek {name} -t events --to start"))
        .await;
    for line in [
        "group list".to_owned(),
        format!("group describe {name}"),
        format!("topic create {name}"),
        format!("topic alter events --set cleanup.policy={name}"),
        format!("produce events {name}"),
        format!("consume events --from {name}"),
    ] {
        let outcome = rig.run(&line).await;
        let shown = outcome.stdout + &outcome.stderr;
        assert!(shown.contains(r"a\u{1b}[2J\nb"), "{shown}");
        assert!(!shown.contains('\x1b'), "{shown:?}");
    }
    assert_eq!(rig.json("group list").await[0]["name"], name);
}

#[tokio::test]
async fn completions_know_the_subcommands_and_their_options() {
    let rig = Rig::start().await;
    for shell in ["bash", "zsh", "fish"] {
        let script = rig.output(&format!("completions {shell}")).await;
        assert!(script.contains("trim") && script.contains("key-separator"));
    }
}

#[tokio::test]
async fn the_manual_has_a_page_for_each_command_that_is_shown() {
    let rig = Rig::start().await;
    rig.feed_with(&[], "manual man/man1", "").await.success();
    let pages = rig.server.setup().home().join("man/man1");
    let page = std::fs::read_to_string(pages.join("cwctl-acl-allow.1")).unwrap();
    assert!(page.contains("producer") && page.contains("CWCTL_TLS_CA"));
    assert!(pages.join("cwctl.1").exists() && !pages.join("cwctl-manual.1").exists());
}
