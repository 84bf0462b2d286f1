//! Exchanges and bindings.

use std::sync::Arc;

use corewood_wire::access::Operation;
use corewood_wire::amqp::{Code, Method};
use corewood_wire::message::Table;

use super::Call;
use crate::cluster::topology::{Binding, Destination, Exchange, ExchangeKind, TopologyEdit};
use crate::protocols::amqp::arguments;
use crate::protocols::amqp::exception::{Exception, Outcome};

pub(super) const RESERVED_PREFIX: &str = "amq.";

pub(super) fn reserved(what: &str) -> Exception {
    Exception::new(
        Code::AccessRefused,
        format!("the name of {what} contains the reserved prefix 'amq.*'"),
    )
}

fn require_not_default(name: &str) -> Outcome {
    match name {
        "" => Err(Exception::new(
            Code::AccessRefused,
            "operation not permitted on the default exchange",
        )),
        _ => Ok(()),
    }
}

impl Call<'_> {
    fn exchange(self, name: &str) -> Option<Exchange> {
        self.session
            .broker
            .partitions
            .catalog()
            .topology
            .exchange(&self.session.accord.space, name)
            .cloned()
    }

    pub(super) fn no_exchange(self, name: &str) -> Exception {
        Exception::not_found(self.session.describe("exchange", name))
    }

    /// For `kind` `name` to pass its messages on to `exchange`, or by the default exchange to the queue `key`.
    pub(super) fn require_outlet(
        self,
        (kind, name): (&str, &str),
        exchange: &str,
        key: Option<&str>,
    ) -> Outcome {
        self.session.require(Operation::Read, kind, name)?;
        match (exchange, key) {
            ("", Some(queue)) => self.session.require(Operation::Write, "queue", queue),
            // The messages then name the queues, which could be any.
            ("", None) => self
                .session
                .require(Operation::Write, "exchange", "amq.default"),
            _ => self.session.require(Operation::Write, "exchange", exchange),
        }
    }
}

pub(super) async fn declare(
    call @ Call { session, .. }: Call<'_>,
    method: Method<'_>,
) -> Outcome<Method<'static>> {
    let Method::ExchangeDeclare {
        exchange: name,
        kind,
        passive,
        durable,
        auto_delete,
        internal,
        arguments,
        ..
    } = method
    else {
        unreachable!("it is called for that method");
    };
    require_not_default(name)?;
    session.require(
        if passive {
            Operation::Describe
        } else {
            Operation::Create
        },
        "exchange",
        name,
    )?;
    if passive {
        return call
            .exchange(name)
            .map(|_| Method::ExchangeDeclareOk {})
            .ok_or_else(|| call.no_exchange(name));
    }
    let what = session.describe("exchange", name);
    let flags = Exchange {
        kind: ExchangeKind::Direct,
        delays: false,
        is_durable: durable,
        is_internal: internal,
        alternate: None,
        auto_delete,
    };
    let new = arguments::exchange(flags, kind, arguments, &what)?;
    if let Some(alternate) = &new.alternate {
        call.require_outlet(("exchange", name), alternate, None)?;
    }
    let plan = || match call.exchange(name) {
        Some(old) => arguments::require_same_exchange(&old, &new, &what).map(|()| None),
        None if name.starts_with(RESERVED_PREFIX) => Err(reserved(&what)),
        None => Ok(Some(TopologyEdit::AddExchange(
            session.accord.space.clone(),
            name.into(),
            new.clone(),
        ))),
    };
    session
        .arrange(plan)
        .await
        .map(|()| Method::ExchangeDeclareOk {})
}

pub(super) async fn delete(
    call @ Call { session, .. }: Call<'_>,
    name: &str,
    if_unused: bool,
) -> Outcome<Method<'static>> {
    let (space, what) = (&session.accord.space, session.describe("exchange", name));
    require_not_default(name)?;
    session.require(Operation::Delete, "exchange", name)?;
    let plan = || match call.exchange(name) {
        _ if name.starts_with(RESERVED_PREFIX) => Err(Exception::new(
            Code::AccessRefused,
            format!("deletion of system {what} not allowed"),
        )),
        _ if if_unused
            && session
                .broker
                .partitions
                .catalog()
                .topology
                .is_source(space, name) =>
        {
            Err(Exception::precondition(format!("{what} in use")))
        }
        found => Ok(found.map(|_| TopologyEdit::RemoveExchange(space.clone(), name.into()))),
    };
    session
        .arrange(plan)
        .await
        .map(|()| Method::ExchangeDeleteOk {})
}

/// Makes a binding, or removes it. That need not be there, and nor need its ends.
pub(super) async fn bind(
    call @ Call { session, .. }: Call<'_>,
    is_wanted: bool,
    (source, key, arguments): (&str, &str, Table<'_>),
    destination: Destination,
) -> Outcome {
    require_not_default(source)?;
    match &destination {
        Destination::Queue(name) => session.require(Operation::Write, "queue", name)?,
        Destination::Exchange(name) => {
            require_not_default(name).and(session.require(Operation::Write, "exchange", name))?
        }
    }
    session.require(Operation::Read, "exchange", source)?;
    let space = &session.accord.space;
    let plan = || {
        let Some(Exchange { kind, .. }) = call.exchange(source) else {
            return if is_wanted {
                Err(call.no_exchange(source))
            } else {
                Ok(None)
            };
        };
        let binding = Arc::new(Binding {
            source: source.into(),
            key: key.into(),
            destination: destination.clone(),
            arguments: arguments::binding(kind, arguments)?,
            selector: None,
        });
        let is_there = session
            .broker
            .partitions
            .catalog()
            .topology
            .has_binding(space, &binding);
        match &destination {
            Destination::Queue(name) if call.usable_queue(name)?.is_none() && is_wanted => {
                Err(call.no_queue(name))
            }
            Destination::Exchange(name) if call.exchange(name).is_none() && is_wanted => {
                Err(call.no_exchange(name))
            }
            _ if is_there == is_wanted => Ok(None),
            _ if is_wanted => Ok(Some(TopologyEdit::Bind(space.clone(), binding))),
            _ => Ok(Some(TopologyEdit::Unbind(space.clone(), binding))),
        }
    };
    session.arrange(plan).await
}

/// With neither a queue nor a key, both are the name of the channel's last queue.
pub(super) async fn bind_queue(
    call: Call<'_>,
    is_wanted: bool,
    (source, key, arguments): (&str, &str, Table<'_>),
    queue: &str,
) -> Outcome {
    let name = call.queue_name(queue)?;
    if is_wanted {
        call.session.require(Operation::Write, "queue", &name)?;
        call.session.adopt(&name).await?;
    }
    let key = if queue.is_empty() && key.is_empty() {
        &name
    } else {
        key
    };
    bind(
        call,
        is_wanted,
        (source, key, arguments),
        Destination::Queue(name.clone()),
    )
    .await
}
