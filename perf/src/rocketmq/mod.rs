//! The `rocketmq` commands: each sets a run up, times it and checks it.

mod audit;
mod cli;
mod digest;
mod fault;
mod pull;
mod route;
mod send;

use std::cell::RefCell;
use std::rc::Rc;

use corewood_wire::rocketmq::request::{MAX_OFFSET, MIN_OFFSET};

use self::audit::Audit;
pub use self::cli::Command;
use self::cli::{Produce, Shared};
use self::digest::Digest;
pub use self::fault::Fault;
use self::pull::Pulling;
use self::route::Topic;
use self::send::{Acks, Sending};
use crate::error::Error;
use crate::limit::Limit;
use crate::meter::Meter;
use crate::report::{Check, Destination, Latencies, Operation, Report, Totals};
use crate::text::Text;
use crate::{progress, target};

pub async fn run(command: &Command, limit: Rc<Limit>) -> Result<Report, Error> {
    match command {
        Command::Produce(arguments) => produce(arguments, limit).await,
        Command::Consume(arguments) => consume(&arguments.shared, limit).await,
    }
}

async fn produce(arguments: &Produce, limit: Rc<Limit>) -> Result<Report, Error> {
    let shared = &arguments.shared;
    let (common, extent) = (&shared.common, &shared.extent);
    let topic = Rc::new(Topic::find_or_create(common, arguments.queues).await?);
    // This also waits until every queue of a new topic is served, which the clock must not see.
    let starts = topic.offsets(MAX_OFFSET).await?;
    let lanes = send::connect(&topic, arguments.senders, common.connections).await?;
    let connections = lanes.len();
    let sending = Rc::new(Sending {
        group: shared.group.clone(),
        body: Text::new().take(arguments.record_size).into(),
        acks: RefCell::new(Acks {
            digests: vec![Digest::default(); topic.queues.len()],
            totals: Totals::default(),
            latencies: Latencies::new(),
        }),
        topic,
        limit,
    });

    let meter = Meter::start(&common.broker_pids)?;
    let duration = extent.writing_duration();
    sending.limit.begin(meter.start, duration, extent.bytes);
    let work = target::drive_all(lanes.into_iter().map(|it| Rc::clone(&sending).drive(it)));
    progress::shown(common.quiet, || sending.acks.borrow().totals, work).await?;
    let cost = meter.stop()?;

    let sending = Rc::into_inner(sending).expect("every connection has ended");
    let acks = sending.acks.into_inner();
    let audit = Audit {
        topic: &sending.topic,
        body: &sending.body,
        starts: &starts,
        acknowledged: &acks.digests,
    };
    audit.end_offsets().await?;
    let check = if arguments.no_read_back {
        Check::Offsets
    } else {
        audit.read_back(shared).await?;
        Check::ReadBack
    };
    Ok(Report {
        operation: Operation::Produce,
        destination: Destination::Topic,
        topic: common.topic.clone(),
        partitions: starts.len(),
        connections,
        totals: acks.totals,
        cost,
        scheduled_bytes_per_second: None,
        ack_latency_ms: acks.latencies.percentiles(),
        tail: None,
        check,
    })
}

async fn consume(shared: &Shared, limit: Rc<Limit>) -> Result<Report, Error> {
    let (common, extent) = (&shared.common, &shared.extent);
    let topic = Rc::new(Topic::find(common).await?);
    let starts = topic.offsets(MIN_OFFSET).await?;
    let ends = topic.offsets(MAX_OFFSET).await?;
    let pulling = Pulling::new(topic, &shared.group, Some(limit.clone()), |_, _| Ok(()));
    let wanted = |queue: usize| starts[queue]..ends[queue];
    let lanes = pulling.join(wanted, common.connections).await?;
    if lanes.is_empty() {
        let topic = common.topic.clone();
        return Err(Fault::Empty { topic }.into());
    }
    let connections = lanes.len();

    let meter = Meter::start(&common.broker_pids)?;
    limit.begin(meter.start, extent.duration, extent.bytes);
    progress::shown(common.quiet, || pulling.totals(), pulling.drive_all(lanes)).await?;

    Ok(Report {
        operation: Operation::Consume,
        destination: Destination::Topic,
        topic: common.topic.clone(),
        partitions: starts.len(),
        connections,
        totals: pulling.totals(),
        cost: meter.stop()?,
        scheduled_bytes_per_second: None,
        ack_latency_ms: None,
        tail: None,
        check: Check::Continuity,
    })
}
