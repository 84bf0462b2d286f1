//! Accepting connections, and dealing them to the cores in turn.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::DaemonError;
use super::core::{Arrival, Core, Protocol};
use crate::runtime::Lobby;
use crate::settings::{HostPort, Settings};

const BACKLOG: u32 = 4096;
/// The pause after the system has refused to accept, as when it is out of memory.
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// An address that the settings allow to be served.
pub(super) struct Wanted {
    given: HostPort,
    resolved: SocketAddr,
    /// The one that names it.
    flag: &'static str,
}

/// An address that is ours, and that refuses connections until [`Bound::listen`].
pub(super) struct Bound {
    socket: TcpSocket,
    wanted: Wanted,
    port: u16,
}

/// One for each listener that the node has.
pub(super) struct Listeners<T> {
    pub kafka: Option<T>,
    pub rocketmq: Option<T>,
    pub amqp: Option<T>,
    pub openwire: Option<T>,
    pub stomp: Option<T>,
    pub peers: Option<T>,
    pub http: Option<T>,
}

impl Listeners<Wanted> {
    pub(super) fn resolve(settings: &Settings) -> Result<Self, DaemonError> {
        let for_clients = settings
            .auth
            .is_empty()
            .then_some("have clients log in with --auth");
        let for_peers = settings
            .cluster_secret_file
            .is_none()
            .then_some("give the nodes a --cluster-secret-file");
        let resolve = |given: Option<&HostPort>, flag, remedy: Option<_>| {
            given
                .map(|it| Wanted::resolve(it, flag, remedy.filter(|_| !settings.allow_anonymous)))
                .transpose()
        };
        Ok(Self {
            kafka: resolve(
                (!settings.metadata_only).then_some(&settings.listen),
                "listen",
                for_clients,
            )?,
            rocketmq: resolve(
                settings.rocketmq_listen.as_ref(),
                "rocketmq-listen",
                for_clients,
            )?,
            amqp: resolve(settings.amqp_listen.as_ref(), "amqp-listen", for_clients)?,
            openwire: resolve(
                settings.openwire_listen.as_ref(),
                "openwire-listen",
                for_clients,
            )?,
            stomp: resolve(settings.stomp_listen.as_ref(), "stomp-listen", for_clients)?,
            peers: resolve(
                settings.cluster_listen.as_ref(),
                "cluster-listen",
                for_peers,
            )?,
            http: resolve(settings.http_listen.as_ref(), "http-listen", for_clients)?,
        })
    }

    pub(super) fn bind(self) -> Result<Listeners<Bound>, DaemonError> {
        let bind = |wanted: Option<Wanted>| wanted.map(Wanted::bind).transpose();
        Ok(Listeners {
            kafka: bind(self.kafka)?,
            rocketmq: bind(self.rocketmq)?,
            amqp: bind(self.amqp)?,
            openwire: bind(self.openwire)?,
            stomp: bind(self.stomp)?,
            peers: bind(self.peers)?,
            http: bind(self.http)?,
        })
    }
}

impl Wanted {
    /// With a `remedy`, it lets everybody in and so has to be on loopback.
    fn resolve(
        given: &HostPort,
        flag: &'static str,
        remedy: Option<&'static str>,
    ) -> Result<Self, DaemonError> {
        let first = (given.host.as_str(), given.port).to_socket_addrs();
        let first =
            first.and_then(|mut all| all.next().ok_or(io::ErrorKind::AddrNotAvailable.into()));
        let address = given.clone();
        match (first, remedy) {
            (Err(cause), _) => Err(DaemonError::Listen {
                address,
                flag,
                cause,
            }),
            (Ok(it), Some(remedy)) if !it.ip().to_canonical().is_loopback() => {
                Err(DaemonError::Exposed {
                    address,
                    flag,
                    remedy,
                })
            }
            (Ok(resolved), _) => Ok(Self {
                given: address,
                resolved,
                flag,
            }),
        }
    }

    fn failure(&self, cause: io::Error) -> DaemonError {
        DaemonError::Listen {
            address: self.given.clone(),
            flag: self.flag,
            cause,
        }
    }

