//! Who gets in, what they may do, and how fast.

mod acls;
mod cluster;
mod exposure;
mod login;
mod quotas;
mod secrets;
mod table;
mod tls;

use crate::harness::{Server, Session, Setup};

/// A user who has a password, and at first no rights.
pub const ANN: &str = "ann";

/// Starts a server that takes passwords and knows [`ANN`], and logs in as its admin.
pub async fn start(setup: Setup) -> (Server, Session) {
    let server = setup.with_auth().start().await;
    let mut admin = server.connect().await;
    admin.create_user(ANN).await;
    (server, admin)
}
