//! The bytes on disk do not change by accident.

use corewood_storage::SimulatedDisk;

use crate::rig::{LARGE, batch, idempotent, life, log};

/// If this fails, a format has changed. That takes a new format version, a migration from the old
/// one with a test of its own, and a change to docs/format.md.
#[test]
fn every_file_has_the_bytes_of_format_1() {
    let disk = SimulatedDisk::new(0);
    life(&disk, async |mut node| {
        let id = log(1, 0);
        node.create("t", id).await;
        node.append(id, idempotent(7, 0, 10)).await.unwrap();
        for mark in 1..4 {
            node.append(id, batch(mark, LARGE)).await.unwrap();
        }
        node.close().await;
        let checksum = |path| (disk.edit(&path, |bytes| crc32c::crc32c(bytes)), path);
        let files = disk.files("/").into_iter().map(checksum);
        let listing: Vec<_> = files
            .map(|(checksum, path)| format!("{checksum:08x} {}", path.display()))
            .collect();
        assert_eq!(
            listing,
            [
                "1850dfd9 /journal/0",
                "870dc71b /layout",
                "36e56cf2 /manifest/1-0",
                "577b5bfc /t-0/00000000000000000000.index",
                "4eb563a6 /t-0/00000000000000000000.log"
            ]
        );
    });
}
