//! The options that say how a line becomes a record.

use clap::Args;
use clap::builder::{NonEmptyStringValueParser, TypedValueParser};
use corewood_tools::{Header, NewRecord};
use corewood_wire::{Timestamp, headers};

use super::delay::Delay;
use super::{Fault, json};
use crate::cli;
use crate::error::Error;

#[derive(Debug, Default, Args)]
pub struct Form {
    /// Read each line as JSON that describes a record, as `consume --json` prints it
    #[arg(long)]
    jsonl: bool,

    /// The key of every record that has none of its own
    #[arg(long, short)]
    key: Option<String>,

    /// Take what precedes the first TEXT in each line as its key; \t is a tab
    #[arg(long, short = 'K', value_name = "TEXT", conflicts_with_all = ["jsonl", "key"])]
    #[arg(value_parser = NonEmptyStringValueParser::new().map(|text| text.replace("\\t", "\t")))]
    key_separator: Option<String>,

    /// A header to add to every record; may be repeated
    #[arg(long, short = 'H', value_name = "NAME=VALUE", value_parser = cli::pair)]
    header: Vec<(String, String)>,

    /// Write every record to this partition [default: by its key, as Kafka's Java client does]
    #[arg(long, short, value_name = "INDEX")]
    pub partition: Option<i32>,

    /// Write each record to the partition that it was consumed from
    #[arg(long, requires = "jsonl", conflicts_with = "partition")]
    keep_partition: bool,

    /// Write blank lines too
    #[arg(long, conflicts_with_all = ["jsonl", "key_separator"])]
    keep_blank: bool,

    #[command(flatten)]
    pub delay: Delay,
}

impl Form {
    /// Finds the conflict among the options that the parser cannot see.
    pub fn check(&self) -> Result<(), Error> {
        let mut keys = self.header.iter().map(|(key, _)| key.as_bytes());
        match self.delay.header().and(keys.find_map(headers::delay_named)) {
            Some(_) => Err(Error::Usage(
                "--header asks for a delay, and so does --delay or --at; keep one",
            )),
            None => Ok(()),
        }
    }

    /// The record that `line` stands for, if any.
    pub fn parse(&self, line: &[u8], now: Timestamp) -> Result<Option<NewRecord>, Fault> {
        if !self.keep_blank && line.trim_ascii().is_empty() {
            return Ok(None);
        }
        let mut record = match self.jsonl {
            true => json::parse(line, now, self.keep_partition)?,
            false => self.parse_text(line, now)?,
        };
        record.partition = self.partition.or(record.partition);
        record.key = record.key.or_else(|| self.key.clone().map(Vec::from));
        let headers = self.header.iter().cloned().map(|(key, value)| Header {
            key: key.into(),
            value: Some(value.into()),
        });
        record.headers.extend(headers);
        if let Some(delay) = self.delay.header() {
            let mut own = record.headers.iter();
            if let Some(name) = own.find_map(|header| headers::delay_named(&header.key)) {
                return Err(Fault::OwnDelay(name));
            }
            record.headers.push(delay.clone());
        }
        Ok(Some(record))
    }

    fn parse_text(&self, line: &[u8], now: Timestamp) -> Result<NewRecord, Fault> {
        let (key, value) = match &self.key_separator {
            None => (None, line),
            Some(separator) => {
                let at = memchr::memmem::find(line, separator.as_bytes());
                let at = at.ok_or_else(|| Fault::NoSeparator(separator.clone()))?;
                (Some(&line[..at]), &line[at + separator.len()..])
            }
        };
        Ok(NewRecord {
            timestamp: now,
            key: key.map(Vec::from),
            value: Some(value.into()),
            ..Default::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(form: &Form, line: &[u8]) -> Option<NewRecord> {
        form.parse(line, Timestamp(1)).unwrap()
    }

    #[test]
    fn a_line_is_the_value_byte_for_byte() {
        let record = parse(&Form::default(), b" a\t\xff ").unwrap();
        assert_eq!(
            (record.key, record.value),
            (None, Some(b" a\t\xff ".into()))
        );
    }

    #[test]
    fn blank_lines_are_skipped_unless_wanted() {
        let mut form = Form::default();
        assert_eq!((parse(&form, b""), parse(&form, b" \t")), (None, None));
        form.keep_blank = true;
        assert_eq!(parse(&form, b"").unwrap().value, Some(Vec::new()));
    }

    #[test]
    fn the_first_separator_ends_the_key_and_has_to_be_there() {
        let form = Form {
            key_separator: Some("::".to_owned()),
            ..Default::default()
        };
        let record = parse(&form, b"a:b::c::d").unwrap();
        assert_eq!(record.key.unwrap(), b"a:b");
        assert_eq!(record.value.unwrap(), b"c::d");
        let refused = form.parse(b"a:b", Timestamp(1));
        assert!(matches!(refused, Err(Fault::NoSeparator(_))));
    }

    #[test]
    fn options_fill_in_and_add_to_what_json_gives() {
        let form = Form {
            jsonl: true,
            key: Some("usual".to_owned()),
            header: vec![("b".to_owned(), "2".to_owned())],
            partition: Some(1),
            ..Default::default()
        };
        let record = parse(
            &form,
            br#"{"value": 1, "partition": 5, "headers": {"a": 1}}"#,
        )
        .unwrap();
        assert_eq!(
            (record.key, record.partition),
            (Some("usual".into()), Some(1))
        );
        let keys: Vec<_> = record.headers.iter().map(|header| &header.key).collect();
        assert_eq!(keys, [b"a", b"b"]);
        let record = parse(&form, br#"{"key": "own", "value": 1}"#).unwrap();
        assert_eq!(record.key.unwrap(), b"own");
    }
}
