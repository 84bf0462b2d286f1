//! `corewood-perf rocketmq` against a broker in memory, which can be told to misbehave.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{self, Output};
use std::sync::{Arc, Mutex};
use std::thread;

use corewood_wire::rocketmq::message::{Content, Pulled};
use corewood_wire::rocketmq::{Command, Kind, request};
use corewood_wire::{Offset, Timestamp};
use serde_json::{Value, json};

const FLUSH_TIMEOUT: i16 = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Flaw {
    None,
    DoesNotFlush,
    StoresTwice,
    SwapsMessages,
    AltersBodies,
    SkipsOffsets,
}

/// A name server and a broker, with a topic of two queues.
struct Broker {
    flaw: Flaw,
    address: SocketAddr,
    /// The properties and the body of each message.
    queues: [Vec<(String, Vec<u8>)>; 2],
}

impl Broker {
    /// Gives its address. It serves until the tests end.
    fn start(flaw: Flaw) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, queues) = (listener.local_addr().unwrap(), Default::default());
        let broker = Arc::new(Mutex::new(Self {
            flaw,
            address,
            queues,
        }));
        thread::spawn(move || {
            for socket in listener.incoming() {
                let broker = Arc::clone(&broker);
                thread::spawn(move || serve(socket.unwrap(), &broker));
            }
        });
        address
    }

    fn answer(&mut self, asked: &Command<'_>) -> Vec<u8> {
        let number = |name| asked.field(name).unwrap().parse::<usize>().unwrap();
        let (mut response, mut body) = (Command::default(), Vec::new());
        match asked.code {
            request::LIST_TOPICS => body = br#"{"topicList":["perf"]}"#.into(),
            request::ROUTE => body = self.route().to_string().into(),
            request::HEARTBEAT => {}
            request::MIN_OFFSET => response = response.with("offset", 0),
            request::MAX_OFFSET => {
                response = response.with("offset", self.queues[number("queueId")].len());
            }
            request::SEND_V2 if self.flaw == Flaw::DoesNotFlush => response.code = FLUSH_TIMEOUT,
            request::SEND_V2 => {
                let queue = &mut self.queues[number("e")];
                response = response.with("queueOffset", queue.len());
                let message = (asked.field("i").unwrap().into(), asked.body.into());
                let copies = if self.flaw == Flaw::StoresTwice { 2 } else { 1 };
                queue.extend(vec![message; copies]);
            }
            request::PULL => body = self.pull(number("queueId"), number("queueOffset")),
            code => panic!("request {code} was not expected"),
        }
        (response.kind, response.opaque, response.body) = (Kind::Response, asked.opaque, &body);
        response.encode()
    }

    fn route(&self) -> Value {
        json!({
            "brokerDatas": [{"brokerName": "b", "brokerAddrs": {"0": self.address}}],
            "queueDatas": [{"brokerName": "b", "readQueueNums": 2, "writeQueueNums": 2}],
        })
    }

    fn pull(&self, queue: usize, from: usize) -> Vec<u8> {
        let (mut messages, mut output) = (self.queues[queue].clone(), Vec::new());
        match self.flaw {
            Flaw::SwapsMessages => messages.swap(0, 1),
            Flaw::AltersBodies => messages[1].1[0] ^= 1,
            _ => {}
        }
        let from = from + usize::from(self.flaw == Flaw::SkipsOffsets);
        for (offset, (properties, body)) in (0..).zip(&messages).skip(from).take(32) {
            let message = Pulled {
                content: Content {
                    flag: 0,
                    body,
                    properties,
                },
                topic: "perf",
                offset: Offset(offset),
                handle: 0,
                born: (Timestamp(0), self.address),
                stored: (Timestamp(0), self.address),
                reconsume_times: 0,
            };
            message.put(&mut output);
        }
        output
    }
}

/// Puts a request of its own before each response, which a client has to tell from that.
fn serve(mut socket: TcpStream, broker: &Mutex<Broker>) {
    socket.set_nodelay(true).unwrap();
    let mut length = [0; 4];
    while socket.read_exact(&mut length).is_ok() {
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        socket.read_exact(&mut frame).unwrap();
        let asked = Command::decode(&frame).unwrap();
        let notice = Command {
            kind: Kind::OneWay,
            code: request::CONSUMERS_CHANGED,
            opaque: asked.opaque,
            ..Command::default()
        };
        let frames = [notice.encode(), broker.lock().unwrap().answer(&asked)];
        if socket.write_all(&frames.concat()).is_err() {
            return;
        }
    }
}

fn run(address: SocketAddr, line: &str) -> Output {
    let line = format!("rocketmq {line} --json --quiet --connections 3 --name-server {address}");
    let mut command = process::Command::new(env!("CARGO_BIN_EXE_corewood-perf"));
    command.env_clear().args(line.split(' ')).output().unwrap()
}

const PRODUCE: &str = "produce --senders 8 --record-size 100 --bytes 15000";

#[test]
fn what_is_counted_is_read_back_and_drained() {
    let address = Broker::start(Flaw::None);
    let report = |line| {
        let output = run(address, line);
        assert!(output.status.success(), "{output:?}");
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        json!(["records", "bytes", "connections", "check"].map(|name| &report[name]))
    };
    assert_eq!(run(address, "consume").status.code(), Some(1));
    for _ in 0..2 {
        assert_eq!(report(PRODUCE), json!([150, 15_000, 3, "read_back"]));
    }
    assert_eq!(report("consume"), json!([300, 30_000, 2, "continuity"]));
}

#[test]
fn a_broker_that_misbehaves_gets_no_figures() {
    for (flaw, phrase) in [
        (Flaw::DoesNotFlush, "code 10"),
        (Flaw::StoresTwice, "should end at offset"),
        (Flaw::SwapsMessages, "does not hold the messages"),
        (Flaw::AltersBodies, "does not hold the messages"),
        (Flaw::SkipsOffsets, "did not give offset 0"),
    ] {
        let output = run(Broker::start(flaw), PRODUCE);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(said.contains(phrase), "{flaw:?}: {said}");
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    }
}
