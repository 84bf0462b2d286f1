//! The storage engine through its public interface, on simulated and on real disks.

mod ahead;
mod compaction;
mod damage;
mod forgery;
mod formats;
mod headers;
mod logs;
mod memory;
mod moving;
mod real_disks;
mod repair;
mod replicas;
mod rig;
mod simulation;
mod transactions;
mod trimming;
mod truncation;
