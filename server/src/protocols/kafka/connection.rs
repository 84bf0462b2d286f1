//! One client's connection.
//!
//! Effects and responses are in the order of the requests. Produce requests overlap: each goes to
//! its partitions as soon as it is read, so that one connection can keep a disk busy. Any other
//! request waits for those before it, and holds back those after it.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use corewood_wire::kafka::{ApiKey, DecodeError, RequestHeader};
use futures_util::FutureExt;

use super::Broker;
use super::errors::Refusal;
use super::handlers::groups::rebalance;
use super::handlers::produce::{self, Outcome};
use super::handlers::{self, Call, Client, api_versions};
use super::login::{self, Login};
use super::response::Response;
use super::sequences::Sequences;
use crate::cluster::policy::Direction;
use crate::protocols::broker::wanted;
use crate::runtime::{Framing, Hangup, Inbound, Lease, Outbound, RequestKind, Seat, Socket, Turn};
use crate::services::access::{Deleted, Visitor};

const PRODUCES_IN_FLIGHT_MAX: usize = 64;
/// What handling any request takes, beside its bytes.
const REQUEST_OVERHEAD_BYTES: usize = 1 << 10;
/// How much larger than its bytes a request without records may be, decoded and being answered.
const DECODED_GROWTH: usize = 16;
/// How often a long poll looks whether others need its memory.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// And one that waits for its quota, whose request may be large.
const DEBTORS_LOOK_EVERY: Duration = Duration::from_millis(20);
/// How long a closing connection lets the client read the last responses.
const LINGER: Duration = Duration::from_millis(200);

