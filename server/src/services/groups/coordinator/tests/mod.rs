//! Tests of the coordinator, with a pretend clock, log and clients.

mod random;
mod requests;
mod rig;
mod scenario;
mod teams;
mod transcript;

use std::time::Duration;

use super::Rules;

/// The server's defaults.
const RULES: Rules = Rules {
    initial_rebalance_delay: Duration::from_secs(3),
    session_timeouts: Duration::from_secs(6)..=Duration::from_secs(1800),
    team_heartbeat_interval: Duration::from_secs(5),
    team_session_timeout: Duration::from_secs(45),
    offset_retention: Duration::from_secs(7 * 24 * 3600),
    memory_bytes: 32 << 20,
};
