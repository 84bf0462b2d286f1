//! Calling the other nodes.

mod connection;
mod messages;
mod trust;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;

pub(super) use connection::Connection;
pub use messages::Refusal;
pub(super) use messages::{Call, ClusterName, Request, Response, Sender};
use tokio::net::TcpStream;
pub(super) use trust::End;
pub(crate) use trust::Trust;

use super::NodeId;
use super::metadata::DiskId;

/// Connections to one node that are kept for the next calls.
const IDLE_MAX: usize = 16;

#[derive(Debug, thiserror::Error)]
pub(super) enum CallError {
    #[error(transparent)]
    Socket(#[from] io::Error),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("its address is not known")]
    NoAddress,
    #[error("its answer does not fit the request")]
    Unexpected,
}

impl CallError {
    pub(super) fn is_socket(&self, kind: io::ErrorKind) -> bool {
        matches!(self, Self::Socket(error) if error.kind() == kind)
    }
}

#[derive(Debug)]
struct Entry {
    address: String,
    idle: Vec<Connection>,
}

/// This node's way to the others. The caller bounds each wait.
#[derive(Debug)]
pub(super) struct Peers {
    own: RefCell<Sender>,
    pub trust: Trust,
    book: RefCell<BTreeMap<NodeId, Entry>>,
}

impl Peers {
    pub(super) fn new(own: Sender, trust: Trust) -> Self {
        Self {
            trust,
            own: own.into(),
            book: RefCell::default(),
        }
    }

    pub(super) fn own(&self) -> Sender {
        self.own.borrow().clone()
    }

    pub(super) fn set_cluster(&self, cluster: ClusterName) {
        self.own.borrow_mut().cluster = Some(cluster);
    }

    pub(super) fn nodes(&self) -> Vec<NodeId> {
        self.book.borrow().keys().copied().collect()
    }

    pub(super) fn address(&self, node: NodeId) -> Option<String> {
        Some(self.book.borrow().get(&node)?.address.clone())
    }

    /// Notes where `node` is.
    pub(super) fn locate(&self, node: NodeId, address: &str) {
        let is_news = self.address(node).is_none_or(|known| known != address);
        if is_news && node != self.own.borrow().member.node {
            let (address, idle) = (address.to_owned(), Vec::new());
            self.book.borrow_mut().insert(node, Entry { address, idle });
        }
    }

    /// As [`Self::locate`], from a source that may be out of date.
    pub(super) fn suppose(&self, node: NodeId, address: &str) {
        if self.address(node).is_none() {
            self.locate(node, address);
        }
    }

    pub(super) fn forget(&self, node: NodeId) {
        self.book.borrow_mut().remove(&node);
    }

    pub(super) async fn call(
        &self,
        node: NodeId,
        disk: Option<DiskId>,
        request: Request,
    ) -> Result<(Sender, Response), CallError> {
        let (connection, sender, response) = self.exchange(node, disk, request).await?;
        if let Some(entry) = self.book.borrow_mut().get_mut(&node)
            && entry.idle.len() < IDLE_MAX
        {
            entry.idle.push(connection);
        }
        match response {
            Response::Refused(refusal) => Err(refusal.into()),
            response => Ok((sender, response)),
        }
    }

    /// As [`Self::call`], but the caller keeps the connection, and a refusal is a response.
    pub(super) async fn exchange(
        &self,
        node: NodeId,
        disk: Option<DiskId>,
        request: Request,
    ) -> Result<(Connection, Sender, Response), CallError> {
        let call = Call {
            sender: self.own(),
            node,
            disk,
            request,
        };
        let attempt = async |mut connection: Connection| {
            connection.send(&call).await?;
            let (sender, response) = connection.receive().await?;
            Ok::<_, io::Error>((connection, sender, response))
        };
        let idle = (self.book.borrow_mut().get_mut(&node)).and_then(|entry| entry.idle.pop());
        if let Some(connection) = idle
            && let Ok(answered) = attempt(connection).await
        {
            return Ok(answered);
        }
        let address = self.address(node).ok_or(CallError::NoAddress)?;
        let socket = TcpStream::connect(address).await?;
        Ok(attempt(Connection::open(socket, &self.trust, End::Calling).await?).await?)
    }

    /// For a node that has not answered in time, and whose connections may all be dead.
    pub(super) fn hang_up(&self, node: NodeId) {
        if let Some(entry) = self.book.borrow_mut().get_mut(&node) {
            entry.idle.clear();
        }
    }
}
