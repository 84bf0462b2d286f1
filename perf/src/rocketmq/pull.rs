//! Pulls as the Java push consumer does, with one request in flight for each queue.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use corewood_tools::rocketmq::{Connection, request};
use corewood_wire::Offset;
use corewood_wire::rocketmq::bodies::{
    self, Consumer, Heartbeat, PUSH, Subscription, TAG_LANGUAGE,
};
use corewood_wire::rocketmq::message::Pulled;
use corewood_wire::rocketmq::request::{HEARTBEAT, PULL};
use corewood_wire::rocketmq::{Command, Kind, result};

use super::fault::{Fault, check};
use super::route::{Topic, with_fields};
use crate::error::Error;
use crate::limit::Limit;
use crate::report::Totals;
use crate::target;

/// A broker hangs up on a member that stays silent for four of these.
const HEARTBEAT_PERIOD: Duration = Duration::from_secs(30);
/// Bits of a pull's system flag.
const COMMITS: i32 = 1;
const MAY_WAIT: i32 = 2;

/// Gets the index of the queue, and a message whose offset is right.
type OnArrival = dyn Fn(usize, &Pulled<'_>) -> Result<(), Fault>;

/// What the connections that read a topic share.
pub struct Pulling {
    topic: Rc<Topic>,
    group: String,
    /// A broker refuses a pull that has a later one than the heartbeat had.
    subscription_version: i64,
    limit: Option<Rc<Limit>>,
    on_arrival: Box<OnArrival>,
    totals: RefCell<Totals>,
}

/// One member of the group, and its queues.
#[derive(Debug)]
pub struct Lane {
    connection: Connection,
    heartbeat: Vec<u8>,
    cursors: Vec<Cursor>,
}

#[derive(Debug)]
struct Cursor {
    queue: usize,
    unread: Range<Offset>,
}

enum Awaited {
    Heartbeat,
    Pull(Cursor),
}

impl Pulling {
    pub fn new(
        topic: Rc<Topic>,
        group: &str,
        limit: Option<Rc<Limit>>,
        on_arrival: impl Fn(usize, &Pulled<'_>) -> Result<(), Fault> + 'static,
    ) -> Rc<Self> {
        Rc::new(Self {
            topic,
            group: group.into(),
            subscription_version: target::now().0,
            limit,
            on_arrival: Box::new(on_arrival),
            totals: RefCell::default(),
        })
    }

    pub fn totals(&self) -> Totals {
        *self.totals.borrow()
    }

    /// Gives each queue of which something is `wanted` to one connection, which joins the group.
    pub async fn join(
        &self,
        wanted: impl Fn(usize) -> Range<Offset>,
        connections: usize,
    ) -> Result<Vec<Lane>, Error> {
        let mut lanes = Vec::new();
        for (address, queues) in &self.topic.leaders {
            let cursors = queues.iter().map(|&queue| Cursor {
                queue,
                unread: wanted(queue),
            });
            let cursors = cursors.filter(|it| !it.unread.is_empty()).collect();
            for cursors in target::deal(cursors, connections) {
                let mut connection = Connection::connect(address, &self.topic.options).await?;
                let heartbeat = self.heartbeat_body();
                let frame = connection.call(heartbeat_of(&heartbeat)).await?;
                check(&frame.decode()?, format_args!("join group {}", self.group))?;
                lanes.push(Lane {
                    connection,
                    heartbeat,
                    cursors,
                });
            }
        }
        Ok(lanes)
    }

    /// Reads until every queue is done or the limit is reached.
    pub async fn drive_all(self: &Rc<Self>, lanes: Vec<Lane>) -> Result<(), Error> {
        target::drive_all(lanes.into_iter().map(|lane| Rc::clone(self).drive(lane))).await
    }

    async fn drive(self: Rc<Self>, mut lane: Lane) -> Result<(), Error> {
        let connection = &mut lane.connection;
        let (mut awaited, mut last_heartbeat) = (HashMap::new(), Instant::now());
        loop {
            let now = Instant::now();
            if self.limit.as_ref().is_some_and(|it| it.is_reached(now)) {
                lane.cursors.clear();
            }
            for cursor in lane.cursors.drain(..).filter(|it| !it.unread.is_empty()) {
                let opaque = connection.enqueue(self.pull(&cursor));
                awaited.insert(opaque, Awaited::Pull(cursor));
            }
            if awaited.is_empty() {
                return Ok(());
            }
            if now - last_heartbeat >= HEARTBEAT_PERIOD {
                let opaque = connection.enqueue(heartbeat_of(&lane.heartbeat));
                awaited.insert(opaque, Awaited::Heartbeat);
                last_heartbeat = now;
            }
            connection.flush().await?;

            let frame = connection.receive().await?;
            let response = frame.decode()?;
            // The shares are fixed, so word of other members changes nothing.
            if response.kind != Kind::Response {
                continue;
            }
            match awaited.remove(&response.opaque) {
                Some(Awaited::Pull(cursor)) => lane.cursors.push(self.take(cursor, &response)?),
                Some(Awaited::Heartbeat) => {
                    check(&response, format_args!("stay in group {}", self.group))?;
                }
                None => {
                    let address = connection.address().into();
                    return Err(Fault::StrayAnswer { address }.into());
                }
            }
        }
    }

    fn heartbeat_body(&self) -> Vec<u8> {
        let subscription = Subscription {
            topic: self.topic.name.clone(),
            expression: "*".into(),
            language: TAG_LANGUAGE.into(),
            version: self.subscription_version,
        };
        bodies::encode(&Heartbeat {
            client: format!("corewood-perf@{:016x}", fastrand::u64(..)),
            producers: Vec::new(),
            consumers: vec![Consumer {
                group: self.group.clone(),
                model: "CLUSTERING".into(),
                manner: PUSH.into(),
                beginning: "CONSUME_FROM_FIRST_OFFSET".into(),
                subscriptions: vec![subscription],
            }],
        })
    }

    /// Commits all that came before it, as a consumer that keeps up does.
    fn pull(&self, cursor: &Cursor) -> Command<'_> {
        let (queue, offset) = (&self.topic.queues[cursor.queue], cursor.unread.start.0);
        let fields = [
            ("consumerGroup", &*self.group),
            ("maxMsgNums", "32"),
            ("maxMsgBytes", "262144"),
            ("suspendTimeoutMillis", "15000"),
            ("expressionType", TAG_LANGUAGE),
        ];
        with_fields(self.topic.request(PULL, queue), fields)
            .with("queueOffset", offset)
            .with("commitOffset", offset)
            .with("sysFlag", MAY_WAIT | if offset > 0 { COMMITS } else { 0 })
            .with("subVersion", self.subscription_version)
    }

    /// Counts the messages of `response` that are wanted, and moves the cursor past them.
    fn take(&self, mut cursor: Cursor, response: &Command<'_>) -> Result<Cursor, Error> {
        let queue = &self.topic.queues[cursor.queue];
        let discontinuity = |expected| Fault::Discontinuity {
            queue: queue.clone(),
            expected,
        };
        if ![result::NOTHING_NEW, result::NOTHING_MATCHED].contains(&response.code) {
            check(response, format_args!("pull from {queue}"))?;
        }
        let (mut rest, first, mut bytes) = (response.body, cursor.unread.start, 0);
        if rest.is_empty() {
            return Err(discontinuity(first).into());
        }
        while !rest.is_empty() && !cursor.unread.is_empty() {
            let message = Pulled::take(&mut rest).map_err(corewood_tools::Error::Remoting)?;
            if message.offset != cursor.unread.start {
                return Err(discontinuity(cursor.unread.start).into());
            }
            (self.on_arrival)(cursor.queue, &message)?;
            cursor.unread.start = message.offset + 1;
            bytes += message.content.body.len() as u64;
        }
        if let Some(limit) = &self.limit {
            limit.spend(bytes);
        }
        let mut totals = self.totals.borrow_mut();
        totals.bytes += bytes;
        totals.records += (cursor.unread.start - first).cast_unsigned();
        totals.requests += 1;
        Ok(cursor)
    }
}

fn heartbeat_of(body: &[u8]) -> Command<'_> {
    Command {
        body,
        ..request(HEARTBEAT)
    }
}
