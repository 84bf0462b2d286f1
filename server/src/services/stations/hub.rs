//! One core's stations, and the lines that begin on it.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use corewood_storage::LogId;
use futures_util::future::join_all;
use tokio::sync::{Notify, Semaphore};
use tokio::task::spawn_local;

use super::Mailbox;
use super::commit::Seats;
use super::dispatch::Dispatch;
use super::memory::{Memory, Share};
use super::orders::{Counts, Event, LineId, Order};
use super::router::Router;
use super::station::Station;
use super::strays::Strays;
use super::trunk::{Trunk, Trunks};
use crate::cluster::topology::{Home, QueueId, TopologyEdit};
use crate::cluster::{ChangeError, Controller, NodeId, Rejection};
use crate::partitions::Partitions;
use crate::runtime::{self, CoreId, Inbox, Post};
use crate::services::relay::Relay;
use crate::services::sides::Keeper;

pub(super) const WRITING_BYTES: usize = 16 << 20;

/// Where a queue is served.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Core(CoreId),
    Node(NodeId),
    /// Nowhere for now.
    Unknown,
    Deleted,
}

/// The events of some lines, each with its queue and its line's number. What a station sends unasked is
/// bounded by its window, and all else answers something.
#[derive(Default)]
pub(super) struct Tray {
    pub events: RefCell<Vec<(QueueId, u64, Event)>>,
    pub filled: Notify,
}

/// One end of a line. Dropping it closes that.
pub(super) struct Wire {
    hub: Rc<Hub>,
    queue: QueueId,
    pub number: u64,
    pub place: Place,
    trunk: Option<Rc<Trunk>>,
}

/// One core's instance of the service.
pub(crate) struct Hub {
    pub(crate) router: Router,
    pub(super) partitions: Rc<Partitions>,
    pub(super) controller: Controller,
    pub(super) relay: Rc<Relay>,
    pub(super) memory: Rc<Memory>,
    pub(super) stations: RefCell<HashMap<QueueId, Rc<Station>>>,
    pub(super) trunks: Trunks,
    pub(super) seats: Seats,
    pub(super) strays: Strays,
    /// For the bytes of batches on their way to logs. A message for many queues is in a batch of each.
    pub(super) writing: Semaphore,
    pub(super) rearranged: Notify,
    post: Post<Self>,
    /// By the numbers of the lines.
    trays: RefCell<HashMap<u64, (Rc<Tray>, QueueId)>>,
    lines_opened: Cell<u64>,
}

impl Hub {
    pub(in crate::services) fn start(
        memory_bytes: usize,
        (post, inbox): (Post<Self>, Inbox<Self>),
        keepers_mail: (Post<Mailbox>, Inbox<Mailbox>),
        relay: &Rc<Relay>,
        controller: &Controller,
    ) -> Rc<Self> {
        let hub = Rc::new(Self {
            router: Router::new(),
            partitions: relay.partitions.clone(),
            controller: controller.clone(),
            relay: relay.clone(),
            memory: Memory::new(memory_bytes),
            stations: RefCell::default(),
            trunks: Trunks::new(memory_bytes),
            seats: Seats::default(),
            strays: Strays::default(),
            writing: Semaphore::new(WRITING_BYTES),
            rearranged: Notify::new(),
            trays: RefCell::default(),
            lines_opened: Cell::new(0),
            post,
        });
        let service = hub.clone();
        spawn_local(async move { service.post.run(&service, inbox).await });
        let service = hub.clone();
        hub.partitions.on_rearranged(Box::new(move |ended| {
            let stations = service.stations.borrow();
            ended
                .iter()
                .filter_map(|id| stations.get(id))
                .for_each(|it| it.deleted.notify_one());
            service.retire_strays();
            service.rearranged.notify_waiters();
        }));
        Keeper::start(hub.clone(), keepers_mail, &hub.partitions, controller);
        hub
    }

    /// For a queue that is to be in this core's memory.
    pub(crate) fn home_here(&self) -> Home {
        let roster = self.partitions.catalog().roster.clone();
        Home::Memory(
            roster.me,
            roster.nodes[&roster.me].registration.incarnation,
            self.post.here().0,
        )
    }

    /// For messages that a protocol keeps, such as those of a transaction.
    pub(crate) fn share(&self) -> Share {
        self.memory.share()
    }

    /// What is used of this core's memory for queues, and how much there is.
    pub(crate) fn memory_bytes(&self) -> (usize, usize) {
        (self.memory.used.get(), self.memory.capacity)
    }

    /// When this returns, no node that is up has any of them.
    pub(crate) async fn delete(&self, queues: Vec<QueueId>) -> Result<(), ChangeError> {
        match self
            .controller
            .arrange(TopologyEdit::RemoveQueues(queues))
            .await
        {
            Err(ChangeError::Rejected(Rejection::Outrun)) => Ok(()),
            outcome => outcome,
        }
    }

