//! The result of a run, for people and for scripts.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::cli::Common;
use crate::meter::Cost;

const MEGABYTE: f64 = 1e6;
const GIGABYTE: f64 = 1e9;

/// The work that the broker completed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    /// Of whole batches, as they travel. For other protocols than Kafka's, of the messages' bodies.
    pub bytes: u64,
    pub records: u64,
    pub requests: u64,
}

impl Totals {
    /// For protocols in which each message travels by itself.
    pub fn add_message(&mut self, bytes: u64) {
        self.bytes += bytes;
        self.records += 1;
        self.requests += 1;
    }
}

impl Add for Totals {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self {
            bytes: self.bytes + more.bytes,
            records: self.records + more.records,
            requests: self.requests + more.requests,
        }
    }
}

impl Sub for Totals {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            bytes: self.bytes - earlier.bytes,
            records: self.records - earlier.records,
            requests: self.requests - earlier.requests,
        }
    }
}

/// Latencies, held to three significant digits.
#[derive(Debug)]
pub struct Latencies {
    nanoseconds: Histogram<u64>,
}

impl Latencies {
    pub fn new() -> Self {
        const HOUR_NANOSECONDS: u64 = 3_600_000_000_000;
        let histogram = Histogram::new_with_max(HOUR_NANOSECONDS, 3);
        Self {
            nanoseconds: histogram.expect("the bounds are valid"),
        }
    }

    pub fn record(&mut self, latency: Duration) {
        let nanoseconds = latency.as_nanos().try_into().unwrap_or(u64::MAX);
        self.nanoseconds.saturating_record(nanoseconds);
    }

    pub fn percentiles(&self) -> Option<Percentiles> {
        let at = |quantile| self.nanoseconds.value_at_quantile(quantile) as f64 / 1e6;
        (!self.nanoseconds.is_empty()).then(|| Percentiles {
            p50: at(0.5),
            p90: at(0.9),
            p99: at(0.99),
            p99_9: at(0.999),
            max: at(1.0),
        })
    }
}

/// In milliseconds.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub p99_9: f64,
    pub max: f64,
}

impl fmt::Display for Percentiles {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "p50 {:.3}, p90 {:.3}, p99 {:.3}, p99.9 {:.3}, max {:.3} ms",
            self.p50, self.p90, self.p99, self.p99_9, self.max
        )
    }
}

/// What the consumers on the tail saw.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Tail {
    pub consumers: u8,
    /// Of all consumers together.
    pub bytes: u64,
    /// From when a batch was due to be sent until a consumer had it.
    pub latency_ms: Option<Percentiles>,
}

/// The strictest check that a run has passed.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Acks,
    Offsets,
    Counts,
    Continuity,
    Sequences,
    Checksums,
    ReadBack,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Produce,
    Latency,
    Consume,
}

/// What a report's `topic` is. Queues count as its `partitions`.
#[derive(Debug, Clone, Copy)]
pub enum Destination {
    Topic,
    Queue,
}

/// Exists only for a run that passed its checks.
#[derive(Debug, Serialize)]
pub struct Report {
    pub operation: Operation,
    #[serde(skip)]
    pub destination: Destination,
    pub topic: String,
    pub partitions: usize,
    pub connections: usize,
    #[serde(flatten)]
    pub totals: Totals,
    #[serde(flatten)]
    pub cost: Cost,
    /// The fixed rate that was asked for, which the broker may not have kept up with.
    pub scheduled_bytes_per_second: Option<u64>,
    pub ack_latency_ms: Option<Percentiles>,
    pub tail: Option<Tail>,
    pub check: Check,
}

#[derive(Debug, Serialize)]
pub struct Rates {
    megabytes_per_second: f64,
    records_per_second: f64,
    requests_per_second: f64,
}

impl Rates {
    pub fn new(totals: Totals, seconds: f64) -> Self {
        Self {
            megabytes_per_second: totals.bytes as f64 / seconds / MEGABYTE,
            records_per_second: totals.records as f64 / seconds,
            requests_per_second: totals.requests as f64 / seconds,
        }
    }
}

impl fmt::Display for Rates {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{:.1} MB/s, {:.0} records/s, {:.0} requests/s",
            self.megabytes_per_second, self.records_per_second, self.requests_per_second
        )
    }
}

impl Report {
    /// Of a run that has consumed from queues. Other runs on queues differ in a few fields.
    pub fn of_queues(common: &Common, queues: usize, totals: Totals, cost: Cost) -> Self {
        Self {
            operation: Operation::Consume,
            destination: Destination::Queue,
            topic: common.topic.clone(),
            partitions: queues,
            connections: common.connections,
            totals,
            cost,
            scheduled_bytes_per_second: None,
            ack_latency_ms: None,
            tail: None,
            check: Check::Sequences,
        }
    }

