//! The locks of orderly consumers.

use corewood_storage::LogId;
use corewood_wire::access::Operation;
use corewood_wire::rocketmq::bodies::{Locked, Locking, Queue};
use corewood_wire::rocketmq::result;
use futures_util::future::join_all;

use super::call::{check_name, queue_of};
use super::members::body;
use super::{Call, Job};
use crate::protocols::rocketmq::reply::{Outcome, Refusal, Reply};
use crate::protocols::rocketmq::session::Session;
use crate::services::locks::Wish;
use crate::services::relay::Lock;

/// A client names those of one broker name, which is one.
const QUEUES_MAX: usize = 16;

/// The request, with the partition of each queue that exists.
fn read(call: Call<'_>) -> Outcome<(Locking, Vec<(LogId, Queue)>)> {
    let (mut request, mut found): (Locking, _) = (body(call)?, Vec::new());
    check_name(&request.client)?;
    call.group(&request.group)?;
    if request.queues.len() > QUEUES_MAX {
        return Err(Refusal::invalid("name at most 16 queues in one request"));
    }
    for queue in std::mem::take(&mut request.queues) {
        match call.with_topic(Operation::Read, &queue.topic, |it| {
            queue_of(it, Some(&queue.broker_name))
        }) {
            Err(refusal) if refusal.code == result::NO_TOPIC => {}
            log => found.push((log?, queue)),
        }
    }
    Ok((request, found))
}

/// A doubt is an error. To leave the queue out would make its holder drop it.
async fn grant(
    session: &Session,
    group: &str,
    wish: Wish,
    queues: Vec<(LogId, Queue)>,
) -> Outcome<Vec<Queue>> {
    let ask = |(log, queue)| {
        let lock = Lock {
            group: group.into(),
            wish: wish.clone(),
            log,
        };
        // An unlock that came after its client's next lock would take that away.
        session.locking.in_turn((group.into(), log), async {
            if matches!(lock.wish, Wish::GiveUp(_)) {
                session.commits.flush(group).await;
            }
            Ok(session.broker.relay.perform(lock).await?.then_some(queue))
        })
    };
    join_all(queues.into_iter().map(ask))
        .await
        .into_iter()
        .filter_map(Outcome::transpose)
        .collect()
}

pub(super) fn lock(call: Call<'_>) -> Outcome<Job> {
    let (Locking { group, client, .. }, queues) = read(call)?;
    call.job(async move |session| {
        Ok(Reply::json(&Locked {
            queues: grant(session, &group, Wish::Take(client), queues).await?,
        }))
    })
}

pub(super) fn unlock(call: Call<'_>) -> Outcome<Job> {
    let (Locking { group, client, .. }, queues) = read(call)?;
    call.job(async move |session| {
        grant(session, &group, Wish::GiveUp(client), queues)
            .await
            .map(|_| Reply::default())
    })
}
