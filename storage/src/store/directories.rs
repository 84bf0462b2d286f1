//! Making the directories of logs. A checkpoint may make tens of thousands, and producers wait for
//! its end when memory is full, so those made together share one sync of the data directory.

use std::cell::Cell;
use std::path::Path;

use tokio::sync::Mutex;

use super::Shared;
use crate::error::DiskError;

#[derive(Debug, Default)]
pub(super) struct Directories {
    made: Cell<u64>,
    /// How many of those have durable names. It is held through a sync.
    durable: Mutex<u64>,
}

/// Creates a log's `directory` if it is missing, and makes its name durable.
pub(super) async fn create(shared: &Shared, directory: &Path) -> Result<(), DiskError> {
    let Directories { made, durable } = &shared.directories;
    shared.disk.create_directory_unsynced(directory).await?;
    let earlier = made.replace(made.get() + 1);
    let mut durable = durable.lock().await;
    if *durable <= earlier {
        // A sync after one that has failed would prove nothing.
        shared.state.borrow().check_online()?;
        let covered = made.get();
        shared.vital(shared.disk.sync_parent(directory).await)?;
        *durable = covered;
    }
    Ok(())
}
