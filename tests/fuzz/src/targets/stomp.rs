//! STOMP's frames. They must end at the same places however they arrive, and no text that is written
//! as a header may become anything else.

use corewood_wire::stomp::{DecodeError, Frame, Scan, Scanner, Version, put_head};

use super::Target;

pub const TARGET: Target = Target { seeds, run };

fn encoded(
    command: &str,
    headers: &[(impl AsRef<str>, impl AsRef<str>)],
    body: &[u8],
    version: Version,
) -> Vec<u8> {
    let mut frame = Vec::new();
    put_head(
        &mut frame,
        command,
        headers.iter().map(|it| (&it.0, &it.1)),
        version,
    );
    [&frame, body, b"\0"].concat()
}

fn seeds() -> Vec<Vec<u8>> {
    let seed = |version| {
        let connect = encoded("CONNECT", &[("login", "a\\b")], b"", version);
        let send = encoded(
            "SEND",
            &[("content-length", "2"), ("a:", "\r\n\\")],
            b"\0b",
            version,
        );
        [&connect, &b"\r\n"[..], &send].concat()
    };
    Version::ALL.map(seed).into()
}

/// As it would go if `input` came `step` bytes at a time.
fn scanned(input: &[u8], step: usize) -> Result<Scan, DecodeError> {
    let mut scanner = Scanner::default();
    let ends = (step..input.len()).step_by(step).chain([input.len()]);
    let mut scans = ends.map(|end| scanner.scan(&input[..end]));
    scans
        .find(|it| *it != Ok(Scan::More))
        .unwrap_or(Ok(Scan::More))
}

fn run(mut input: &[u8]) {
    check_writing(&String::from_utf8_lossy(input));
    loop {
        let scan = Scanner::default().scan(input);
        if let Ok(Scan::Beats(count)) = scan {
            input = &input[count..];
            continue;
        }
        assert_eq!([scanned(input, 1), scanned(input, 7)], [scan; 2]);
        let Ok(Scan::Size(size)) = scan else { return };
        let Some(frame) = input.split_off(..size) else {
            return;
        };
        for version in Version::ALL {
            let Ok(frame) = Frame::decode(frame, version) else {
                continue;
            };
            // Every header that any version can have fits this one.
            let again = encoded("SEND", &frame.headers, frame.body, Version::V1_2);
            let again = Frame::decode(&again, Version::V1_2).unwrap();
            assert_eq!((again.headers, again.body), (frame.headers, frame.body));
        }
    }
}

fn check_writing(text: &str) {
    for version in Version::ALL {
        let frame = encoded(
            "MESSAGE",
            &[(&*format!("x{text}"), text), ("last", "1")],
            b"body",
            version,
        );
        assert_eq!(Scanner::default().scan(&frame), Ok(Scan::Size(frame.len())));
        let frame = Frame::decode(&frame, version).unwrap();
        assert_eq!(
            (frame.headers.len(), frame.get("last"), frame.body),
            (2, Some("1"), &b"body"[..])
        );
    }
}
