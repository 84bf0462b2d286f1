//! Serving the requests of other nodes.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use openraft::error::RaftError;
use openraft::{ChangeMembers, EmptyNode};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::{Cluster, Link, Purpose};
use crate::cluster::NodeId;
use crate::cluster::liveness::{BEAT, Pulse};
use crate::cluster::metadata::Command;
use crate::cluster::peers::{Call, Connection, End, Refusal, Request, Response, Sender};
use crate::runtime::{Lobby, Seat};

/// For a connection's greeting, and for any request's answer.
const WAIT_MAX: Duration = Duration::from_secs(10);
const IDLE_TIME_MAX: Duration = Duration::from_secs(60);

impl Cluster {
    /// Accepts up to `limit` connections at once. Those that become links go to `adopt`, and count for
    /// as long as their permits are kept.
    pub(crate) async fn accept(
        self: Rc<Self>,
        listener: TcpListener,
        limit: usize,
        adopt: impl Fn(Purpose, Link, OwnedSemaphorePermit) + 'static,
    ) {
        let (permits, adopt) = (Arc::new(Semaphore::new(limit)), Rc::new(adopt));
        let lobby = Lobby::new(WAIT_MAX);
        loop {
            let Ok((socket, peer)) = listener.accept().await else {
                sleep(BEAT).await;
                continue;
            };
            let Ok(permit) = permits.clone().try_acquire_owned() else {
                tracing::debug!(%peer, "too many connections of other nodes");
                continue;
            };
            let (cluster, adopt) = (self.clone(), adopt.clone());
            let seat = lobby.enter(Lobby::is_crowded(permits.available_permits(), limit));
            spawn_local(async move {
                match cluster.converse(socket, seat).await {
                    Ok((purpose, link)) => adopt(purpose, link, permit),
                    Err(error) => tracing::debug!(%peer, "a node's connection has ended: {error}"),
                }
            });
        }
    }

    /// Answers until the connection ends, or becomes a link.
    async fn converse(&self, socket: TcpStream, seat: Seat) -> io::Result<(Purpose, Link)> {
        let mut connection = tokio::select! {
            opened = Connection::open(socket, &self.peers.trust, End::Called) => opened?,
            () = seat.lost() => return Err(io::ErrorKind::TimedOut.into()),
        };
        drop(seat);
        loop {
            let call: Call = timeout(IDLE_TIME_MAX, connection.receive()).await??;
            let (node, incarnation) = (call.sender.member.node, call.sender.incarnation);
            let purpose = match call.request {
                Request::Link(purpose) => Some(purpose),
                _ => None,
            };
            let answer = timeout(WAIT_MAX, self.answer(call)).await?;
            let purpose = purpose.filter(|_| answer.is_ok());
            let response = (self.peers.own(), answer.unwrap_or_else(Response::Refused));
            timeout(WAIT_MAX, connection.send(&response)).await??;
            if let Some(purpose) = purpose {
                let socket = connection.into_socket();
                return Ok((
                    purpose,
                    Link {
                        socket,
                        node,
                        incarnation,
                    },
                ));
            }
        }
    }

    async fn answer(&self, call: Call) -> Result<Response, Refusal> {
        call.check(&self.peers.own())?;
        let (sender, unavailable) = (call.sender, Refusal::Unavailable);
        if self.machine.metadata().is_retired(sender.member.disk) {
            // Its vote may be needed until its removal is complete.
            if !self.machine.has_member(sender.member) {
                return Err(Refusal::Dismissed);
            }
        } else if sender.cluster.is_some() && self.log.identity().cluster.is_some() {
            self.peers.locate(sender.member.node, &sender.address);
        }
        Ok(match call.request {
            Request::Pulse => {
                let located = |node| match node == self.member.node {
                    true => Some((node, self.registration.address.clone()?)),
                    false => Some((node, self.peers.address(node)?)),
                };
                Response::Pulse(self.pulse(), self.controller().and_then(located))
            }
            Request::Join => self.admit(&sender).await?,
            Request::Propose(command) => {
                if let Command::Register(node, registration) = &command {
                    // Or it could be taken for gone, by a pulse from before it started.
                    let pulse = Pulse {
                        incarnation: registration.incarnation,
                        is_healthy: true,
                        ..Pulse::default()
                    };
                    self.liveness
                        .borrow_mut()
                        .heard(*node, pulse, self.clock.now());
                }
                Response::Proposed(self.write(command).await.ok_or(unavailable)?)
            }
            Request::Await(index) => {
                self.reconciled(index).await.or(Err(unavailable))?;
                Response::Done
            }
            Request::Link(_) => Response::Done,
            Request::Errand(errand) => {
                let run = self.errand_runner.get().ok_or(unavailable)?;
                Response::Errand(run(errand).await.ok_or(unavailable)?)
            }
            Request::Append(request) => Response::Append(
                self.raft
                    .append_entries(request)
                    .await
                    .or(Err(unavailable))?,
            ),
            Request::Vote(request) => {
                Response::Vote(self.raft.vote(request).await.or(Err(unavailable))?)
            }
            Request::Snapshot(request) => match self.raft.install_snapshot(request).await {
                Ok(response) => Response::Snapshot(Ok(response)),
                Err(RaftError::APIError(error)) => Response::Snapshot(Err(error)),
                Err(RaftError::Fatal(_)) => return Err(unavailable),
            },
        })
    }

    pub(super) fn is_expected(&self, node: NodeId) -> bool {
        let metadata = self.machine.metadata();
        metadata.nodes().contains_key(&node)
            || metadata.invited().contains_key(&node)
            || self.settings.peers().iter().any(|peer| peer.id == node.0)
    }

    /// Begins to send the metadata to a node that has none. It gets a vote once it has registered.
    async fn admit(&self, newcomer: &Sender) -> Result<Response, Refusal> {
        let node = newcomer.member.node;
        if self.members().contains(&newcomer.member) {
            return Ok(Response::Done);
        } else if !self.is_expected(node) {
            return Err(Refusal::Uninvited);
        } else if self
            .liveness
            .borrow()
            .pulse(node, self.clock.now())
            .is_some()
        {
            return Err(Refusal::Duplicate);
        }
        self.peers.locate(node, &newcomer.address);
        let change = ChangeMembers::AddNodes([(newcomer.member, EmptyNode {})].into());
        let added = self.raft.change_membership(change, true).await;
        added.map(|_| Response::Done).or(Err(Refusal::Unavailable))
    }
}
