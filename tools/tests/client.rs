//! The client against scripted brokers on loopback.

use std::time::Duration;

use bytes::Bytes;
use corewood_tools::{
    Acks, Client, Connection, Error, FetchLimits, Login, Mechanism, NewTopic, Options, ScramHash,
    Topic,
};
use corewood_wire::kafka::api_versions::{ApiVersion, ApiVersionsRequest, ApiVersionsResponse};
use corewood_wire::kafka::create_topics::*;
use corewood_wire::kafka::fetch::{
    FetchRequest, FetchResponse, FetchableTopicResponse, PartitionData,
};
use corewood_wire::kafka::list_offsets::*;
use corewood_wire::kafka::metadata::*;
use corewood_wire::kafka::produce::*;
use corewood_wire::kafka::sasl::*;
use corewood_wire::kafka::scram_credentials::*;
use corewood_wire::kafka::{ApiKey, DecodeError, ErrorCode, Records, Request, RequestHeader};
use corewood_wire::{Offset, TopicId};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::join;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

const TOPIC_ID: TopicId = TopicId([7; 16]);

struct Broker {
    listener: TcpListener,
    address: String,
}

impl Broker {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        Self { listener, address }
    }

    async fn accept_raw(&self) -> Peer {
        Peer(self.listener.accept().await.unwrap().0)
    }

    async fn accept(&self) -> Peer {
        let mut peer = self.accept_raw().await;
        peer.answer::<ApiVersionsRequest>(ApiVersionsResponse {
            api_keys: ApiKey::ALL.map(ApiVersion::from).into(),
            ..Default::default()
        })
        .await;
        peer
    }

    async fn connection(&self, options: Options) -> (Connection, Peer) {
        let (connection, peer) = join!(Connection::connect(&self.address, &options), self.accept());
        (connection.unwrap(), peer)
    }

    async fn client(&self, options: Options) -> (Client, Peer) {
        let (client, peer) = join!(Client::connect(&self.address, options), self.accept());
        (client.unwrap(), peer)
    }

    /// Metadata in which this broker leads the one partition of "events".
    fn as_leader(&self) -> MetadataResponse {
        MetadataResponse {
            brokers: vec![MetadataResponseBroker {
                host: "127.0.0.1".into(),
                port: self.listener.local_addr().unwrap().port().into(),
                ..Default::default()
            }],
            topics: vec![MetadataResponseTopic {
                name: Some("events".into()),
                topic_id: TOPIC_ID,
                partitions: vec![MetadataResponsePartition::default()],
                ..Default::default()
            }],
            ..Default::default()
        }
    }
}

/// The broker's end of a connection.
struct Peer(TcpStream);

impl Peer {
    async fn read<R: Request>(&mut self) -> (RequestHeader, R) {
        let mut frame = vec![0; self.0.read_u32().await.unwrap() as usize];
        self.0.read_exact(&mut frame).await.unwrap();
        let mut frame = Bytes::from(frame);
        let header = RequestHeader::decode(&mut frame).unwrap();
        let request = header.decode_body(frame).unwrap();
        (header, request)
    }

    async fn write<R: Request>(&mut self, header: &RequestHeader, response: R::Response) {
        for piece in header.encode_response::<R>(&response).into_pieces() {
            self.0
                .write_all(&piece.into_bytes().unwrap())
                .await
                .unwrap();
        }
    }

    async fn answer<R: Request>(&mut self, response: R::Response) -> R {
        let (header, request) = self.read().await;
        self.write::<R>(&header, response).await;
        request
    }
}

fn produced(error_code: ErrorCode, base_offset: i64) -> ProduceResponse {
    ProduceResponse {
        responses: vec![TopicProduceResponse {
            partition_responses: vec![PartitionProduceResponse {
                error_code,
                base_offset: Offset(base_offset),
                ..Default::default()
            }],
            ..Default::default()
        }],
        ..Default::default()
    }
}

fn produce_request(batch: Bytes) -> ProduceRequest {
    let topic = Topic {
        name: "events".into(),
        id: TOPIC_ID,
        partitions: Vec::new(),
    };
    topic.produce_request([(0, batch)], Acks::All, Duration::from_secs(1))
}

fn impatient() -> Options {
    Options {
        request_timeout: Duration::from_millis(300),
        retry_window: Duration::ZERO,
        ..Options::default()
    }
}

