//! Connections. Each carries one request, and has a fixed time for all of it.

use std::cell::OnceCell;
use std::convert::Infallible;
use std::io;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, Semaphore, SemaphorePermit};
use tokio::task::{spawn_local, yield_now};
use tokio::time::{sleep, timeout};

use super::reply::Failure;
use super::{Site, routes};
use crate::runtime::{Doorman, Lobby, Seat};

pub(crate) const CONNECTIONS_MAX: usize = 128;
/// Of a request's line and headers.
const HEAD_BYTES_MAX: usize = 16 << 10;
/// Answers of each [`Line`] that are being made or sent. One can be as large as all the metadata.
const TURNS: usize = 2;
const ANSWER_TIME_MAX: Duration = Duration::from_secs(15);
const CONNECTION_TIME_MAX: Duration = Duration::from_secs(30);
/// What a client is given to read its answer while others wait.
const READING_TIME: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_millis(100);

struct Shared {
    site: Site,
    doorman: Doorman,
    lines: [Queue; 2],
}

struct Queue {
    turns: Semaphore,
    /// Each who waits for a turn holds a clone.
    waiters: Rc<()>,
}

/// They are apart, so that no user of the page can hold up the metrics.
pub(super) enum Line {
    Metrics,
    Page,
}

/// The other end of a connection.
pub(super) struct Caller<'a> {
    pub address: IpAddr,
    /// The name in its certificate.
    pub certified: Option<String>,
    seat: &'a Seat,
    lines: &'a [Queue; 2],
    turn: OnceCell<(SemaphorePermit<'a>, &'a Queue)>,
    answered: Notify,
}

impl Caller<'_> {
    /// The turn lasts until the answer has been sent. One that waits for it can be pushed out, so that
    /// there is always room for a health check.
    pub(super) async fn take_turn(&self, line: Line) {
        let queue = &self.lines[line as usize];
        let _waiting = queue.waiters.clone();
        let turn = queue.turns.acquire().await.expect("it is never closed");
        self.seat.admit();
        drop(self.turn.set((turn, queue)));
    }

    /// Ends once it has been slow to read its answer, and somebody waits for its turn.
    async fn is_in_the_way(&self) {
        self.answered.notified().await;
        loop {
            sleep(READING_TIME).await;
            if self
                .turn
                .get()
                .is_some_and(|(_, queue)| Rc::strong_count(&queue.waiters) > 1)
            {
                return;
            }
        }
    }
}

/// Serves for as long as it is polled.
pub(crate) async fn accept(listener: TcpListener, site: Site, doorman: Doorman) {
    let (lobby, places) = (
        Lobby::new(site.settings.login_timeout),
        Arc::new(Semaphore::new(CONNECTIONS_MAX)),
    );
    let shared = Rc::new(Shared {
        site,
        doorman,
        lines: [TURNS; 2].map(|turns| Queue {
            turns: Semaphore::new(turns),
            waiters: Rc::default(),
        }),
    });
    loop {
        let place = places.clone().acquire_owned().await;
        let Ok((tcp, client)) = listener.accept().await else {
            sleep(RETRY_AFTER).await;
            continue;
        };
        let seat = lobby.enter(Lobby::is_crowded(
            places.available_permits(),
            CONNECTIONS_MAX,
        ));
        let shared = shared.clone();
        spawn_local(async move {
            tokio::select! {
                outcome = timeout(CONNECTION_TIME_MAX, serve(&shared, tcp, client.ip(), &seat)) => {
                    if let Err(error) = outcome.unwrap_or_else(|late| Err(late.into())) {
                        tracing::debug!(%client, "an HTTP connection has failed: {error}");
                    }
                }
                () = seat.lost() => {}
            }
            drop(place);
        });
        // So that in a flood each gets to read its request before it is pushed out.
        yield_now().await;
    }
}

async fn serve(shared: &Shared, tcp: TcpStream, address: IpAddr, seat: &Seat) -> io::Result<()> {
    tcp.set_nodelay(true)?;
    let (socket, certified) = shared.doorman.open(tcp).await?;
    let caller = &Caller {
        lines: &shared.lines,
        turn: OnceCell::new(),
        answered: Notify::new(),
        address,
        certified,
        seat,
    };
    let answer = service_fn(async |request: hyper::Request<_>| {
        let (request, _) = request.into_parts();
        let outcome = timeout(
            ANSWER_TIME_MAX,
            routes::answer(&shared.site, caller, &request),
        )
        .await;
        let outcome = outcome
            .unwrap_or_else(|_| Err(Failure::unavailable("the server is too busy; try again")));
        caller.answered.notify_one();
        Ok::<_, Infallible>(outcome.unwrap_or_else(Into::into).0)
    });
    let mut http = http1::Builder::new();
    http.keep_alive(false)
        .half_close(true)
        .max_buf_size(HEAD_BYTES_MAX);
    tokio::select! {
        outcome = http.serve_connection(TokioIo::new(socket), answer) => outcome.map_err(io::Error::other),
        () = caller.is_in_the_way() => Err(io::Error::other("it was slow to read while others waited")),
    }
}
