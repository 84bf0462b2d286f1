//! The `consume` command: shares a topic's partitions among connections, and times the reading.

mod cursor;
mod reader;

use std::ops::Range;
use std::rc::Rc;

use corewood_tools::{Connection, Options, Topic};
use corewood_wire::Offset;
use corewood_wire::kafka::list_offsets::{EARLIEST, LATEST};

use self::cursor::Cursor;
pub use self::cursor::NO_END;
use self::reader::Cursors;
pub use self::reader::{Arrival, Lane, Reading};
use crate::cli::Consume;
use crate::error::Error;
use crate::limit::Limit;
use crate::meter::Meter;
use crate::report::{Check, Destination, Operation, Report};
use crate::{progress, target};

pub async fn run(arguments: &Consume, limit: Rc<Limit>) -> Result<Report, Error> {
    let common = &arguments.common;
    let mut client = target::connect(common).await?;
    let topic = client.topic(&common.topic).await?;
    let starts = target::offsets(&mut client, &topic, EARLIEST).await?;
    let ends = target::offsets(&mut client, &topic, LATEST).await?;
    let wanted = |at: usize| starts[at]..ends[at];
    let lanes = connect(&topic, wanted, common.connections, client.options()).await?;
    if lanes.is_empty() {
        return Err(Error::Empty {
            topic: common.topic.clone(),
        });
    }
    let connections = lanes.len();

    let meter = Meter::start(&common.broker_pids)?;
    let extent = &arguments.extent;
    limit.begin(meter.start, extent.duration, extent.bytes);
    let reading = Reading::new(&topic, arguments.fetching, Some(limit), |_| Ok(()));
    progress::shown(common.quiet, || reading.totals(), reading.drive_all(lanes)).await?;

    Ok(Report {
        operation: Operation::Consume,
        destination: Destination::Topic,
        topic: common.topic.clone(),
        partitions: topic.partitions.len(),
        connections,
        totals: reading.totals(),
        cost: meter.stop()?,
        scheduled_bytes_per_second: None,
        ack_latency_ms: None,
        tail: None,
        check: Check::Checksums,
    })
}

/// Gives each partition of which something is `wanted` to one connection, as a consumer group
/// would. Opens no connection that would have nothing to read.
pub async fn connect(
    topic: &Topic,
    wanted: impl Fn(usize) -> Range<Offset>,
    connections: usize,
    options: &Options,
) -> Result<Vec<Lane>, Error> {
    let mut lanes = Vec::new();
    for (address, partitions) in target::partitions_by_leader(topic)? {
        let cursor = |partition| {
            (
                partition,
                Cursor::new(partition, wanted(partition as usize)),
            )
        };
        let mut cursors: Vec<_> = partitions.into_iter().map(cursor).collect();
        cursors.retain(|(_, cursor)| !cursor.is_done());
        for share in target::deal(cursors, connections) {
            let connection = Connection::connect(address, options).await?;
            lanes.push((connection, Cursors::from_iter(share)));
        }
    }
    Ok(lanes)
}
