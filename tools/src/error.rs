//! What can go wrong, and what to do about it.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use corewood_wire::Offset;
use corewood_wire::batch::BatchError;
use corewood_wire::kafka::{ApiKey, DecodeError, ErrorCode, Str};
use corewood_wire::scram::ScramError;
use corewood_wire::{amqp, openwire, rocketmq};
use tokio_rustls::rustls;

use crate::TopicPartition;
use crate::security::remedy;

/// Why an operation failed. Each message is whole, with its cause, and can be shown as it is.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot connect to {address}: {cause}; check that a broker is running there, and that the \
         address has the form HOST:PORT"
    )]
    Connect { address: String, cause: io::Error },

    #[error("{address} closed the connection; see the broker's log for the reason")]
    Closed { address: String },

    #[error("the connection to {address} failed: {cause}; connect again")]
    Io { address: String, cause: io::Error },

    #[error(
        "{address} did not {awaited} within {timeout:?}; check the broker's load, or allow a \
         longer request timeout"
    )]
    Timeout {
        address: String,
        awaited: &'static str,
        timeout: Duration,
    },

    #[error(
        "{address} announced a response of {length} bytes and the limit is {limit}; check that \
         the port serves this client's protocol, or ask for less at a time"
    )]
    FrameSize {
        address: String,
        length: i32,
        limit: usize,
    },

    #[error(
        "cannot read the {api_key} response from {address}: {cause}; check that the port serves \
         the Kafka protocol, and connect again"
    )]
    Decode {
        address: String,
        api_key: ApiKey,
        cause: DecodeError,
    },

    #[error("cannot read a frame from the server: {0}; check that the port serves RocketMQ")]
    Remoting(rocketmq::DecodeError),

    #[error("cannot read a frame from the server: {0}; check that the port serves AMQP 0-9-1")]
    Amqp(amqp::DecodeError),

    /// It closed the channel or the connection.
    #[error("the broker refused with code {code}: {text:?}")]
    AmqpClosed { code: u16, text: String },

    #[error("cannot read a frame from the server: {0}; check that the port serves OpenWire")]
    OpenWire(openwire::DecodeError),

    #[error("the server did not greet in OpenWire as ActiveMQ 5.9 and later do; check the port")]
    OpenWireVersion,

    #[error("the broker refused with {class:?}: {text:?}")]
    OpenWireRefused { class: String, text: String },

    #[error(
        "{address} serves no version of {api_key} from {} to {}; use a broker that does",
        api_key.versions().start(),
        api_key.versions().end()
    )]
    Unsupported { address: String, api_key: ApiKey },

    /// Flags that do not fit together.
    #[error("{0}")]
    Usage(&'static str),

    #[error("cannot use {path:?} as {role}: {problem}")]
    File {
        role: &'static str,
        path: PathBuf,
        problem: String,
    },

    #[error("this system trusts no authority; install ca-certificates, or name the broker's")]
    NoAuthorities,

    /// The broker said nothing, which one that is stopping does too.
    #[error("{address} did not finish the TLS handshake: {cause}; check that the port serves TLS")]
    Handshake { address: String, cause: io::Error },

    #[error("TLS with {address} failed: {cause}; {}", remedy(cause))]
    Tls {
        address: String,
        cause: Box<rustls::Error>,
    },

    #[error("{address} serves only TLS; connect with that")]
    TlsRequired { address: String },

    #[error("{address} serves only clients that have logged in; do so by one of {mechanisms}")]
    LoginRequired { address: String, mechanisms: String },

    #[error("cannot log in to {address}: {cause}; check that it is the broker that you mean")]
    Unproven { address: String, cause: ScramError },

    #[error("the request has external records, which this client cannot send; use Records::Bytes")]
    ExternalRecords,

    #[error("the {api_key} response omits what was asked for; report this as a bug in the broker")]
    Incomplete { api_key: ApiKey },

    #[error("topic {name} was deleted while in use; start again if it has been created anew")]
    TopicGone { name: Str },

    #[error(
        "cannot read {partition} at offset {offset}: {cause}; have the partition checked, or go \
         on from a later offset"
    )]
    Unreadable {
        partition: TopicPartition,
        offset: Offset,
        cause: BatchError,
    },

    #[error(
        "a member of group {group} does not follow the consumer protocol: {cause}; use a group \
         without that member"
    )]
    ForeignMember { group: Str, cause: DecodeError },

    #[error("cannot {action}: {code}{}{}", detail(message.as_deref()), advice(*code))]
    Refused {
        action: String,
        code: ErrorCode,
        /// The broker's own words, if it gave any.
        message: Option<String>,
    },
}

impl Error {
    /// The code with which the broker refused, if that is what happened.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether one side will not have the other, which no waiting cures.
    pub fn is_denial(&self) -> bool {
        match self {
            Self::Tls { .. }
            | Self::TlsRequired { .. }
            | Self::LoginRequired { .. }
            | Self::Unproven { .. } => true,
            Self::Refused {
                code:
                    ErrorCode::SASL_AUTHENTICATION_FAILED
                    | ErrorCode::UNSUPPORTED_SASL_MECHANISM
                    | ErrorCode::ILLEGAL_SASL_STATE,
                ..
            } => true,
            _ => self.lacks_right(),
        }
    }

