//! The connections that replication runs over.
//!
//! Each core has an **outlet** to each other node, for all the partitions that it leads. The other
//! node deals it to any of its cores as an **inlet**, which passes each order to the log's owner.
//!
//! A frame is its length, the length of a list of envelopes, that list in `postcard`, and then the
//! batches that the envelopes announce, as they are.

mod following;
mod inlet;
mod outlet;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use corewood_storage::Batches;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Partitions;
use super::replication::Envelope;
use crate::cluster::NodeId;
use crate::runtime::{
    Budget, CoreId, FileSenders, Framing, Hangup, Inbound, Outbound, Socket, Timeouts,
};

/// A frame is sent once it has this much. It may also have one batch of the largest size.
const FRAME_BYTES: usize = 1 << 20;
const FRAME_ENVELOPES_MAX: usize = 4096;
const FRAMING: Framing = Framing {
    bytes_max: 80 << 20,
    margins: (0, 0),
    head_bytes: 0,
    cost: |size, _| size,
};
const TIMEOUTS: Timeouts = Timeouts {
    // The kernel's keep-alive finds a peer that is gone.
    idle: Duration::from_secs(24 * 60 * 60),
    stall: Duration::from_secs(10),
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct InletId {
    core: CoreId,
    number: u64,
}

pub(super) struct Links {
    /// Not the clients': their requests wait for other nodes, which would be waiting for theirs.
    budget: Rc<Budget>,
    /// For what followers report, which is what frees the other.
    report_budget: Rc<Budget>,
    file_senders: Rc<FileSenders>,
    outlets: RefCell<HashMap<NodeId, Rc<outlet::Outlet>>>,
    inlets: RefCell<HashMap<u64, Rc<inlet::Inlet>>>,
    inlets_opened: Cell<u64>,
}

impl Links {
    pub(super) fn new(memory_bytes: usize) -> Self {
        Self {
            budget: Budget::even(memory_bytes / 8 * 7).into(),
            report_budget: Budget::even(memory_bytes / 8).into(),
            file_senders: Rc::default(),
            outlets: RefCell::default(),
            inlets: RefCell::default(),
            inlets_opened: Cell::default(),
        }
    }

    fn split(
        &self,
        socket: Socket,
        (reading, writing): (&Rc<Budget>, &Rc<Budget>),
    ) -> io::Result<(Inbound, Outbound)> {
        let (reader, writer) = socket.adopted()?.split();
        let senders = self.file_senders.clone();
        Ok((
            Inbound::new(reader, reading.clone(), FRAMING, TIMEOUTS),
            Outbound::new(writer, writing.clone(), senders, TIMEOUTS.stall),
        ))
    }
}

fn malformed() -> Hangup {
    io::Error::new(io::ErrorKind::InvalidData, "a frame is malformed").into()
}

async fn send<T: Serialize>(
    outbound: &mut Outbound,
    envelopes: &[Envelope<T>],
    batches: Vec<Batches>,
) -> Result<(), Hangup> {
    let mut head = postcard::to_extend(envelopes, vec![0; 8]).expect("they are plain data");
    let batch_bytes: usize = batches.iter().map(Batches::bytes).sum();
    let lengths = [head.len() - 4 + batch_bytes, head.len() - 8];
    head[..8].copy_from_slice(lengths.map(|it| (it as u32).to_be_bytes()).as_flattened());
    outbound.push(head.into());
    batches.into_iter().for_each(|it| outbound.push_batches(it));
    outbound.flush(|| false).await
}

/// Takes the envelopes off `frame`, and leaves the batches.
fn open<T: DeserializeOwned>(frame: &mut Bytes) -> Result<Vec<Envelope<T>>, Hangup> {
    let length = frame.try_get_u32().map_err(|_| malformed())? as usize;
    let envelopes = frame.get(..length).ok_or_else(malformed)?;
    let envelopes = postcard::from_bytes(envelopes).map_err(|_| malformed())?;
    frame.advance(length);
    Ok(envelopes)
}

impl Partitions {
    /// Has the followers of `log` sent what its store has just begun to write.
    pub(super) fn issued(&self, log: corewood_storage::LogId, end: corewood_wire::Offset) {
        if self.links.outlets.borrow().is_empty() {
            return;
        }
        self.with_seat(log, |seat| {
            let leader = seat.replica.leader()?;
            leader.issued(end);
            for node in leader.followers() {
                self.send_soon(log, node, leader.is_urgent(node));
            }
            Some(())
        });
    }
}
