//! The server's settings, from flags, `COREWOOD_*` variables and a TOML file.
//!
//! [`Settings`] declares each setting once. Every source yields plain text with its origin, and
//! all of that text goes through the parsers named in the declaration, so no source can accept
//! what another refuses.

mod address;
mod declaration;
mod error;
mod file;
mod flags;
mod form;
mod given;
mod load;
mod manual;
mod security;
#[cfg(test)]
mod tests;
mod variables;

pub(crate) use address::advertise as reachable_address;
pub use address::{HostPort, Peer};
pub use declaration::{IoChoice, Replicas, Settings, Way};
pub use error::SettingsError;
pub use given::Origin;
pub use manual::Extra;
