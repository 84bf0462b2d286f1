//! The ways in which a client can misbehave.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use corewood_tools::{Connection, FetchLimits, Options, Topic};
use corewood_wire::batch::Compression;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::fetch::FetchRequest;
use corewood_wire::kafka::produce::ProduceRequest;
use corewood_wire::kafka::sasl::{PLAIN, SaslAuthenticateRequest, SaslHandshakeRequest};
use tokio::io::AsyncWriteExt;
use tokio_rustls::rustls::ClientConfig;

use crate::harness::dial::{self, Stream};
use crate::harness::request::{self, AT_ONCE};
use crate::harness::secured::ADMIN;
use crate::harness::web::Web;
use crate::harness::{KIB, MIB, Server, batch, stuck};
use crate::rocketmq::client::address_in;

/// Just under the largest request that the server's memory allows.
const LARGE_REQUEST: usize = 7 * MIB;
/// One for each of the server's pools of memory for requests.
const SIZES: [usize; 3] = [60 * KIB, 2 * MIB - 4 * KIB, LARGE_REQUEST];

#[derive(Debug, Clone, Copy)]
pub enum Pest {
    Silent,
    HalfHello,
    UnfinishedHandshake,
    HalfLogin,
    WrongPassword,
    /// From here on they log in, if they have to. This one declares 2 GiB.
    HugeLength,
    /// Declares a request that is allowed, and sends only its header.
    EmptyPromise,
    /// Sends all of a large request but its last bytes.
    NearlyWhole,
    Bomber,
    /// Fetches again and again, and never reads.
    Deaf,
    /// On RocketMQ's port, it sends the start of a frame that a stranger may send.
    RemotingPromise,
    WebSilent,
    WebHalfHead,
    WebHugeHead,
    WebWrongPassword,
    WebDeaf,
}

/// What pests need to know of the server, and the things that they send it.
pub struct Victim {
    address: String,
    remoting: String,
    options: Options,
    tls: Option<Arc<ClientConfig>>,
    pub web: Web,
    fetch: FetchRequest,
    bombs: Vec<ProduceRequest>,
    pub bombs_refused: AtomicUsize,
    /// Has pests of one kind differ.
    turns: AtomicUsize,
}

pub enum Foothold {
    Bare(Box<dyn Stream>),
    Kafka(Box<Connection>),
}

impl Victim {
    pub fn new(server: &Server, topic: &Topic) -> Self {
        let (setup, huge) = (server.setup(), "0".repeat(64 * MIB));
        let bomb = |codec| request::produce(topic, 0, batch::compressed(codec, &[&huge]));
        let everything = FetchLimits {
            bytes_max: i32::MAX,
            ..AT_ONCE
        };
        Self {
            address: server.address().to_owned(),
            remoting: address_in(&server.log()).to_owned(),
            options: setup.client.clone(),
            tls: setup.tls_config(),
            web: setup.web().as_user(ADMIN),
            fetch: request::fetch(topic, 0, 0, everything),
            bombs: [Compression::Gzip, Compression::Lz4, Compression::Zstd]
                .map(bomb)
                .into(),
            bombs_refused: AtomicUsize::new(0),
            turns: AtomicUsize::new(0),
        }
    }

    fn choose<'a, T>(&self, choices: &'a [T]) -> &'a T {
        &choices[self.turns.fetch_add(1, Ordering::Relaxed) % choices.len()]
    }
}

impl Pest {
    /// Some need a server with TLS and auth.
    pub fn can_get_at(self, victim: &Victim) -> bool {
        use Pest::*;
        victim.tls.is_some()
            || !matches!(
                self,
                HalfHello | UnfinishedHandshake | HalfLogin | WrongPassword | WebWrongPassword
            )
    }

    /// Gives `None` if the server turns it away.
    pub async fn arrive(self, victim: &Victim) -> Option<Foothold> {
        use Pest::*;
        let (kafka, web) = (&victim.address, &victim.web.address);
        let bare = async |address, tls| Some(Foothold::Bare(dial::open(address, tls).await.ok()?));
        let connection = match self {
            Silent | HalfHello | UnfinishedHandshake => return bare(kafka, None).await,
            RemotingPromise => return bare(&victim.remoting, victim.tls.clone()).await,
            WebSilent => return bare(web, None).await,
            WebHalfHead | WebHugeHead | WebWrongPassword | WebDeaf => {
                return bare(web, victim.tls.clone()).await;
            }
            HalfLogin | WrongPassword => Connection::connect_raw(kafka, &victim.options).await,
            _ => Connection::connect(kafka, &victim.options).await,
        };
        Some(Foothold::Kafka(connection.ok()?.into()))
    }

    pub async fn pester(self, victim: &Victim, foothold: &mut Foothold) {
        match foothold {
            Foothold::Bare(stream) => {
                drop(stream.write_all(&self.words(victim)).await);
                drop(stream.flush().await);
            }
            Foothold::Kafka(connection) => drop(self.misuse(victim, connection).await),
        }
    }

    fn words(self, victim: &Victim) -> Vec<u8> {
        let hello = || dial::client_hello(victim.tls.clone().unwrap());
        let head = |bytes| format!("GET /metrics HTTP/1.1\r\nCookie: {}", "x".repeat(bytes)).into();
        match self {
            Self::RemotingPromise => {
                stuck::frame_start(*victim.choose(&[60 * KIB, MIB, 4 * MIB])).to_vec()
            }
            Self::HalfHello => hello()[..100].to_vec(),
            Self::UnfinishedHandshake => hello(),
            Self::WebHalfHead => head(15 * KIB),
            Self::WebHugeHead => head(MIB),
            Self::WebWrongPassword => victim
                .web
                .with_password(ADMIN, "wrong")
                .request("GET", "/")
                .into(),
            Self::WebDeaf => victim
                .web
                .request("GET", "/api/messages?topic=full&partition=1&limit=100")
                .into(),
            _ => Vec::new(),
        }
    }

    async fn misuse(
        self,
        victim: &Victim,
        connection: &mut Connection,
    ) -> Result<(), corewood_tools::Error> {
        match self {
            Self::HalfLogin => connection.send_raw(&stuck::frame_start(4 * KIB)).await?,
            Self::WrongPassword => {
                let (mechanism, auth_bytes) = (PLAIN.into(), "\0admin\0wrong".into());
                connection.call(&SaslHandshakeRequest { mechanism }).await?;
                connection
                    .call(&SaslAuthenticateRequest { auth_bytes })
                    .await?;
            }
            Self::HugeLength => {
                connection
                    .send_raw(&stuck::frame_start(i32::MAX as usize))
                    .await?
            }
            Self::EmptyPromise => {
                connection
                    .send_raw(&stuck::frame_start(*victim.choose(&SIZES)))
                    .await?
            }
            Self::NearlyWhole => {
                connection
                    .send_raw(&stuck::frame_start(LARGE_REQUEST))
                    .await?;
                for _ in 1..LARGE_REQUEST / (64 * KIB) {
                    connection.send_raw(&[0; 64 * KIB]).await?;
                }
            }
            Self::Bomber => {
                for _ in 0..20 {
                    let answer =
                        request::produced(connection.call(victim.choose(&victim.bombs)).await?);
                    assert_eq!(answer.error_code, ErrorCode::MESSAGE_TOO_LARGE);
                    victim.bombs_refused.fetch_add(1, Ordering::Relaxed);
                }
            }
            Self::Deaf => {
                for _ in 0..16 {
                    drop(connection.send(&victim.fetch).await?);
                }
            }
            _ => unreachable!("{self:?} has a bare socket"),
        }
        Ok(())
    }
}
