//! A message, from its frames to its queues.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use corewood_wire::Timestamp;
use corewood_wire::access::Operation;
use corewood_wire::amqp::{Code, Method};
use corewood_wire::headers::DELAY_MS_MAX;
use corewood_wire::message::{Envelope, Message, Properties, Property, Table, TableBuf, Value};

use super::queues::{REPLIES, is_for_replies};
use super::{Call, unsupported};
use crate::cluster::policy::Direction;
use crate::cluster::topology::{Inquiry, QueueId};
use crate::protocols::amqp::arguments::LIFETIME_MS_MAX;
use crate::protocols::amqp::channel::Mode;
use crate::protocols::amqp::exception::{Exception, Outcome};
use crate::protocols::push::{body_bytes_max, check_names, sending_bytes};
use crate::runtime::{self, Budget, Hangup, Lease};
use crate::services::stations::COPIES;

/// Stands for any in errors and metrics.
pub(in super::super) const PUBLISH: Method<'static> = Method::BasicPublish {
    exchange: "",
    key: "",
    mandatory: false,
    immediate: false,
};

/// What a message takes on its way, beside its bytes. A core copies only one at a time.
const OVERHEAD_BYTES: usize = 1 << 10;
/// How long a message waits for memory while another of its connection is unfinished, and how often it looks.
const BORROWING: (Duration, Duration) = (Duration::from_secs(2), Duration::from_millis(5));
/// While others wait for its memory, a body has this long, and a second more for so many bytes.
const BRISK: (Duration, usize) = (Duration::from_secs(3), 64 << 10);
/// Further routing keys, which consumers are not shown.
const BLIND_COPIES: &str = "BCC";
const KEYS_MAX: usize = 256;
const DELAY: &str = "x-delay";

/// A message whose frames have not all come.
pub(in super::super) struct Incoming {
    exchange: Box<str>,
    key: Box<str>,
    is_mandatory: bool,
    content: Option<Content>,
}

struct Content {
    properties: Box<[u8]>,
    size: usize,
    /// Empty if it all comes in one frame.
    body: Vec<u8>,
    began: Instant,
    moved: Instant,
    lease: Lease,
    _unfinished: Unfinished,
}

/// A part of a session's `unfinished_bytes`.
struct Unfinished(Rc<Cell<usize>>, usize);

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.0.update(|bytes| bytes - self.1);
    }
}

/// A message that has been routed.
pub(super) struct Outgoing {
    pub message: Message,
    /// Each with when it is due there, if it is delayed.
    pub queues: Vec<(QueueId, Option<Timestamp>)>,
    is_mandatory: bool,
}

/// A message that waits for the answers of its queues.
pub(in super::super) struct Sent {
    pub channel: u16,
    pub serial: u64,
    /// If it is to be confirmed.
    pub number: Option<u64>,
    pub is_committed: bool,
    pub bytes: usize,
    pub began: Instant,
    _lease: Option<Lease>,
}

impl Incoming {
    /// Whether its client has been too slow with it.
    pub(in super::super) fn judge(&self, now: Instant, stall: Duration) -> Option<Hangup> {
        let Content {
            began,
            moved,
            lease,
            body,
            ..
        } = self.content.as_ref()?;
        match () {
            () if now - *moved > stall => Some(Hangup::Stalled),
            () if lease.is_wanted()
                && now - *began > BRISK.0 + Duration::from_secs((body.len() / BRISK.1) as u64) =>
            {
                Some(Hangup::Slow)
            }
            () => None,
        }
    }
}

pub(super) async fn begin(
    Call { session, number }: Call<'_>,
    exchange: &str,
    key: &str,
    is_mandatory: bool,
    immediate: bool,
) -> Outcome {
    if immediate {
        return Err(unsupported("immediate=true"));
    } else if !exchange.is_empty() {
        session.require(Operation::Write, "exchange", exchange)?;
    } else if session.is_undeclared_topic(key) {
        session.require(Operation::Write, "queue", key)?;
        Box::pin(session.adopt(key)).await?;
    }
    session.inherit_debt(Direction::Produce).await;
    session.room_to_publish().await;
    session.channel(number).incoming = Some(Incoming {
        exchange: exchange.into(),
        key: key.into(),
        content: None,
        is_mandatory,
    });
    Ok(())
}

