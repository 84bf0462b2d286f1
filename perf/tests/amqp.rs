//! `corewood-perf amqp` against a broker in memory, which can be told to misbehave.

mod generator;

use std::collections::{BTreeMap, VecDeque};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread;

use corewood_wire::amqp::{self, FRAME_BYTES_MIN, Frame, GREETING, Method, Payload};
use corewood_wire::message::{Properties, Table};
use serde_json::json;

use self::generator::{Generator, counts};

const AMQP: Generator = Generator("amqp");

/// The tag of the message that a flaw befalls.
const VICTIM: u64 = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Flaw {
    None,
    Nacks,
    ConfirmsTwice,
    StoresTwice,
    Loses,
    AltersBodies,
}

#[derive(Default)]
struct Queue {
    ready: VecDeque<Vec<u8>>,
    /// The index of its connection, and its tag.
    consumer: Option<(usize, String)>,
}

struct Peer {
    outbox: Sender<Vec<u8>>,
    /// The queue, the size and the body so far of the message that is coming.
    message: (String, u64, Vec<u8>),
    published: u64,
    delivered: u64,
    acked: u64,
    prefetch: u64,
}

impl Peer {
    fn send(&self, channel: u16, method: Method<'_>) {
        let mut output = Vec::new();
        Frame::put_heartbeat(&mut output);
        method.put(&mut output, channel);
        // A client that has failed is gone.
        let _ = self.outbox.send(output);
    }

    fn deliver(&mut self, consumer: &str, body: &[u8]) {
        self.delivered += 1;
        let mut output = Vec::new();
        let delivery = Method::BasicDeliver {
            consumer,
            tag: self.delivered,
            redelivered: false,
            exchange: "",
            key: "",
        };
        delivery.put(&mut output, 1);
        amqp::put_header(&mut output, 1, body.len(), &Properties::default());
        amqp::put_body(&mut output, 1, body, FRAME_BYTES_MIN);
        let _ = self.outbox.send(output);
    }
}

struct Broker {
    flaw: Flaw,
    queues: BTreeMap<String, Queue>,
    peers: Vec<Peer>,
    declarations: u64,
    /// The response of the last login.
    login: Vec<u8>,
}

impl Broker {
    /// It serves until the tests end.
    fn start(flaw: Flaw) -> (SocketAddr, Arc<Mutex<Self>>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let broker = Arc::new(Mutex::new(Self {
            flaw,
            queues: BTreeMap::new(),
            peers: Vec::new(),
            declarations: 0,
            login: Vec::new(),
        }));
        let shared = broker.clone();
        thread::spawn(move || {
            for socket in listener.incoming() {
                let broker = shared.clone();
                thread::spawn(move || serve(socket.unwrap(), &broker));
            }
        });
        (address, broker)
    }

    fn join(&mut self, outbox: Sender<Vec<u8>>) -> usize {
        let peer = Peer {
            outbox,
            message: Default::default(),
            published: 0,
            delivered: 0,
            acked: 0,
            prefetch: 0,
        };
        let start = Method::ConnectionStart {
            major: 0,
            minor: 9,
            properties: Table::default(),
            mechanisms: b"AMQPLAIN PLAIN",
            locales: b"en_US",
        };
        peer.send(0, start);
        self.peers.push(peer);
        self.peers.len() - 1
    }

    fn take(&mut self, index: usize, frame: Frame<'_>) {
        let (_, size, body) = &mut self.peers[index].message;
        match frame.payload {
            Payload::Method(method) => self.answer(index, frame.channel, method),
            Payload::Header(bytes, _) => *size = bytes,
            Payload::Body(part) => {
                body.extend(part);
                if body.len() as u64 == *size {
                    self.store(index);
                }
            }
            Payload::Heartbeat => {}
        }
        for queue in self.queues.values_mut() {
            while let Some((index, tag)) = &queue.consumer
                && let peer = &mut self.peers[*index]
                && peer.delivered - peer.acked < peer.prefetch
                && let Some(body) = queue.ready.pop_front()
            {
                peer.deliver(tag, &body);
            }
        }
    }

