//! Taking the other nodes' pulses, and acting on what they show.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::rc::Rc;
use std::time::Duration;

use openraft::ServerState;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Cluster, ClusterError};
use crate::cluster::NodeId;
use crate::cluster::liveness::{BEAT, Pulse};
use crate::cluster::peers::{CallError, Refusal, Request, Response};

const ANSWER_TIME_MAX: Duration = Duration::from_secs(1);
const REVIEW_INTERVAL: Duration = Duration::from_millis(50);
/// A node without others has nothing to react to quickly.
const LONE_REVIEW_INTERVAL: Duration = Duration::from_millis(400);

impl Cluster {
    pub(crate) fn is_healthy(&self) -> bool {
        self.pulse().is_healthy
    }
    pub(super) fn pulse(&self) -> Pulse {
        let (now, liveness) = (self.clock.now(), self.liveness.borrow());
        let metrics = self.raft.metrics().borrow().clone();
        let can_vote = metrics.running_state.is_ok() && self.log.is_working();
        let leads = can_vote && metrics.state == ServerState::Leader;
        let controls =
            leads && (self.is_alone() || liveness.reaches_majority(&self.voting_nodes(), now));
        let other = liveness
            .controller(now)
            .filter(|&it| it != self.member.node);
        let last = self.log.archive().last_entry();
        Pulse {
            incarnation: self.registration.incarnation,
            is_healthy: can_vote && self.cores_are_healthy.get() && self.failure().is_none(),
            is_stopping: self.is_stopping.get(),
            controls: controls.then_some(metrics.current_term),
            wants_controller: can_vote
                && !controls
                && other.is_none()
                && self.voters().contains(&self.member),
            last_entry: last.map_or((0, 0), |id| (id.leader_id.term, id.index)),
        }
    }

    pub(super) async fn beat(self: Rc<Self>) {
        let mut listeners = BTreeMap::<NodeId, JoinHandle<()>>::new();
        let (mut state, mut was_cut_off) = (self.raft.server_metrics(), false);
        loop {
            self.update_addresses();
            listeners.retain(|_, task| !task.is_finished());
            for node in self.peers.nodes() {
                let listen = || spawn_local(self.clone().listen_to(node));
                listeners.entry(node).or_insert_with(listen);
            }

            let (me, voters, pulse) = (self.member.node, self.voting_nodes(), self.pulse());
            let stands = {
                let (now, liveness) = (self.clock.now(), &mut *self.liveness.borrow_mut());
                liveness.heard(me, pulse, now);
                liveness.review(me, &voters, now);
                liveness.stands(me, &voters, now)
            };
            if stands {
                tracing::debug!("standing for controller");
                drop(self.raft.trigger().elect().await);
            }
            if self.is_registered() && was_cut_off != self.is_cut_off() {
                was_cut_off = !was_cut_off;
                match was_cut_off {
                    true => tracing::warn!("cut off from the controller; others may take over"),
                    false => tracing::info!("in touch with the controller again"),
                }
            }
            self.reviewed.notify_waiters();
            let interval = match listeners.is_empty() {
                true => LONE_REVIEW_INTERVAL,
                false => REVIEW_INTERVAL,
            };
            tokio::select! {
                () = sleep(interval) => {}
                () = self.stirred.notified() => {}
                Ok(()) = state.changed() => {}
            }
        }
    }

    fn update_addresses(&self) {
        let metadata = self.machine.metadata();
        for (&id, node) in metadata.nodes() {
            if let Some(address) = &node.registration.address {
                self.peers.suppose(id, address);
            }
        }
        let members = self.members();
        let is_needed = |&node: &NodeId| {
            !self.is_registered()
                || self.is_expected(node)
                || members.iter().any(|it| it.node == node)
        };
        for node in self.peers.nodes().into_iter().filter(|it| !is_needed(it)) {
            self.peers.forget(node);
        }
    }

    async fn listen_to(self: Rc<Self>, node: NodeId) {
        let mut last_complaint = String::new();
        while self.peers.address(node).is_some() {
            let next = Instant::now() + BEAT;
            match timeout(ANSWER_TIME_MAX, self.peers.call(node, None, Request::Pulse)).await {
                Ok(Ok((sender, Response::Pulse(pulse, controller)))) => {
                    // One that has been wiped answers too, but is not the node that is known.
                    if sender.cluster.is_some() {
                        self.liveness
                            .borrow_mut()
                            .heard(node, pulse, self.clock.now());
                    } else {
                        self.liveness.borrow_mut().refused(node);
                    }
                    if let Some((controller, address)) = controller {
                        self.peers.suppose(controller, &address);
                    }
                }
                Ok(Err(error)) if error.is_socket(ErrorKind::ConnectionRefused) => {
                    self.liveness.borrow_mut().refused(node);
                }
                Ok(Err(CallError::Refused(it @ (Refusal::Superseded | Refusal::Dismissed)))) => {
                    let reason = ClusterError::Refused(node.0, it);
                    self.expulsion.send_replace(Some(reason));
                }
                Ok(Err(error)) => {
                    let is_lasting = matches!(error, CallError::Refused(_))
                        || error.is_socket(ErrorKind::InvalidData);
                    if is_lasting && last_complaint != error.to_string() {
                        last_complaint = error.to_string();
                        tracing::warn!("cannot work with node {node}: {error}");
                    }
                }
                Ok(Ok(_)) | Err(_) => self.peers.hang_up(node),
            }
            self.stirred.notify_one();
            sleep_until(next).await;
        }
    }
}
