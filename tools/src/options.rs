//! The bounds within which a client works.

use std::time::Duration;

use corewood_wire::kafka::Str;

use crate::{Login, Tls};

/// Settings for a [`Connection`](crate::Connection) or a [`Client`](crate::Client).
#[derive(Debug, Clone)]
pub struct Options {
    /// How the broker's logs name this client.
    pub client_id: Str,
    /// Covers looking up the host and opening the socket.
    pub connect_timeout: Duration,
    /// Covers a TLS handshake, each send and each receive. Keep it above the wait of any fetch.
    pub request_timeout: Duration,
    /// How long to repeat a request whose broker is not ready, no longer leads or, where repeating
    /// is safe, is out of reach. With zero, every failure is reported at once.
    pub retry_window: Duration,
    /// The largest response to accept.
    pub frame_bytes_max: usize,
    /// Without it, connections are in the clear.
    pub tls: Option<Tls>,
    /// Without it, a client is anonymous, or is whom its certificate names.
    pub login: Option<Login>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            client_id: "corewood-tools".into(),
            connect_timeout: Duration::from_secs(5),
            request_timeout: Duration::from_secs(30),
            retry_window: Duration::from_secs(10),
            frame_bytes_max: 128 << 20,
            tls: None,
            login: None,
        }
    }
}