#[tokio::test]
async fn an_older_broker_is_met_at_its_own_versions() {
    let (broker, options) = (Broker::start().await, Options::default());
    let (connection, ()) = join!(Connection::connect(&broker.address, &options), async {
        let mut peer = broker.accept_raw().await;
        let (mut header, _) = peer.read::<ApiVersionsRequest>().await;
        header.version = 0;
        let refusal = ApiVersionsResponse {
            error_code: ErrorCode::UNSUPPORTED_VERSION,
            ..Default::default()
        };
        peer.write::<ApiVersionsRequest>(&header, refusal).await;
        let offers = [
            (ApiKey::Produce, 2),
            (ApiKey::Fetch, 11),
            (ApiKey::Metadata, 99),
        ];
        let offers = offers.map(|(api_key, max_version)| ApiVersion {
            max_version,
            ..api_key.into()
        });
        peer.answer::<ApiVersionsRequest>(ApiVersionsResponse {
            api_keys: offers.into(),
            ..Default::default()
        })
        .await;
    });
    let connection = connection.unwrap();
    assert_eq!(connection.version(ApiKey::Fetch).unwrap(), 11);
    assert_eq!(connection.version(ApiKey::Metadata).unwrap(), 13);
    for api_key in [ApiKey::Produce, ApiKey::ListOffsets] {
        assert!(matches!(
            connection.version(api_key),
            Err(Error::Unsupported { .. })
        ));
    }
}

#[tokio::test]
async fn a_pipeline_larger_than_the_socket_buffers_arrives_whole_and_in_order() {
    let (connection, mut peer) = Broker::start().await.connection(Options::default()).await;
    let (mut sender, mut receiver) = connection.split();
    let batch = |index: u8| Bytes::from(vec![index; 200_000 + usize::from(index)]);
    let pending = (0..100).map(|index| sender.enqueue(&produce_request(batch(index))).unwrap());
    let pending: Vec<_> = pending.collect();

    let serve = async {
        for index in 0..100 {
            let response = produced(ErrorCode::NONE, index.into());
            let request = peer.answer::<ProduceRequest>(response).await;
            assert!(request.topic_data[0].partition_data[0].records == batch(index).into());
        }
    };
    let receive = async {
        for (pending, index) in pending.into_iter().zip(0..) {
            assert_eq!(
                receiver.receive(pending).await.unwrap(),
                produced(ErrorCode::NONE, index)
            );
        }
    };
    join!(sender.flush(), serve, receive).0.unwrap();
}

#[tokio::test]
async fn a_timeout_in_the_middle_of_a_frame_loses_nothing() {
    let (mut connection, mut peer) = Broker::start().await.connection(impatient()).await;
    peer.0.write_all(b"\0\0\0\x05he").await.unwrap();
    assert!(matches!(
        connection.receive_frame().await,
        Err(Error::Timeout { .. })
    ));
    peer.0.write_all(b"llo\0\0\0\0\0\0").await.unwrap();
    assert_eq!(connection.receive_frame().await.unwrap(), "hello");
    assert_eq!(connection.receive_frame().await.unwrap(), "");
    drop(peer);
    assert!(matches!(
        connection.receive_frame().await,
        Err(Error::Closed { .. })
    ));
}

#[tokio::test]
async fn a_broker_that_stops_reading_times_the_send_out() {
    let (mut connection, _peer) = Broker::start().await.connection(impatient()).await;
    let outcome = connection
        .send(&produce_request(vec![0; 64 << 20].into()))
        .await;
    assert!(matches!(outcome, Err(Error::Timeout { .. })));
}

#[tokio::test]
async fn raw_sends_are_verbatim_and_a_refused_request_sends_nothing() {
    let (mut connection, mut peer) = Broker::start().await.connection(Options::default()).await;
    let mut external = produce_request(Bytes::new());
    external.topic_data[0].partition_data[0].records = Records::External(1);
    assert!(matches!(
        connection.send(&external).await,
        Err(Error::ExternalRecords)
    ));
    connection.send_frame(b"abc").await.unwrap();
    connection.send_raw(b"\xff").await.unwrap();
    drop(connection);
    let mut seen = Vec::new();
    peer.0.read_to_end(&mut seen).await.unwrap();
    assert_eq!(seen, b"\0\0\0\x03abc\xff");
}

#[tokio::test]
async fn answers_that_are_not_ours_are_refused() {
    let broker = Broker::start().await;
    let outcome = async |answer: &[u8]| {
        let (mut connection, mut peer) = broker.connection(Options::default()).await;
        peer.0.write_all(answer).await.unwrap();
        connection
            .call(&MetadataRequest::default())
            .await
            .unwrap_err()
    };
    assert!(matches!(
        outcome(b"HTTP/1.1 400").await,
        Error::FrameSize { .. }
    ));
    assert!(matches!(
        outcome(b"\xff\xff\xff\xff").await,
        Error::FrameSize { length: -1, .. }
    ));
    assert!(matches!(
        outcome(b"\0\0\0\x04\0\0\0\x63").await,
        Error::Decode {
            cause: DecodeError::Correlation { found: 99, .. },
            ..
        }
    ));
}

