//! What the broker has taken, and so where each partition has to end.

use std::iter::zip;
use std::ops::Range;
use std::time::Duration;

use corewood_tools::check;
use corewood_wire::Offset;
use corewood_wire::kafka::produce::{PartitionProduceResponse, ProduceResponse};

use super::batch::Prebuilt;
use crate::error::Error;
use crate::report::{Latencies, Totals};

#[derive(Debug)]
pub struct Ledger {
    batch_bytes: u64,
    batch_records: u64,
    /// By partition.
    accounts: Vec<Account>,
    pub totals: Totals,
    pub latencies: Latencies,
}

#[derive(Debug)]
struct Account {
    span: Range<Offset>,
    /// The offsets in the acks, less those that the batches must have had. Connections get their
    /// acks in any order, so only in the end does this have to be zero.
    offsets_balance: i64,
}

pub fn answers(
    response: &ProduceResponse,
) -> impl Iterator<Item = &PartitionProduceResponse> + Clone {
    let topics = response.responses.iter();
    topics.flat_map(|topic| &topic.partition_responses)
}

impl Ledger {
    /// `starts` are where the partitions ended before the run.
    pub fn new(batch: &Prebuilt, starts: &[Offset]) -> Self {
        let account = |&start| Account {
            span: start..start,
            offsets_balance: 0,
        };
        Self {
            batch_bytes: batch.bytes.len() as u64,
            batch_records: batch.records,
            accounts: starts.iter().map(account).collect(),
            totals: Totals::default(),
            latencies: Latencies::new(),
        }
    }

    /// The offsets that the run has taken up in each partition.
    pub fn spans(&self) -> impl Iterator<Item = Range<Offset>> {
        self.accounts.iter().map(|account| account.span.clone())
    }

    /// Counts the response to a request that wrote to `asked` partitions.
    pub fn acknowledged(
        &mut self,
        response: &ProduceResponse,
        asked: usize,
        latency: Duration,
    ) -> Result<(), Error> {
        for answer in answers(response) {
            let action = format_args!("produce to partition {}", answer.index);
            // Nothing is retried, since that would blur the figures.
            check(answer.error_code, answer.error_message.as_deref(), action)?;
        }
        let answered = answers(response).count();
        if answered != asked {
            return Err(Error::AnswerCount { asked, answered });
        }
        self.latencies.record(latency);
        self.totals.requests += 1;
        let mut answers = answers(response);
        answers.try_for_each(|answer| self.count_batch(answer.index, Some(answer.base_offset)))
    }

    /// Counts a request that put one batch in each of `partitions`, and gets no answer.
    pub fn sent(&mut self, mut partitions: impl Iterator<Item = i32>) -> Result<(), Error> {
        self.totals.requests += 1;
        partitions.try_for_each(|partition| self.count_batch(partition, None))
    }

    pub fn check_acknowledged_offsets(&self) -> Result<(), Error> {
        match zip(0.., &self.accounts).find(|(_, account)| account.offsets_balance != 0) {
            Some((partition, _)) => Err(Error::AckedOffsets { partition }),
            None => Ok(()),
        }
    }

    fn count_batch(&mut self, partition: i32, base_offset: Option<Offset>) -> Result<(), Error> {
        let position = usize::try_from(partition).ok();
        let account = position.and_then(|position| self.accounts.get_mut(position));
        let account = account.ok_or(Error::StrayAnswer { partition })?;
        let end = account.span.end;
        let ahead = base_offset.unwrap_or(end).0.wrapping_sub(end.0);
        account.offsets_balance = account.offsets_balance.wrapping_add(ahead);
        account.span.end = end + self.batch_records as i64;
        self.totals.bytes += self.batch_bytes;
        self.totals.records += self.batch_records;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use corewood_wire::kafka::ErrorCode;
    use corewood_wire::kafka::produce::TopicProduceResponse;

    use super::*;

    /// Answers a request for two of three partitions, with a batch of 5 bytes and 3 records.
    fn answer(answers: &[(i32, ErrorCode)]) -> (Ledger, Result<(), Error>) {
        let batch = Prebuilt {
            bytes: "batch".into(),
            records: 3,
        };
        let answers = answers
            .iter()
            .map(|&(index, error_code)| PartitionProduceResponse {
                index,
                error_code,
                base_offset: Offset(10),
                ..Default::default()
            });
        let response = ProduceResponse {
            responses: vec![TopicProduceResponse {
                partition_responses: answers.collect(),
                ..Default::default()
            }],
            ..Default::default()
        };
        let mut ledger = Ledger::new(&batch, &[Offset(10), Offset(20), Offset(30)]);
        let outcome = ledger.acknowledged(&response, 2, Duration::from_millis(1));
        (ledger, outcome)
    }

    #[test]
    fn an_ack_moves_its_partitions_in_any_order() {
        let (ledger, outcome) = answer(&[(2, ErrorCode::NONE), (0, ErrorCode::NONE)]);
        outcome.unwrap();
        assert!(ledger.spans().map(|span| span.end.0).eq([13, 20, 33]));
        let expected = Totals {
            bytes: 10,
            records: 6,
            requests: 1,
        };
        assert_eq!(ledger.totals, expected);
    }

    #[test]
    fn an_ack_with_the_wrong_offset_fails_the_run() {
        let (ledger, _) = answer(&[(0, ErrorCode::NONE), (1, ErrorCode::NONE)]);
        let outcome = ledger.check_acknowledged_offsets();
        assert!(matches!(outcome, Err(Error::AckedOffsets { partition: 1 })));
    }

    #[test]
    fn a_refusal_fails_the_run_and_counts_nothing() {
        let refused = ErrorCode::NOT_LEADER_OR_FOLLOWER;
        let (ledger, outcome) = answer(&[(0, ErrorCode::NONE), (1, refused)]);
        assert!(matches!(outcome, Err(Error::Client(error)) if error.code() == Some(refused)));
        assert_eq!(ledger.totals, Totals::default());
    }

    #[test]
    fn a_missing_or_stray_answer_fails_the_run() {
        let (_, missing) = answer(&[(0, ErrorCode::NONE)]);
        assert!(matches!(
            missing,
            Err(Error::AnswerCount { answered: 1, .. })
        ));
        let (_, stray) = answer(&[(0, ErrorCode::NONE), (3, ErrorCode::NONE)]);
        assert!(matches!(stray, Err(Error::StrayAnswer { partition: 3 })));
    }
}
