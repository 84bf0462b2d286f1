//! Queues: many workers on one partition, and each message settled on its own.
//!
//! A queue is a name, with settings in the cluster's metadata and a **cursor** in each partition that
//! it reads. The partition's leader keeps that in a side log. A cursor deletes nothing, and keeps
//! nothing from being deleted.
//!
//! | Part | Job | Does I/O |
//! |---|---|---|
//! | `cursor` | the rules for the messages of one queue in one partition | no |
//! | `book` | all cursors of a partition, and their notes | no |
//! | `reading` | which offsets of a batch are messages | no |
//! | `desk`, `delivery`, `letters` | run a book on a core: storing, timers, reading, dead letters | yes |
//! | `worker` | a consumer's way to the desks of this node | yes |

mod book;
mod cursor;
mod delivery;
mod desk;
mod letters;
mod reading;
#[cfg(test)]
mod simulation;
mod worker;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use corewood_storage::LogId;
use corewood_wire::{LeaderEpoch, Offset};
pub(crate) use cursor::{Appetite, Objection, Verdict};
pub(crate) use delivery::Taken;
use desk::{Commons, Desk};
use futures_util::future::join_all;
use letters::Postman;
use serde::{Deserialize, Serialize};
pub(crate) use worker::{Verdicts, Worker};

use super::errands::{Couriers, Kind};
use super::sides::{Keeper, Outcome};
use crate::cluster::{Controller, NodeId, Side};
use crate::partitions::Partitions;
use crate::runtime::{Inbox, Post};

/// What the operator decides.
#[derive(Debug)]
pub(crate) struct Rules {
    pub memory_bytes: usize,
    /// Whether a topic for dead letters is created with its first.
    pub creates_topics: bool,
}

/// What an operator asks of a cursor. It goes between nodes, so new ones go at the end.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Order {
    Describe,
    Seek(Offset),
    Forget,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Standing {
    /// All before this are done with.
    pub start: Offset,
    pub lag: i64,
    pub leader_epoch: LeaderEpoch,
}

/// How a queue stands in a partition, if it has a cursor there, or else why that is not known.
pub(crate) type Report = Result<Option<Standing>, String>;

/// One core's instance of the service.
#[derive(Clone)]
pub(crate) struct Queues(Rc<Mailbox>);

/// Where the instances are reached.
pub(super) type Mailbox = Keeper<Desk>;

impl Queues {
    pub(super) fn start(
        rules: &Rules,
        mail: (Post<Mailbox>, Inbox<Mailbox>),
        partitions: &Rc<Partitions>,
        controller: &Controller,
        couriers: Rc<Couriers>,
    ) -> Self {
        let commons = Commons {
            memory_bytes: rules.memory_bytes,
            used_bytes: Cell::new(0),
            postman: Postman {
                partitions: partitions.clone(),
                controller: controller.clone(),
                creates_topics: rules.creates_topics,
                couriers,
            },
        };
        Self(Keeper::start(commons, mail, partitions, controller))
    }

    /// The partitions in which any queue may have a cursor, in order.
    pub(crate) fn logs(&self) -> Vec<LogId> {
        let catalog = self.0.partitions.catalog();
        catalog
            .with_side(Side::Cursors)
            .flat_map(|it| it.topic.logs())
            .map(|it| it.0)
            .collect()
    }

    /// As [`Desk::depths`], for the partitions that this node leads, and whether none is missing.
    pub(super) async fn depths(&self) -> (Vec<(LogId, (Arc<str>, i64, usize))>, bool) {
        self.0.gather(Desk::depths).await
    }

    /// Brings each order to its partition's leader, wherever that is.
    pub(crate) async fn command(&self, queue: &str, orders: Vec<(LogId, Order)>) -> Vec<Report> {
        let (queue, mut reports) = (Arc::<str>::from(queue), Vec::new());
        let (mut routes, mut can_create) = (BTreeMap::<NodeId, (Vec<usize>, Vec<_>)>::new(), true);
        for (index, (log, order)) in orders.into_iter().enumerate() {
            if can_create && matches!(order, Order::Seek(_)) {
                can_create = self.0.ensure_side(log.topic).await.is_ok();
            }
            let leader = self.0.partitions.catalog().leader_of_log(log).flatten();
            reports.push(match (self.0.has_side(log.topic), order) {
                (false, Order::Describe | Order::Forget) => Ok(None),
                _ => Err("the partition's leader cannot be reached".to_owned()),
            });
            if let Some(node) = leader.filter(|_| self.0.has_side(log.topic)) {
                let (indexes, share) = routes.entry(node).or_default();
                indexes.push(index);
                share.push((log, order));
            }
        }
        let (me, couriers) = (
            self.0.partitions.catalog().roster.me,
            &self.0.commons.postman.couriers,
        );
        let send = async |(node, (indexes, share))| match node == me {
            true => (indexes, self.command_here(queue.clone(), share).await),
            false => (
                indexes,
                couriers
                    .send(node, Kind::Cursors, (&queue, share))
                    .await
                    .unwrap_or_default(),
            ),
        };
        for (indexes, answers) in join_all(routes.into_iter().map(send)).await {
            for (index, answer) in Vec::into_iter(indexes).zip(answers) {
                reports[index] = answer;
            }
        }
        reports
    }

    pub(super) async fn command_here(
        &self,
        queue: Arc<str>,
        orders: Vec<(LogId, Order)>,
    ) -> Vec<Report> {
        let locate = |(log, order)| Ok((self.0.partitions.catalog().target(log)?, order));
        let located: Vec<Outcome<_>> = orders.into_iter().map(locate).collect();
        let led = located.iter().flatten().copied().collect();
        let mut outcomes = self
            .0
            .each(led, async move |desk, order| desk.obey(&queue, order).await)
            .await
            .into_iter();
        let reports = located
            .into_iter()
            .map(|it| it.and_then(|_| outcomes.next().expect("each has an outcome")));
        reports
            .map(|it| it.map_err(|error| error.to_string()))
            .collect()
    }

    /// Gives whether the letters that another node has sent are committed.
    pub(super) async fn take_letters(&self, log: LogId, batch: Bytes) -> bool {
        self.0.commons.postman.append(log, batch).await.is_ok()
    }
}
