//! What a redrive has done.

use std::fmt;

use corewood_tools::TopicPartition;
use corewood_wire::Offset;
use serde::Serialize;

use super::letter::Obstacle;
use crate::escape::escape;
use crate::report::{count, note};

/// Keeps memory from growing with the topic. Standard error names them all.
const SKIPPED_LISTED_MAX: usize = 10_000;

#[derive(Debug, Default, Serialize)]
pub struct Tally {
    pub queue: String,
    /// The one with the letters.
    pub topic: String,
    pub redriven: u64,
    pub skipped_count: u64,
    pub skipped: Vec<Skipped>,
}

#[derive(Debug, Serialize)]
pub struct Skipped {
    partition: i32,
    offset: Offset,
    reason: String,
}

impl Tally {
    pub fn skip(&mut self, partition: &TopicPartition, offset: Offset, obstacle: &Obstacle) {
        note(format_args!(
            "skipped the letter at offset {offset} of {partition}: {obstacle}"
        ));
        self.skipped_count += 1;
        if self.skipped.len() < SKIPPED_LISTED_MAX {
            self.skipped.push(Skipped {
                partition: partition.index,
                reason: obstacle.to_string(),
                offset,
            });
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (queue, topic) = (escape(&self.queue), escape(&self.topic));
        let letters = count(self.redriven, "letter");
        writeln!(formatter, "redrove {letters} of queue {queue} from {topic}")
    }
}
