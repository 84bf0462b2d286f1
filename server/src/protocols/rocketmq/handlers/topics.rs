//! Routes, and creating, deleting and listing topics.

use std::sync::Arc;

use corewood_wire::access::Operation;
use corewood_wire::rocketmq::bodies::{self, LEADER, Queues, READ_AND_WRITE, Route, Topics};

use super::call::{no_topic, our_name};
use super::{Call, Job};
use crate::cluster::{ChangeError, Growth, NewTopic, Overrides, Rejection, Topic, TopicName};
use crate::partitions::Hosted;
use crate::protocols::Broker;
use crate::protocols::rocketmq::names;
use crate::protocols::rocketmq::reply::{Outcome, Refusal, Reply};
use crate::services::access::On;

/// Producers borrow this topic's route for one that has none. Its broker names would be wrong for that.
const TEMPLATE: &str = "TBW102";
/// Room for RocketMQ's largest message, which a server that keeps Kafka's limit would refuse.
const BATCH_BYTES_MAX: usize = 5 << 20;

fn find(broker: &Broker, ours: &str) -> Option<Arc<Hosted>> {
    broker.partitions.catalog().by_name(ours).cloned()
}

/// Gives `topic`, and creates it with so many `queues` if there is none.
pub(in super::super) async fn ensure_topic(
    broker: &Broker,
    topic: &str,
    queues: i32,
) -> Outcome<Arc<Hosted>> {
    let name = TopicName::new(&our_name(topic)?)?;
    name.check_not_internal()?;
    if find(broker, &name).is_none() {
        let is_usual = broker.controller.defaults().has_built_in_batch_limit();
        let overrides = Overrides::from_iter(
            is_usual.then(|| ("max.message.bytes".into(), BATCH_BYTES_MAX.to_string())),
        );
        let new = NewTopic {
            partitions: Some(queues),
            overrides,
            ..NewTopic::with_defaults(name.clone())
        };
        Box::pin(broker.controller.ensure_topic(new)).await?;
    }
    find(broker, &name).ok_or_else(|| no_topic(topic))
}

fn require_creating(call: Call<'_>, ours: &str) -> Outcome<()> {
    match call.session.visitor.borrow().rights().allow_creating(ours) {
        true => Ok(()),
        false => call.session.require(Operation::Create, On::Topic(ours)),
    }
}

pub(super) fn route(call: Call<'_>) -> Outcome<Job> {
    let (topic, broker) = (call.text("topic")?.to_owned(), &call.session.broker);
    if topic == TEMPLATE {
        return Err(no_topic(&topic));
    }
    let (ours, settings) = (
        call.allowed(Operation::Describe, &topic)?,
        &broker.profile.settings,
    );
    // A consumer asks for its retry topic first, and would not ask again for half a minute.
    let is_due = names::retrying_group(&topic)
        .is_some_and(|it| call.session.may(Operation::Read, On::Group(it)));
    if !is_due && find(broker, &ours).is_none() {
        settings
            .auto_create_topics
            .then_some(())
            .ok_or_else(|| no_topic(&topic))?;
        require_creating(call, &ours)?;
    }
    let queues = if names::belongs_to_a_group(&topic) {
        1
    } else {
        settings.rocketmq_queues
    };
    call.job(async move |session| {
        let hosted = ensure_topic(&session.broker, &topic, queues).await?;
        session.broker.budget.room_for_response().await;
        Ok(Reply::json(&describe(
            &session.broker,
            &topic,
            &hosted.topic,
        )))
    })
}

/// A queue without a leader is at this node. To leave it out would move every key to another queue.
fn describe(broker: &Broker, name: &str, topic: &Topic) -> Route {
    let (catalog, mut route) = (broker.partitions.catalog(), Route::default());
    let own = broker
        .profile
        .rocketmq
        .as_ref()
        .expect("it has a listener")
        .to_string();
    for (index, partition) in (0..).zip(&topic.partitions) {
        let leader = catalog
            .leader_of(partition)
            .and_then(|it| catalog.roster.nodes.get(&it));
        let address = leader
            .and_then(|it| it.registration.rocketmq.as_ref())
            .unwrap_or(&own);
        let name = names::broker_name(name, index);
        route.queues.push(Queues {
            broker_name: name.clone(),
            readable: 1,
            writable: 1,
            permissions: READ_AND_WRITE,
            system_flag: 0,
        });
        route.brokers.push(bodies::Broker {
            cluster: broker.profile.cluster_id.to_string(),
            addresses: [(LEADER.into(), address.clone())].into(),
            name,
        });
    }
    route
}

/// The count of queues is that of the whole topic. One that exists can only get more.
pub(super) fn create(call: Call<'_>) -> Outcome<Job> {
    let (topic, queues) = (
        call.text("topic")?.to_owned(),
        call.number::<i32>("writeQueueNums")?,
    );
    let ours = our_name(&topic)?;
    let may_grow = call.session.may(Operation::Alter, On::Topic(&ours));
    if !may_grow || find(&call.session.broker, &ours).is_none() {
        require_creating(call, &ours)?;
    }
    // Bit 1 lets new topics inherit from this one, which none ever does here.
    if call.number::<i32>("readQueueNums")? != queues
        || call
            .optional::<i32>("perm")?
            .is_some_and(|it| it & !1 != READ_AND_WRITE)
    {
        return Err(Refusal::invalid(
            "every queue can be read and written; give equal counts and perm 6, and use ACLs",
        ));
    } else if call.command.field("attributes").is_some() {
        return Err(Refusal::invalid(
            "a topic takes every type of message, and has no attributes; leave them out",
        ));
    }
    call.job(async move |session| {
        let hosted = ensure_topic(&session.broker, &topic, queues).await?;
        let growth = Growth {
            topic: hosted.topic.id,
            partitions: queues,
            assignment: None,
        };
        match hosted.topic.partitions.len() as i32 {
            count if count == queues => {}
            count if !may_grow => {
                return Err(Refusal::invalid(format!(
                    "the topic has {count} queues, and more need an ACL that allows alter"
                )));
            }
            _ => match session.broker.controller.grow_topic(growth, false).await {
                Err(ChangeError::Rejected(Rejection::NotMorePartitions(count)))
                    if count == queues => {}
                outcome => outcome?,
            },
        }
        Ok(Reply::default())
    })
}

/// One that does not exist counts as deleted, since a client asks the broker and then the name server.
pub(super) fn delete(call: Call<'_>) -> Outcome<Job> {
    let ours = our_name(call.text("topic")?)?;
    if !call.session.visitor.borrow().rights().allow_deleting(&ours) {
        call.session.require(Operation::Delete, On::Topic(&ours))?;
    }
    let found = find(&call.session.broker, &ours);
    call.job(async move |session| {
        if let Some(hosted) = found {
            hosted.topic.name.check_not_internal()?;
            session
                .broker
                .controller
                .delete_topic(hosted.topic.id)
                .await?;
        }
        Ok(Reply::default())
    })
}

pub(super) fn list(call: Call<'_>) -> Outcome<Job> {
    let rights = call.session.visitor.borrow().rights().clone();
    call.job(async move |session| {
        session.broker.budget.room_for_response().await;
        let catalog = session.broker.partitions.catalog();
        let seen = catalog
            .listed()
            .map(|it| &it.topic.name)
            .filter(|it| !it.is_internal() && rights.allow(Operation::Describe, On::Topic(it)));
        Ok(Reply::json(&Topics {
            names: seen.map(|it| names::theirs(it)).collect(),
        }))
    })
}
