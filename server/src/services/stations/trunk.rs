//! Lines between nodes.
//!
//! Each core has one connection to each node whose stations it uses. The core that takes that in stands in
//! for its patrons. When it breaks its lines are closed at both ends, so messages go back as they do when a
//! client leaves. A frame is its length and then one order or event, in `postcard`.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::convert::Infallible;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::task::spawn_local;

use super::hub::{Hub, Place, Tray, Wire};
use super::orders::{Ask, Event, Order, Ticket};
use crate::cluster::topology::QueueId;
use crate::cluster::{Link, NodeId, Purpose, Standing};
use crate::runtime::{Budget, Framing, Hangup, Inbound, Lease, Outbound, Timeouts, Turn};

const FRAMING: Framing = Framing {
    bytes_max: 1 << 30,
    margins: (0, 0),
    head_bytes: 0,
    cost: |size, _| 2 * size,
};
/// The kernel's keep-alive finds a peer that is gone.
const TIMEOUTS: Timeouts = Timeouts {
    idle: Duration::MAX,
    stall: Duration::from_secs(10),
};
const FLUSH_BYTES: usize = 256 << 10;
const BUDGET_BYTES_MIN: usize = 8 << 20;

/// Each is for the line of that number. It goes between nodes, so new kinds go at the end.
#[derive(Serialize, Deserialize)]
enum Item {
    /// With its queue, if it opens the line.
    Order(u64, Option<QueueId>, Order),
    Event(u64, Event),
}

/// What a core sends to one other node. Its patrons' windows bound that.
#[derive(Default)]
pub(super) struct Trunk {
    /// Not encoded yet, since one message may be in many.
    items: RefCell<VecDeque<Item>>,
    filled: Notify,
    lines: RefCell<HashSet<u64>>,
    is_broken: Cell<bool>,
}

pub(super) struct Trunks {
    by_node: RefCell<HashMap<NodeId, Rc<Trunk>>>,
    /// Not the clients': their messages wait for other nodes, which would be waiting for theirs.
    for_orders: Rc<Budget>,
    /// Events are what frees the other, so they never wait. The stations' windows bound them.
    for_events: Rc<Budget>,
}

impl Trunks {
    pub(super) fn new(memory_bytes: usize) -> Self {
        Self {
            by_node: RefCell::default(),
            for_orders: Budget::even(BUDGET_BYTES_MIN.max(memory_bytes / 2)).into(),
            for_events: Budget::even(usize::MAX / 2).into(),
        }
    }
}

impl Trunk {
    fn put(&self, item: Item) {
        self.items.borrow_mut().push_back(item);
        self.filled.notify_one();
    }

    fn take_frames(&self) -> Vec<u8> {
        let (mut frames, items) = (Vec::new(), &mut *self.items.borrow_mut());
        while frames.len() < FLUSH_BYTES
            && let Some(item) = items.pop_front()
        {
            let start = frames.len() + 4;
            frames.resize(start, 0);
            frames = postcard::to_extend(&item, frames).expect("it is plain data");
            let length = (frames.len() - start) as u32;
            frames[start - 4..start].copy_from_slice(&length.to_be_bytes());
        }
        frames
    }

    pub(super) fn send(&self, queue: QueueId, line: u64, order: Order) {
        match order {
            Order::Open => _ = self.lines.borrow_mut().insert(line),
            Order::Close => _ = self.lines.borrow_mut().remove(&line),
            _ => {}
        }
        if !self.is_broken.get() {
            self.put(Item::Order(
                line,
                matches!(order, Order::Open).then_some(queue),
                order,
            ));
        }
    }

    async fn keep_sending(&self, mut outbound: Outbound) -> Result<Infallible, Hangup> {
        let mut turn = Turn::begin();
        loop {
            while self.items.borrow().is_empty() {
                self.filled.notified().await;
            }
            outbound.push(self.take_frames().into());
            outbound.flush(|| false).await?;
            turn.yield_if_over().await;
        }
    }
}

/// The lines that have come in over one connection.
#[derive(Default)]
struct Guests {
    tray: Rc<Tray>,
    /// By the other node's numbers, and those by this core's.
    wires: RefCell<HashMap<u64, Wire>>,
    aliases: RefCell<HashMap<u64, u64>>,
    /// Of the messages that have no answer yet.
    leases: RefCell<BTreeMap<(u64, Ticket), Lease>>,
}

