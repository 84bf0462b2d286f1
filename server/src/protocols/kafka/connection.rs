//! One client's connection.
//!
//! Effects and responses are in the order of the requests. Produce requests overlap: each goes to
//! its partitions as soon as it is read, so that one connection can keep a disk busy. Any other
//! request waits for those before it, and holds back those after it.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use corewood_wire::kafka::{ApiKey, DecodeError, RequestHeader};
use futures_util::FutureExt;
use tokio::net::TcpStream;

use super::Broker;
use super::errors::Refusal;
use super::handlers::groups::rebalance;
use super::handlers::produce::{self, Outcome};
use super::handlers::{self, Client, api_versions};
use super::response::Response;
use super::sequences::Sequences;
use crate::runtime::{Framing, Hangup, Inbound, Lease, Outbound, Turn};

const PRODUCES_IN_FLIGHT_MAX: usize = 64;
/// What handling any request takes, beside its bytes.
const REQUEST_OVERHEAD_BYTES: usize = 1 << 10;
/// How much larger than its bytes a request without records may be, decoded and being answered.
const DECODED_GROWTH: usize = 16;
/// How often a long poll looks whether others need its memory.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// How long a closing connection lets the client read the last responses.
const LINGER: Duration = Duration::from_millis(200);

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
enum Ending {
    #[error(transparent)]
    Hangup(#[from] Hangup),
    #[error("its request cannot be read: {0}")]
    Malformed(#[from] DecodeError),
    /// Closing is the only way to tell a producer that waits for no answer.
    #[error("a write with acks=0 failed: {}", .0.message.as_deref().unwrap_or(&.0.code.to_string()))]
    Unacknowledged(Refusal),
    /// The requests behind it might get through, and their batches would then be out of order.
    #[error("a write has to be sent again, since its transaction's coordinator has not answered")]
    Unenrolled,
    #[error(
        "a write to a topic with delays has to be sent again, and the answers after it are withheld"
    )]
    Unheld,
    #[error("too many of its idempotent batches have been refused to keep their retries in order")]
    Refusals,
    #[error("the server is shutting down")]
    Draining,
}

/// A produce request that is waiting for the disk.
struct InFlight {
    outcome: Pin<Box<dyn Future<Output = Outcome>>>,
    lease: Lease,
}

struct Connection {
    broker: Rc<Broker>,
    client: Client,
    inbound: Inbound,
    outbound: Outbound,
    in_flight: VecDeque<InFlight>,
    sequences: Rc<Sequences>,
}

fn cost(size: usize, head: &[u8]) -> usize {
    let is_produce = head == ApiKey::Produce.code().to_be_bytes();
    REQUEST_OVERHEAD_BYTES + size * if is_produce { 1 } else { DECODED_GROWTH }
}

pub(crate) async fn serve(broker: Rc<Broker>, socket: TcpStream, client: SocketAddr) {
    let (reader, writer) = socket.into_split();
    let (budget, timeouts) = (&broker.budget, broker.profile.timeouts);
    let framing = Framing {
        bytes_max: broker.profile.request_bytes_max,
        head_bytes: size_of::<i16>(),
        cost,
    };
    let file_senders = broker.file_senders.clone();
    let mut connection = Connection {
        inbound: Inbound::new(reader, budget.clone(), framing, timeouts),
        outbound: Outbound::new(writer, budget.clone(), file_senders, timeouts.stall),
        in_flight: VecDeque::new(),
        sequences: Rc::default(),
        client: Client::new(client),
        broker,
    };
    let Err(ending) = connection.run().await;
    match ending {
        Ending::Hangup(Hangup::Closed | Hangup::Idle | Hangup::Socket(_)) | Ending::Draining => {
            tracing::debug!(%client, "closing the connection: {ending}");
        }
        _ => tracing::warn!(%client, "closing the connection: {ending}"),
    }
    connection.close(&ending).await;
}

impl Connection {
    async fn run(&mut self) -> Result<std::convert::Infallible, Ending> {
        let broker = self.broker.clone();
        let mut draining = pin!(broker.draining());
        let mut turn = Turn::begin();
        loop {
            if self.sequences.is_full() {
                return Err(Ending::Refusals);
            }
            let has_room = self.in_flight.len() < PRODUCES_IN_FLIGHT_MAX;
            let oldest = async { Some(self.in_flight.front_mut()?.outcome.as_mut().await) };
            tokio::select! {
                biased;
                () = &mut draining => return Err(Ending::Draining),
                Some(outcome) = oldest => self.answer_produces(outcome).await?,
                frame = self.inbound.next(), if has_room => {
                    let (frame, lease) = frame?;
                    self.handle(frame, lease).await?;
                    turn.yield_if_over().await;
                }
            }
        }
    }

