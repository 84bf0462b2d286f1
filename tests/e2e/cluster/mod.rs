//! Several nodes on loopback. Faults of the network are in `tests/interop/faults/`.

mod acks;
mod failover;
mod healing;
mod membership;
pub mod nodes;
mod operations;
mod overtaking;
mod shapes;
mod sides;
