//! The batches of a Produce request that are part of a transaction.

use corewood_wire::kafka::produce::ENROLMENT_VERSION_MIN;
use corewood_wire::kafka::{ErrorCode, Str};

use super::{dated, is_passing};
use crate::partitions::Append;
use crate::protocols::kafka::errors::Refusal;
use crate::protocols::kafka::handlers::Call;

const ABORTABLE_VERSION_MIN: i16 = 11;

/// Gives each transactional batch among `appends` its pass, or refuses it.
pub(in super::super) async fn vouch(
    Call {
        broker, version, ..
    }: Call<'_>,
    id: Option<Str>,
    appends: Vec<Append>,
) -> Vec<Result<Append, Refusal>> {
    let writer = |append: &Append| {
        let header = append.batch().header();
        header.is_transactional().then(|| header.producer())
    };
    let producer = appends.iter().find_map(writer);
    let own = appends.iter().filter(|it| writer(it) == producer);
    let targets = Vec::from_iter(own.map(Append::target));

    let passes = match (&id, producer) {
        (Some(id), Some(producer)) => {
            let may_add = version >= ENROLMENT_VERSION_MIN;
            broker
                .transactions
                .passes(id, producer, &targets, may_add)
                .await
        }
        _ => Vec::new(),
    };
    let mut passes = passes.into_iter();
    let judge = |mut append: Append| {
        if writer(&append).is_none() {
            return Ok(append);
        } else if writer(&append) != producer {
            let message = "the transactional batches of a request must have one producer";
            return Err(Refusal::new(
                ErrorCode::INVALID_PRODUCER_ID_MAPPING,
                message,
            ));
        }
        let pass = passes.next().ok_or_else(|| {
            let message = "a transactional batch needs a transactional id";
            Refusal::new(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED, message)
        })?;
        append.present(pass.map_err(|code| refusal(code, version))?);
        Ok(append)
    };
    appends.into_iter().map(judge).collect()
}

fn refusal(code: ErrorCode, version: i16) -> Refusal {
    let message = format!("the transaction's coordinator has answered {code}");
    match is_passing(code) {
        // Every producer retries this one.
        true => Refusal::new(ErrorCode::NOT_ENOUGH_REPLICAS, message),
        false => Refusal::new(
            dated(code, false, version >= ABORTABLE_VERSION_MIN),
            message,
        ),
    }
}
