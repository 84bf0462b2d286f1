//! Which core has which replica, and carrying the cluster's decisions to the cores.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use corewood_storage::{DiskError, LogId, Shard};
use corewood_wire::TopicId;
use futures_util::future::join_all;

use super::{Hosted, Partitions};
use crate::cluster::topology::{QueueId, Topology};
use crate::cluster::{LocalNode, NodeId, Side, Topic, TopicName, TopicSettings, Update};
use crate::runtime::{Addresses, CoreId};

/// The map from replicas to cores. It is this node's own business, and is drawn afresh at each
/// start, for however many cores there are then.
pub(crate) struct Placement {
    addresses: Addresses<Partitions>,
    owners: BTreeMap<LogId, CoreId>,
    /// How many replicas each core has.
    loads: Vec<usize>,
}

/// One core's part in an update.
#[derive(Debug, Clone, Default)]
struct Share {
    /// Of deleted topics. They go first, since a new topic may have the same name.
    purged: Vec<LogId>,
    created: Vec<(TopicName, Vec<LogId>)>,
    shared: Vec<LogId>,
    /// These have moved to other nodes.
    dropped: Vec<LogId>,
}

impl Placement {
    pub(crate) fn new(addresses: Addresses<Partitions>, shards: &[Shard]) -> Self {
        let mut owners = BTreeMap::new();
        for (core, shard) in addresses.cores().zip(shards) {
            owners.extend(shard.logs().map(|(log, _)| (log, core)));
        }
        Self {
            loads: shards.iter().map(|shard| shard.logs().count()).collect(),
            addresses,
            owners,
        }
    }

    /// Runs `work` on every core, with that core's entry of `parts`.
    async fn on_each_core<P: Send + 'static, F>(
        &self,
        parts: Vec<P>,
        work: impl FnOnce(Rc<Partitions>, P) -> F + Clone + Send + 'static,
    ) -> Result<(), DiskError>
    where
        F: Future<Output = Result<(), DiskError>> + 'static,
    {
        let calls = self.addresses.cores().zip(parts).map(|(core, part)| {
            let work = work.clone();
            self.addresses.call(core, |service| work(service, part))
        });
        join_all(calls).await.into_iter().collect()
    }

    fn release(&mut self, log: LogId) -> Option<CoreId> {
        let core = self.owners.remove(&log)?;
        self.loads[core.0] -= 1;
        Some(core)
    }

    fn purge(&mut self, topic: TopicId, shares: &mut [Share]) {
        let log = |partition| LogId { topic, partition };
        let logs = self.owners.range(log(0)..=log(i32::MAX));
        for log in Vec::from_iter(logs.map(|(log, _)| *log)) {
            let core = self.release(log).expect("it was just seen");
            shares[core.0].purged.push(log);
        }
    }

    fn place(
        &mut self,
        me: NodeId,
        (topic, settings): (Arc<Topic>, TopicSettings),
        shares: &mut [Share],
    ) -> Hosted {
        // In turn from the least loaded core, so that each topic is spread as well as the total.
        let count = self.loads.len();
        let first = (0..count).min_by_key(|&core| self.loads[core]).unwrap_or(0);
        let mut turns = (0..count).cycle().skip(first);
        let mut cores = Vec::with_capacity(topic.partitions.len());
        let mut created = vec![Vec::new(); count];
        for (log, partition) in topic.logs() {
            if !partition.replicas.contains(&me) {
                let owner = self.release(log);
                owner.inspect(|core| shares[core.0].dropped.push(log));
                cores.push(None);
                continue;
            }
            let mut kin = Side::ALL
                .map(|side| side.of(log))
                .into_iter()
                .chain([log.kin(0)]);
            let beside = kin.find_map(|it| Some(self.owners.get(&it)?.0));
            let core = *self.owners.entry(log).or_insert_with(|| {
                let core = beside.or_else(|| turns.next()).expect("there is a core");
                self.loads[core] += 1;
                created[core].push(log);
                CoreId(core)
            });
            shares[core.0]
                .shared
                .extend((partition.replicas.len() > 1).then_some(log));
            cores.push(Some(core));
        }
        for (share, logs) in shares.iter_mut().zip(created) {
            share
                .created
                .extend((!logs.is_empty()).then(|| (topic.name.clone(), logs)));
        }
        Hosted {
            topic,
            settings,
            me,
            cores,
        }
    }
}

impl LocalNode for Placement {
    async fn follow(&mut self, update: Update) -> Result<(), DiskError> {
        let Update {
            roster,
            topics,
            deleted,
            queues,
            policy,
        } = update;
        let mut shares = vec![Share::default(); self.loads.len()];
        deleted.iter().for_each(|&id| self.purge(id, &mut shares));
        let place = |topic| Arc::new(self.place(roster.me, topic, &mut shares));
        let topics = Vec::from_iter(topics.into_iter().map(place));

        let purge = async move |core: Rc<Partitions>, share: Share| {
            core.unhost(&deleted, &share.purged);
            core.store.delete_logs(&share.purged).await
        };
        let purged = self.on_each_core(shares.clone(), purge).await;
        let create = async |core: Rc<Partitions>, share: Share| {
            for (name, logs) in &share.created {
                core.store.create_logs(name, logs).await?;
            }
            core.store.share(&share.shared).await
        };
        // No core may see a topic before every core has its logs.
        let created = match purged {
            Ok(()) => self.on_each_core(shares.clone(), create).await,
            failed => failed,
        };
        // Even after a failure, so that no replica keeps a role that it has lost.
        let publish = async move |core: Rc<Partitions>, share: Share| {
            core.catalog.borrow_mut().queues = queues;
            core.catalog.borrow_mut().policy = policy;
            core.host(roster, topics, &share.dropped);
            core.store.delete_logs(&share.dropped).await
        };
        created.and(self.on_each_core(shares, publish).await)
    }

    async fn rearrange(&mut self, topology: Topology, ended: Vec<QueueId>) {
        let publish = async move |core: Rc<Partitions>, ()| {
            core.catalog.borrow_mut().topology = Rc::new(topology);
            if let Some(hear) = core.on_rearranged.get() {
                hear(&ended);
            }
            Ok(())
        };
        drop(self.on_each_core(vec![(); self.loads.len()], publish).await);
    }
}
