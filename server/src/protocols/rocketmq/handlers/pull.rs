//! Pulling messages, and waiting until there are some.

use std::ops::Range;
use std::pin::pin;
use std::time::{Duration, Instant};

use corewood_wire::Offset;
use corewood_wire::access::Operation;
use corewood_wire::rocketmq::bodies::TAG_LANGUAGE;
use corewood_wire::rocketmq::{FRAME_BYTES_MAX, result};
use tokio::time::sleep;

use super::filters::{Claim, Filter};
use super::stocks::Stock;
use super::{Call, Job};
use crate::cluster::policy::Direction;
use crate::protocols::broker::wanted;
use crate::protocols::rocketmq::names;
use crate::protocols::rocketmq::records::View;
use crate::protocols::rocketmq::reply::{Outcome, Refusal, Reply};
use crate::protocols::rocketmq::session::Session;
use crate::runtime::Lease;
use crate::services::relay::{Fault, Read};

/// Bits of `sysFlag`.
const COMMITS: i32 = 1;
const MAY_WAIT: i32 = 2;
const HAS_FILTER: i32 = 4;

/// What one answer has at most, beyond its first message.
const BYTES_MAX: usize = 256 << 10;
/// A client takes no larger frame, header included.
const MESSAGE_BYTES_MAX: usize = FRAME_BYTES_MAX - (1 << 10);
const WAIT_MAX: Duration = Duration::from_secs(60);
/// What a pull takes while it waits, beside its filter.
const WAITING_BYTES: usize = 3 << 10;
/// How often one that has no lease of its own for that looks whether others need its memory.
const LOOK_EVERY: Duration = Duration::from_secs(1);

struct Pull {
    view: View,
    offset: Offset,
    filter: Filter,
    count_max: usize,
    bytes_max: usize,
    wait: Duration,
}

pub(super) fn begin(call @ Call { session, command }: Call<'_>, lease: Lease) -> Outcome<Job> {
    let (group, topic, log) = (
        call.group(call.text("consumerGroup")?)?,
        call.text("topic")?,
        call.queue(Operation::Read)?,
    );
    let flags = call.optional("sysFlag")?.unwrap_or(0_i32);
    let is_retry = names::retrying_group(topic) == Some(group);
    let (language, version) = (
        command.field("expressionType").unwrap_or_default(),
        call.optional("subVersion")?.unwrap_or(0),
    );
    let is_like_go =
        language == TAG_LANGUAGE && version == 0 && command.field("maxMsgBytes").is_none();
    let claim = Claim {
        expression: (flags & HAS_FILTER != 0)
            .then(|| command.field("subscription").unwrap_or_default()),
        // Clients subscribe to all of their retries.
        may_be_mislabelled: is_like_go && !is_retry,
        language,
        version,
    };
    let filter = session.filters.borrow().find(group, topic, &claim)?;
    let wait = call
        .optional::<i64>("suspendTimeoutMillis")?
        .filter(|_| flags & MAY_WAIT != 0)
        .unwrap_or(0);
    let limit = |name| {
        Ok::<_, Refusal>(
            call.optional::<i64>(name)?
                .filter(|it| *it > 0)
                .map_or(usize::MAX, |it| it as usize),
        )
    };
    let bytes_max = session.visitor.borrow().within_quota(BYTES_MAX);
    let pull = Pull {
        view: View {
            is_retry,
            topic: topic.into(),
            host: session.host,
            log,
        },
        offset: Offset(call.number("queueOffset")?),
        filter,
        count_max: limit("maxMsgNums")?,
        bytes_max: limit("maxMsgBytes")?.min(bytes_max),
        wait: Duration::from_millis(wait.max(0) as u64).min(WAIT_MAX),
    };
    if let Some(offset @ 0..) = call
        .optional("commitOffset")?
        .filter(|_| flags & COMMITS != 0)
    {
        session.commits.note(group, log, Offset(offset));
    }
    let lease = session
        .broker
        .budget
        .spare_session(WAITING_BYTES + pull.filter.bytes())
        .unwrap_or(lease);
    call.job(async move |session| pull.run(session, &lease).await)
}

fn answer(code: i16, next: Offset, bounds: Range<Offset>, body: Vec<u8>) -> Reply {
    let reply = Reply {
        code,
        body,
        ..Reply::default()
    }
    .with("suggestWhichBrokerId", 0);
    reply
        .with("nextBeginOffset", next)
        .with("minOffset", bounds.start)
        .with("maxOffset", bounds.end)
}

impl Pull {
    async fn run(&self, session: &Session, lease: &Lease) -> Outcome {
        let (broker, log, offset) = (&session.broker, self.view.log, self.offset);
        let stocked = session.stocks.borrow_mut().take(&self.view, offset);
        if let Some(stock) = stocked {
            return self.serve(session, stock);
        }
        let mut time_is_up = pin!(async {
            tokio::select! {
                () = sleep(self.wait) => {}
                () = wanted(lease, LOOK_EVERY, LOOK_EVERY) => {}
                () = session.closing() => {}
            }
        });
        let deadline = Instant::now() + self.wait;
        loop {
            let page = match broker
                .relay
                .perform(Read {
                    log,
                    offset,
                    bytes_max: BYTES_MAX,
                })
                .await
            {
                Err(Fault::OutOfRange(start, end)) => {
                    return Ok(answer(
                        result::OFFSET_MOVED,
                        offset.min(end).max(start),
                        start..end,
                        Vec::new(),
                    ));
                }
                page => page?,
            };
            if !broker.budget.has_room_for_response() {
                drop(page);
                broker.budget.room_for_response().await;
                continue;
            }
            if page.next > offset {
                let stock = broker
                    .partitions
                    .with_decompressor(|it| Stock::new(&self.view, &page, offset, it));
                return self.serve(
                    session,
                    stock.map_err(|error| Refusal::new(result::SYSTEM_ERROR, error.to_string()))?,
                );
            }
            let has_news = Instant::now() < deadline
                && tokio::select! {
                    biased;
                    () = &mut time_is_up => false,
                    () = broker.relay.news(log, &page) => true,
                };
            if !has_news {
                return Ok(answer(
                    result::NOTHING_NEW,
                    offset,
                    page.start..page.end,
                    Vec::new(),
                ));
            }
        }
    }

    fn serve(&self, session: &Session, mut stock: Stock) -> Outcome {
        let (first, body) = (
            stock.next(),
            stock.take(&self.filter, self.count_max, self.bytes_max),
        );
        if body.len() > MESSAGE_BYTES_MAX {
            let remark = format!(
                "a message from offset {first} on is too large for RocketMQ's clients; move the group past it"
            );
            return Err(Refusal::new(result::SYSTEM_ERROR, remark));
        }
        session.charge(Direction::Consume, body.len());
        session.broker.partitions.meters.counts().fetched_by_read += body.len() as u64;
        let code = if body.is_empty() {
            result::NOTHING_MATCHED
        } else {
            result::SUCCESS
        };
        let reply = answer(code, stock.next(), stock.bounds.clone(), body);
        session
            .stocks
            .borrow_mut()
            .keep(&self.view, stock, &session.broker.budget, Instant::now());
        Ok(reply)
    }
}
