//! The time and the CPU that a run takes, leaving out its set-up and its final check.

use std::time::Instant;
use std::{fs, io, process};

use serde::Serialize;

use crate::error::Error;

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Cost {
    pub seconds: f64,
    /// Near `seconds`, this says that the run measured the generator and not the broker.
    pub generator_cpu_seconds: f64,
    pub broker_cpu_seconds: Option<f64>,
}

impl Cost {
    /// In percent of one CPU, as in "generator 25%, broker 75%".
    pub fn cpu_shares(&self) -> String {
        let percent = |cpu_seconds| 100.0 * cpu_seconds / self.seconds;
        let generator = format!("generator {:.0}%", percent(self.generator_cpu_seconds));
        match self.broker_cpu_seconds {
            Some(seconds) => format!("{generator}, broker {:.0}%", percent(seconds)),
            None => generator,
        }
    }
}

#[derive(Debug)]
pub struct Meter {
    generator: CpuClock,
    brokers: Vec<CpuClock>,
    pub start: Instant,
}

impl Meter {
    pub fn start(broker_pids: &[u32]) -> Result<Self, Error> {
        let brokers = broker_pids.iter().copied().map(CpuClock::start);
        Ok(Self {
            generator: CpuClock::start(process::id())?,
            brokers: brokers.collect::<Result<_, _>>()?,
            start: Instant::now(),
        })
    }

    pub fn stop(self) -> Result<Cost, Error> {
        let has_brokers = !self.brokers.is_empty();
        let brokers = self.brokers.into_iter().map(CpuClock::stop);
        Ok(Cost {
            seconds: self.start.elapsed().as_secs_f64(),
            generator_cpu_seconds: self.generator.stop()?,
            broker_cpu_seconds: has_brokers.then(|| brokers.sum()).transpose()?,
        })
    }
}

/// Counts the user and system time of all the threads of a process.
#[derive(Debug)]
struct CpuClock {
    pid: u32,
    start_ticks: u64,
}

impl CpuClock {
    fn start(pid: u32) -> Result<Self, Error> {
        let start_ticks = read_ticks(pid)?;
        Ok(Self { pid, start_ticks })
    }

    fn stop(self) -> Result<f64, Error> {
        let ticks = read_ticks(self.pid)?.saturating_sub(self.start_ticks);
        Ok(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
    }
}

fn read_ticks(pid: u32) -> Result<u64, Error> {
    fs::read_to_string(format!("/proc/{pid}/stat"))
        .and_then(|stat| parse_ticks(&stat).ok_or_else(|| io::ErrorKind::InvalidData.into()))
        .map_err(|cause| Error::CpuTime { pid, cause })
}

/// Adds `utime` and `stime`, fields 14 and 15 of proc_pid_stat(5).
fn parse_ticks(stat: &str) -> Option<u64> {
    // Field 2, the name, may itself hold spaces and parentheses.
    let (_, from_field_3) = stat.rsplit_once(')')?;
    let mut fields = from_field_3.split_whitespace().skip(14 - 3);
    let mut next = || fields.next()?.parse::<u64>().ok();
    Some(next()? + next()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds_user_and_system_time_whatever_the_name() {
        let stat = "42 (a) b (c) S 1 42 42 0 -1 4194304 90 0 0 0 700 55 3 4 20 0 1 0";
        assert_eq!(parse_ticks(stat), Some(755));
        assert_eq!(parse_ticks("42 (cut) S 1 42"), None);
    }
}
