//! TLS, and logging in.

use std::fs;

use super::rig::{self, Outcome, Rig, numbers};
use crate::harness::Setup;
use crate::harness::pki::Pki;

pub const ADMIN: [(&str, &str); 2] = [("CWCTL_USER", "admin"), ("CWCTL_PASSWORD", PASSWORD)];
const PASSWORD: &str = "open, sésame=1";

/// With the admin's password in the file `admin`.
pub fn guarded(auth: &str) -> Setup {
    rig::build();
    let setup = Setup::new().set("initial-rebalance-delay", "0s");
    fs::write(setup.home().join("admin"), PASSWORD).unwrap();
    setup.set("auth", auth).set("admin-password-file", "admin")
}

/// Makes the authority `ca`, and for each of `names` the files `NAME.crt` and `NAME.key`.
fn certify(setup: &Setup, ca: &str, names: &[&str]) {
    let (home, pki) = (setup.home(), Pki::new(setup.home()));
    fs::copy(pki.authority(), home.join(ca)).unwrap();
    for name in names {
        let (certificate, key) = pki.issue(name);
        fs::rename(certificate, home.join(format!("{name}.crt"))).unwrap();
        fs::rename(key, home.join(format!("{name}.key"))).unwrap();
    }
}

async fn start_with_tls(setup: Setup) -> Rig {
    let setup = setup.set("tls-cert", "node.crt").set("tls-key", "node.key");
    let server = setup.start().await;
    Rig { server }
}

/// The command would outlast the test's patience if it took a refusal for an outage.
async fn attempt(rig: &Rig, variables: &[(&str, &str)], flags: &str) -> Outcome {
    let line = format!("cluster health --wait --retry-for 1h {flags}");
    let outcome = rig.feed_with(variables, line.trim_end(), "").await;
    assert!(!outcome.stderr.contains("sésame"), "{}", outcome.stderr);
    outcome
}

#[tokio::test]
async fn each_mechanism_takes_the_password_and_no_other() {
    let server = guarded("password").start().await;
    let rig = Rig { server };
    let home = rig.server.setup().home();
    fs::write(home.join("dos"), format!("\u{feff}{PASSWORD}\r\n\r\n")).unwrap();
    fs::write(home.join("wrong"), format!("{PASSWORD}0")).unwrap();
    for mechanism in ["plain", "scram-sha-256", "SCRAM-SHA-512"] {
        let flags = format!("--user admin --mechanism {mechanism} --password-file");
        attempt(&rig, &[], &format!("{flags} dos")).await.success();
        // The file counts for more than the variable.
        let refused = attempt(&rig, &ADMIN, &format!("{flags} wrong")).await;
        refused.assert(1, &["cannot log in", "check the user's name and password"]);
    }
    attempt(&rig, &ADMIN, "").await.success();
    let stranger = attempt(&rig, &[], "").await;
    stranger.assert(1, &["logged in", "SCRAM-SHA-256", "--user"]);
    let missing = attempt(&rig, &ADMIN, "--password-file missing").await;
    missing.assert(1, &["\"missing\" as a password"]);
    let help = rig.feed_with(&ADMIN, "--help", "").await.success();
    assert!(help.contains("CWCTL_PASSWORD") && !help.contains(PASSWORD));
}

#[tokio::test]
async fn tls_carries_records_and_checks_the_broker() {
    let setup = guarded("scram-sha-256");
    certify(&setup, "ca", &["node"]);
    certify(&setup, "other-ca", &[]);
    let rig = start_with_tls(setup).await;
    let mut variables = ADMIN.to_vec();
    variables.extend([("CWCTL_TLS_CA", "ca"), ("CWCTL_MECHANISM", "scram-sha-256")]);
    // Far more than TLS takes in one write.
    let lines = numbers(0..100_000);
    rig.feed_with(&variables, "topic create t -p 1", "")
        .await
        .success();
    rig.feed_with(&variables, "produce t", &lines)
        .await
        .success();
    let read = rig.feed_with(&variables, "consume t -e", "").await;
    assert!(read.success() == lines);

    for (flags, phrases) in [
        ("--tls-ca ca", ["it offers SCRAM-SHA-256", "--mechanism"]),
        ("--tls-ca other-ca", ["trust the authority", "--tls-ca"]),
        ("--tls-ca node.key", ["node.key", "BEGIN CERTIFICATE"]),
        ("", ["serves only TLS", "--tls"]),
    ] {
        attempt(&rig, &ADMIN, flags).await.assert(1, &phrases);
    }
    // This is where the system's authorities are looked for.
    variables[2] = ("SSL_CERT_FILE", "ca");
    attempt(&rig, &variables, "--tls").await.success();
}

#[tokio::test]
async fn a_certificate_is_a_login() {
    rig::build();
    let setup = Setup::new().set("auth", "certificate");
    let setup = setup.set("tls-client-ca", "ca").set("super-users", "root");
    certify(&setup, "ca", &["node", "root", "guest"]);
    certify(&setup, "other-ca", &["alien"]);
    let rig = start_with_tls(setup).await;
    let showing = async |certificate: &str, key: &str| {
        let flags = format!("--tls-ca ca --tls-cert {certificate}.crt --tls-key {key}.key");
        attempt(&rig, &[], &flags).await
    };
    showing("root", "root").await.success();
    let guest = showing("guest", "guest").await;
    guest.assert(1, &["CLUSTER_AUTHORIZATION_FAILED", "cwctl acl list"]);
    showing("alien", "alien")
        .await
        .assert(1, &["that the broker trusts"]);
    showing("root", "guest")
        .await
        .assert(1, &["guest.key", "root.crt"]);
    let bare = attempt(&rig, &[], "--tls-ca ca").await;
    bare.assert(1, &["show a client certificate", "--tls-cert"]);
}

#[tokio::test]
async fn an_open_broker_is_told_from_a_guarded_one() {
    let rig = Rig::start().await;
    certify(rig.server.setup(), "ca", &[]);
    attempt(&rig, &ADMIN, "")
        .await
        .assert(1, &["it takes no passwords"]);
    let by_tls = rig.feed_with(&[], "topic list --tls-ca ca", "").await;
    by_tls.assert(1, &["check that the port serves TLS"]);
    for line in ["user list", "acl list"] {
        rig.run(line)
            .await
            .assert(1, &["SECURITY_DISABLED", "--auth"]);
    }
}