pub(super) async fn take_header(
    call @ Call { session, number }: Call<'_>,
    size: u64,
    properties: &[u8],
) -> Outcome {
    let limit = body_bytes_max(&session.broker);
    if session
        .channel(number)
        .incoming
        .as_ref()
        .is_some_and(|it| it.content.is_some())
    {
        return Err(Exception::new(
            Code::UnexpectedFrame,
            "expected the body of a message, and got a header",
        ));
    } else if size > limit as u64 {
        return Err(Exception::precondition(format!(
            "message size {size} is larger than configured max size {limit}"
        )));
    }
    let size = size as usize;
    let (bytes, unfinished) = (
        OVERHEAD_BYTES + size + properties.len(),
        &session.unfinished_bytes,
    );
    let lease = match unfinished.get() {
        0 => session.broker.budget.reserve_request(bytes).await,
        _ => Box::pin(borrow(&session.broker.budget, bytes)).await?,
    };
    unfinished.update(|it| it + bytes);
    let now = Instant::now();
    let content = Content {
        properties: properties.into(),
        body: Vec::new(),
        began: now,
        moved: now,
        _unfinished: Unfinished(unfinished.clone(), bytes),
        size,
        lease,
    };
    session
        .channel(number)
        .incoming
        .as_mut()
        .expect("it has been announced")
        .content = Some(content);
    match size {
        0 => take_body(call, &[]).await,
        _ => Ok(()),
    }
}

/// The rest of the connection's other messages is behind this one's header, so it might be waiting for itself.
async fn borrow(budget: &Budget, bytes: usize) -> Outcome<Lease> {
    let deadline = Instant::now() + BORROWING.0;
    while Instant::now() < deadline {
        match budget.borrow_for_request(bytes) {
            Some(lease) => return Ok(lease),
            None => tokio::time::sleep(BORROWING.1).await,
        }
    }
    Err(Exception::new(
        Code::ResourceError,
        "the unfinished messages of this connection's channels do not fit in memory; send fewer at once",
    ))
}

/// Gives the message once it is whole. A body that is all in `part` is not copied.
fn add_part(Call { session, number }: Call<'_>, part: &[u8]) -> Outcome<Option<Incoming>> {
    let mut channel = session.channel(number);
    let Some(content) = channel.incoming.as_mut().and_then(|it| it.content.as_mut()) else {
        return Err(Exception::new(
            Code::UnexpectedFrame,
            "expected the header of a message, and got its body",
        ));
    };
    let missing = content.size - content.body.len();
    if part.len() > missing {
        return Err(Exception::new(
            Code::FrameError,
            "a body is longer than its header says",
        ));
    } else if part.len() < content.size {
        content.body.reserve_exact(missing);
        content.body.extend_from_slice(part);
        content.moved = Instant::now();
    }
    Ok(channel.incoming.take_if(|_| part.len() == missing))
}

pub(super) async fn take_body(call @ Call { session, number }: Call<'_>, part: &[u8]) -> Outcome {
    let Some(Incoming {
        exchange,
        key,
        is_mandatory,
        content:
            Some(Content {
                properties,
                body,
                mut lease,
                ..
            }),
    }) = add_part(call, part)?
    else {
        return Ok(());
    };
    let envelope = Envelope {
        exchange: &exchange,
        routing_key: &key,
        properties: Properties::decode(&properties)?,
        body: if body.is_empty() { part } else { &body },
    };
    let outgoing = route(call, envelope, is_mandatory, &lease).await?;
    session.pay(Direction::Produce, outgoing.message.size());
    if let Mode::Transaction(transaction) = &mut session.channel(number).mode {
        return transaction.add(outgoing);
    }
    lease.try_resize(outgoing.bytes());
    send(call, outgoing, Some(lease));
    Ok(())
}

impl Outgoing {
    pub(super) fn bytes(&self) -> usize {
        sending_bytes(&self.message, self.queues.len())
    }
}

/// One without a `lease` is of a transaction, which has its memory.
pub(super) fn send(Call { session, number }: Call<'_>, outgoing: Outgoing, lease: Option<Lease>) {
    let (
        bytes,
        Outgoing {
            message,
            queues,
            is_mandatory,
        },
    ) = (outgoing.bytes(), outgoing);
    if is_mandatory && queues.is_empty() {
        let mut table = TableBuf::default();
        let envelope = message.open("", &mut table);
        let method = Method::BasicReturn {
            code: Code::NoRoute as u16,
            text: Code::NoRoute.name(),
            exchange: envelope.exchange,
            key: envelope.routing_key,
        };
        session.put_message(number, method, (&message, &envelope), None);
    }
    let mut channel = session.channel(number);
    let confirm = match &mut channel.mode {
        Mode::Confirm(confirms) => Some(confirms.begin()),
        _ => None,
    };
    session.note_sent(bytes);
    let sent = Sent {
        channel: number,
        serial: channel.serial,
        number: confirm,
        is_committed: lease.is_none(),
        began: Instant::now(),
        _lease: lease,
        bytes,
    };
    session.patron.publish(queues, &message, sent);
}

