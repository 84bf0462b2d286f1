//! The bodies of messages for queues. Each names its sender and its place among those that this one
//! sent to its queue, so that a consumer can tell by itself that none is missing.

use crate::text::Text;

/// The sender and the number, of eight bytes each. Text fills the rest.
pub const LABEL_BYTES: usize = 16;

/// Makes the bodies of one sender.
#[derive(Debug)]
pub struct Bodies(Vec<u8>);

impl Bodies {
    pub fn new(bytes: usize) -> Self {
        let mut body = vec![0; LABEL_BYTES];
        body[..8].copy_from_slice(&fastrand::u64(..).to_be_bytes());
        body.extend(Text::new().take(bytes - LABEL_BYTES));
        Self(body)
    }

    pub fn numbered(&mut self, number: u64) -> &[u8] {
        self.0[8..LABEL_BYTES].copy_from_slice(&number.to_be_bytes());
        &self.0
    }
}

/// Reads the bodies of any senders.
#[derive(Debug, Default)]
pub struct Labels {
    /// As long as the longest so far. A shorter text is the beginning of a longer one.
    text: Vec<u8>,
}

impl Labels {
    /// The sender and the number, unless `body` is not as [`Bodies`] makes them.
    pub fn read(&mut self, body: &[u8]) -> Option<(u64, u64)> {
        let (label, text) = body.split_first_chunk()?;
        if text.len() > self.text.len() {
            self.text = Text::new().take(text.len());
        }
        let label = u128::from_be_bytes(*label);
        let parts = ((label >> 64) as u64, label as u64);
        self.text.starts_with(text).then_some(parts)
    }
}