    fn bind(self) -> Result<Bound, DaemonError> {
        let bind = || {
            let socket = match self.resolved {
                SocketAddr::V4(_) => TcpSocket::new_v4()?,
                SocketAddr::V6(_) => TcpSocket::new_v6()?,
            };
            socket.set_reuseaddr(true)?;
            socket.bind(self.resolved)?;
            Ok((socket.local_addr()?.port(), socket))
        };
        let (port, socket) = bind().map_err(|cause| self.failure(cause))?;
        Ok(Bound {
            wanted: self,
            socket,
            port,
        })
    }
}

impl Bound {
    /// As it was given, but with the port that it has got.
    pub(super) fn address(&self) -> HostPort {
        HostPort {
            port: self.port,
            ..self.wanted.given.clone()
        }
    }

    pub(super) fn listen(self) -> Result<TcpListener, DaemonError> {
        self.socket
            .listen(BACKLOG)
            .map_err(|cause| self.wanted.failure(cause))
    }
}

type Tally = Arc<Mutex<HashMap<IpAddr, usize>>>;

/// The room for clients' connections.
pub(super) struct Places {
    free: Arc<Semaphore>,
    count: usize,
    /// If there is a limit for each address: that, and how many each has.
    by_address: Option<(usize, Tally)>,
}

/// It is free again when this is dropped.
pub(super) struct Place {
    _permit: OwnedSemaphorePermit,
    counted: Option<(IpAddr, Tally)>,
}

impl Places {
    pub(super) fn new(count: usize, per_address: Option<usize>) -> Self {
        Self {
            free: Semaphore::new(count).into(),
            by_address: per_address.map(|it| (it, Tally::default())),
            count,
        }
    }

    /// A refusal says what to do about it.
    fn take(&self, address: IpAddr) -> Result<Place, &'static str> {
        let permit = self.free.clone().try_acquire_owned();
        let permit = permit.or(Err(
            "raise connections-max, memory or the limit of open files",
        ))?;
        let mut counted = None;
        if let Some((limit, tally)) = &self.by_address {
            let counts = &mut *tally.lock().expect("a panic ends the process");
            let count = counts.entry(address).or_default();
            if *count >= *limit {
                return Err("this address has connections-per-address-max");
            }
            *count += 1;
            counted = Some((address, tally.clone()));
        }
        Ok(Place {
            _permit: permit,
            counted,
        })
    }

    pub(super) async fn all_free(&self) {
        drop(self.free.acquire_many(self.count as u32).await);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Some((address, tally)) = &self.counted {
            let counts = &mut *tally.lock().expect("a panic ends the process");
            match counts.remove(address) {
                Some(count @ 2..) => counts.insert(*address, count - 1),
                _ => None,
            };
        }
    }
}

/// Accepts for as long as it is polled.
pub(super) async fn accept(
    listener: TcpListener,
    protocol: Protocol,
    cores: &[Core],
    places: &Places,
) {
    let (mut refusing, mut cores) = (false, cores.iter().cycle());
    loop {
        let accepted = listener.accept().await;
        let (socket, client) =
            match accepted.and_then(|(socket, client)| Ok((tune(socket)?, client))) {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(RETRY_AFTER).await;
                    continue;
                }
            };
        match places.take(client.ip()) {
            Ok(place) => {
                refusing = false;
                let is_crowded = Lobby::is_crowded(places.free.available_permits(), places.count);
                let core = cores.next().expect("there is a core");
                drop(
                    core.arrivals
                        .send(Arrival {
                            socket,
                            client,
                            place,
                            is_crowded,
                            protocol,
                        })
                        .await,
                );
            }
            Err(_) if std::mem::replace(&mut refusing, true) => {}
            Err(remedy) => tracing::warn!(%client, "refusing connections: {remedy}"),
        }
    }
}

fn tune(socket: TcpStream) -> io::Result<std::net::TcpStream> {
    socket.set_nodelay(true)?;
    rustix::net::sockopt::set_socket_keepalive(&socket, true)?;
    socket.into_std()
}
