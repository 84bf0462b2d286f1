//! `cwctl queue list`.

use std::fmt;

use corewood_tools::QUEUE_TYPE;
use serde::{Serialize, Serializer};

use super::named::Named;
use crate::context::Context;
use crate::error::Error;
use crate::report::{Row, Table, note};

/// Two tables for people, and one array for scripts.
#[derive(Debug)]
struct Listing {
    shared: Table<Shared>,
    named: Table<Named>,
}

#[derive(Debug, Serialize)]
struct Shared {
    name: String,
    state: String,
}

pub async fn run(context: &Context) -> Result<(), Error> {
    let mut client = context.connect().await?;
    let mut groups = client.groups().await?;
    groups.retain(|group| group.group_type == QUEUE_TYPE);
    let named = client.named_queues(None).await?;
    if groups.is_empty() && named.is_empty() && !context.json {
        note("there are no queues; one comes into being when its first worker joins");
    }
    let shared = groups.iter().map(|queue| Shared {
        name: queue.group_id.to_string(),
        state: queue.group_state.to_string(),
    });
    context.show(&Listing {
        shared: Table(shared.collect()),
        named: Table(named.iter().map(Named::from).collect()),
    })
}

impl Row for Shared {
    const HEADINGS: &[&str] = &["NAME", "STATE"];

    fn cells(&self) -> Vec<String> {
        vec![self.name.clone(), self.state.clone()]
    }
}

impl Serialize for Listing {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        #[serde(untagged)]
        enum Entry<'a> {
            Shared(&'a Shared),
            Named(&'a Named),
        }
        let shared = self.shared.0.iter().map(Entry::Shared);
        serializer.collect_seq(shared.chain(self.named.0.iter().map(Entry::Named)))
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.shared.0.is_empty() {
            return self.named.fmt(formatter);
        }
        self.shared.fmt(formatter)?;
        self.named.append_to(formatter)
    }
}
