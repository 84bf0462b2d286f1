//! The `delay` command: has messages held, and times their release.

mod intake;
mod plan;
mod register;
mod releases;
mod report;

use std::cell::Cell;

use corewood_tools::Producer;
use corewood_wire::Timestamp;
use corewood_wire::batch::Compression;
use corewood_wire::headers::DELAY_MS_MAX;
use corewood_wire::kafka::list_offsets::LATEST;

pub use self::plan::LABEL_BYTES;
use self::plan::Plan;
use self::report::{Phase, Report};
use crate::cli::Delay;
use crate::error::Error;
use crate::meter::Meter;
use crate::{consume, progress, target};

pub async fn run(arguments: &Delay) -> Result<Report, Error> {
    let (common, messages) = (&arguments.common, arguments.messages);
    let schedule = Plan {
        tag: fastrand::u64(..),
        per_second: arguments.rate,
        first_due: Timestamp(arguments.lead.as_millis().try_into().unwrap_or(i64::MAX)),
        messages,
    };
    if schedule.due(messages - 1).0 > DELAY_MS_MAX {
        return Err(Error::ScheduleTooLong);
    }
    let mut order = Vec::from_iter(0..messages);
    fastrand::shuffle(&mut order);

    let mut client = target::connect(common).await?;
    let new = arguments.creation.topic(&common.topic);
    let new = new.config("delayed.delivery.enable", "true");
    let topic = target::find_or_create(&mut client, &new).await?;
    let starts = target::offsets(&mut client, &topic, LATEST).await?;
    let options = client.options().clone();
    let mut producer = Producer::new(client, topic.clone(), Compression::None).await?;
    if !producer.rules().holds_delayed {
        return Err(Error::DelaysOff { topic: new.name });
    }

    let (meter, written) = (Meter::start(&common.broker_pids)?, Cell::new(0));
    let plan = Plan {
        first_due: Timestamp(target::now().0 + schedule.first_due.0),
        ..schedule
    };
    let sending = intake::send(&mut producer, plan, order, arguments.record_size, &written);
    progress::counted(common.quiet, "held", || written.get(), sending).await?;
    let intake = Phase::new(messages, meter.stop()?);
    drop(producer);

    let wanted = |partition: usize| starts[partition]..consume::NO_END;
    let mut lanes = consume::connect(&topic, wanted, common.connections, &options).await?;
    // The offsets that the messages were given when they were sent stay without records.
    for cursor in lanes.iter_mut().flat_map(|lane| lane.1.values_mut()) {
        cursor.allow_gaps();
    }
    intake::check_in_time(plan, messages.into())?;
    let left_seconds = (plan.first_due.0 - target::now().0) as f64 / 1e3;
    let remark = format_args!("all are held, and the first is due in {left_seconds:.1} s");
    progress::say(common.quiet, remark);
    let window = arguments
        .duration
        .map_or(messages, |it| plan.due_within(it));
    let (register, cost) = releases::follow(&topic, lanes, arguments, plan, window).await?;

    let lateness_ms = register.lateness.percentiles();
    Ok(Report {
        topic: new.name,
        partitions: topic.partitions.len(),
        value_bytes: arguments.record_size,
        scheduled_records_per_second: arguments.rate,
        intake,
        release: Phase::new(window, cost),
        lateness_ms: lateness_ms.expect("a window has at least one message"),
        other_records: register.others,
    })
}