fn check(Call { session, .. }: Call<'_>, properties: &Properties<'_>) -> Outcome {
    if let Some(Value::Text(text)) = properties[Property::Expiration] {
        let lifetime = str::from_utf8(text)
            .ok()
            .and_then(|it| it.parse::<u64>().ok());
        lifetime
            .filter(|it| *it <= LIFETIME_MS_MAX as u64)
            .ok_or_else(|| {
                Exception::precondition(format!(
                    "invalid expiration '{}': give milliseconds, up to ten years",
                    text.escape_ascii()
                ))
            })?;
    }
    if let Some(Value::Text(name)) = properties[Property::UserId]
        && name != session.accord.user
    {
        let (given, own) = (name.escape_ascii(), session.accord.user.escape_ascii());
        return Err(Exception::precondition(format!(
            "user_id property set to '{given}' but authenticated user was '{own}'"
        )));
    }
    check_names(properties.headers()).map_err(Exception::precondition)
}

fn keys<'a>(envelope: &Envelope<'a>) -> Outcome<Vec<&'a str>> {
    let mut keys = vec![envelope.routing_key];
    for name in [COPIES, BLIND_COPIES] {
        match envelope.properties.headers().get(name) {
            Some(Value::Array(array)) => keys.extend(array.values().filter_map(Value::as_text)),
            Some(_) => {
                return Err(Exception::precondition(format!(
                    "invalid message: the header {name} has to be an array"
                )));
            }
            None => {}
        }
    }
    (keys.len() <= 1 + KEYS_MAX).then_some(keys).ok_or_else(|| {
        Exception::precondition(format!("CC and BCC may have {KEYS_MAX} keys together"))
    })
}

/// When a message is due that has come through an exchange that delays, unless that is at once.
fn due(headers: Table<'_>, now: Timestamp) -> Outcome<Option<Timestamp>> {
    match headers
        .get(DELAY)
        .map(|it| it.as_integer().or_else(|| it.as_text()?.parse().ok()))
    {
        None | Some(Some(..=0)) => Ok(None),
        Some(Some(delay @ ..=DELAY_MS_MAX)) => Ok(Some(now.after(delay))),
        _ => Err(Exception::precondition(
            "the header x-delay has to be a whole number of milliseconds, up to a year",
        )),
    }
}

async fn route(
    call @ Call { session, number }: Call<'_>,
    envelope: Envelope<'_>,
    is_mandatory: bool,
    lease: &Lease,
) -> Outcome<Outgoing> {
    let (keys, headers, space, now) = (
        keys(&envelope)?,
        envelope.properties.headers(),
        &session.accord.space,
        runtime::now(),
    );
    check(call, &envelope.properties)?;
    let topology = session.broker.partitions.catalog().topology.clone();
    if topology
        .exchange(space, envelope.exchange)
        .ok_or_else(|| call.no_exchange(envelope.exchange))?
        .is_internal
    {
        let what = session.describe("exchange", envelope.exchange);
        return Err(Exception::new(
            Code::AccessRefused,
            format!("cannot publish to internal {what}"),
        ));
    }
    for queue in keys
        .iter()
        .filter(|it| envelope.exchange.is_empty() && !is_for_replies(session, it))
    {
        session.require(Operation::Write, "queue", queue)?;
    }
    let inquiry = Inquiry {
        space,
        exchange: envelope.exchange,
        keys: &keys,
        properties: &envelope.properties,
    };
    let (router, mut routes) = (&session.broker.stations.router, Vec::new());
    let routed = router.route(&topology, inquiry, &mut routes, lease).await;
    routed.map_err(|it| Exception::precondition(it.to_string()))?;
    let due = routes
        .iter()
        .any(|it| it.may_delay)
        .then(|| due(headers, now))
        .transpose()?
        .flatten();

    let shown = headers
        .get(BLIND_COPIES)
        .map(|_| headers.without(&[BLIND_COPIES]));
    let (mut envelope, channel) = (envelope, session.channel(number));
    if let Some(shown) = &shown {
        envelope.properties[Property::Headers] = Some(shown.as_value());
    }
    if envelope.properties[Property::ReplyTo] == Some(Value::text(REPLIES)) {
        let queue = channel
            .reply_queue
            .as_deref()
            .ok_or_else(|| Exception::precondition("fast reply consumer does not exist"))?;
        envelope.properties[Property::ReplyTo] = Some(Value::text(queue));
    }
    let queues = routes
        .into_iter()
        .map(|it| (it.queue, due.filter(|_| it.may_delay)))
        .collect();
    Ok(Outgoing {
        message: Message::seal(&envelope, now),
        queues,
        is_mandatory,
    })
}
