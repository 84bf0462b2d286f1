//! Connects, declares queues, and asks how many messages they have.

use corewood_tools::amqp::Connection;
use corewood_wire::amqp::Method;
use corewood_wire::message::{TableBuf, Value};

use super::cli::{Kind, Target};
use super::fault::Fault;
use crate::error::Error;
use crate::target::{self, Mismatch};

#[derive(Debug, Clone)]
pub struct Queue {
    pub name: String,
    /// How many messages were ready when it was declared or found.
    pub messages: u64,
}

pub async fn connect(target: &Target) -> Result<Connection, Error> {
    let options = target::options(&target.common)?;
    Ok(Connection::connect(&target.common.broker, &target.vhost, &options).await?)
}

pub fn names(target: &Target, count: usize) -> Vec<String> {
    let name = &target.common.topic;
    match count {
        1 => vec![name.clone()],
        _ => (0..count).map(|index| format!("{name}-{index}")).collect(),
    }
}

/// A temporary one gets another name, and only `connection` can consume from it.
pub async fn declare(connection: &mut Connection, name: &str, kind: Kind) -> Result<Queue, Error> {
    // The type is always named, since RabbitMQ's default for it is a setting.
    let queue_type = match kind {
        Kind::Classic | Kind::Temporary => "classic",
        Kind::Quorum => "quorum",
    };
    let arguments = TableBuf::from_iter([("x-queue-type", Value::text(queue_type))]);
    let is_temporary = kind == Kind::Temporary;
    let declaration = Method::QueueDeclare {
        queue: if is_temporary { "" } else { name },
        passive: false,
        durable: !is_temporary,
        exclusive: is_temporary,
        auto_delete: false,
        no_wait: false,
        arguments: arguments.as_table(),
    };
    Ok(connection.call(declaration, declared).await?)
}

pub async fn find(connection: &mut Connection, name: &str) -> Result<Queue, Error> {
    let question = Method::QueueDeclare {
        queue: name,
        passive: true,
        durable: false,
        exclusive: false,
        auto_delete: false,
        no_wait: false,
        arguments: Default::default(),
    };
    Ok(connection.call(question, declared).await?)
}

fn declared(method: Method<'_>) -> Option<Queue> {
    match method {
        Method::QueueDeclareOk {
            queue, messages, ..
        } => Some(Queue {
            name: queue.into(),
            messages: messages.into(),
        }),
        _ => None,
    }
}

pub async fn delete(connection: &mut Connection, name: &str) -> Result<(), Error> {
    let deletion = Method::QueueDelete {
        queue: name,
        if_unused: false,
        if_empty: false,
        no_wait: false,
    };
    let is_deleted = |it: Method<'_>| matches!(it, Method::QueueDeleteOk { .. }).then_some(());
    Ok(connection.call(deletion, is_deleted).await?)
}

/// A count may trail the confirms, so one that is too low is asked for again.
pub async fn check_count(
    connection: &mut Connection,
    name: &str,
    expected: u64,
) -> Result<(), Error> {
    target::await_counts(async || {
        let found = find(connection, name).await?.messages;
        Ok((found != expected).then(|| Mismatch {
            is_too_low: found < expected,
            error: Error::Amqp(Fault::Count {
                queue: name.into(),
                expected,
                found,
            }),
        }))
    })
    .await
}
