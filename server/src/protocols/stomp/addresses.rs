//! STOMP's destinations as ours, and back.

use super::connection::Session;
use crate::protocols::jms::{Address, Fault, Kind, Outcome};

/// For destinations of any connection, and for the temporary ones that this one has named.
const PREFIXES: [(Kind, &str); 4] = [
    (Kind::Queue, "/queue/"),
    (Kind::Topic, "/topic/"),
    (Kind::TemporaryQueue, "/remote-temp-queue/"),
    (Kind::TemporaryTopic, "/remote-temp-topic/"),
];
const OWN_PREFIXES: [(Kind, &str); 2] = [
    (Kind::TemporaryQueue, "/temp-queue/"),
    (Kind::TemporaryTopic, "/temp-topic/"),
];

pub(super) fn has_prefix(text: &str) -> bool {
    let mut all = PREFIXES.iter().chain(&OWN_PREFIXES);
    all.any(|it| text.trim().starts_with(it.1))
}

impl Session<'_> {
    /// One without a prefix is a queue. A temporary one is made when it is first named. Options after a `?`
    /// mean nothing, as in ActiveMQ.
    pub(super) async fn address(&self, text: &str) -> Outcome<Address<'static>> {
        let (mut list, names) = (Vec::new(), text.split_once('?').map_or(text, |it| it.0));
        for part in names.split(',').map(str::trim) {
            let strip = |&(kind, prefix): &(Kind, &str)| Some((kind, part.strip_prefix(prefix)?));
            list.push(match OWN_PREFIXES.iter().find_map(strip) {
                Some((kind, name)) if list.is_empty() => {
                    let address = Address {
                        name: format!("{}:{name}", self.name()).into(),
                        kind,
                    };
                    Box::pin(self.client.create_destination(&address)).await?;
                    address
                }
                Some(_) => {
                    return Err(Fault::other(
                        "only the first of a list can be a temporary destination",
                    ));
                }
                None => PREFIXES.iter().find_map(strip).map_or(
                    Address {
                        kind: Kind::Queue,
                        name: part.to_owned().into(),
                    },
                    |(kind, name)| Address {
                        name: name.to_owned().into(),
                        kind,
                    },
                ),
            });
        }
        let mut first = list.remove(0);
        list.iter().for_each(|it| {
            first
                .name
                .to_mut()
                .extend([",", it.kind.scheme(), &it.name])
        });
        Ok(first)
    }

    pub(super) fn destination(&self, Address { kind, name }: &Address<'_>) -> String {
        let own = OWN_PREFIXES
            .iter()
            .find(|it| it.0 == *kind)
            .and_then(|it| Some((it.1, name.strip_prefix(&self.name())?.strip_prefix(':')?)));
        let (prefix, name) = own.unwrap_or((PREFIXES[*kind as usize].1, name));
        [prefix, name].concat()
    }
}
