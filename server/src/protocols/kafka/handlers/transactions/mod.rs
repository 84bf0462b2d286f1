//! The requests about transactions. The rules are the coordinator's; here are the differences
//! between versions.

pub(super) mod admin;
pub(super) mod hanging;
pub(super) mod offsets;
pub(super) mod producer;
pub(super) mod writes;

use corewood_wire::kafka::ErrorCode;

/// The code that a client knows for the same, if it does not `know` this one.
fn dated(code: ErrorCode, knows_fenced: bool, knows_abortable: bool) -> ErrorCode {
    match code {
        ErrorCode::PRODUCER_FENCED if !knows_fenced => ErrorCode::INVALID_PRODUCER_EPOCH,
        ErrorCode::TRANSACTION_ABORTABLE if !knows_abortable => ErrorCode::INVALID_TXN_STATE,
        code => code,
    }
}

/// Whether a coordinator may give another answer soon.
fn is_passing(code: ErrorCode) -> bool {
    code.is_retriable() || code == ErrorCode::CONCURRENT_TRANSACTIONS
}