    fn answer(&mut self, index: usize, channel: u16, asked: Method<'_>) {
        let (peer, name) = (
            &mut self.peers[index],
            format!("amq.gen-{}", self.declarations),
        );
        let answer = match asked {
            Method::ConnectionStartOk { response, .. } => {
                self.login = response.into();
                Method::ConnectionTune {
                    channel_max: 0,
                    frame_max: FRAME_BYTES_MIN as u32,
                    heartbeat: 60,
                }
            }
            Method::ConnectionTuneOk { .. } => return,
            Method::ConnectionOpen { vhost: "/" } => Method::ConnectionOpenOk {},
            Method::ConnectionOpen { .. } => Method::ConnectionClose {
                code: 530,
                text: "NOT_ALLOWED",
                class: 10,
                method: 40,
            },
            Method::ConnectionClose { .. } => Method::ConnectionCloseOk {},
            Method::ChannelOpen {} => Method::ChannelOpenOk {},
            Method::ChannelClose { .. } => Method::ChannelCloseOk {},
            Method::BasicCancel { consumer, .. } => {
                peer.prefetch = 0;
                Method::BasicCancelOk { consumer }
            }
            Method::ConfirmSelect { .. } => Method::ConfirmSelectOk {},
            Method::QueueDeclare { queue, .. } => {
                self.declarations += 1;
                let queue = if queue.is_empty() { &name } else { queue };
                Method::QueueDeclareOk {
                    queue,
                    messages: self.queues.entry(queue.into()).or_default().ready.len() as u32,
                    consumers: 0,
                }
            }
            Method::QueueDelete { queue, .. } => {
                self.queues.remove(queue).unwrap();
                Method::QueueDeleteOk { messages: 0 }
            }
            Method::BasicQos { prefetch_count, .. } => {
                peer.prefetch = prefetch_count.into();
                Method::BasicQosOk {}
            }
            Method::BasicConsume {
                queue, consumer, ..
            } => {
                self.queues.get_mut(queue).unwrap().consumer = Some((index, consumer.into()));
                Method::BasicConsumeOk { consumer }
            }
            Method::BasicPublish { key, .. } => {
                peer.message.0 = key.into();
                return;
            }
            Method::BasicAck { tag, multiple } => {
                assert!(tag <= peer.delivered && (multiple || tag == peer.acked + 1));
                peer.acked = tag;
                return;
            }
            other => panic!("{other:?} was not expected"),
        };
        peer.send(channel, answer);
    }

    fn store(&mut self, index: usize) {
        let peer = &mut self.peers[index];
        let (queue, _, mut body) = std::mem::take(&mut peer.message);
        peer.published += 1;
        let (tag, multiple) = (peer.published, peer.published.is_multiple_of(2));
        let (mut copies, mut confirms) = (1, vec![Method::BasicAck { tag, multiple }]);
        match if tag == VICTIM { self.flaw } else { Flaw::None } {
            Flaw::None => {}
            Flaw::Nacks => {
                confirms[0] = Method::BasicNack {
                    tag,
                    multiple,
                    requeue: false,
                };
            }
            Flaw::ConfirmsTwice => confirms.push(confirms[0]),
            Flaw::StoresTwice => copies = 2,
            Flaw::Loses => copies = 0,
            Flaw::AltersBodies => *body.last_mut().unwrap() ^= 1,
        }
        let ready = &mut self.queues.get_mut(&queue).unwrap().ready;
        ready.extend(vec![body; copies]);
        confirms.into_iter().for_each(|it| peer.send(1, it));
    }

    fn unacked(&self) -> u64 {
        self.peers.iter().map(|it| it.delivered - it.acked).sum()
    }
}

fn serve(mut socket: TcpStream, broker: &Mutex<Broker>) {
    socket.set_nodelay(true).unwrap();
    let (mut writer, (outbox, outputs)) = (socket.try_clone().unwrap(), mpsc::channel::<Vec<u8>>());
    thread::spawn(move || outputs.iter().try_for_each(|it| writer.write_all(&it)));
    let mut head = [0; 8];
    socket.read_exact(&mut head).unwrap();
    assert_eq!(head, GREETING);
    let index = broker.lock().unwrap().join(outbox);
    while socket.read_exact(&mut head).is_ok() {
        let mut frame = head.to_vec();
        frame.resize(Frame::size(&head).unwrap(), 0);
        assert!(frame.len() <= FRAME_BYTES_MIN);
        if socket.read_exact(&mut frame[head.len()..]).is_ok() {
            let frame = Frame::decode(&frame).unwrap();
            broker.lock().unwrap().take(index, frame);
        }
    }
}

