//! Dividing the machine's CPUs, memory and descriptors.

use corewood_storage::StoreConfig;

use super::DaemonError;
use crate::host;
use crate::partitions::ReplicationLimits;
use crate::protocols::http;
use crate::runtime::MemoryPlan;
use crate::settings::Settings;

/// For the standard streams, the listener, the lock and the controller.
const PROCESS_DESCRIPTORS: usize = 32;
/// For a core's rings and journal, and the indexes and directories that it opens in passing.
const CORE_DESCRIPTORS: usize = 64;
/// The share of the budget for which one client may connect. What a connection takes beside its
/// leases is a small part of that, and with TLS at most half.
const CONNECTION_BYTES: u64 = 32 << 10;
const TLS_CONNECTION_BYTES: u64 = 128 << 10;
const PEER_CONNECTIONS_MAX: usize = 4096;
const SEGMENT_DESCRIPTORS_MIN: usize = 16;
const SEGMENT_DESCRIPTORS_MAX: usize = 4096;

#[derive(Debug, Clone)]
pub(super) struct Limits {
    pub cpus: Vec<usize>,
    pub memory_bytes: u64,
    pub memory: MemoryPlan,
    pub store: StoreConfig,
    pub replication: ReplicationLimits,
    pub stations_bytes: usize,
    pub connections: usize,
    /// From other nodes.
    pub peer_connections: usize,
    pub request_bytes: usize,
    pub decompressed_bytes: usize,
}

/// The descriptors for each core's segments, and for all connections. Connections never get those
/// that a store needs, since a store that cannot open a file goes offline.
fn divide_descriptors(limit: usize, cores: usize) -> Option<(usize, usize)> {
    let free = limit.checked_sub(PROCESS_DESCRIPTORS + cores * CORE_DESCRIPTORS)?;
    let segments = (free / 4 / cores).min(SEGMENT_DESCRIPTORS_MAX);
    (segments >= SEGMENT_DESCRIPTORS_MIN).then_some((segments, free - segments * cores))
}

impl Limits {
    pub(super) fn new(settings: &Settings) -> Result<Self, DaemonError> {
        let mut cpus = host::choose_cores(settings.cores.as_deref())?;
        if settings.metadata_only {
            cpus.truncate(1);
        }
        let memory_bytes = host::memory_budget(settings.memory, cpus.len())?;
        let memory = MemoryPlan::new(memory_bytes / cpus.len() as u64);
        let descriptor_limit = host::raise_descriptor_limit();
        let for_http = settings
            .http_listen
            .as_ref()
            .map_or(0, |_| http::CONNECTIONS_MAX);
        let (descriptors, connections) = divide_descriptors(
            (descriptor_limit as usize).saturating_sub(for_http),
            cpus.len(),
        )
        .ok_or(DaemonError::Descriptors(descriptor_limit))?;
        let (peer_connections, replication_bytes) = match settings.cluster_listen {
            Some(_) => (
                PEER_CONNECTIONS_MAX.min(connections / 4),
                memory.replication_bytes(),
            ),
            None => (0, 0),
        };
        // There are as many to other nodes as from them.
        let connections = connections - 2 * peer_connections;
        let connection_bytes = settings
            .tls_cert
            .as_ref()
            .map_or(CONNECTION_BYTES, |_| TLS_CONNECTION_BYTES);
        let connections = connections.min((memory_bytes / connection_bytes) as usize);
        // A node without such a listener may still lead queues, and then serves them a few messages at a time.
        let stations_bytes = usize::from(settings.pushes_messages()) * memory.stations_bytes();
        let catch_up_rate = settings.catch_up_rate;
        let decompressed_bytes = memory
            .decompression_bytes()
            .min(settings.decompressed_size_max);
        Ok(Self {
            store: StoreConfig {
                memory_bytes: memory.store_bytes() - replication_bytes - stations_bytes,
                disk_reserve_bytes: settings.disk_reserve,
                producers_max: memory.producers(),
                aborted_max: memory.aborted_transactions(),
                compaction_bytes: memory.compaction_bytes(),
                decompressed_bytes_max: decompressed_bytes,
                descriptors,
                ..StoreConfig::default()
            },
            replication: ReplicationLimits {
                memory_bytes: replication_bytes,
                lag_max: settings.replica_lag_max,
                catch_up_bytes_per_second: catch_up_rate.map(|it| it.div_ceil(cpus.len() as u64)),
            },
            stations_bytes,
            peer_connections,
            connections: connections.min(settings.connections_max),
            request_bytes: memory.request_bytes_max().min(settings.request_size_max),
            decompressed_bytes,
            cpus,
            memory_bytes,
            memory,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connections_get_what_the_stores_leave() {
        assert_eq!(divide_descriptors(1024, 2), Some((108, 648)));
        assert_eq!(divide_descriptors(1 << 20, 2), Some((4096, 1_040_224)));
        assert_eq!(divide_descriptors(1024, 8), None);
    }
}
