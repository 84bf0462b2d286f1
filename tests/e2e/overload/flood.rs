//! Sets pests on a server, and keeps them there.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use corewood_tools::Topic;
use tokio::sync::mpsc::{self, Receiver};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::pests::{Pest, Victim};
use crate::harness::web::Web;
use crate::harness::{DEADLINE, Server, eventually};

/// How many of each come in a wave. Those that log in, or need not, stay within the server's limit
/// on connections, beyond which it refuses everybody. With TLS the others are far beyond it.
const WAVE: [(Pest, usize); 16] = [
    (Pest::Silent, 200),
    (Pest::HalfHello, 30),
    (Pest::UnfinishedHandshake, 30),
    (Pest::HalfLogin, 10),
    (Pest::WrongPassword, 5),
    (Pest::HugeLength, 20),
    (Pest::EmptyPromise, 15),
    (Pest::NearlyWhole, 4),
    (Pest::Bomber, 1),
    (Pest::Deaf, 6),
    (Pest::RemotingPromise, 6),
    (Pest::WebSilent, 50),
    (Pest::WebHalfHead, 20),
    (Pest::WebHugeHead, 10),
    (Pest::WebWrongPassword, 5),
    (Pest::WebDeaf, 2),
];

pub struct Flood {
    victim: Arc<Victim>,
    pests: JoinSet<()>,
    /// Nothing is sent on it. It closes when every pest of the last wave has arrived.
    arriving: Option<Receiver<()>>,
}

impl Flood {
    pub fn new(server: &Server, topic: &Topic) -> Self {
        Self {
            victim: Victim::new(server, topic).into(),
            pests: JoinSet::new(),
            arriving: None,
        }
    }

    /// A client that may ask for anything.
    pub fn web(&self) -> Web {
        self.victim.web.clone()
    }

    pub fn swell(&mut self) {
        let (on_its_way, arriving) = mpsc::channel(1);
        self.arriving = Some(arriving);
        let wave = WAVE.into_iter().filter(|it| it.0.can_get_at(&self.victim));
        for pest in wave.flat_map(|(pest, count)| vec![pest; count]) {
            let (victim, on_its_way) = (self.victim.clone(), on_its_way.clone());
            self.pests.spawn(async move {
                let mut foothold = pest.arrive(&victim).await;
                drop(on_its_way);
                // The server is free to hang up on any of them, and they never do.
                if let Some(foothold) = &mut foothold {
                    pest.pester(&victim, foothold).await;
                }
                pending().await
            });
        }
    }

    pub async fn arrival(&mut self) {
        let arrived = timeout(DEADLINE, self.arriving.as_mut().unwrap().recv()).await;
        arrived.expect("the server has stopped accepting connections");
    }

    /// Bombs show that pests have got as far as having requests served.
    pub async fn await_bombs(&self) {
        let count = || self.victim.bombs_refused.load(Ordering::Relaxed);
        eventually("bombs to be refused", async || {
            (count() >= 10).then_some(())
        })
        .await;
    }

    pub fn census(&self) -> String {
        let bombs = self.victim.bombs_refused.load(Ordering::Relaxed);
        format!("{} connections, {bombs} bombs", self.pests.len())
    }

    pub async fn end(mut self) {
        let ended = self.pests.try_join_next();
        assert!(ended.is_none(), "a pest has failed: {ended:?}");
        self.pests.shutdown().await;
    }
}
