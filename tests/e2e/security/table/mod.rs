//! What every API demands. The rights in the rows are those that Apache Kafka asks for.

mod administration;
mod groups;
mod queues;
mod records;
mod row;
mod state;
mod transactions;

use std::slice;

use corewood_wire::kafka::ApiKey;
use corewood_wire::kafka::sasl::{PLAIN, SaslHandshakeRequest};

use self::row::{Access, Answer, Row};
use super::ANN;
use crate::harness::policy::{Right, everything};
use crate::harness::{Server, Session, Setup, batch};

/// Tries rows, and notes all that is wrong with them.
struct Trial {
    server: Server,
    admin: Session,
    faults: Vec<String>,
}

#[tokio::test]
async fn every_api_refuses_a_stranger_and_a_user_without_its_rights() {
    let setup = Setup::new()
        .set("amqp-listen", "127.0.0.1:0")
        .set("initial-rebalance-delay", "0s")
        .set("consumer-session-timeout", "10m");
    let (server, mut admin) = super::start(setup).await;
    let topic = admin.create_named("orders", 1, &[]).await;
    admin.append(&topic, 0, batch::of(&["precious"])).await;

    // A row that passes may change things, so each comes after those that it would disturb.
    let mut rows = groups::rows(&server, &topic).await;
    rows.extend(queues::rows(&server, &topic).await);
    rows.extend(records::rows(&mut admin, &topic).await);
    rows.extend(administration::rows(&mut admin).await);
    rows.extend(transactions::rows(&server, &topic).await);
    for key in ApiKey::ALL {
        assert!(rows.iter().any(|it| it.key == key), "{key} has no row");
    }

    let mut trial = Trial {
        server,
        admin,
        faults: Vec::new(),
    };
    for row in &rows {
        trial.run(row).await;
    }
    assert!(trial.faults.is_empty(), "{}", trial.faults.join("\n"));
}

impl Trial {
    async fn run(&mut self, row: &Row) {
        let needs = match &row.access {
            Access::Anybody => return self.serve_stranger(row).await,
            Access::User(needs) => needs,
        };
        let before = state::observe(&mut self.admin).await;
        self.refuse_strangers(row).await;
        if needs.len() > 1 {
            self.refuse(row, needs, &[], &[]).await;
        }
        for lacking in needs {
            let rest = Vec::from_iter(needs.iter().filter(|&it| it != lacking).cloned());
            let lacking = slice::from_ref(lacking);
            self.refuse(row, lacking, &rest, &[]).await;
            // This shows that no other right will do in its place.
            let denied = [lacking, &row.alternatives].concat();
            self.refuse(row, lacking, &everything(), &denied).await;
        }
        let after = state::observe(&mut self.admin).await;
        let changes = Vec::from_iter(before.symmetric_difference(&after));
        if !changes.is_empty() {
            self.note(row, format!("a refusal has changed {changes:?}"));
        }

        self.admin.set_rights(ANN, needs, &[]).await;
        let answer = row.call(self.server.log_in(ANN).await, row.newest()).await;
        self.expect_service(row, answer);
        if row.changes && state::observe(&mut self.admin).await == after {
            self.note(row, "its success cannot be observed".to_owned());
        }
    }

    fn note(&mut self, row: &Row, fault: String) {
        self.faults
            .push(format!("{} {:?}: {fault}", row.key, row.access));
    }

    fn expect_service(&mut self, row: &Row, answer: Option<Answer>) {
        if !answer.as_ref().is_some_and(|it| row.is_served(it)) {
            self.note(row, format!("with its rights it gets {answer:?}"));
        }
    }

    async fn serve_stranger(&mut self, row: &Row) {
        let answer = row.call(self.server.stranger().await, row.newest()).await;
        self.expect_service(row, answer);
    }

    async fn refuse_strangers(&mut self, row: &Row) {
        let (silent, mut half_way) = (self.server.stranger().await, self.server.stranger().await);
        let mechanism = PLAIN.into();
        half_way.call(&SaslHandshakeRequest { mechanism }).await;
        for mut stranger in [silent, half_way] {
            if let Some(answer) = row.call_alone(&mut stranger, row.newest()).await {
                self.note(row, format!("a stranger gets {answer:?}"));
            }
        }
    }

    /// In every version, since the older ones have other fields.
    async fn refuse(&mut self, row: &Row, lacking: &[Right], allowed: &[Right], denied: &[Right]) {
        self.admin.set_rights(ANN, allowed, denied).await;
        let mut user = self.server.log_in(ANN).await;
        for version in row.versions.clone() {
            let answer = match row.has_opening() {
                true => row.call(self.server.log_in(ANN).await, version).await,
                false => row.call_alone(&mut user, version).await,
            };
            let is_refusal = |answer| lacking.iter().any(|it| row.is_refused(answer, it));
            if !answer.as_ref().is_some_and(is_refusal) {
                let fault =
                    format!("v{version} with {allowed:?} but not {lacking:?} gets {answer:?}");
                return self.note(row, fault);
            }
        }
    }
}
