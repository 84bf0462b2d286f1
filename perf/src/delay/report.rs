//! The result of a run of `delay`, for people and for scripts.

use std::fmt;

use serde::Serialize;

use crate::meter::Cost;
use crate::report::Percentiles;

/// Exists only for a run that passed its checks.
#[derive(Debug, Serialize)]
#[serde(tag = "operation", rename = "delay")]
pub struct Report {
    pub topic: String,
    pub partitions: usize,
    pub value_bytes: usize,
    pub scheduled_records_per_second: u32,
    pub intake: Phase,
    /// Of the messages that were due in the window.
    pub release: Phase,
    /// From when a message was due until the consumer had it.
    pub lateness_ms: Percentiles,
    /// Those that were read and are not of this run. The broker had their load too.
    pub other_records: u64,
}

#[derive(Debug, Serialize)]
pub struct Phase {
    records: u32,
    records_per_second: f64,
    #[serde(flatten)]
    cost: Cost,
}

impl Phase {
    pub fn new(records: u32, cost: Cost) -> Self {
        Self {
            records,
            records_per_second: f64::from(records) / cost.seconds,
            cost,
        }
    }
}

impl Report {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("every key is a string")
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{} records in {:.2} s, {:.0} records/s; CPU: {}",
            self.records,
            self.cost.seconds,
            self.records_per_second,
            self.cost.cpu_shares()
        )
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (topic, partitions) = (&self.topic, self.partitions);
        let rate = self.scheduled_records_per_second;
        writeln!(formatter, "Topic        {topic} (partitions: {partitions})")?;
        writeln!(formatter, "Held         {}", self.intake)?;
        writeln!(formatter, "Scheduled    {rate} records/s")?;
        writeln!(formatter, "Released     {}", self.release)?;
        writeln!(formatter, "Lateness     {}", self.lateness_ms)?;
        if let others @ 1.. = self.other_records {
            writeln!(
                formatter,
                "Also read    {others} records that are not of this run"
            )?;
        }
        write!(
            formatter,
            "Checked      each that was due came once, and none early"
        )
    }
}
