//! STOMP's frames, well formed and not.

use fastrand::Rng;

use super::Version::{V1_0, V1_1, V1_2};
use super::*;

/// It has to be the same whether the bytes come at once or one by one.
fn scan(input: &[u8]) -> Result<Scan, DecodeError> {
    let mut scanner = Scanner::default();
    let mut scans = (0..=input.len()).map(|end| scanner.scan(&input[..end]));
    let slow = scans
        .find(|it| *it != Ok(Scan::More))
        .unwrap_or(Ok(Scan::More));
    assert_eq!(slow, Scanner::default().scan(input));
    slow
}

fn written(command: &str, headers: &[(&str, &str)], version: Version) -> String {
    let mut head = Vec::new();
    put_head(&mut head, command, headers.iter().copied(), version);
    String::from_utf8(head).unwrap() + "\0"
}

#[test]
fn the_newest_common_version_is_chosen() {
    for (list, version) in [
        (None, Some(V1_0)),
        (Some("1.0,1.1,2.0"), Some(V1_1)),
        (Some("1.0, 1.2 ,1.1"), Some(V1_2)),
        (Some("1.20"), None),
        (Some(""), None),
    ] {
        assert_eq!(Version::negotiate(list), version);
    }
}

#[test]
fn a_frame_ends_at_its_first_nul_or_where_its_first_length_says() {
    let frames: [(&[u8], &[u8]); 5] = [
        (b"DISCONNECT\n\n\0", b""),
        (b"SEND\r\na:b\r\n\r\n\n\nbody\0", b"\n\nbody"),
        (
            b"SEND\ncontent-length:3\ncontent-length:x\n\n\0\xff\0\0",
            b"\0\xff\0",
        ),
        (b"SEND\r\ncontent-length: 0\r\n\r\n\0", b""),
        (
            b"SEND\nContent-Length:9\n\ncontent-length:9\n\0",
            b"content-length:9\n",
        ),
    ];
    let mut scanner = Scanner::default();
    for (frame, body) in frames {
        let input = [b"\n\r\n", frame, b"\nSEND\n\n\0"].concat();
        assert_eq!(scan(&input[3..]), Ok(Scan::Size(frame.len())));
        assert_eq!(scanner.scan(&input), Ok(Scan::Beats(3)));
        assert_eq!(scanner.scan(&input[3..9]), Ok(Scan::More));
        assert_eq!(scanner.scan(&input[3..]), Ok(Scan::Size(frame.len())));
        for version in Version::ALL {
            assert_eq!(Frame::decode(frame, version).unwrap().body, body);
        }
    }
    let head = b"SEND\ncontent-length:4294967295\n\n";
    assert_eq!(scan(head), Ok(Scan::Size(head.len() + (1 << 32))));
}

#[test]
fn a_long_body_is_not_searched_again_with_each_byte() {
    let frame = [&b"SEND\n\n"[..], &vec![b'a'; 4 << 20], b"\0"].concat();
    assert_eq!(scan(&frame), Ok(Scan::Size(frame.len())));
}

#[test]
fn a_head_is_bounded_in_bytes_and_in_headers() {
    let sized = |bytes: usize| format!("SEND\na:{}\n\n\0", "b".repeat(bytes - 9));
    assert_eq!(
        scan(sized(HEAD_BYTES_MAX).as_bytes()),
        Ok(Scan::Size(HEAD_BYTES_MAX + 1))
    );
    assert_eq!(
        scan(sized(HEAD_BYTES_MAX + 1).as_bytes()),
        Err(DecodeError::HeadTooLarge)
    );
    let counted = |count| written("SEND", &vec![("a", ""); count], V1_2);
    assert_eq!(
        Frame::decode(counted(HEADERS_MAX).as_bytes(), V1_2)
            .unwrap()
            .headers
            .len(),
        HEADERS_MAX
    );
    assert_eq!(
        scan(counted(HEADERS_MAX + 1).as_bytes()),
        Err(DecodeError::TooManyHeaders)
    );
}

#[test]
fn a_malformed_frame_is_refused_with_its_reason() {
    let frames: [(&[u8], _); 10] = [
        (b"", DecodeError::BadEnd),
        (b"SEND\ncontent-length:1\n\nab", DecodeError::BadEnd),
        (b"SEND\na:b\n\0", DecodeError::NulInHead),
        (b"\0", DecodeError::NulInHead),
        (b"SEND\nab\n\n\0", DecodeError::Header),
        (b"SEND\n:b\n\n\0", DecodeError::Header),
        (b"SEND\na:\xff\n\n\0", DecodeError::NotText),
        (b"SEND\ncontent-length:-1\n\n\0", DecodeError::ContentLength),
        (b"SEND\ncontent-length:\n\n\0", DecodeError::ContentLength),
        (
            b"SEND\ncontent-length:4294967296\n\n\0",
            DecodeError::ContentLength,
        ),
    ];
    for (frame, error) in frames {
        assert_eq!(Frame::decode(frame, V1_2), Err(error));
    }
}

#[test]
fn each_version_reads_a_value_its_own_way_and_the_first_counts() {
    let (raw, whole) = (r"a:\c\n\r\\n\t\", " a::\n\r\\n\\t\\");
    for (command, version, value) in [
        ("SEND", V1_0, raw),
        ("SEND", V1_1, " a::\n\\r\\n\\t\\\r"),
        ("SEND", V1_2, whole),
        ("CONNECT", V1_2, raw),
        ("STOMP", V1_0, whole),
    ] {
        let frame = format!("{command}\r\nk: {raw}\r\nk:second\n\n\0");
        let frame = Frame::decode(frame.as_bytes(), version).unwrap();
        assert_eq!(
            (frame.command, frame.get("k"), frame.get("K")),
            (command, Some(value), None)
        );
    }
}

#[test]
fn each_version_writes_what_it_can_and_a_space_for_the_rest() {
    for (command, version, line) in [
        ("MESSAGE", V1_0, "a b::\\   é"),
        ("MESSAGE", V1_1, "a\\cb:\\c\\\\\r\\n é"),
        ("MESSAGE", V1_2, "a\\cb:\\c\\\\\\r\\n é"),
        ("CONNECTED", V1_2, "a b::\\   é"),
    ] {
        let frame = written(command, &[("a:b", ":\\\r\n\0é"), ("", "nameless")], version);
        assert_eq!(frame, format!("{command}\n{line}\n\n\0"));
    }
}

#[test]
fn no_header_breaks_out_and_with_escapes_each_comes_back() {
    let mut random = Rng::with_seed(1);
    let letters = ['\\', ':', '\n', '\r', '\0', ' ', 'c', 'n', 'r', 'é'];
    for _ in 0..5000 {
        let [name, value] = [1, 0].map(|least| {
            String::from_iter(
                (0..random.usize(least..6)).map(|_| letters[random.usize(..letters.len())]),
            )
        });
        for version in Version::ALL {
            let frame = written("MESSAGE", &[(&name, &value), ("last", "1")], version);
            assert_eq!(scan(frame.as_bytes()), Ok(Scan::Size(frame.len())));
            let frame = Frame::decode(frame.as_bytes(), version).unwrap();
            assert_eq!((frame.headers.len(), frame.get("last")), (2, Some("1")));
            if version > V1_0 {
                assert_eq!(
                    frame.get(&name.replace('\0', " ")),
                    Some(&*value.replace('\0', " "))
                );
            }
        }
    }
}