#[tokio::test]
async fn a_refused_connection_names_the_address_and_the_remedy() {
    // Bound but not listening, so that nothing else can be given the port.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let message = Client::connect(&address, Options::default())
        .await
        .unwrap_err()
        .to_string();
    assert!(
        message.starts_with(&format!("cannot connect to {address}: ")),
        "{message}"
    );
    assert!(
        message.contains("check that a broker is running"),
        "{message}"
    );
}

#[tokio::test]
async fn a_produce_follows_the_leader() {
    let (old, new) = (Broker::start().await, Broker::start().await);
    let (mut client, mut peer) = old.client(Options::default()).await;
    // Spawning also shows that the client's futures can move between threads.
    let produce = async move { client.produce("events", 0, Acks::All, "batch".into()).await };
    let produce = tokio::spawn(produce);

    peer.answer::<MetadataRequest>(old.as_leader()).await;
    peer.answer::<ProduceRequest>(produced(ErrorCode::NOT_LEADER_OR_FOLLOWER, -1))
        .await;
    peer.answer::<MetadataRequest>(new.as_leader()).await;
    let mut peer = new.accept().await;
    let request = peer
        .answer::<ProduceRequest>(produced(ErrorCode::NONE, 42))
        .await;
    assert_eq!(
        (request.acks, request.topic_data[0].topic_id),
        (-1, TOPIC_ID)
    );
    assert_eq!(produce.await.unwrap().unwrap().base_offset, Offset(42));
}

#[tokio::test]
async fn a_leader_is_given_time_to_hear_of_its_topic_but_the_metadata_is_believed() {
    const UNKNOWN: ErrorCode = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
    let broker = Broker::start().await;
    let (mut client, mut peer) = broker.client(Options::default()).await;
    let script = async move {
        for code in [UNKNOWN, ErrorCode::NONE] {
            peer.answer::<MetadataRequest>(broker.as_leader()).await;
            peer.answer::<ProduceRequest>(produced(code, 42)).await;
        }
        peer.answer::<ProduceRequest>(produced(UNKNOWN, -1)).await;
        let mut deleted = broker.as_leader();
        deleted.topics[0].error_code = UNKNOWN;
        peer.answer::<MetadataRequest>(deleted).await;
    };
    // Once the script has ended, a further request finds the connection closed.
    tokio::spawn(script);
    let mut produce = async || client.produce("events", 0, Acks::All, "batch".into()).await;
    assert_eq!(produce().await.unwrap().base_offset, Offset(42));
    assert_eq!(produce().await.unwrap_err().code(), Some(UNKNOWN));
}

