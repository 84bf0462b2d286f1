//! A cap on a server's memory that the kernel enforces.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Setup, unique_name};

const MOUNT: &str = "/sys/fs/cgroup/memory";

/// A control group inside the test's own, removed on drop. It has to outlive its server.
#[derive(Debug)]
pub struct MemoryCap(PathBuf);

impl MemoryCap {
    /// Gives `None` unless the test may make groups of version 1. In version 2, a group that has
    /// processes cannot give its children limits.
    pub fn new(bytes: usize) -> Option<Self> {
        let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
        let (_, own) = membership
            .lines()
            .find_map(|it| it.split_once(":memory:/"))?;
        let path = Path::new(MOUNT).join(own).join(unique_name());
        fs::create_dir(&path).ok()?;
        let cap = Self(path);
        fs::write(cap.0.join("memory.limit_in_bytes"), bytes.to_string()).unwrap();
        fs::write(cap.0.join("memory.swappiness"), "0").unwrap();
        Some(cap)
    }

    pub fn around(&self, setup: Setup) -> Setup {
        let script = r#"echo $$ >"$0/cgroup.procs" && exec "$@""#;
        setup.through(&["sh", "-c", script, self.0.to_str().unwrap()])
    }

    /// This counts the page cache and the kernel's own memory too.
    pub fn bytes_peak(&self) -> usize {
        let peak = fs::read_to_string(self.0.join("memory.max_usage_in_bytes")).unwrap();
        peak.trim().parse().unwrap()
    }
}

impl Drop for MemoryCap {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir(&self.0) {
            eprintln!("cannot remove {:?}: {error}", self.0);
        }
    }
}
