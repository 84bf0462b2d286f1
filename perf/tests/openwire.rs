//! `corewood-perf openwire` against a broker in memory, which can be told to misbehave.

mod generator;

use std::collections::{BTreeMap, VecDeque};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread;

use corewood_wire::openwire::{
    BrokerInfo, Command, ConsumerId, Destination, ExceptionResponse, Message, MessageAck,
    MessageDispatch, MessageId, Response, Throwable,
};
use serde_json::json;

use self::generator::{Generator, counts};

const OPENWIRE: Generator = Generator("openwire");
/// The tag of the message that a flaw befalls.
const VICTIM: i64 = 5;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Flaw {
    #[default]
    None,
    Refuses,
    StoresTwice,
    Loses,
    AltersBodies,
    IgnoresAnAck,
}

/// Its tag and its body.
type Stored = (i64, Vec<u8>);

struct Peer {
    outbox: Sender<Vec<u8>>,
    /// The session of its consumer, and the prefetch.
    consumer: Option<(i64, usize)>,
    unacked: BTreeMap<i64, Vec<u8>>,
}

impl Peer {
    fn send(&self, command: &Command<'_>) {
        let mut output = Vec::new();
        command.put(&mut output);
        // A client that has failed is gone.
        let _ = self.outbox.send(output);
    }

    fn dispatch(&self, session: i64, stored: Option<&Stored>) {
        let message = stored.map(|(tag, body)| Message {
            kind: Message::BYTES,
            id: Some(MessageId {
                tag: *tag,
                ..Default::default()
            }),
            content: Some(body),
            ..Default::default()
        });
        self.send(&Command::MessageDispatch(MessageDispatch {
            consumer: Some(ConsumerId {
                session,
                ..Default::default()
            }),
            message: message.map(Box::new),
            ..Default::default()
        }));
    }
}

/// It has one queue.
#[derive(Default)]
struct Broker {
    flaw: Flaw,
    ready: VecDeque<Stored>,
    last_tag: i64,
    peers: Vec<Peer>,
    /// The user and the password of the last login.
    login: [Option<String>; 2],
}

impl Broker {
    /// It serves until the tests end.
    fn start(flaw: Flaw) -> (SocketAddr, Arc<Mutex<Self>>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let broker = Arc::new(Mutex::new(Self {
            flaw,
            ..Self::default()
        }));
        let started = (listener.local_addr().unwrap(), broker.clone());
        thread::spawn(move || {
            for socket in listener.incoming().map(Result::unwrap) {
                let broker = broker.clone();
                thread::spawn(move || serve(socket, &broker));
            }
        });
        started
    }

    fn take(&mut self, index: usize, frame: &[u8]) {
        let (peer, head) = (&mut self.peers[index], Command::peek(frame).unwrap().1);
        let mut answer = Command::Response(Response {
            request: head.id,
            ..Default::default()
        });
        match Command::decode(frame).unwrap() {
            greeting @ Command::WireFormatInfo(_) => {
                peer.send(&greeting);
                return peer.send(&Command::BrokerInfo(BrokerInfo::default()));
            }
            Command::ConnectionInfo(it) => {
                self.login = [it.user, it.password].map(|it| it.map(String::from));
            }
            Command::ConsumerInfo(it) => {
                let session = it.consumer.unwrap().session;
                if it.destination.unwrap().kind == Destination::TOPIC {
                    peer.dispatch(session, Some(&(0, b"an advisory".into())));
                } else if it.is_browser {
                    peer.dispatch(session, self.ready.front());
                } else {
                    peer.consumer = Some((session, it.prefetch as usize));
                }
            }
            Command::Message(it) => {
                assert!(it.is_persistent && head.wants_response);
                if !self.store(it.content.unwrap().into()) {
                    answer = Command::ExceptionResponse(ExceptionResponse {
                        request: head.id,
                        error: Throwable(Some((None, Some("the store is full".into())))),
                        ..Default::default()
                    });
                }
            }
            Command::MessageAck(it) => {
                assert_eq!((it.verdict, it.count), (MessageAck::STANDARD, 1));
                let tag = it.last.unwrap().tag;
                if (self.flaw, tag) != (Flaw::IgnoresAnAck, VICTIM) {
                    peer.unacked.remove(&tag);
                }
            }
            Command::RemoveInfo(_) => {
                peer.consumer = None;
                self.ready.extend(std::mem::take(&mut peer.unacked));
            }
            Command::SessionInfo(_) | Command::ProducerInfo(_) | Command::ShutdownInfo(_) => {}
            other => panic!("{other:?} was not expected"),
        }
        self.push();
        if head.wants_response {
            self.peers[index].send(&answer);
        }
    }