const PRODUCE: &str = "produce --window 8 --record-size 100 --bytes 15000";

#[test]
fn what_is_counted_is_drained_and_acked() {
    let (address, broker) = Broker::start(Flaw::None);
    let counts =
        |line: &str| counts(&AMQP.report(address, &format!("{line} --queues 2 --connections 3")));
    AMQP.assert_fails(address, "consume", 1, "has no messages");
    for acking in ["--prefetch 7", "--prefetch 20 --multiple-acks"] {
        assert_eq!(counts(PRODUCE), json!([150, 15_000, 3, "counts"]));
        let large = "produce --record-size 10KB --bytes 100KB";
        assert_eq!(counts(large), json!([10, 100_000, 3, "counts"]));
        let drained = counts(&format!("consume {acking}"));
        assert_eq!(drained, json!([160, 115_000, 2, "sequences"]));
    }
    for flags in ["--consume", "--kind temporary"] {
        let found = counts(&format!("{PRODUCE} {flags}"));
        assert_eq!(found, json!([150, 15_000, 3, "read_back"]));
    }
    let broker = broker.lock().unwrap();
    assert!(broker.queues.values().all(|it| it.ready.is_empty()));
    assert_eq!(broker.unacked(), 0);
}

#[test]
fn latency_keeps_to_its_schedule_and_needs_an_empty_queue() {
    let (address, broker) = Broker::start(Flaw::None);
    let line = "latency --record-size 100 --bytes 2100 --rate 100";
    let done = AMQP.report(address, line);
    assert_eq!(counts(&done), json!([21, 2_100, 1, "read_back"]));
    assert!(done["tail"]["latency_ms"]["p50"].as_f64().unwrap() > 0.0);
    // A schedule is never early.
    assert!(done["seconds"].as_f64().unwrap() > 0.19);
    assert_eq!(broker.lock().unwrap().unacked(), 0);

    AMQP.report(address, PRODUCE);
    AMQP.assert_fails(address, line, 1, "has 150 messages already");
}

#[test]
fn every_queue_that_is_counted_was_declared_and_deleted() {
    let (address, broker) = Broker::start(Flaw::None);
    let done = AMQP.report(address, "declare --connections 2 --duration 50ms");
    let broker = broker.lock().unwrap();
    assert!(broker.declarations >= 2 && broker.queues.is_empty());
    assert_eq!(done["queues"], broker.declarations);
}

#[test]
fn a_password_goes_in_the_clear_only_if_that_is_asked_for() {
    let (address, broker) = Broker::start(Flaw::None);
    let line = "declare --duration 1ms --user ann";
    AMQP.assert_fails(address, line, 2, "--mechanism plain");
    assert!(broker.lock().unwrap().peers.is_empty());
    AMQP.report(address, &format!("{line} --mechanism plain"));
    assert_eq!(broker.lock().unwrap().login, b"\0ann\0secret");
    AMQP.assert_fails(address, "declare --vhost other", 1, "code 530");
    assert_eq!(broker.lock().unwrap().login, b"\0guest\0guest");
}

#[test]
fn a_broker_that_misbehaves_gets_no_figures() {
    for (flaw, flags, phrase) in [
        (Flaw::Nacks, "", "nacked"),
        (Flaw::ConfirmsTwice, "", "message 5, which was not waiting"),
        (
            Flaw::StoresTwice,
            "",
            "150 messages after this run but has 151",
        ),
        (
            Flaw::StoresTwice,
            " --consume",
            "message 4 where 5 was next",
        ),
        (Flaw::Loses, " --consume", "message 5 where 4 was next"),
        (Flaw::AltersBodies, " --consume", "a message that is not as"),
    ] {
        let (address, _) = Broker::start(flaw);
        AMQP.assert_fails(address, &format!("{PRODUCE}{flags}"), 1, phrase);
    }
}
