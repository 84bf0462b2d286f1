//! Which clients are in which groups, for protocols in which to be connected is to be a member.
//!
//! Nothing is stored, and there is no coordinator. Each core knows its own connections, and a **roll**
//! asks all cores of all nodes. So membership outlives any node but the client's own.
//!
//! What goes between nodes is in errands, so its fields never change.

mod attendance;
mod showing;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use attendance::{Attendance, NoRoom};
use bytes::Bytes;

use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, mpsc};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::access::User;
use super::errands::{Couriers, Kind};
use super::groups::Groups;
use crate::cluster::NodeId;
use crate::partitions::Partitions;
use crate::runtime::{Addresses, Budget, CoreId, Inbox, Lease};

/// A node that takes longer is taken to have no clients.
const ANSWER_TIME_MAX: Duration = Duration::from_secs(1);
/// Changes that come this close together are announced once.
const CHANGES_GATHER: Duration = Duration::from_millis(20);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Role {
    Consumer,
    Producer,
}

/// A group. Consumers and producers have their names apart.
pub(crate) type Circle = (Role, Arc<str>);

/// A connection, somewhere in the cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Line {
    node: NodeId,
    core: usize,
    number: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Member {
    pub client: Arc<str>,
    pub user: Option<User>,
    pub host: IpAddr,
    circle: Circle,
    line: Line,
}

/// What a connection is to pass on to its client.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Notice {
    /// This group of consumers has other members now.
    Changed(Arc<str>),
    /// A question that is ready to be sent, for a client that may write `topic`.
    Question { topic: Arc<str>, frame: Bytes },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Tidings {
    Changed(BTreeSet<Arc<str>>),
    /// On whichever of its connections it has been heard from.
    Left(Circle, Arc<str>, Option<User>),
    For(Member, Notice),
}

struct Entry {
    member: Member,
    notices: mpsc::Sender<(Notice, Lease)>,
    _lease: Lease,
}

/// One core's instance of the service.
pub(crate) struct Presence {
    here: CoreId,
    cores: Addresses<Self>,
    partitions: Rc<Partitions>,
    groups: Rc<Groups>,
    couriers: Rc<Couriers>,
    budget: Rc<Budget>,
    /// By the group, and the number of the connection.
    entries: RefCell<BTreeMap<(Circle, u64), Entry>>,
    issued: Cell<u64>,
    /// The groups of consumers whose changes have not been announced.
    changed: RefCell<BTreeSet<Arc<str>>>,
    stirred: Notify,
}

impl Presence {
    pub(super) fn start(
        here: CoreId,
        (cores, inbox): (Addresses<Self>, Inbox<Self>),
        groups: &Rc<Groups>,
        couriers: Rc<Couriers>,
        budget: Rc<Budget>,
    ) -> Rc<Self> {
        let presence = Rc::new(Self {
            partitions: groups.partitions.clone(),
            groups: groups.clone(),
            entries: RefCell::default(),
            issued: Cell::new(0),
            changed: RefCell::default(),
            stirred: Notify::new(),
            here,
            cores,
            couriers,
            budget,
        });
        spawn_local(inbox.serve(presence.clone()));
        spawn_local(presence.clone().announce_changes());
        presence
    }

    /// Those that may have such clients.
    fn nodes(&self) -> Vec<NodeId> {
        let roster = &self.partitions.catalog().roster;
        let serving = roster.nodes.iter().filter(|(id, node)| {
            node.registration.rocketmq.is_some() && (node.serves_clients() || **id == roster.me)
        });
        serving.map(|it| *it.0).collect()
    }

    fn me(&self) -> NodeId {
        self.partitions.catalog().roster.me
    }

    async fn ask<T: DeserializeOwned + Default>(
        &self,
        node: NodeId,
        kind: Kind,
        errand: impl Serialize,
    ) -> T {
        let answer = timeout(ANSWER_TIME_MAX, self.couriers.send(node, kind, errand)).await;
        answer.ok().flatten().unwrap_or_default()
    }

