//! A response on its way to the socket.

use corewood_storage::Batches;
use corewood_wire::kafka::{Frame, Records};

use crate::runtime::{Counts, Outbound};

pub(super) struct Response {
    pub frame: Frame,
    /// What goes in the place of each [`Records::External`], in order.
    pub batches: Vec<Batches>,
}

impl From<Frame> for Response {
    fn from(frame: Frame) -> Self {
        let batches = Vec::new();
        Self { frame, batches }
    }
}

impl Response {
    pub(super) fn push_to(self, outbound: &mut Outbound, counts: &mut Counts) {
        for batches in &self.batches {
            *match batches {
                Batches::Memory(_) => &mut counts.fetched_from_memory,
                Batches::File(_) if outbound.is_encrypted() => &mut counts.fetched_by_read,
                Batches::File(_) => &mut counts.fetched_by_sendfile,
            } += batches.bytes() as u64;
        }
        let mut batches = self.batches.into_iter();
        for piece in self.frame.into_pieces() {
            match piece {
                Records::Bytes(bytes) => outbound.push(bytes),
                Records::External(bytes) => {
                    let next = batches.next().filter(|next| next.bytes() == bytes);
                    outbound.push_batches(next.expect("the frame was made from these batches"));
                }
            }
        }
    }
}
