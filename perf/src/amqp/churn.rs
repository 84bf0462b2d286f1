//! `corewood-perf amqp declare`, and its report.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;
use std::time::Instant;

use corewood_tools::amqp::Connection;
use serde::Serialize;

use super::cli::{Declare, Kind};
use super::queues;
use crate::error::Error;
use crate::limit::Limit;
use crate::meter::{Cost, Meter};
use crate::report::{Latencies, Percentiles};
use crate::{progress, target};

#[derive(Debug, Serialize)]
pub struct Report {
    connections: usize,
    /// Each was declared and then deleted.
    queues: u64,
    queues_per_second: f64,
    #[serde(flatten)]
    cost: Cost,
    /// Of a declaration alone.
    ack_latency_ms: Option<Percentiles>,
}

struct Churn {
    limit: Rc<Limit>,
    count: Cell<u64>,
    latencies: RefCell<Latencies>,
}

pub async fn run(arguments: &Declare, limit: Rc<Limit>) -> Result<Report, Error> {
    let common = &arguments.target.common;
    let mut connections = Vec::new();
    for _ in 0..common.connections {
        connections.push(queues::connect(&arguments.target).await?);
    }
    let churn = Rc::new(Churn {
        limit,
        count: Cell::new(0),
        latencies: RefCell::new(Latencies::new()),
    });

    let meter = Meter::start(&common.broker_pids)?;
    let duration = Some(arguments.duration);
    churn.limit.begin(meter.start, duration, None);
    let work = target::drive_all(connections.into_iter().map(|it| churn.clone().drive(it)));
    let line =
        |before, after, seconds| format!("{:.0} queues/s", (after - before) as f64 / seconds);
    progress::sampled(common.quiet, || churn.count.get(), line, work).await?;
    let cost = meter.stop()?;

    Ok(Report {
        connections: common.connections,
        queues: churn.count.get(),
        queues_per_second: churn.count.get() as f64 / cost.seconds,
        cost,
        ack_latency_ms: churn.latencies.borrow().percentiles(),
    })
}

impl Churn {
    async fn drive(self: Rc<Self>, mut connection: Connection) -> Result<(), Error> {
        loop {
            let began = Instant::now();
            let queue = queues::declare(&mut connection, "", Kind::Temporary).await?;
            self.latencies.borrow_mut().record(began.elapsed());
            queues::delete(&mut connection, &queue.name).await?;
            self.count.set(self.count.get() + 1);
            if self.limit.is_reached(Instant::now()) {
                return Ok(connection.close().await?);
            }
        }
    }
}

impl Report {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("every key is a string")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { queues, cost, .. } = self;
        writeln!(
            formatter,
            "Declared     and deleted {queues} queues in {:.2} s (connections: {})",
            cost.seconds, self.connections
        )?;
        let rate = self.queues_per_second;
        writeln!(formatter, "Throughput   {rate:.0} queues/s")?;
        if let Some(latency) = self.ack_latency_ms {
            writeln!(formatter, "Declaring    {latency}")?;
        }
        write!(formatter, "CPU          {}", cost.cpu_shares())
    }
}
