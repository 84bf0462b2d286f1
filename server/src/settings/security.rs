//! Checks the settings of security against each other. One that would have no effect is refused,
//! since whoever gave it believes that it protects something.

use super::{Settings, Way};

pub(super) fn check_security(settings: &Settings) -> Result<(), &'static str> {
    let has_auth = !settings.auth.is_empty();
    let takes_passwords = settings.auth.iter().any(|it| it.takes_password());
    let takes_certificates = settings.auth.contains(&Way::Certificate);
    let (has_admin, has_secret) = (
        settings.admin_password_file.is_some(),
        settings.cluster_secret_file.is_some(),
    );
    let (takes_keys, has_rocketmq) = (
        settings.auth.contains(&Way::AccessKey),
        settings.rocketmq_listen.is_some(),
    );
    let conflicts = [
        (
            takes_keys && !takes_passwords,
            "auth has access-key, which is for users that have passwords; add password",
        ),
        (
            has_rocketmq && has_auth && !takes_keys && !takes_certificates,
            "RocketMQ clients have no passwords; add access-key to auth",
        ),
        (
            settings.pushes_messages()
                && has_auth
                && !settings.auth.contains(&Way::Plain)
                && !takes_certificates,
            "AMQP, OpenWire and STOMP clients have no SCRAM; add plain to auth",
        ),
        (
            settings.tls_cert.is_some() != settings.tls_key.is_some(),
            "tls-cert and tls-key go together; give both",
        ),
        (
            takes_certificates && (settings.tls_cert.is_none() || settings.tls_client_ca.is_none()),
            "auth has certificate, which needs tls-cert, tls-key and tls-client-ca",
        ),
        (
            settings.tls_client_ca.is_some() && !takes_certificates,
            "tls-client-ca has no effect unless auth has certificate; add that",
        ),
        (
            has_admin && !takes_passwords,
            "admin-password-file has no effect unless auth takes passwords; add --auth password",
        ),
        (
            settings.super_users.is_some() && !has_auth,
            "super-users has no effect while auth is none; set that",
        ),
        (
            has_auth && !has_admin && settings.super_users.is_none(),
            "with auth, somebody has to manage users and ACLs; give admin-password-file or super-users",
        ),
        (
            has_auth && settings.allow_anonymous,
            "with auth every client has to log in; remove allow-anonymous",
        ),
        (
            has_auth && settings.cluster_listen.is_some() && !has_secret,
            "with auth the nodes have to know each other too, or anybody could pose as one; give cluster-secret-file",
        ),
        (
            has_secret && settings.cluster_listen.is_none(),
            "cluster-secret-file is for a node of a cluster; give cluster-listen",
        ),
        (
            settings.cluster_encrypt && !has_secret,
            "cluster-encrypt needs cluster-secret-file",
        ),
    ];
    conflicts
        .into_iter()
        .find(|it| it.0)
        .map_or(Ok(()), |it| Err(it.1))
}