    /// Whether the broker's ACLs do not let the user do this.
    pub fn lacks_right(&self) -> bool {
        self.code().is_some_and(is_lack_of_right)
    }

    /// Whether a broker that is restarting, or handing its work to another, explains this.
    pub(crate) fn is_outage(&self) -> bool {
        match self {
            Self::Connect { .. }
            | Self::Handshake { .. }
            | Self::Closed { .. }
            | Self::Io { .. }
            | Self::Timeout { .. } => true,
            // Kafka calls these retriable, but waiting cures neither damage nor a mistyped name.
            Self::Refused {
                code: ErrorCode::CORRUPT_MESSAGE | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                ..
            } => false,
            _ => self.code().is_some_and(ErrorCode::is_retriable),
        }
    }

    pub(crate) fn from_socket(address: &str, cause: io::Error) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof, WriteZero};

        let address = address.to_owned();
        if let Some(cause) = tls_fault(&cause) {
            return Self::Tls { address, cause };
        }
        match cause.kind() {
            // Which of these a close gives depends only on what was in flight at the time.
            BrokenPipe | ConnectionReset | UnexpectedEof | WriteZero => Self::Closed { address },
            _ => Self::Io { address, cause },
        }
    }

    pub(crate) fn from_handshake(address: &str, cause: io::Error) -> Self {
        let address = address.to_owned();
        match tls_fault(&cause) {
            Some(cause) => Self::Tls { address, cause },
            None => Self::Handshake { address, cause },
        }
    }
}

fn tls_fault(error: &io::Error) -> Option<Box<rustls::Error>> {
    error.get_ref()?.downcast_ref().cloned().map(Box::new)
}

fn is_lack_of_right(code: ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::TOPIC_AUTHORIZATION_FAILED
            | ErrorCode::GROUP_AUTHORIZATION_FAILED
            | ErrorCode::CLUSTER_AUTHORIZATION_FAILED
            | ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED
    )
}

/// Turns a response's error code into a result. `action` follows the word "cannot".
pub fn check(
    code: ErrorCode,
    message: Option<&str>,
    action: std::fmt::Arguments<'_>,
) -> Result<(), Error> {
    if !code.is_error() {
        return Ok(());
    }
    Err(Error::Refused {
        action: action.to_string(),
        code,
        message: message.filter(|text| !text.is_empty()).map(str::to_owned),
    })
}

fn detail(message: Option<&str>) -> String {
    message.map(|text| format!(" ({text})")).unwrap_or_default()
}

fn advice(code: ErrorCode) -> &'static str {
    match code {
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::UNKNOWN_TOPIC_ID => {
            "; check the topic's name and partition count, or create it"
        }
        ErrorCode::TOPIC_ALREADY_EXISTS => "; choose another name, or delete that topic first",
        ErrorCode::INVALID_TOPIC_EXCEPTION => "; use up to 249 of A-Z, a-z, 0-9, '.', '_' and '-'",
        ErrorCode::INVALID_PARTITIONS => {
            "; ask for more partitions than there are now, within the broker's limit"
        }
        ErrorCode::INVALID_REPLICATION_FACTOR => {
            "; ask for no more replicas than there are brokers"
        }
        ErrorCode::INVALID_CONFIG => "; check the setting's name and value",
        ErrorCode::OFFSET_OUT_OF_RANGE => "; list the partition's offsets and start within them",
        ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE => {
            "; send smaller batches, or raise the topic's max.message.bytes"
        }
        ErrorCode::INVALID_TIMESTAMP => "; check the producer's clock",
        ErrorCode::CORRUPT_MESSAGE | ErrorCode::INVALID_RECORD => "; check how the batch was built",
        ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER | ErrorCode::INVALID_PRODUCER_EPOCH => {
            "; get a new producer id and start again from sequence 0"
        }
        ErrorCode::GROUP_ID_NOT_FOUND | ErrorCode::INVALID_GROUP_ID => "; check the group's name",
        ErrorCode::NON_EMPTY_GROUP => "; stop the group's consumers first",
        ErrorCode::INCONSISTENT_GROUP_PROTOCOL => {
            "; let the group's other members offer the range assignor, or use another group"
        }
        ErrorCode::POLICY_VIOLATION => "; check the topic's settings and the broker's limits",
        ErrorCode::SASL_AUTHENTICATION_FAILED => "; check the user's name and password",
        ErrorCode::UNSUPPORTED_SASL_MECHANISM => "; use a way that the broker offers",
        ErrorCode::ILLEGAL_SASL_STATE => "; connect without a login",
        ErrorCode::SECURITY_DISABLED => {
            "; the broker has access control off, so start it with --auth (Kafka: an authorizer)"
        }
        ErrorCode::UNACCEPTABLE_CREDENTIAL => "; check the user's name",
        _ if is_lack_of_right(code) => "; have an administrator allow it, or act as another user",
        _ if code.is_retriable() => "; try again shortly",
        _ => "; see the broker's log",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_message_from_the_broker_is_left_out() {
        let said = |message| {
            let checked = check(ErrorCode::INVALID_RECORD, message, format_args!("write"));
            checked.unwrap_err().to_string()
        };
        assert_eq!(said(Some("")), said(None));
        assert!(said(Some("no key")).contains(" (no key)"));
    }
}
