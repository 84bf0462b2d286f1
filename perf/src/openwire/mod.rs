//! The `openwire` commands: each sets a run up, times it and checks it.

mod cli;
mod drain;
mod fault;
mod roll;
mod session;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

pub use self::cli::Command;
use self::cli::Produce;
pub use self::fault::Fault;
use self::session::Session;
use crate::error::Error;
use crate::label::Bodies;
use crate::limit::Limit;
use crate::meter::Meter;
use crate::report::{Check, Latencies, Operation, Report, Totals};
use crate::{progress, target};

pub async fn run(command: &Command, limit: Rc<Limit>) -> Result<Report, Error> {
    match command {
        Command::Produce(arguments) => produce(arguments, limit).await,
        Command::Consume(it) => {
            let (totals, cost) = drain::run(&it.common, it.draining, it.messages).await?;
            Ok(Report::of_queues(&it.common, 1, totals, cost))
        }
    }
}

async fn produce(arguments: &Produce, limit: Rc<Limit>) -> Result<Report, Error> {
    let (common, extent) = (&arguments.common, &arguments.extent);
    if !arguments.no_read_back && !session::is_queue_empty(common).await? {
        let queue = common.topic.clone();
        return Err(Fault::NotEmpty { queue }.into());
    }
    let sending = Rc::new(Sending {
        limit,
        totals: RefCell::default(),
        latencies: RefCell::new(Latencies::new()),
    });
    let mut producers = Vec::new();
    for _ in 0..common.connections {
        let mut session = Session::open(common).await?;
        session.create_producer().await?;
        let bodies = Bodies::new(arguments.record_size);
        producers.push(sending.clone().drive(session, bodies));
    }

    let meter = Meter::start(&common.broker_pids)?;
    let duration = extent.writing_duration();
    sending.limit.begin(meter.start, duration, extent.bytes);
    let totals = || *sending.totals.borrow();
    progress::shown(common.quiet, totals, target::drive_all(producers)).await?;
    let cost = meter.stop()?;

    let check = if arguments.no_read_back {
        Check::Acks
    } else {
        drain::run(common, arguments.draining, totals().records).await?;
        Check::ReadBack
    };
    Ok(Report {
        operation: Operation::Produce,
        ack_latency_ms: sending.latencies.borrow().percentiles(),
        check,
        ..Report::of_queues(common, 1, totals(), cost)
    })
}

/// What the producers of a run share.
#[derive(Debug)]
struct Sending {
    limit: Rc<Limit>,
    totals: RefCell<Totals>,
    latencies: RefCell<Latencies>,
}

impl Sending {
    /// Sends each message when the last is acknowledged, until the limit is reached.
    async fn drive(self: Rc<Self>, mut session: Session, mut bodies: Bodies) -> Result<(), Error> {
        for number in 0.. {
            let (body, sent) = (bodies.numbered(number), Instant::now());
            if self.limit.is_reached(sent) {
                break;
            }
            self.limit.spend(body.len() as u64);
            session.send(number as i64 + 1, body).await?;
            self.latencies.borrow_mut().record(sent.elapsed());
            self.totals.borrow_mut().add_message(body.len() as u64);
        }
        session.close().await
    }
}