    pub fn to_text(&self, is_json: bool) -> String {
        match is_json {
            true => self.to_json(),
            false => self.to_string(),
        }
    }

    fn to_json(&self) -> String {
        #[derive(Serialize)]
        struct WithRates<'a> {
            #[serde(flatten)]
            report: &'a Report,
            #[serde(flatten)]
            rates: Rates,
        }
        let whole = WithRates {
            report: self,
            rates: self.rates(),
        };
        serde_json::to_string(&whole).expect("every key is a string")
    }

    fn rates(&self) -> Rates {
        Rates::new(self.totals, self.cost.seconds)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { totals, cost, .. } = self;
        let verb = match self.operation {
            Operation::Produce | Operation::Latency => "Produced",
            Operation::Consume => "Consumed",
        };
        let checked = match self.check {
            Check::Acks => "only that all that is counted was acknowledged",
            Check::Offsets => "each partition grew by exactly what is counted",
            Check::Counts => "each queue grew by exactly what is counted",
            Check::Sequences => "every body is right, and each publisher's numbers are continuous",
            Check::Continuity => "offsets are continuous",
            Check::Checksums => "every CRC is right, and offsets are continuous",
            Check::ReadBack => "all that is counted was read back, and nothing else",
        };
        writeln!(
            formatter,
            "{verb:<13}{} records, {:.1} MB, in {:.2} s",
            totals.records,
            totals.bytes as f64 / MEGABYTE,
            cost.seconds
        )?;
        let (whole, parts) = match self.destination {
            Destination::Topic => ("Topic", "partitions"),
            Destination::Queue => ("Queue", "queues"),
        };
        writeln!(
            formatter,
            "{whole:<13}{} ({parts}: {}, connections: {})",
            self.topic, self.partitions, self.connections
        )?;
        if let Some(rate) = self.scheduled_bytes_per_second {
            writeln!(formatter, "Scheduled    {:.1} MB/s", rate as f64 / MEGABYTE)?;
        }
        writeln!(formatter, "Throughput   {}", self.rates())?;
        if let Some(latency) = self.ack_latency_ms {
            writeln!(formatter, "Ack latency  {latency}")?;
        }
        if let Some(tail) = self.tail {
            let (count, rate) = (tail.consumers, tail.bytes as f64 / MEGABYTE / cost.seconds);
            writeln!(formatter, "Consumers    {count}, at {rate:.1} MB/s in all")?;
        }
        if let Some(latency) = self.tail.and_then(|tail| tail.latency_ms) {
            writeln!(formatter, "End to end   {latency}")?;
        }
        write!(formatter, "CPU          {}", cost.cpu_shares())?;
        if let Some(seconds) = cost.broker_cpu_seconds {
            let per_gigabyte = seconds * GIGABYTE / totals.bytes as f64;
            write!(formatter, " ({per_gigabyte:.2} s/GB)")?;
        }
        write!(formatter, "\nChecked      {checked}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report() -> Report {
        let mut latencies = Latencies::new();
        (1..=1000).for_each(|milliseconds| latencies.record(Duration::from_millis(milliseconds)));
        Report {
            operation: Operation::Produce,
            destination: Destination::Topic,
            topic: "perf".into(),
            partitions: 16,
            connections: 4,
            totals: Totals {
                bytes: 500_000_000,
                records: 4_000,
                requests: 1_000,
            },
            cost: Cost {
                seconds: 2.0,
                generator_cpu_seconds: 0.5,
                broker_cpu_seconds: Some(1.5),
            },
            scheduled_bytes_per_second: None,
            ack_latency_ms: latencies.percentiles(),
            tail: None,
            check: Check::ReadBack,
        }
    }

    #[test]
    fn json_has_rates_and_percentiles() {
        let json: serde_json::Value = serde_json::from_str(&report().to_json()).unwrap();
        assert_eq!(json["megabytes_per_second"], 250.0);
        assert_eq!(json["records_per_second"], 2_000.0);
        assert_eq!(json["requests_per_second"], 500.0);
        assert_eq!(json["broker_cpu_seconds"], 1.5);
        for (name, expected) in [("p50", 500.0), ("p99", 990.0), ("max", 1000.0)] {
            let found = json["ack_latency_ms"][name].as_f64().unwrap();
            assert!((found / expected - 1.0).abs() < 0.001, "{name}: {found}");
        }
    }

    #[test]
    fn text_has_rates_and_cpu() {
        let text = report().to_string();
        assert!(text.contains("250.0 MB/s, 2000 records/s, 500 requests/s"));
        assert!(text.contains("generator 25%, broker 75% (3.00 s/GB)"));
    }

    #[test]
    fn no_answers_give_no_percentiles() {
        assert!(Latencies::new().percentiles().is_none());
    }
}
