//! Prints results to standard output, and remarks to standard error.

use std::fmt::{self, Display};
use std::io::{self, Write};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use comfy_table::presets::NOTHING;
use corewood_wire::{Timestamp, TopicId};
use serde::Serialize;

use crate::error::Error;
use crate::escape::escape;

/// Stands in a table for a value that there is not.
const ABSENT: &str = "-";

/// A reader that has closed the pipe has had what it wanted, so that is no failure.
pub fn print(bytes: &[u8]) -> Result<(), Error> {
    match io::stdout().write_all(bytes) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(Error::Output(cause)),
        _ => Ok(()),
    }
}

/// One line for the person, apart from the results.
pub fn note(remark: impl Display) {
    write_error(&format!("cwctl: {}", escape(&remark.to_string())));
}

pub fn write_error(line: &str) {
    // There is nowhere left to report a failure of this.
    let _ = writeln!(io::stderr(), "{line}");
}

/// A result that is one line of a table.
pub trait Row: Serialize {
    const HEADINGS: &[&str];

    fn cells(&self) -> Vec<String>;
}

/// A table for people, and an array for scripts. With no rows, people get nothing.
#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct Table<R>(pub Vec<R>);

impl<R: Row> Table<R> {
    /// Writes the table after a blank line, if it has rows.
    pub fn append_to(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.is_empty() {
            true => Ok(()),
            false => write!(formatter, "\n{self}"),
        }
    }
}

impl<R: Row> Display for Table<R> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return Ok(());
        }
        let headings = R::HEADINGS.iter().map(|&heading| heading.to_owned());
        let rows = self.0.iter().map(Row::cells);
        write_columns(formatter, [headings.collect()].into_iter().chain(rows))
    }
}

/// Writes labelled values, one on each line.
pub fn write_facts(formatter: &mut fmt::Formatter<'_>, facts: &[(&str, String)]) -> fmt::Result {
    let row = |(label, value): &(&str, String)| vec![(*label).to_owned(), value.clone()];
    write_columns(formatter, facts.iter().map(row))
}

fn write_columns(
    formatter: &mut fmt::Formatter<'_>,
    rows: impl Iterator<Item = Vec<String>>,
) -> fmt::Result {
    let mut table = comfy_table::Table::new();
    table.load_style(NOTHING);
    for row in rows {
        table.add_row(row.iter().map(|cell| escape(cell)));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    writeln!(formatter, "{}", table.trim_fmt())
}

pub fn optional(value: Option<impl Display>) -> String {
    value.map_or(ABSENT.to_owned(), |value| value.to_string())
}

pub fn list(values: &[i32]) -> String {
    let values: Vec<_> = values.iter().map(i32::to_string).collect();
    optional((!values.is_empty()).then(|| values.join(",")))
}

/// Such as 2026-03-01T09:30:00.000Z, or the number if it is no time that a calendar has.
pub fn date(time: Timestamp) -> String {
    match jiff::Timestamp::from_millisecond(time.0) {
        Ok(date) if time.0 >= 0 => format!("{date:.3}"),
        _ => time.to_string(),
    }
}

/// Kafka prints a Java address, which has a slash where the host's name would be.
pub fn host(address: &str) -> String {
    address.trim_start_matches('/').to_owned()
}

/// As Kafka's tools print it.
pub fn topic_id(id: TopicId) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(id.0)
}

/// Such as "1 record" or "2 records".
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// What became of a topic or group that a command named.
#[derive(Debug, Serialize)]
pub struct Change {
    pub name: String,
    pub result: &'static str,
}

impl Row for Change {
    const HEADINGS: &[&str] = &["NAME", "RESULT"];

    fn cells(&self) -> Vec<String> {
        vec![self.name.clone(), self.result.to_owned()]
    }
}
