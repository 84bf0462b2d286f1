//! Sending delayed records, and looking for them.

use bytes::Bytes;
use corewood_tools::Topic;
use corewood_wire::batch::{BatchBuilder, RecordHeader};
use corewood_wire::headers::{DELAY_MS, DELIVER_AT};
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::administer_held::{AdministerHeldRequest, AdministerHeldResponse, Place};
use corewood_wire::kafka::list_offsets::EARLIEST;

use super::batch::{self, Text};
use super::{Session, eventually, request};

pub const ENABLED: (&str, &str) = ("delayed.delivery.enable", "true");

/// When a record is to be seen.
#[derive(Debug, Clone, Copy)]
pub enum When {
    Now,
    After(i64),
    At(i64),
}

/// Later than any test ends.
pub const NEVER: When = When::After(3_600_000);

/// Each record has its value for its key too, and a header of its own.
pub fn batch(builder: &mut BatchBuilder, records: &[(&str, When)]) -> Bytes {
    for &(value, when) in records {
        let delay = match when {
            When::Now => None,
            When::After(delay) => Some((DELAY_MS, delay.to_string())),
            When::At(time) => Some((DELIVER_AT, time.to_string())),
        };
        let headers = [("own", "kept")]
            .into_iter()
            .chain(delay.as_ref().map(|it| (it.0, &*it.1)));
        let headers = headers.map(|(key, value)| RecordHeader {
            key: key.as_bytes(),
            value: Some(value.as_bytes()),
        });
        let value = Some(value.as_bytes());
        builder.push_with_headers(batch::now(), value, value, &Vec::from_iter(headers));
    }
    builder.finish()
}

pub fn of(records: &[(&str, When)]) -> Bytes {
    batch(&mut BatchBuilder::new(), records)
}

impl Session {
    /// The records that partition 0 has now, or `None` if it is not being served.
    pub async fn texts(&mut self, topic: &Topic) -> Option<Vec<Text>> {
        let (mut texts, mut next) = (
            Vec::new(),
            self.list_offset(topic, 0, EARLIEST).await.offset.0,
        );
        loop {
            let answer =
                Some(self.fetch(topic, 0, next).await).filter(|it| !it.error_code.is_error())?;
            let records = request::records(&answer);
            let Some(last) = batch::whole(&records).pop() else {
                return Some(texts);
            };
            next = last.header().end_offset().0;
            texts.extend(batch::texts(&records));
        }
    }

    /// Waits until partition 0 has at least `count` records.
    pub async fn await_texts(&mut self, topic: &Topic, count: usize) -> Vec<Text> {
        eventually("the records", async || {
            self.texts(topic).await.filter(|it| it.len() >= count)
        })
        .await
    }

    /// Asks about partition 0, until it is served.
    pub async fn administer_held(
        &mut self,
        topic: &Topic,
        request: AdministerHeldRequest,
    ) -> AdministerHeldResponse {
        let request = AdministerHeldRequest {
            topic: topic.name.clone(),
            ..request
        };
        let answer = eventually("the held messages", async || {
            Some(self.call(&request).await).filter(|it| !it.error_code.is_retriable())
        });
        let answer = answer.await;
        assert_eq!(answer.error_code, ErrorCode::NONE, "{answer:?}");
        answer
    }

    /// The place and the value of each pending message of partition 0.
    pub async fn pending(&mut self, topic: &Topic) -> Vec<(Place, String)> {
        let (mut request, mut all) = (
            AdministerHeldRequest {
                limit: 1000,
                ..Default::default()
            },
            Vec::new(),
        );
        loop {
            let answer = self.administer_held(topic, request.clone()).await;
            let text = |value: Option<Bytes>| String::from_utf8(value.unwrap().to_vec()).unwrap();
            all.extend(
                answer
                    .messages
                    .into_iter()
                    .map(|it| (it.place, text(it.value))),
            );
            request.after = answer.resume;
            if request.after.0.is_none() {
                return all;
            }
        }
    }
}