    /// Gives whether the message is to be acknowledged.
    fn store(&mut self, mut body: Vec<u8>) -> bool {
        self.last_tag += 1;
        let (tag, mut copies) = (self.last_tag, 1);
        match if tag == VICTIM { self.flaw } else { Flaw::None } {
            Flaw::None | Flaw::IgnoresAnAck => {}
            Flaw::Refuses => return false,
            Flaw::StoresTwice => copies = 2,
            Flaw::Loses => copies = 0,
            Flaw::AltersBodies => *body.last_mut().unwrap() ^= 1,
        }
        self.ready.extend(vec![(tag, body); copies]);
        true
    }

    fn push(&mut self) {
        for peer in &mut self.peers {
            while let Some((session, prefetch)) = peer.consumer
                && peer.unacked.len() < prefetch
                && let Some(stored) = self.ready.pop_front()
            {
                peer.dispatch(session, Some(&stored));
                peer.unacked.extend([stored]);
            }
        }
    }
}

fn serve(mut socket: TcpStream, broker: &Mutex<Broker>) {
    let (outbox, outputs) = mpsc::channel::<Vec<u8>>();
    let index = {
        let peers = &mut broker.lock().unwrap().peers;
        peers.push(Peer {
            outbox,
            consumer: None,
            unacked: BTreeMap::new(),
        });
        peers.len() - 1
    };
    let (mut writer, mut length) = (socket.try_clone().unwrap(), [0; 4]);
    writer.set_nodelay(true).unwrap();
    thread::spawn(move || outputs.iter().try_for_each(|it| writer.write_all(&it)));
    while socket.read_exact(&mut length).is_ok() {
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        if socket.read_exact(&mut frame).is_ok() {
            broker.lock().unwrap().take(index, &frame);
        }
    }
}

const PRODUCE: &str = "produce --record-size 100 --bytes 15000";

#[test]
fn what_is_counted_is_drained_and_acked() {
    let (address, broker) = Broker::start(Flaw::None);
    let counts = |line: &str| counts(&OPENWIRE.report(address, &format!("{line} --connections 3")));
    assert_eq!(counts(PRODUCE), json!([150, 15_000, 3, "read_back"]));
    for _ in 0..2 {
        let left = counts(&format!("{PRODUCE} --no-read-back"));
        assert_eq!(left, json!([150, 15_000, 3, "acks"]));
    }
    OPENWIRE.assert_fails(address, PRODUCE, 1, "has messages already");
    let drained = counts("consume --messages 300 --prefetch 7");
    assert_eq!(drained, json!([300, 30_000, 3, "sequences"]));
    let broker = broker.lock().unwrap();
    assert!(broker.ready.is_empty() && broker.peers.iter().all(|it| it.unacked.is_empty()));
}

#[test]
fn a_password_goes_in_the_clear_only_if_that_is_asked_for() {
    let (address, broker) = Broker::start(Flaw::None);
    let line = format!("{PRODUCE} --user ann");
    OPENWIRE.assert_fails(address, &line, 2, "--mechanism plain");
    assert!(broker.lock().unwrap().peers.is_empty());
    OPENWIRE.report(address, &format!("{line} --mechanism plain"));
    let expected = ["ann", "secret"].map(|it| Some(it.to_owned()));
    assert_eq!(broker.lock().unwrap().login, expected);
}

#[test]
fn a_broker_that_misbehaves_gets_no_figures() {
    for (flaw, flags, phrase) in [
        (Flaw::Refuses, "", "the store is full"),
        (Flaw::StoresTwice, "", "message 4 came twice"),
        (Flaw::Loses, " --patience 200ms", "where 150 should have"),
        (Flaw::AltersBodies, "", "a message is not as"),
        (Flaw::IgnoresAnAck, "", "more than the 150 messages"),
    ] {
        let (address, _) = Broker::start(flaw);
        OPENWIRE.assert_fails(address, &format!("{PRODUCE}{flags}"), 1, phrase);
    }
}
