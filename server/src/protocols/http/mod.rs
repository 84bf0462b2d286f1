//! HTTP: health checks, metrics and the status page. It only reads.
//!
//! It has a thread of its own, so that it answers during recovery and takes no time from Raft. The
//! cores are asked for plain data, which is put into words here.
//!
//! | File | Job |
//! |---|---|
//! | `connection` | accepting, and the bounds on connections |
//! | `routes` | who may ask for what |
//! | `health`, `metrics`, `api`, `backlogs`, `page` | the answers |
//! | `reply`, `exposition` | their forms |

mod api;
mod backlogs;
mod connection;
mod exposition;
mod health;
mod metrics;
mod page;
mod reply;
mod routes;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

pub(crate) use connection::{CONNECTIONS_MAX, accept};
use corewood_wire::TopicId;
use corewood_wire::kafka::Str;
pub(crate) use health::Stage;
use tokio::sync::watch;

use crate::cluster::Topic;
use crate::runtime::{Addresses, CoreId};
use crate::services::access::Access;
use crate::services::survey::Survey;
use crate::settings::Settings;

/// What the thread is started with.
pub(crate) struct Site {
    pub settings: Arc<Settings>,
    pub access: Arc<Access>,
    pub memory_bytes: u64,
    pub stage: watch::Receiver<Stage>,
    /// There is none until the cores run.
    pub node: watch::Receiver<Option<Node>>,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub cluster_id: Str,
    pub surveys: Addresses<Survey>,
}

type Topics = BTreeMap<TopicId, Arc<Topic>>;

impl Node {
    async fn ask<T: Send + 'static>(
        &self,
        question: impl AsyncFnOnce(&Survey) -> T + Send + 'static,
    ) -> T {
        self.surveys
            .call(CoreId(0), async |survey: Rc<Survey>| {
                question(&survey).await
            })
            .await
    }

    /// All of them, sides included.
    async fn topics(&self) -> Topics {
        let topics = self.ask(async |it| {
            Vec::from_iter(it.partitions.catalog().topics().map(|it| it.topic.clone()))
        });
        topics.await.into_iter().map(|it| (it.id, it)).collect()
    }
}
