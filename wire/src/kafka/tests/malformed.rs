//! Frames that no honest peer sends.

use bytes::Bytes;
use kafka_protocol::protocol;

use super::reference::Reference;
use super::{Check, Sample, Source, decode_request, for_samples, header, received};
use crate::kafka::api_key::check_every_api;
use crate::kafka::codec::ELEMENTS_MAX;
use crate::kafka::delete_topics::DeleteTopicsRequest;
use crate::kafka::fetch::{FetchRequest, ForgottenTopic};
use crate::kafka::metadata::{
    MetadataRequest, MetadataResponse, MetadataResponsePartition, MetadataResponseTopic,
};
use crate::kafka::{ApiKey, DecodeError, Request, RequestHeader};

fn decode<R: Request>(version: i16, body: &[u8]) -> Result<R, DecodeError> {
    header(R::KEY, version).decode_body(Bytes::copy_from_slice(body))
}

fn damage(frame: &[u8], source: &mut Source) -> Bytes {
    let (mut frame, random) = (frame.to_vec(), &mut source.random);
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..frame.len());
        let end = frame.len().min(start + random.usize(1..6));
        match random.u8(..3) {
            0 => random.fill(&mut frame[start..end]),
            1 => frame[start..end].fill(random.choice([0, 1, 0x7f, 0x80, 0xff]).unwrap()),
            _ => random.fill(&mut frame[start..]),
        }
    }
    frame.into()
}

struct Truncation;

impl Check for Truncation {
    fn run<Ours, Theirs>()
    where
        Ours: Request<Response: Sample> + Sample,
        Theirs: Reference + protocol::Request<Response: Reference>,
    {
        for_samples(Ours::KEY, 2, |header, source| {
            let request = received(header.encode_request::<Ours>(&source.message()));
            for length in 0..request.len() {
                let outcome = decode_request::<Ours>(request.slice(..length));
                assert!(
                    matches!(outcome, Err(DecodeError::Truncated { .. })),
                    "{outcome:?}"
                );
            }
            let response = received(header.encode_response::<Ours>(&source.message()));
            for length in 0..response.len() {
                let outcome = header.decode_response::<Ours>(response.slice(..length));
                assert!(
                    matches!(outcome, Err(DecodeError::Truncated { .. })),
                    "{outcome:?}"
                );
            }
        });
    }
}

#[test]
fn every_truncation_is_reported() {
    check_every_api::<Truncation>();
}

struct Damage;

impl Check for Damage {
    fn run<Ours, Theirs>()
    where
        Ours: Request<Response: Sample> + Sample,
        Theirs: Reference + protocol::Request<Response: Reference>,
    {
        for_samples(Ours::KEY, 200, |header, source| {
            let frame = received(header.encode_request::<Ours>(&source.message()));
            let mut frame = damage(&frame, source);
            if let Ok(header) = RequestHeader::decode(&mut frame)
                && header.api_key == Ours::KEY
                && let Ok(request) = header.decode_body::<Ours>(frame)
            {
                let again = received(header.encode_request(&request));
                assert_eq!(decode_request(again), Ok(request));
            }

            let frame = received(header.encode_response::<Ours>(&source.message()));
            if let Ok(response) = header.decode_response::<Ours>(damage(&frame, source)) {
                let again = received(header.encode_response::<Ours>(&response));
                assert_eq!(header.decode_response::<Ours>(again), Ok(response));
            }
        });
    }
}

#[test]
fn a_damaged_frame_is_refused_or_is_a_message_in_its_own_right() {
    check_every_api::<Damage>();
}

