//! A data directory with recorded damage, wherever it is and whatever it is called.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use corewood_storage::offline::{self, Replicas};
use corewood_storage::{LogError, LogId, SimulatedDisk};
use corewood_wire::{Offset, TopicId};

use crate::rig::{LARGE, NOW, Node, batch};

const ID: LogId = LogId {
    topic: TopicId([1; 16]),
    partition: 0,
};
const SEGMENT: &str = "t-0/00000000000000000000.log";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Finder {
    Scrub,
    Write,
    Recovery,
    Repair,
}

fn life_at<T>(disk: &SimulatedDisk, root: &Path, seed: u64, work: impl AsyncFnOnce(Node) -> T) {
    let life = async |disk| work(Node::open(disk, root, 1, seed).await.unwrap()).await;
    disk.run(life).unwrap();
}

/// A data directory at `root`, in whose manifest `finder` has recorded damage.
fn damaged(root: &Path, finder: Finder) -> SimulatedDisk {
    let (disk, segment) = (SimulatedDisk::new(0), root.join(SEGMENT));
    disk.put(root.join("note"), Vec::new());
    life_at(&disk, root, 0, async |mut node| {
        node.create("t", ID).await;
        node.store(ID).share(&[ID]).await.unwrap();
        for (mark, size) in [(0, LARGE), (1, 10), (2, 10)] {
            node.append(ID, batch(mark, size)).await.unwrap();
        }
        if finder == Finder::Write {
            node.idle().await;
            node.append(ID, batch(3, 10)).await.unwrap();
            disk.remove(&segment).unwrap();
        }
        if finder != Finder::Recovery {
            node.close().await;
        }
    });
    disk.edit(&segment, |bytes| bytes[LARGE / 2] ^= 1);
    match finder {
        Finder::Write => {}
        Finder::Recovery => life_at(&disk, root, 1, async |_| ()),
        Finder::Scrub => life_at(&disk, root, 1, async |node| {
            let scrub = node.store(ID).scrub(ID, Offset(0), async |_| ());
            scrub.await.unwrap_err()
        }),
        Finder::Repair => {
            let repair = async |disk| {
                offline::repair(&disk, root, Replicas::Trust, [9; 16], NOW, drop).await
            };
            disk.run(repair).unwrap().unwrap();
        }
    }
    disk
}

fn assert_can_move(from: &Path) {
    for finder in [
        Finder::Scrub,
        Finder::Write,
        Finder::Recovery,
        Finder::Repair,
    ] {
        let (old, new, root) = (
            damaged(from, finder),
            SimulatedDisk::new(0),
            Path::new("/new"),
        );
        for path in old.files(from) {
            let bytes = old.edit(&path, |bytes| bytes.clone());
            assert!(!bytes.windows(3).any(|it| it == b"old"), "{path:?}");
            new.put(root.join(path.strip_prefix(from).unwrap()), bytes);
        }
        let surveyed = new.run(async |disk| offline::survey(&disk, root).await);
        let vouched = surveyed.unwrap().unwrap().logs.remove(0).vouched.unwrap();
        assert_eq!(vouched.offline.unwrap().file, root.join(SEGMENT));
        life_at(&new, root, 2, async |node| {
            let Err(LogError::Damaged(damage)) = node.store(ID).bounds(ID) else {
                panic!("{finder:?} has recorded nothing");
            };
            assert_eq!(damage.file, root.join(SEGMENT));
            node.store(ID).restart(ID, Offset(7)).await.unwrap();
        });
        let kept = new.files("/new/quarantine");
        assert!(kept.iter().any(|it| it.ends_with(SEGMENT)), "{finder:?}");
    }
}

#[test]
fn damage_moves_with_its_data_directory() {
    assert_can_move(Path::new("/old"));
}

#[test]
fn damage_is_recorded_under_a_path_that_is_not_text() {
    assert_can_move(Path::new(OsStr::from_bytes(b"/old\xff")));
}