/// A stranger's frames are too small to need the budget, and so cannot keep it from others.
const STRANGERS_FRAMING: Framing = Framing {
    bytes_max: login::FRAME_BYTES_MAX,
    margins: (0, 0),
    head_bytes: 0,
    cost: |_, _| 0,
};

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
enum Ending {
    #[error(transparent)]
    Hangup(#[from] Hangup),
    #[error("its request cannot be read: {0}")]
    Malformed(#[from] DecodeError),
    #[error("it has sent something other than a login; check the client's security.protocol")]
    Stranger,
    #[error("its login has failed: {0}")]
    Login(#[from] login::Failure),
    #[error(transparent)]
    Deleted(#[from] Deleted),
    #[error("it has given up, or its memory was needed, while it waited for its quota")]
    OverQuota,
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
    began: Instant,
}

struct Connection<'a> {
    broker: Rc<Broker>,
    seat: &'a Seat,
    login: Login,
    visitor: Visitor,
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

fn framing(broker: &Broker) -> Framing {
    Framing {
        bytes_max: broker.profile.request_bytes_max,
        margins: (0, 0),
        head_bytes: size_of::<i16>(),
        cost,
    }
}

/// It may be cancelled for as long as `seat` has not been admitted.
pub(crate) async fn serve(
    broker: Rc<Broker>,
    socket: Socket,
    client: SocketAddr,
    visitor: Visitor,
    seat: &Seat,
) {
    let stall = broker.profile.timeouts.stall;
    let (inbound, outbound) = broker.open(socket, STRANGERS_FRAMING, stall);
    let mut connection = Connection {
        inbound,
        outbound,
        in_flight: VecDeque::new(),
        sequences: Rc::default(),
        client: Client::new(),
        login: Login::default(),
        broker,
        visitor,
        seat,
    };
    connection.admit_if_known();
    let ending = match connection.run().await {
        Err(Ending::Hangup(Hangup::Oversized { .. })) if connection.visitor.is_stranger() => {
            Ending::Stranger
        }
        Err(ending) => ending,
    };
    let is_usual = matches!(
        ending,
        Ending::Hangup(Hangup::Closed | Hangup::Idle | Hangup::Socket(_)) | Ending::Draining
    );
    connection.broker.note_closing(client, &ending, is_usual);
    connection.close(&ending).await;
}

impl Connection<'_> {
    fn admit_if_known(&mut self) {
        if !self.visitor.is_stranger() {
            self.seat.admit();
            self.inbound.reframe(framing(&self.broker));
        }
    }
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
            let next = async {
                self.visitor.pause().await;
                self.inbound.next().await
            };
            tokio::select! {
                biased;
                () = &mut draining => return Err(Ending::Draining),
                Some(outcome) = oldest => self.answer_produces(outcome).await?,
                frame = next, if has_room => {
                    let (frame, lease) = frame?;
                    self.handle(frame, lease).await?;
                    turn.yield_if_over().await;
                }
            }
        }
    }

    async fn handle(&mut self, mut frame: Bytes, lease: Lease) -> Result<(), Ending> {
        if self.login.awaits_bare_message() {
            let outcome =
                Box::pin(self.login.take_bare(&self.broker, &mut self.visitor, frame)).await;
            return self.answer_login(outcome).await;
        }
        let (header, began) = (RequestHeader::decode(&mut frame), Instant::now());
        if let Ok(header) = &header {
            self.vet(header, &lease).await?;
        }
        let api_key = header.as_ref().map_or(ApiKey::ApiVersions, |it| it.api_key);
        let is_produce = api_key == ApiKey::Produce;
        if !is_produce || !self.broker.budget.has_room_for_response() {
            self.finish_produces().await?;
            self.broker.budget.room_for_response().await;
        }
        let call = |header: &RequestHeader| Call {
            broker: &self.broker,
            version: header.version,
            visitor: &self.visitor,
        };
        if is_produce && let Ok(header) = &header {
            let begun = produce::begin(call(header), self.sequences.clone(), header.clone(), frame);
            let (outcome, may_go_on) = begun.await?;
            let outcome = Box::pin(outcome);
            self.in_flight.push_back(InFlight {
                outcome,
                lease,
                began,
            });
            return may_go_on.then_some(()).ok_or(Ending::Unenrolled);
        }
        let response = match header {
            Ok(header) if login::covers(api_key) => {
                let outcome =
                    Box::pin(
                        self.login
                            .take(&self.broker, &mut self.visitor, &header, frame),
                    )
                    .await?;
                drop(lease);
                self.count(api_key, began);
                return self.answer_login(outcome).await;
            }
            Ok(header) if rebalance::covers(api_key) => {
                let hurry = parting(&self.broker, &mut self.inbound);
                let answered = rebalance::respond(call(&header), header, (frame, lease), hurry);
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
                let (header, lease) = (header?, lease);
                let hurry = hurry(&self.broker, &mut self.inbound, &lease);

                // On the heap, so that an idle connection is not as large as its largest handler.
                Box::pin(handlers::handle(
                    call(&header),
                    &mut self.client,
                    &header,
                    frame,
                    hurry,
                ))
                .await?
            }
        };
        self.count(api_key, began);
        self.push(response);
        self.flush().await
    }

    /// Sees to it that the client may make such a request now. What it may ask for is the handler's to say.
    async fn vet(&mut self, header: &RequestHeader, lease: &Lease) -> Result<(), Ending> {
        let (api_key, client_id) = (
            header.api_key,
            header.client_id.as_deref().unwrap_or_default(),
        );
        if self.visitor.is_stranger() && api_key != ApiKey::ApiVersions && !login::covers(api_key) {
            return Err(Ending::Stranger);
        }
        self.visitor
            .review(&self.broker.partitions.catalog().policy, client_id)?;
        let debt = match api_key {
            ApiKey::Produce => self.visitor.inherit_debt(Direction::Produce),
            ApiKey::Fetch | ApiKey::ShareFetch => self.visitor.inherit_debt(Direction::Consume),
            _ => Duration::ZERO,
        };
        if debt.is_zero() {
            return Ok(());
        }
        self.broker.partitions.meters.counts().throttled += debt;
        let wait = async {
            self.finish_produces().await?;
            tokio::select! {
                () = self.visitor.pause() => Ok(()),
                () = parting(&self.broker, &mut self.inbound) => Err(Ending::OverQuota),
                () = wanted(lease, Duration::ZERO, DEBTORS_LOOK_EVERY) => Err(Ending::OverQuota),
            }
        };
        Box::pin(wait).await
    }

    async fn answer_login(&mut self, (frame, outcome): login::Outcome) -> Result<(), Ending> {
        frame.into_iter().for_each(|it| self.push(it.into()));
        outcome?;
        self.admit_if_known();
        self.flush().await
    }

    fn count(&self, api_key: ApiKey, began: Instant) {
        let kind = RequestKind {
            code: api_key.code(),
            protocol: "kafka",
            is_write: api_key == ApiKey::Produce,
            name: api_key.name(),
        };
        self.broker
            .partitions
            .meters
            .counts()
            .answered(kind, began.elapsed());
    }

    fn push(&mut self, response: Response) {
        response.push_to(
            &mut self.outbound,
            &mut self.broker.partitions.meters.counts(),
        );
    }

    /// Sends `outcome`, which is the oldest request's, together with any others that are ready.
    async fn answer_produces(&mut self, outcome: Outcome) -> Result<(), Ending> {
        let mut ready = Some(outcome);
        while let Some(outcome) = ready {
            let answered = self.in_flight.pop_front().expect("the outcome is its");
            self.count(ApiKey::Produce, answered.began);
            match outcome {
                Outcome::Answer(frame) => self.push(frame.into()),
                Outcome::LastAnswer(frame) => {
                    self.push(frame.into());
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
        for InFlight { outcome, lease, .. } in self.in_flight {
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
    tokio::select! {
        () = parting(broker, inbound) => {}
        () = wanted(lease, LOOK_EVERY, LOOK_EVERY) => {}
    }
}

/// Completes when the client has gone, or the server is about to.
async fn parting(broker: &Broker, inbound: &mut Inbound) {
    tokio::select! {
        () = broker.draining() => {}
        () = inbound.closed() => {}
    }
}
