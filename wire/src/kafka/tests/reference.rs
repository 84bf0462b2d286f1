//! Compares us with the kafka-protocol crate, which is generated from Kafka's own schemas.
//!
//! Equal bytes would not show two fields of one type swapped, or a wrong default. So what it
//! decodes is also compared with our struct, name by name, through its `Debug` text.

use std::fmt::Debug;

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages as theirs;
use kafka_protocol::protocol::{self, Decodable, Encodable, HeaderVersion};

use super::{Check, Sample, decode_request, for_samples, received};
use crate::kafka::api_key::check_every_api;
use crate::kafka::{ErrorCode, Request};

pub(in crate::kafka) trait Reference:
    Encodable + Decodable + HeaderVersion + Debug
{
}

impl<T: Encodable + Decodable + HeaderVersion + Debug> Reference for T {}

/// Fields that one side lacks: a place for unknown tags, and those of versions that it does not speak.
const UNSHARED: [&str; 13] = [
    "partition_max_bytes: 0",
    "share_acquire_mode: 0",
    "is_renew_ack: false",
    "acquisition_lock_timeout_ms: 0",
    " lag: -1",
    " transactions: []",
    "results_by_transaction: []",
    "unknown_tagged_fields: {}",
    "enable_2_pc: false",
    "keep_prepared_txn: false",
    "ongoing_txn_producer_id: -1",
    "ongoing_txn_producer_epoch: -1",
    // OffsetCommit and OffsetFetch 10. Where we have this field too, it goes from both sides.
    "topic_id: 00000000-0000-0000-0000-000000000000",
];

/// Our names, where Kafka's is a keyword or is used for several structs.
const RENAMED: [(&str, &str); 3] = [
    ("match_name", "_match"),
    ("DescribedEntryData", "EntryData"),
    ("AlteredEntryData", "EntryData"),
];

/// The names, values and brackets in `text`, without wrappers such as `Some(..)`.
fn words(text: &str) -> Vec<String> {
    let text = UNSHARED
        .iter()
        .fold(text.to_owned(), |text, field| text.replace(field, ""));
    let text = RENAMED
        .iter()
        .fold(text, |text, (ours, theirs)| text.replace(ours, theirs));
    let text = text.replace('(', "( ").replace(')', " ");
    let words = text
        .split([' ', ','])
        .filter(|word| !word.is_empty() && !word.ends_with('('));
    words.map(str::to_owned).collect()
}

/// Has the other crate decode `frame`, checks what it saw, and gives its header and its encoding.
fn pass_through<Header, Body>(mut frame: Bytes, version: i16, ours: &impl Sample) -> (Header, Bytes)
where
    Header: Encodable + Decodable,
    Body: Reference,
{
    let header = Header::decode(&mut frame, Body::header_version(version)).unwrap();
    let body = Body::decode(&mut frame, version).unwrap();
    assert!(frame.is_empty(), "bytes are left over");
    assert_eq!(words(&format!("{body:?}")), words(&ours.describe()));

    let mut encoded = BytesMut::new();
    header
        .encode(&mut encoded, Body::header_version(version))
        .unwrap();
    body.encode(&mut encoded, version).unwrap();
    (header, encoded.freeze())
}

struct Agreement;

impl Check for Agreement {
    fn run<Ours, Theirs>()
    where
        Ours: Request<Response: Sample> + Sample,
        Theirs: Reference + protocol::Request<Response: Reference>,
    {
        assert_eq!(Ours::KEY.code(), Theirs::KEY);
        for_samples(Ours::KEY, 48, |header, source| {
            let version = header.version;
            // The comparison with Kafka itself covers what is newer than that crate.
            if version > <Theirs as protocol::Message>::VERSIONS.max {
                return;
            }
            let request: Ours = source.message();
            let sent = received(header.encode_request(&request));
            let (seen, echo) =
                pass_through::<theirs::RequestHeader, Theirs>(sent.clone(), version, &request);
            assert_eq!(seen.request_api_key, Theirs::KEY);
            assert_eq!(seen.request_api_version, version);
            assert_eq!(seen.correlation_id, header.correlation_id);
            assert_eq!(seen.client_id.as_deref(), header.client_id.as_deref());
            assert_eq!(echo, sent);
            assert_eq!(decode_request(echo), Ok(request));

            let response: Ours::Response = source.message();
            let sent = received(header.encode_response::<Ours>(&response));
            let (seen, echo) = pass_through::<theirs::ResponseHeader, Theirs::Response>(
                sent.clone(),
                version,
                &response,
            );
            assert_eq!(seen.correlation_id, header.correlation_id);
            assert_eq!(echo, sent);
            assert_eq!(header.decode_response::<Ours>(echo), Ok(response));
        });
    }
}

#[test]
fn every_version_of_every_message_agrees_in_both_directions() {
    check_every_api::<Agreement>();
}

#[test]
fn error_codes_agree() {
    for code in (-1..200).filter(|&code| code != 0) {
        let (ours, theirs) = (
            ErrorCode(code),
            kafka_protocol::ResponseError::try_from_code(code),
        );
        let theirs = theirs.unwrap();
        let expected = match ours.name() {
            Some(name) => name.replace('_', ""),
            None => format!("UNKNOWN({code})"),
        };
        assert_eq!(format!("{theirs:?}").to_uppercase(), expected);
        assert_eq!(ours.is_retriable(), theirs.is_retriable(), "{ours}");
    }
}