    pub(super) fn locate(&self, queue: QueueId) -> Place {
        let catalog = self.partitions.catalog();
        let (node, core) = match catalog
            .topology
            .queue(queue)
            .map(|it| (it.home, it.home.log()))
        {
            Some((Home::Memory(node, _, core), _)) => (Some(node), Some(CoreId(core))),
            Some((_, Some(log))) => (
                self.relay.leader_of(log).ok().flatten(),
                catalog.target(log).ok().map(|it| it.core),
            ),
            _ => return Place::Deleted,
        };
        match (node, core) {
            (Some(node), _) if node != catalog.roster.me => Place::Node(node),
            (Some(_), Some(core)) => Place::Core(core),
            _ => Place::Unknown,
        }
    }

    /// Whether a queue that has had a station is deleted, or about to be: its log goes before its entry.
    pub(super) fn has_ended(&self, queue: QueueId) -> bool {
        let catalog = self.partitions.catalog();
        let lacks = |log: LogId| catalog.by_id(log.topic).is_none();
        let queue = catalog.topology.queue(queue);
        queue.is_none_or(|it| it.home.log().is_some_and(lacks))
    }

    /// The queues that this node is to serve, with their counts if it does.
    pub(in crate::services) async fn counts(self: &Rc<Self>) -> Vec<(QueueId, Option<Counts>)> {
        let ask = |core| {
            self.post.ask(self, core, |owner, reply| {
                let stations = owner.stations.borrow();
                let counts = stations
                    .iter()
                    .map(|(id, it)| (*id, it.dispatch.borrow().counts()));
                owner.post.answer(reply, Vec::from_iter(counts));
            })
        };
        let mut counts = HashMap::<_, _>::from_iter(
            join_all(self.post.cores().map(ask))
                .await
                .into_iter()
                .flatten(),
        );
        let topology = self.partitions.catalog().topology.clone();
        let here = topology
            .queues()
            .filter(|it| matches!(self.locate(it.id), Place::Core(_)));
        here.map(|it| (it.id, counts.remove(&it.id))).collect()
    }

    /// The first event of the line says whether it is open.
    pub(super) fn connect(self: &Rc<Self>, queue: QueueId, place: Place, tray: &Rc<Tray>) -> Wire {
        self.lines_opened.update(|count| count + 1);
        let number = self.lines_opened.get();
        self.trays
            .borrow_mut()
            .insert(number, (tray.clone(), queue));
        let trunk = match place {
            Place::Node(node) => Some(self.trunk_to(node)),
            _ => None,
        };
        let wire = Wire {
            hub: self.clone(),
            queue,
            number,
            place,
            trunk,
        };
        wire.send(Order::Open);
        wire
    }

    fn take_order(self: &Rc<Self>, queue: QueueId, line: LineId, order: Order) {
        let station = self.stations.borrow().get(&queue).cloned();
        match (station, order) {
            (Some(station), order) => station.obey(line, order),
            (None, Order::Open) => match self.open_in_memory(queue) {
                Some(station) => station.obey(line, Order::Open),
                None => self.send_events(vec![(line, Event::Closed)]),
            },
            (None, _) => {}
        }
    }

    /// A queue that has a log gets its station from its keeper instead.
    fn open_in_memory(self: &Rc<Self>, id: QueueId) -> Option<Rc<Station>> {
        let queue = self
            .partitions
            .catalog()
            .topology
            .queue(id)
            .filter(|it| it.home == self.home_here())?
            .clone();
        let station = Station::open(self, Dispatch::new(queue, 0, &self.memory, runtime::now()));
        let shown = (*station).clone();
        spawn_local(async move { station.run().await });
        Some(shown)
    }

    pub(super) fn send_events(self: &Rc<Self>, mut events: Vec<(LineId, Event)>) {
        while let Some(&(LineId(core, _), _)) = events.first() {
            let share = Vec::from_iter(events.extract_if(.., |it| it.0.0 == core));
            self.post.tell(self, core, |there| {
                share
                    .into_iter()
                    .for_each(|(line, event)| there.take_event(line.1, event))
            });
        }
    }

    pub(super) fn take_event(&self, number: u64, event: Event) {
        if let Some((tray, queue)) = self.trays.borrow().get(&number) {
            let events = &mut *tray.events.borrow_mut();
            if events.is_empty() {
                tray.filled.notify_one();
            }
            events.push((*queue, number, event));
        }
    }
}

impl Wire {
    pub(super) fn send(&self, order: Order) {
        let (hub, queue, number) = (&self.hub, self.queue, self.number);
        match (&self.trunk, self.place) {
            (Some(trunk), _) => trunk.send(queue, number, order),
            (None, Place::Core(core)) => {
                let line = LineId(hub.post.here(), number);
                hub.post
                    .tell(hub, core, move |owner| owner.take_order(queue, line, order));
            }
            (None, _) => hub.take_event(number, Event::Closed),
        }
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.hub.trays.borrow_mut().remove(&self.number);
        self.send(Order::Close);
    }
}
