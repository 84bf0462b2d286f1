//! The `amqp` commands: each sets a run up, times it and checks it.

mod churn;
mod cli;
mod consumer;
mod fault;
mod publisher;
mod queues;
mod sequence;

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::time::{MissedTickBehavior, interval};

pub use self::cli::Command;
use self::cli::{Acking, Consume, Kind, Latency, Produce};
use self::consumer::Consumer;
pub use self::fault::Fault;
use self::publisher::{Publisher, Publishing};
use crate::cli::Common;
use crate::error::Error;
use crate::limit::Limit;
use crate::meter::{Cost, Meter};
use crate::report::{Check, Latencies, Operation, Report, Tail};
use crate::{progress, target};

/// Gives the result in the form that was asked for.
pub async fn run(command: &Command, limit: Rc<Limit>) -> Result<String, Error> {
    let is_json = command.common().json;
    let report = match command {
        Command::Produce(arguments) => produce(arguments, limit).await?,
        Command::Consume(arguments) => consume(arguments, limit).await?,
        Command::Latency(arguments) => latency(arguments, limit).await?,
        Command::Declare(it) if is_json => return Ok(churn::run(it, limit).await?.to_json()),
        Command::Declare(it) => return Ok(churn::run(it, limit).await?.to_string()),
    };
    Ok(report.to_text(is_json))
}

async fn produce(arguments: &Produce, limit: Rc<Limit>) -> Result<Report, Error> {
    let (target, extent, messages) = (&arguments.target, &arguments.extent, &arguments.messages);
    let (common, mut owner, mut all) = (&target.common, queues::connect(target).await?, Vec::new());
    for name in queues::names(target, arguments.queues) {
        all.push(queues::declare(&mut owner, &name, messages.kind).await?);
    }
    let run = Publishing::new(all.clone(), limit);
    let mut publishers = Vec::new();
    for _ in 0..common.connections {
        publishers.push(Publisher::connect(&run, target, messages).await?);
    }
    let publish = async || {
        let meter = Meter::start(&common.broker_pids)?;
        let duration = extent.writing_duration();
        run.limit.begin(meter.start, duration, extent.bytes);
        let work = target::drive_all(publishers.into_iter().map(|it| it.drive(arguments.window)));
        progress::shown(common.quiet, || run.totals(), work).await?;
        Ok::<_, Error>(meter)
    };

    if !arguments.consume && messages.kind != Kind::Temporary {
        let cost = publish().await?.stop()?;
        let grown = run.confirms.borrow().by_queue.clone();
        for (queue, grown) in all.iter().zip(grown) {
            queues::check_count(&mut owner, &queue.name, queue.messages + grown).await?;
        }
        owner.close().await?;
        return Ok(published(common, &run, cost, None));
    }

    let consumed = Rc::new(Cell::default());
    let mut consumer = Consumer::new(owner, all, arguments.acking, consumed.clone()).await?;
    consumer.subscribe();
    let mut publishing = pin!(publish());
    let meter = loop {
        tokio::select! {
            meter = &mut publishing => break meter?,
            outcome = consumer.transfer() => outcome?,
        }
    };
    let expected = consumer.backlog() + run.totals().records;
    consumer.reach(expected).await?;
    consumer.close().await?;
    let tail = Tail {
        consumers: 1,
        bytes: consumed.get().bytes,
        latency_ms: None,
    };
    Ok(published(common, &run, meter.stop()?, Some(tail)))
}

async fn latency(arguments: &Latency, limit: Rc<Limit>) -> Result<Report, Error> {
    const ACKING: Acking = Acking {
        prefetch: 100,
        multiple_acks: false,
    };
    let (target, extent, messages) = (&arguments.target, &arguments.extent, &arguments.messages);
    let (common, mut owner) = (&target.common, queues::connect(target).await?);
    let queue = queues::declare(&mut owner, &common.topic, messages.kind).await?;
    if queue.messages > 0 {
        let (queue, found) = (queue.name, queue.messages);
        return Err(Fault::NotEmpty { queue, found }.into());
    }
    let run = Publishing::new(vec![queue.clone()], limit);
    let mut publisher = Publisher::connect(&run, target, messages).await?;
    let mut consumer = Consumer::new(owner, vec![queue], ACKING, Rc::default()).await?;
    consumer.subscribe();
    consumer.wait_until_subscribed().await?;

    let meter = Meter::start(&common.broker_pids)?;
    let duration = extent.writing_duration();
    run.limit.begin(meter.start, duration, extent.bytes);
    let mut latencies = Latencies::new();
    let work = async {
        let mut schedule = interval(Duration::from_secs(1) / arguments.rate);
        schedule.set_missed_tick_behavior(MissedTickBehavior::Skip);
        while !run.limit.is_reached(Instant::now()) {
            schedule.tick().await;
            // The timer is good only to a millisecond, so the clock starts after it.
            let (expected, sent) = (run.totals().records + 1, Instant::now());
            let delivery = async { consumer.reach(expected).await.map(|()| sent.elapsed()) };
            let (latency, ()) = tokio::try_join!(biased; delivery, publisher.publish_one(sent))?;
            latencies.record(latency);
            consumer.flush().await?;
        }
        Ok::<_, Error>(())
    };
    progress::shown(common.quiet, || run.totals(), work).await?;
    let cost = meter.stop()?;
    publisher.close().await?;
    consumer.close().await?;

    let tail = Tail {
        consumers: 1,
        bytes: run.totals().bytes,
        latency_ms: latencies.percentiles(),
    };
    let rate = u64::from(arguments.rate) * messages.record_size as u64;
    Ok(Report {
        operation: Operation::Latency,
        connections: 1,
        scheduled_bytes_per_second: Some(rate),
        ..published(common, &run, cost, Some(tail))
    })
}

async fn consume(arguments: &Consume, limit: Rc<Limit>) -> Result<Report, Error> {
    let (target, extent) = (&arguments.target, &arguments.extent);
    let (common, totals) = (&target.common, Rc::new(Cell::default()));
    let mut consumers = Vec::new();
    for names in target::deal(queues::names(target, arguments.queues), common.connections) {
        let (mut connection, mut share) = (queues::connect(target).await?, Vec::new());
        for name in names {
            share.push(queues::find(&mut connection, &name).await?);
        }
        consumers.push(Consumer::new(connection, share, arguments.acking, totals.clone()).await?);
    }
    if consumers.iter().all(|it| it.backlog() == 0) {
        let queue = common.topic.clone();
        return Err(Fault::Empty { queue }.into());
    }
    let connections = consumers.len();

    let meter = Meter::start(&common.broker_pids)?;
    limit.begin(meter.start, extent.duration, extent.bytes);
    let work = target::drive_all(consumers.into_iter().map(|it| it.drain(limit.clone())));
    progress::shown(common.quiet, || totals.get(), work).await?;
    Ok(Report {
        connections,
        ..Report::of_queues(common, arguments.queues, totals.get(), meter.stop()?)
    })
}

/// With a `tail`, all of it has been consumed too.
fn published(common: &Common, run: &Publishing, cost: Cost, tail: Option<Tail>) -> Report {
    Report {
        operation: Operation::Produce,
        ack_latency_ms: run.confirms.borrow().latencies.percentiles(),
        tail,
        check: tail.map_or(Check::Counts, |_| Check::ReadBack),
        ..Report::of_queues(common, run.queues.len(), run.totals(), cost)
    }
}