    async fn handle(&mut self, mut frame: Bytes, lease: Lease) -> Result<(), Ending> {
        let header = RequestHeader::decode(&mut frame);
        let is_produce = matches!(&header, Ok(header) if header.api_key == ApiKey::Produce);
        if !is_produce || !self.broker.budget.has_room_for_response() {
            self.finish_produces().await?;
            self.broker.budget.room_for_response().await;
        }
        if is_produce && let Ok(header) = &header {
            let begun = produce::begin(&self.broker, self.sequences.clone(), header.clone(), frame);
            let (outcome, may_go_on) = begun.await?;
            let outcome = Box::pin(outcome);
            self.in_flight.push_back(InFlight { outcome, lease });
            return may_go_on.then_some(()).ok_or(Ending::Unenrolled);
        }
        let response = match header {
            Ok(header) if rebalance::covers(header.api_key) => {
                let (broker, request) = (&self.broker, (frame, lease));
                let hurry = parting(broker, &mut self.inbound);
                let answered = rebalance::respond(broker, &self.client, header, request, hurry);
                Box::pin(answered).await?.into()
            }
            Err(DecodeError::UnsupportedVersion {
                api_key: ApiKey::ApiVersions,
                correlation_id,
                ..
            }) => {
                drop(lease);
                api_versions::refuse_version(correlation_id).into()
            }
            header => {
                let lease = lease;
                let hurry = hurry(&self.broker, &mut self.inbound, &lease);
                let (broker, client) = (&self.broker, &mut self.client);
                // On the heap, so that an idle connection is not as large as its largest handler.
                Box::pin(handlers::handle(broker, client, &header?, frame, hurry)).await?
            }
        };
        response.push_to(&mut self.outbound);
        self.flush().await
    }

    /// Sends `outcome`, which is the oldest request's, together with any others that are ready.
    async fn answer_produces(&mut self, outcome: Outcome) -> Result<(), Ending> {
        let mut ready = Some(outcome);
        while let Some(outcome) = ready {
            self.in_flight.pop_front();
            match outcome {
                Outcome::Answer(frame) => Response::from(frame).push_to(&mut self.outbound),
                Outcome::LastAnswer(frame) => {
                    Response::from(frame).push_to(&mut self.outbound);
                    return Err(Ending::Unheld);
                }
                Outcome::Silence(None) => {}
                Outcome::Silence(Some(refusal)) => return Err(Ending::Unacknowledged(refusal)),
            }
            let next = self.in_flight.front_mut();
            ready = next.and_then(|next| next.outcome.as_mut().now_or_never());
        }
        self.flush().await
    }

    async fn finish_produces(&mut self) -> Result<(), Ending> {
        while let Some(oldest) = self.in_flight.front_mut() {
            let outcome = oldest.outcome.as_mut().await;
            self.answer_produces(outcome).await?;
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), Ending> {
        let memory_wanted = || {
            let mut in_flight = self.in_flight.iter();
            self.inbound.holds_wanted_memory() || in_flight.any(|held| held.lease.is_wanted())
        };
        Ok(self.outbound.flush(memory_wanted).await?)
    }

    async fn close(mut self, ending: &Ending) {
        let is_reading = !matches!(
            ending,
            Ending::Hangup(Hangup::Socket(_) | Hangup::Stalled | Hangup::Slow)
        );
        if is_reading && self.flush().await.is_ok() && !matches!(ending, Ending::Unheld) {
            drop(self.finish_produces().await);
        }
        drop(self.outbound);
        // Their batches are in memory until they are stored, so their leases must last as long.
        for InFlight { outcome, lease } in self.in_flight {
            drop((outcome.await, lease));
        }
        // Closing with bytes unread would reset the connection, responses in transit included.
        if is_reading {
            drop(tokio::time::timeout(LINGER, self.inbound.discard()).await);
        }
    }
}

/// Completes when a request that is waiting at its client's wish should be answered after all.
async fn hurry(broker: &Broker, inbound: &mut Inbound, lease: &Lease) {
    let wanted = async {
        tokio::time::sleep(LOOK_EVERY).await;
        while !lease.is_wanted() {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    };
    tokio::select! {
        () = parting(broker, inbound) => {}
        () = wanted => {}
    }
}

/// Completes when the client has gone, or the server is about to.
async fn parting(broker: &Broker, inbound: &mut Inbound) {
    tokio::select! {
        () = broker.draining() => {}
        () = inbound.closed() => {}
    }
}
