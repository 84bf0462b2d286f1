//! When each request of a connection is due, in a run at a fixed rate.

use std::io;
use std::time::{Duration, Instant};

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;

/// Does not depend on the broker's answers, so a stall cannot hide the requests that it held up.
#[derive(Debug, Clone, Copy)]
pub struct Schedule {
    start: Instant,
    /// Between one request and the next of any connection.
    interval_seconds: f64,
    turn: u64,
    connections: u64,
}

impl Schedule {
    /// The connections take turns, so that together they send at even intervals.
    pub fn new(start: Instant, interval_seconds: f64, connection: usize, of: usize) -> Self {
        Self {
            start,
            interval_seconds,
            turn: connection as u64,
            connections: of as u64,
        }
    }

    pub fn next_due(&mut self) -> Instant {
        let due = self.start + Duration::from_secs_f64(self.interval_seconds * self.turn as f64);
        self.turn += self.connections;
        due
    }
}

/// The runtime's own timers run up to 2 ms late, which is more than the latencies being measured.
#[derive(Debug)]
pub struct Alarm(Receiver);

impl Alarm {
    pub fn new() -> io::Result<Self> {
        let flags = TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC;
        let timer = timerfd_create(TimerfdClockId::Monotonic, flags)?;
        // It is read as a pipe is, and so needs no unsafe registration.
        Receiver::from_owned_fd_unchecked(timer).map(Self)
    }

    pub async fn sleep_until(&mut self, due: Instant) -> io::Result<()> {
        let wait = due.saturating_duration_since(Instant::now());
        // A time of zero would disarm the timer.
        if wait.is_zero() {
            return Ok(());
        }
        let once = Itimerspec {
            it_interval: Timespec::default(),
            it_value: wait.try_into().map_err(io::Error::other)?,
        };
        timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &once)?;
        self.0.read_u64().await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connections_take_turns_at_even_intervals() {
        let start = Instant::now();
        let times = [0, 1].map(|connection| {
            let mut schedule = Schedule::new(start, 0.25, connection, 2);
            [(); 3].map(|()| (schedule.next_due() - start).as_millis())
        });
        assert_eq!(times, [[0, 500, 1000], [250, 750, 1250]]);
    }

    #[tokio::test]
    async fn an_alarm_is_never_early_and_can_be_used_again() {
        let mut alarm = Alarm::new().unwrap();
        for microseconds in [0, 300, 2_000, 300] {
            let due = Instant::now() + Duration::from_micros(microseconds);
            alarm.sleep_until(due).await.unwrap();
            assert!(Instant::now() >= due);
        }
    }
}
