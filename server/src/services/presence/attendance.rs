//! The groups that one connection is in.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::{Circle, Entry, Line, Member, Notice, Presence, Role, Tidings};
use crate::cluster::NodeId;
use crate::runtime::Lease;
use crate::services::access::User;

/// A member that has not been heard from for so long is none. Clients speak every 30 seconds.
const SILENCE_MAX: Duration = Duration::from_secs(120);
const CIRCLES_MAX: usize = 1000;
const NOTICES_MAX: usize = 256;
/// What an entry takes, beside its names.
const ENTRY_BYTES: usize = 384;

#[derive(Debug, thiserror::Error)]
pub(crate) enum NoRoom {
    #[error("the server has no memory for more members of groups; give it more")]
    Memory,
    #[error("one client can be in at most {CIRCLES_MAX} groups")]
    Groups,
}

/// It leaves them all when this is dropped.
pub(crate) struct Attendance {
    presence: Rc<Presence>,
    line: Line,
    host: IpAddr,
    notices: mpsc::Sender<(Notice, Lease)>,
    /// When each was last confirmed.
    circles: RefCell<BTreeMap<Circle, Instant>>,
    /// Those that had clients at the last look.
    nodes: RefCell<Vec<NodeId>>,
}

impl Attendance {
    pub(crate) fn new(
        presence: &Rc<Presence>,
        host: IpAddr,
    ) -> (Self, mpsc::Receiver<(Notice, Lease)>) {
        let (notices, arriving) = mpsc::channel(NOTICES_MAX);
        presence.issued.update(|it| it + 1);
        let attendance = Self {
            line: Line {
                node: presence.me(),
                core: presence.here.0,
                number: presence.issued.get(),
            },
            circles: RefCell::default(),
            nodes: presence.nodes().into(),
            presence: presence.clone(),
            host,
            notices,
        };
        (attendance, arriving)
    }

    pub(crate) fn has(&self, circle: &Circle) -> bool {
        self.circles.borrow().contains_key(circle)
    }

    /// Joins `circle` as `client`, or stays in it.
    pub(crate) fn confirm(
        &self,
        circle: Circle,
        client: &str,
        user: Option<User>,
        now: Instant,
    ) -> Result<(), NoRoom> {
        if !self.has(&circle) && self.circles.borrow().len() >= CIRCLES_MAX {
            return Err(NoRoom::Groups);
        }
        let (entries, key) = (
            &mut *self.presence.entries.borrow_mut(),
            (circle.clone(), self.line.number),
        );
        if entries
            .get(&key)
            .is_none_or(|it| *it.member.client != *client || it.member.user != user)
        {
            // It takes no right to be a producer, so those cannot have all of the memory.
            let (budget, bytes) = (
                &self.presence.budget,
                ENTRY_BYTES + circle.1.len() + client.len(),
            );
            let lease = match circle.0 {
                Role::Consumer => budget.session(bytes),
                Role::Producer => budget.spare_session(bytes),
            };
            let entry = Entry {
                _lease: lease.ok_or(NoRoom::Memory)?,
                member: Member {
                    client: client.into(),
                    circle: circle.clone(),
                    host: self.host,
                    line: self.line,
                    user,
                },
                notices: self.notices.clone(),
            };
            entries.insert(key, entry);
            self.presence.note_change(&circle);
        }
        self.circles.borrow_mut().insert(circle, now);
        Ok(())
    }

    /// Leaves those that are `over`, by when they were last confirmed.
    pub(crate) fn leave(&self, over: impl Fn(&Circle, Instant) -> bool) {
        self.circles.borrow_mut().retain(|circle, heard| {
            let is_over = over(circle, *heard);
            if is_over {
                self.presence.note_change(circle);
                self.presence
                    .entries
                    .borrow_mut()
                    .remove(&(circle.clone(), self.line.number));
            }
            !is_over
        });
    }

    /// Takes `client` out of `circle` on all connections of its `user`. It may no longer be using some.
    pub(crate) async fn resign(&self, circle: Circle, client: &str, user: Option<User>) {
        if self.has(&circle) {
            self.presence
                .spread(Tidings::Left(circle.clone(), client.into(), user))
                .await;
            self.leave(|it, _| *it == circle);
        }
    }

    /// To be called every second or so.
    pub(crate) fn tick(&self, now: Instant) {
        self.leave(|_, heard| now >= heard + SILENCE_MAX);
        // Nobody announces the loss of the members that only a dead node knew.
        if self.nodes.replace(self.presence.nodes()) != *self.nodes.borrow() {
            let circles = self.circles.borrow();
            let consuming = circles.keys().filter(|it| it.0 == Role::Consumer);
            for (_, group) in consuming {
                drop(self.notices.try_send((
                    Notice::Changed(group.clone()),
                    self.presence.budget.charge_response(0),
                )));
            }
        }
    }
}

impl Drop for Attendance {
    fn drop(&mut self) {
        self.leave(|_, _| true);
    }
}
