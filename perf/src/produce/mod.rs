//! The `produce` and `latency` commands: sets a run up, times it and checks it.

mod audit;
mod batch;
mod journeys;
mod ledger;
mod pipeline;
mod rotation;
mod schedule;
mod tail;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use corewood_tools::{Acks, Connection, Options, Topic};
use corewood_wire::kafka::list_offsets;

use self::batch::Shape;
use self::ledger::Ledger;
use self::pipeline::Run;
use self::rotation::Rotation;
use self::schedule::{Alarm, Schedule};
use self::tail::Tail;
use crate::cli::Produce;
use crate::error::Error;
use crate::limit::Limit;
use crate::meter::Meter;
use crate::report::{Check, Destination, Operation, Report};
use crate::{progress, target};

/// Well inside the 2 GiB that a frame can express.
const REQUEST_BYTES_MAX: u64 = 1 << 30;

pub async fn run(
    operation: Operation,
    arguments: &Produce,
    limit: Rc<Limit>,
) -> Result<Report, Error> {
    let (common, extent) = (&arguments.common, &arguments.extent);
    let has_tail = arguments.consumers > 0;
    if has_tail && arguments.acks == Acks::None {
        return Err(Error::TailWithoutAcks);
    }
    let shape = Shape {
        value_bytes: arguments.record_size,
        keys: arguments.keys,
        batch_bytes_max: arguments.batch_size,
        compression: arguments.compression,
    };
    let batch = shape.build(target::now());

    let mut client = target::connect(common).await?;
    let new = arguments.creation.topic(&common.topic);
    let topic = target::find_or_create(&mut client, &new).await?;
    // This also waits until every partition of a new topic is served, which the clock must not see.
    let starts = target::offsets(&mut client, &topic, list_offsets::LATEST).await?;
    let lanes = connect(&topic, arguments, batch.bytes.len(), client.options()).await?;
    let connections = lanes.len();
    let (tail, tail_lanes) = Tail::connect(&topic, &starts, arguments, client.options()).await?;
    let run = Rc::new(Run {
        topic,
        ledger: RefCell::new(Ledger::new(&batch, &starts)),
        batch: batch.bytes,
        acks: arguments.acks,
        in_flight: arguments.in_flight,
        limit,
        journeys: has_tail.then(|| Rc::clone(&tail.journeys)),
    });

    let meter = Meter::start(&common.broker_pids)?;
    let duration = extent.writing_duration();
    run.limit.begin(meter.start, duration, extent.bytes);
    let work = tail.follow(tail_lanes, write(&run, lanes, arguments.rate, meter.start));
    progress::shown(common.quiet, || run.ledger.borrow().totals, work).await?;
    let cost = meter.stop()?;

    let run = Rc::into_inner(run).expect("every connection has ended");
    let ledger = run.ledger.into_inner();
    audit::end_offsets(&mut client, &run.topic, &ledger).await?;
    let check = if arguments.no_read_back {
        Check::Offsets
    } else {
        audit::read_back(&mut client, &run.topic, &ledger, run.batch, arguments).await?;
        Check::ReadBack
    };
    Ok(Report {
        operation,
        destination: Destination::Topic,
        topic: common.topic.clone(),
        partitions: run.topic.partitions.len(),
        connections,
        totals: ledger.totals,
        cost,
        scheduled_bytes_per_second: arguments.rate,
        ack_latency_ms: ledger.latencies.percentiles(),
        tail: tail.report(),
        check,
    })
}

/// Writes until the limit is reached, and gives the number of records.
async fn write(
    run: &Rc<Run>,
    lanes: Vec<(Connection, Rotation)>,
    bytes_per_second: Option<u64>,
    start: Instant,
) -> Result<u64, Error> {
    let connections = lanes.len();
    let mut drives = Vec::new();
    for (index, (connection, rotation)) in lanes.into_iter().enumerate() {
        let request_bytes = rotation.per_request() * run.batch.len();
        let pace = bytes_per_second.map(|rate| {
            let interval_seconds = request_bytes as f64 / rate as f64;
            let schedule = Schedule::new(start, interval_seconds, index, connections);
            Alarm::new().map(|alarm| (schedule, alarm))
        });
        let pace = pace.transpose().map_err(Error::Runtime)?;
        drives.push(Rc::clone(run).drive(connection, rotation, pace));
    }
    target::drive_all(drives).await?;
    Ok(run.ledger.borrow().totals.records)
}

async fn connect(
    topic: &Topic,
    arguments: &Produce,
    batch_bytes: usize,
    options: &Options,
) -> Result<Vec<(Connection, Rotation)>, Error> {
    let connections = arguments.common.connections;
    let per_request = arguments.partitions_per_request;
    let mut lanes = Vec::new();
    for (address, partitions) in target::partitions_by_leader(topic)? {
        for index in 0..connections {
            let rotation = Rotation::new(&partitions, per_request, index, connections);
            let bytes = rotation.per_request() as u64 * batch_bytes as u64;
            if bytes > REQUEST_BYTES_MAX {
                return Err(Error::RequestSize { bytes });
            }
            let connection = Connection::connect(address, options).await?;
            lanes.push((connection, rotation));
        }
    }
    Ok(lanes)
}
