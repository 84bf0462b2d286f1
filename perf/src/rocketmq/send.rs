//! Synchronous senders: each sends its next message when the last is acknowledged.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use corewood_tools::rocketmq::{Connection, request};
use corewood_wire::rocketmq::request::SEND_V2;
use corewood_wire::rocketmq::{Command, Kind, properties};

use super::digest::Digest;
use super::fault::{Fault, check, offset_in};
use super::route::{Queue, TEMPLATE_TOPIC, Topic, with_fields};
use crate::error::Error;
use crate::limit::Limit;
use crate::report::{Latencies, Totals};
use crate::target;

/// What the connections of a run share.
#[derive(Debug)]
pub struct Sending {
    pub topic: Rc<Topic>,
    pub group: String,
    pub body: Rc<[u8]>,
    pub limit: Rc<Limit>,
    pub acks: RefCell<Acks>,
}

#[derive(Debug)]
pub struct Acks {
    /// By queue.
    pub digests: Vec<Digest>,
    pub totals: Totals,
    pub latencies: Latencies,
}

/// A connection and its senders.
#[derive(Debug)]
pub struct Lane {
    connection: Connection,
    /// The indexes of its broker's queues, which it takes in turn.
    queues: Vec<usize>,
    turn: usize,
    /// Counts up from a random number, and has the 32 digits of the Java client's ids.
    last_id: u128,
    idle_senders: usize,
    /// By opaque.
    unanswered: HashMap<i32, Unanswered>,
}

#[derive(Debug)]
struct Unanswered {
    queue: usize,
    id: String,
    sent: Instant,
}

/// Shares `senders` among each broker's `connections`, and opens none that would have no sender.
pub async fn connect(
    topic: &Topic,
    senders: usize,
    connections: usize,
) -> Result<Vec<Lane>, Error> {
    let mut lanes = Vec::new();
    for (address, queues) in &topic.leaders {
        let shares = target::deal(vec![(); senders], connections);
        for (index, share) in shares.iter().enumerate() {
            lanes.push(Lane {
                connection: Connection::connect(address, &topic.options).await?,
                queues: queues.clone(),
                turn: index * queues.len() / shares.len(),
                last_id: u128::from(fastrand::u64(..)) << 64,
                idle_senders: share.len(),
                unanswered: HashMap::new(),
            });
        }
    }
    Ok(lanes)
}

impl Sending {
    /// Sends until the limit is reached, and waits for the last answer.
    pub async fn drive(self: Rc<Self>, mut lane: Lane) -> Result<(), Error> {
        loop {
            // All the senders whose acks one read has brought share one write.
            if !lane.connection.has_frame() {
                while lane.idle_senders > 0 && !self.limit.is_reached(Instant::now()) {
                    self.enqueue(&mut lane);
                }
                lane.connection.flush().await?;
            }
            if lane.unanswered.is_empty() && !lane.connection.has_frame() {
                return Ok(());
            }
            let frame = lane.connection.receive().await?;
            let response = frame.decode()?;
            if response.kind == Kind::Response {
                self.acknowledged(&mut lane, &response)?;
            }
        }
    }

    fn enqueue(&self, lane: &mut Lane) {
        lane.turn = (lane.turn + 1) % lane.queues.len();
        lane.last_id += 1;
        lane.idle_senders -= 1;
        let (queue, id) = (lane.queues[lane.turn], format!("{:032X}", lane.last_id));
        let mut text = String::with_capacity(64);
        properties::push(&mut text, properties::UNIQUE_KEY, &id);
        properties::push(&mut text, properties::WAIT, "true");
        let born = target::now().0.to_string();
        let request = self.request(&self.topic.queues[queue], &born, &text);
        let (sent, opaque) = (Instant::now(), lane.connection.enqueue(request));
        lane.unanswered
            .insert(opaque, Unanswered { queue, id, sent });
        self.limit.spend(self.body.len() as u64);
    }

    /// With all the fields that the Java client sends, so that the broker has as much to parse.
    fn request<'a>(&'a self, queue: &'a Queue, born: &'a str, properties: &'a str) -> Command<'a> {
        let (template_queues, system_flag, flag, reconsume_times) = ("4", "0", "0", "0");
        let (is_unit_mode, is_batch) = ("false", "false");
        let fields = [
            ("a", &*self.group),
            ("b", &self.topic.name),
            ("c", TEMPLATE_TOPIC),
            ("d", template_queues),
            ("e", &queue.id),
            ("f", system_flag),
            ("g", born),
            ("h", flag),
            ("i", properties),
            ("j", reconsume_times),
            ("k", is_unit_mode),
            ("m", is_batch),
            ("n", &queue.broker_name),
        ];
        Command {
            body: &self.body,
            ..with_fields(request(SEND_V2), fields)
        }
    }

    fn acknowledged(&self, lane: &mut Lane, response: &Command<'_>) -> Result<(), Fault> {
        let Some(message) = lane.unanswered.remove(&response.opaque) else {
            let address = lane.connection.address().into();
            return Err(Fault::StrayAnswer { address });
        };
        let queue = &self.topic.queues[message.queue];
        check(response, format_args!("send to {queue}"))?;
        let mut acks = self.acks.borrow_mut();
        acks.latencies.record(message.sent.elapsed());
        acks.digests[message.queue].add(offset_in(response, "queueOffset")?, &message.id);
        acks.totals.add_message(self.body.len() as u64);
        lane.idle_senders += 1;
        Ok(())
    }
}
