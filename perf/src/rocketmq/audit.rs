//! The checks after a run: the topic has to hold what was acknowledged, and nothing else.

use std::cell::RefCell;
use std::rc::Rc;

use corewood_wire::Offset;
use corewood_wire::rocketmq::message::Pulled;
use corewood_wire::rocketmq::properties;
use corewood_wire::rocketmq::request::MAX_OFFSET;

use super::cli::Shared;
use super::digest::Digest;
use super::fault::Fault;
use super::pull::Pulling;
use super::route::Topic;
use crate::error::Error;
use crate::target::{self, Mismatch};

/// What a run has written.
#[derive(Debug)]
pub struct Audit<'a> {
    pub topic: &'a Rc<Topic>,
    pub body: &'a Rc<[u8]>,
    /// Where each queue ended before the run.
    pub starts: &'a [Offset],
    pub acknowledged: &'a [Digest],
}

impl Audit<'_> {
    /// RocketMQ acknowledges a message from its commit log, and adds it to its queue later.
    pub async fn end_offsets(&self) -> Result<(), Error> {
        target::await_counts(async || {
            let ends = self.topic.offsets(MAX_OFFSET).await?;
            let unequal = (0..ends.len()).find(|&it| ends[it] != self.end(it));
            Ok(unequal.map(|queue| {
                let (expected, found) = (self.end(queue), ends[queue]);
                Mismatch {
                    is_too_low: found < expected,
                    error: Error::RocketMq(Fault::EndOffset {
                        queue: self.topic.queues[queue].clone(),
                        expected,
                        found,
                    }),
                }
            }))
        })
        .await
    }

    /// Each offset has to have the body, and the id of the message whose ack named that offset.
    pub async fn read_back(&self, shared: &Shared) -> Result<(), Error> {
        let altered = |topic: &Topic, queue: usize| Fault::Altered {
            queue: topic.queues[queue].clone(),
        };
        let found = Rc::new(RefCell::new(vec![Digest::default(); self.starts.len()]));
        let (topic, body, digests) = (self.topic.clone(), self.body.clone(), found.clone());
        let note = move |queue: usize, message: &Pulled<'_>| {
            let mut pairs = properties::parse(message.content.properties);
            let id = pairs.find(|it| it.0 == properties::UNIQUE_KEY);
            let id = id.filter(|_| *message.content.body == *body);
            let (_, id) = id.ok_or_else(|| altered(&topic, queue))?;
            digests.borrow_mut()[queue].add(message.offset, id);
            Ok(())
        };
        let pulling = Pulling::new(self.topic.clone(), &shared.group, None, note);
        let written = |queue: usize| self.starts[queue]..self.end(queue);
        let lanes = pulling.join(written, shared.common.connections).await?;
        pulling.drive_all(lanes).await?;

        let found = found.take();
        match (0..found.len()).find(|&it| found[it] != self.acknowledged[it]) {
            Some(queue) => Err(altered(self.topic, queue).into()),
            None => Ok(()),
        }
    }

    fn end(&self, queue: usize) -> Offset {
        self.starts[queue] + self.acknowledged[queue].count
    }
}
