//! A message's properties: each is a name, the byte 1, a value and the byte 2.

/// With spaces between them.
pub const KEYS: &str = "KEYS";
pub const TAGS: &str = "TAGS";
/// The message's id, which its producer chooses.
pub const UNIQUE_KEY: &str = "UNIQ_KEY";
/// Whether the reply is to wait for the disk.
pub const WAIT: &str = "WAIT";

/// The ways to ask for a delay. An earlier one goes before a later.
pub const DELAY_LEVEL: &str = "DELAY";
pub const DELAY_SECONDS: &str = "TIMER_DELAY_SEC";
pub const DELAY_MS: &str = "TIMER_DELAY_MS";
pub const DELIVER_AT: &str = "TIMER_DELIVER_MS";

pub const IS_HALF: &str = "TRAN_MSG";
pub const PRODUCER_GROUP: &str = "PGROUP";
/// How long a half message is not checked.
pub const CHECK_IMMUNITY_SECONDS: &str = "CHECK_IMMUNITY_TIME_IN_SECONDS";

/// Where a retried message was first sent, and its id there.
pub const RETRY_TOPIC: &str = "RETRY_TOPIC";
pub const ORIGIN_MESSAGE_ID: &str = "ORIGIN_MESSAGE_ID";

/// Of all of a message's together.
pub const BYTES_MAX: usize = i16::MAX as usize;

const AFTER_NAME: char = '\u{1}';
const AFTER_VALUE: char = '\u{2}';

/// As clients do, it passes over what has no name or no value.
pub fn parse(text: &str) -> impl Iterator<Item = (&str, &str)> + Clone {
    let pairs = text
        .split(AFTER_VALUE)
        .filter_map(|it| it.split_once(AFTER_NAME));
    pairs.filter(|(name, value)| !name.is_empty() && !value.is_empty())
}

/// Adds one to `text`, unless the form cannot express it or has no room for it.
pub fn push(text: &mut String, name: &str, value: &str) {
    let is_plain = |part: &str| !part.is_empty() && !part.bytes().any(|byte| matches!(byte, 1 | 2));
    if is_plain(name) && is_plain(value) && text.len() + name.len() + value.len() + 2 <= BYTES_MAX {
        text.push_str(name);
        text.push(AFTER_NAME);
        text.push_str(value);
        text.push(AFTER_VALUE);
    }
}
