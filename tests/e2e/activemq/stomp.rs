//! Asks as STOMP's frames, and its frames as news.

use corewood_wire::stomp::{Frame, Scan, Scanner, Version, put_head};

use super::asks::{ACK, Ask, Delivery, News, SUBSCRIPTION, Verb};

pub const BEAT: &[u8] = b"\n";

fn frame(command: &str, headers: &[(&str, &str)], body: &[u8]) -> Vec<u8> {
    let mut head = Vec::new();
    put_head(&mut head, command, headers.iter().copied(), Version::V1_2);
    [&head, body, b"\0"].concat()
}

pub fn hello(client: &str, user: &str, password: &str, beat_ms: i64) -> Vec<u8> {
    let headers = [
        ("accept-version", "1.2"),
        ("client-id", client),
        ("login", user),
        ("passcode", password),
        ("heart-beat", &format!("{beat_ms},{beat_ms}")),
    ];
    frame("CONNECT", &headers, b"")
}

pub fn encode(ask: &Ask, number: i32) -> Vec<u8> {
    let (number, length) = (number.to_string(), ask.body.len().to_string());
    let to = ("destination", &*ask.destination);
    let (command, mut headers) = match ask.verb {
        Verb::Send => (
            "SEND",
            vec![to, ("persistent", "true"), ("content-length", &length)],
        ),
        Verb::Subscribe => ("SUBSCRIBE", vec![to, ("id", &number)]),
        Verb::Unsubscribe => ("UNSUBSCRIBE", vec![]),
        Verb::Ack => ("ACK", vec![]),
        Verb::Nack => ("NACK", vec![]),
        Verb::Disconnect => ("DISCONNECT", vec![]),
        Verb::Begin => ("BEGIN", vec![]),
        Verb::Commit => ("COMMIT", vec![]),
        Verb::Rollback => ("ABORT", vec![]),
        Verb::Create | Verb::Delete => panic!("STOMP has no {:?}", ask.verb),
    };
    headers.push(("receipt", &number));
    headers.extend(ask.headers.iter().map(|it| (&**it.0, &**it.1)));
    frame(command, &headers, &ask.body)
}

/// What `input` begins with and its size, if all of that is there.
pub fn decode(input: &[u8]) -> Option<(News, usize)> {
    let size = match Scanner::default().scan(input).unwrap() {
        Scan::Beats(count) => return Some((News::Beat, count)),
        Scan::Size(size) => size,
        Scan::More => return None,
    };
    let frame = Frame::decode(input.get(..size)?, Version::V1_2).unwrap();
    let news = match frame.command {
        "CONNECTED" | "RECEIPT" => News::Done,
        "ERROR" => News::Refused(frame.get("message").unwrap().into()),
        "MESSAGE" if frame.get("browser") == Some("end") => News::Message(None),
        "MESSAGE" => News::Message(Some(Delivery {
            body: frame.body.into(),
            consumer: frame.get(SUBSCRIPTION).unwrap().parse().unwrap(),
            id: frame.get(ACK).unwrap_or_default().into(),
            tag: 0,
        })),
        other => panic!("a server does not send {other}"),
    };
    Some((news, size))
}