impl Guests {
    fn take_order(
        &self,
        hub: &Rc<Hub>,
        (line, opened, order): (u64, Option<QueueId>, Order),
        lease: Lease,
    ) {
        let wires = &mut *self.wires.borrow_mut();
        match (opened, order) {
            (Some(queue), _) => {
                // A line is never passed on to a third node.
                let place = Some(hub.locate(queue)).filter(|it| matches!(it, Place::Core(_)));
                let wire = hub.connect(queue, place.unwrap_or(Place::Unknown), &self.tray);
                self.aliases.borrow_mut().insert(wire.number, line);
                wires.insert(line, wire);
            }
            (None, Order::Close) => {
                wires
                    .remove(&line)
                    .and_then(|wire| self.aliases.borrow_mut().remove(&wire.number));
                let leases = &mut *self.leases.borrow_mut();
                while let Some((&key, _)) = leases.range((line, 0)..=(line, Ticket::MAX)).next() {
                    leases.remove(&key);
                }
            }
            (None, order) => {
                if let Some(wire) = wires.get(&line) {
                    if let Order::Publish(ticket, ..) | Order::Ask(ticket, Ask::Prepare(_)) = order
                    {
                        self.leases.borrow_mut().insert((line, ticket), lease);
                    }
                    wire.send(order);
                }
            }
        }
    }

    async fn keep_passing_events(&self, trunk: &Trunk) -> Infallible {
        loop {
            self.tray.filled.notified().await;
            for (_, number, event) in self.tray.events.take() {
                if let Some(&line) = self.aliases.borrow().get(&number) {
                    // The order that closes such a line may be behind one that waits for this memory.
                    match event {
                        Event::Published(ticket, _) | Event::Answer(ticket, _) => {
                            _ = self.leases.borrow_mut().remove(&(line, ticket))
                        }
                        Event::Closed | Event::Deleted => {
                            self.leases.borrow_mut().retain(|key, _| key.0 != line)
                        }
                        _ => {}
                    }
                    trunk.put(Item::Event(line, event));
                }
            }
        }
    }
}

impl Hub {
    pub(super) fn trunk_to(self: &Rc<Self>, node: NodeId) -> Rc<Trunk> {
        let open = || {
            let trunk = Rc::<Trunk>::default();
            spawn_local(self.clone().call(node, trunk.clone()));
            trunk
        };
        self.trunks
            .by_node
            .borrow_mut()
            .entry(node)
            .or_insert_with(open)
            .clone()
    }

    async fn call(self: Rc<Self>, node: NodeId, trunk: Rc<Trunk>) {
        if let Some(link) = self.controller.open_link(node, Purpose::Stations).await {
            let take = |item, _| {
                if let Item::Event(line, event) = item {
                    self.take_event(line, event);
                }
            };
            self.carry(link, &trunk, &self.trunks.for_events, take)
                .await;
        }
        self.trunks.by_node.borrow_mut().remove(&node);
        trunk.is_broken.set(true);
        trunk
            .lines
            .take()
            .into_iter()
            .for_each(|line| self.take_event(line, Event::Closed));
    }

    /// Serves the patrons of one core of another node.
    pub(crate) async fn answer(self: Rc<Self>, link: Link) {
        let (guests, trunk) = (Guests::default(), Trunk::default());
        let take = |item, lease| {
            if let Item::Order(line, opened, order) = item {
                guests.take_order(&self, (line, opened, order), lease);
            }
        };
        tokio::select! {
            () = self.carry(link, &trunk, &self.trunks.for_orders, take) => {}
            never = guests.keep_passing_events(&trunk) => match never {},
        }
    }

    /// Until the connection breaks, or the run of the node at its other end is given up.
    async fn carry(
        &self,
        link: Link,
        trunk: &Trunk,
        budget: &Rc<Budget>,
        take: impl Fn(Item, Lease),
    ) {
        let Link {
            socket,
            node,
            incarnation,
        } = link;
        let exchange = async {
            let (reader, writer) = socket.adopted()?.split();
            let mut inbound = Inbound::new(reader, budget.clone(), FRAMING, TIMEOUTS);
            let receive = async {
                let mut turn = Turn::begin();
                loop {
                    let (frame, lease) = inbound.next().await?;
                    take(
                        postcard::from_bytes(&frame).map_err(io::Error::other)?,
                        lease,
                    );
                    turn.yield_if_over().await;
                }
            };
            let outbound = Outbound::new(
                writer,
                self.trunks.for_events.clone(),
                Rc::default(),
                TIMEOUTS.stall,
            );
            tokio::select! {
                failure = receive => failure,
                failure = trunk.keep_sending(outbound) => failure,
            }
        };
        let is_given_up = |(): &()| {
            let catalog = self.partitions.catalog();
            catalog.roster.nodes.get(&node).is_none_or(|it| {
                it.standing == Standing::Down || it.registration.incarnation != incarnation
            })
        };
        let mut changes = self.partitions.leadership();
        tokio::select! {
            Err(hangup) = exchange => tracing::debug!(%node, "the connection for queues has ended: {hangup}"),
            _ = changes.wait_for(is_given_up) => {}
        }
    }
}