    /// The members of one group, or else of all groups of consumers. A consumer is there once.
    pub(crate) async fn roll(&self, circle: Option<Circle>) -> Vec<Member> {
        let ask = async |node| match node == self.me() {
            true => self.roll_here(circle.clone()).await,
            false => self.ask(node, Kind::Roll, &circle).await,
        };
        let mut members = join_all(self.nodes().into_iter().map(ask)).await.concat();
        members.sort_by(|left, right| {
            (&left.circle, &left.client).cmp(&(&right.circle, &right.client))
        });
        // Anybody may call itself a producer, and must not hide a real one.
        members.dedup_by(|left, right| {
            left.circle.0 == Role::Consumer
                && (&left.circle, &left.client) == (&right.circle, &right.client)
        });
        members
    }

    pub(super) async fn roll_here(&self, circle: Option<Circle>) -> Vec<Member> {
        let ask = |core| {
            let circle = circle.clone();
            self.cores.call(core, async |it: Rc<Self>| {
                let entries = it.entries.borrow();
                let found = match circle {
                    Some(circle) => entries.range((circle.clone(), 0)..=(circle, u64::MAX)),
                    None => entries.range(..((Role::Producer, "".into()), 0)),
                };
                Vec::from_iter(found.map(|it| it.1.member.clone()))
            })
        };
        join_all(self.cores.cores().map(ask)).await.concat()
    }

    /// It is lost if the client has gone, or is behind with its reading.
    pub(crate) async fn tell(&self, member: &Member, notice: Notice) {
        self.send(member.line.node, &Tidings::For(member.clone(), notice))
            .await;
    }

    async fn send(&self, node: NodeId, tidings: &Tidings) {
        match node == self.me() {
            true => self.spread_here(tidings.clone()).await,
            false => self.ask(node, Kind::Tidings, tidings).await,
        }
    }

    async fn spread(&self, tidings: Tidings) {
        join_all(
            self.nodes()
                .into_iter()
                .map(|node| self.send(node, &tidings)),
        )
        .await;
    }

    pub(super) async fn spread_here(&self, tidings: Tidings) {
        let tell = |core| {
            let tidings = tidings.clone();
            self.cores.call(core, async |it: Rc<Self>| it.hear(tidings))
        };
        join_all(self.cores.cores().map(tell)).await;
    }

    fn hear(&self, tidings: Tidings) {
        let entries = &mut *self.entries.borrow_mut();
        let all_of = |circle: Circle| (circle.clone(), 0)..=(circle, u64::MAX);
        match tidings {
            Tidings::Changed(groups) => {
                for group in groups {
                    for (_, entry) in entries.range(all_of((Role::Consumer, group.clone()))) {
                        self.deliver(entry, Notice::Changed(group.clone()));
                    }
                }
            }
            Tidings::Left(circle, client, user) => {
                let own = entries
                    .range(all_of(circle))
                    .filter(|it| it.1.member.client == client && it.1.member.user == user);
                for key in Vec::from_iter(own.map(|it| it.0.clone())) {
                    entries.remove(&key);
                }
            }
            Tidings::For(Member { circle, line, .. }, notice) => {
                let entry = entries
                    .get(&(circle, line.number))
                    .filter(|it| it.member.line == line);
                if let Some(entry) = entry.filter(|_| self.budget.has_room_for_response()) {
                    self.deliver(entry, notice);
                }
            }
        }
    }

    fn deliver(&self, entry: &Entry, notice: Notice) {
        let bytes = match &notice {
            Notice::Changed(group) => group.len(),
            Notice::Question { frame, .. } => frame.len(),
        };
        drop(
            entry
                .notices
                .try_send((notice, self.budget.charge_response(bytes))),
        );
    }

    fn note_change(&self, (role, group): &Circle) {
        if *role == Role::Consumer {
            self.changed.borrow_mut().insert(group.clone());
            self.stirred.notify_one();
        }
    }

    async fn announce_changes(self: Rc<Self>) {
        loop {
            self.stirred.notified().await;
            sleep(CHANGES_GATHER).await;
            self.spread(Tidings::Changed(self.changed.take())).await;
        }
    }
}