#[test]
fn bad_lengths_and_text_name_their_field() {
    let field = "MetadataRequest.topics";
    let metadata = decode::<MetadataRequest>;
    assert_eq!(
        metadata(1, b"\x7f\xff\xff\xff"),
        Err(DecodeError::Truncated { field })
    );
    assert_eq!(
        metadata(1, b"\xff\xff\xff\xfe"),
        Err(DecodeError::Length { field })
    );
    assert_eq!(
        metadata(0, b"\xff\xff\xff\xff"),
        Err(DecodeError::Null { field })
    );
    assert_eq!(
        metadata(9, b"\xff\xff\xff\xff\x0f"),
        Err(DecodeError::Length { field })
    );
    assert_eq!(metadata(9, &[0xff; 12]), Err(DecodeError::Length { field }));

    let field = "MetadataRequestTopic.name";
    assert_eq!(
        metadata(1, b"\0\0\0\x01\0\x01\xff"),
        Err(DecodeError::Utf8 { field })
    );
    assert_eq!(
        metadata(9, b"\x02\x00\x00"),
        Err(DecodeError::Null { field })
    );
    let one_byte_too_long = b"\x02\x81\x80\x02";
    assert_eq!(
        metadata(9, one_byte_too_long),
        Err(DecodeError::Length { field })
    );
}

#[test]
fn the_limit_on_elements_counts_all_arrays_together() {
    let outcome = |partitions| {
        let topic = ForgottenTopic {
            partitions: vec![0; partitions],
            ..Default::default()
        };
        let request = FetchRequest {
            forgotten_topics_data: vec![topic; 2],
            ..Default::default()
        };
        let frame = received(header(ApiKey::Fetch, 12).encode_request(&request));
        decode_request::<FetchRequest>(frame).err()
    };
    let (field, limit) = ("ForgottenTopic.partitions", ELEMENTS_MAX);
    assert_eq!(outcome(ELEMENTS_MAX / 2 - 1), None);
    assert_eq!(
        outcome(ELEMENTS_MAX / 2),
        Some(DecodeError::TooManyElements { field, limit })
    );
}

#[test]
fn tagged_fields_count_against_the_limit() {
    let mut body = b"\x01\0\0\0\0".to_vec();
    crate::varint::write_unsigned(&mut body, ELEMENTS_MAX as u64 + 1);
    body.extend([9, 0].repeat(ELEMENTS_MAX + 1));
    let (field, limit) = ("DeleteTopicsRequest", ELEMENTS_MAX);
    let outcome = decode::<DeleteTopicsRequest>(4, &body);
    assert_eq!(outcome, Err(DecodeError::TooManyElements { field, limit }));
}

#[test]
fn a_response_may_describe_the_widest_topic() {
    let partition = MetadataResponsePartition {
        replica_nodes: vec![Default::default(); 3],
        isr_nodes: vec![Default::default(); 3],
        ..Default::default()
    };
    let topic = MetadataResponseTopic {
        name: Some("wide".into()),
        partitions: vec![partition; 100_000],
        ..Default::default()
    };
    let response = MetadataResponse {
        topics: vec![topic],
        ..Default::default()
    };
    let header = header(ApiKey::Metadata, 12);
    let frame = received(header.encode_response::<MetadataRequest>(&response));
    let decoded = header.decode_response::<MetadataRequest>(frame).unwrap();
    assert_eq!(decoded.topics[0].partitions.len(), 100_000);
}

#[test]
fn a_tagged_field_cannot_read_past_its_own_size() {
    let frame = received(header(ApiKey::Fetch, 12).encode_request(&FetchRequest::default()));
    let with_tags = |tags: &[u8]| [&frame[..frame.len() - 1], tags].concat().into();

    let unknown_then_known = with_tags(b"\x02\x63\x03xyz\x00\x03\x03id");
    let request = decode_request::<FetchRequest>(unknown_then_known).unwrap();
    assert_eq!(request.cluster_id, Some("id".into()));

    let field = "FetchRequest.cluster_id";
    let overrun = decode_request::<FetchRequest>(with_tags(b"\x01\x00\x02\x03id"));
    assert_eq!(overrun, Err(DecodeError::Truncated { field }));
}