#[tokio::test]
async fn the_leaders_of_many_partitions_are_given_that_time_too() {
    let broker = Broker::start().await;
    let (mut client, mut peer) = broker.client(Options::default()).await;
    tokio::spawn(async move {
        for error_code in [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::NONE] {
            peer.answer::<MetadataRequest>(broker.as_leader()).await;
            peer.answer::<ListOffsetsRequest>(ListOffsetsResponse {
                topics: vec![ListOffsetsTopicResponse {
                    name: "events".into(),
                    partitions: vec![ListOffsetsPartitionResponse {
                        offset: Offset(7),
                        error_code,
                        ..Default::default()
                    }],
                }],
                ..Default::default()
            })
            .await;
        }
    });
    let topic = client.topic("events").await.unwrap();
    let mut offsets = client.list_offsets(&topic, &[0, 1], LATEST).await.unwrap();
    let missing = offsets.remove(&1).unwrap().unwrap_err().code();
    assert_eq!(missing, Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    assert_eq!(offsets.remove(&0).unwrap().unwrap(), Offset(7));
}

#[tokio::test]
async fn without_a_retry_window_a_refusal_is_reported_at_once() {
    let broker = Broker::start().await;
    let (mut client, mut peer) = broker.client(impatient()).await;
    let (outcome, ()) = join!(
        client.produce("events", 0, Acks::Leader, "batch".into()),
        async {
            peer.answer::<MetadataRequest>(broker.as_leader()).await;
            peer.answer::<ProduceRequest>(produced(ErrorCode::NOT_LEADER_OR_FOLLOWER, -1))
                .await;
        }
    );
    assert_eq!(
        outcome.unwrap_err().to_string(),
        "cannot produce to events-0: NOT_LEADER_OR_FOLLOWER; try again shortly"
    );
}

#[tokio::test]
async fn an_unanswered_produce_leaves_the_connection_in_step() {
    let broker = Broker::start().await;
    let (mut client, mut peer) = broker.client(Options::default()).await;
    let work = async {
        client
            .produce("events", 0, Acks::None, "batch".into())
            .await?;
        client
            .fetch("events", 0, Offset(5), FetchLimits::default())
            .await
    };
    let (fetched, request) = join!(work, async {
        peer.answer::<MetadataRequest>(broker.as_leader()).await;
        let (_, mut request) = peer.read::<ProduceRequest>().await;
        peer.answer::<FetchRequest>(FetchResponse {
            responses: vec![FetchableTopicResponse {
                partitions: vec![PartitionData {
                    records: request.topic_data[0].partition_data.remove(0).records,
                    ..Default::default()
                }],
                ..Default::default()
            }],
            ..Default::default()
        })
        .await
    });
    assert_eq!(request.topics[0].partitions[0].fetch_offset, Offset(5));
    assert_eq!(fetched.unwrap().records, "batch");
}

#[tokio::test]
async fn after_a_timeout_the_next_operation_connects_again() {
    let broker = Broker::start().await;
    let (mut client, _silent) = broker.client(impatient()).await;
    assert!(matches!(
        client.topic("events").await,
        Err(Error::Timeout { .. })
    ));
    let (topic, _) = join!(client.topic("events"), async {
        broker
            .accept()
            .await
            .answer::<MetadataRequest>(broker.as_leader())
            .await
    });
    assert_eq!(topic.unwrap().leader_address(0).unwrap(), broker.address);
}

#[tokio::test]
async fn creating_a_topic_waits_for_its_leaders() {
    let broker = Broker::start().await;
    let (mut client, mut peer) = broker.client(Options::default()).await;
    let new = NewTopic::new("events", 1);
    let (topic, ()) = join!(client.create_topic(&new), async {
        peer.answer::<CreateTopicsRequest>(CreateTopicsResponse {
            topics: vec![CreatableTopicResult::default()],
            ..Default::default()
        })
        .await;
        let (mut unknown, mut leaderless) = (broker.as_leader(), broker.as_leader());
        unknown.topics[0].error_code = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
        leaderless.topics[0].partitions[0].leader_id = -1;
        for metadata in [unknown, leaderless, broker.as_leader()] {
            assert!(
                !peer
                    .answer::<MetadataRequest>(metadata)
                    .await
                    .allow_auto_topic_creation
            );
        }
    });
    assert_eq!(topic.unwrap().leader_address(0).unwrap(), broker.address);
}

#[tokio::test]
async fn a_broker_that_takes_any_password_is_found_out() {
    let broker = Broker::start().await;
    let options = Options {
        login: Some(Login::new(Mechanism::Scram(ScramHash::Sha256), "a", "hush")),
        ..Options::default()
    };
    assert!(!format!("{options:?}").contains("hush"));
    let reply = |text: String| SaslAuthenticateResponse {
        auth_bytes: text.into(),
        ..Default::default()
    };
    let (outcome, ()) = join!(Connection::connect(&broker.address, &options), async {
        let mut peer = broker.accept().await;
        peer.answer::<SaslHandshakeRequest>(Default::default())
            .await;
        let (header, hello) = peer.read::<SaslAuthenticateRequest>().await;
        let nonce = str::from_utf8(&hello.auth_bytes)
            .unwrap()
            .strip_prefix("n,,n=a,r=")
            .unwrap();
        let challenge = reply(format!("r={nonce}more,s=c2FsdA==,i=4096"));
        peer.write::<SaslAuthenticateRequest>(&header, challenge)
            .await;
        peer.answer::<SaslAuthenticateRequest>(reply("v=AAAA".into()))
            .await;
    });
    assert!(
        matches!(outcome, Err(Error::Unproven { .. })),
        "{outcome:?}"
    );
}

#[tokio::test]
async fn a_password_is_set_one_hash_at_a_time_if_the_broker_insists() {
    let (mut client, mut peer) = Broker::start().await.client(Options::default()).await;
    let (outcome, ()) = join!(client.set_password("a", "hush"), async {
        for (error_code, expected) in [
            (ErrorCode::DUPLICATE_RESOURCE, &[1, 2][..]),
            (ErrorCode::NONE, &[1]),
            (ErrorCode::NONE, &[2]),
        ] {
            let result = AlterUserScramCredentialsResult {
                error_code,
                ..Default::default()
            };
            let response = AlterUserScramCredentialsResponse {
                results: vec![result],
                ..Default::default()
            };
            let request = peer
                .answer::<AlterUserScramCredentialsRequest>(response)
                .await;
            let hashes = request.upsertions.iter().map(|of| of.mechanism);
            assert_eq!(Vec::from_iter(hashes), expected);
        }
    });
    outcome.unwrap();
}
