//! The forms that values take. A refusal states the accepted form and never repeats the text,
//! which the caller shows escaped.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::{ByteSize, GIB, KIB, MIB, PIB};
use tracing::level_filters::LevelFilter;

use super::{IoChoice, Replicas, Way};
use corewood_wire::access::{ScramHash, USER_PREFIX};

const CORES_MAX: usize = 1024;
const RACK_BYTES_MAX: usize = 255;

/// A century: as good as never, yet safe to add to any clock reading.
const DURATION_DAYS_MAX: u64 = 36_500;

pub(super) fn path(text: &str) -> Result<PathBuf, &'static str> {
    let path = PathBuf::from(text);
    if path.starts_with("~") {
        return Err("only a shell expands ~; write the full path");
    }
    Ok(path)
}

/// A parser for a number of bytes within `range`.
pub(super) fn size<T: TryFrom<u64>>(
    range: RangeInclusive<u64>,
) -> impl Fn(&str) -> Result<T, String> + Clone {
    move |text| {
        let Ok(ByteSize(bytes)) = text.parse() else {
            return Err("expected a size such as 1048576, 256MiB or 1.5GiB".to_owned());
        };
        match T::try_from(bytes) {
            Ok(size) if range.contains(&bytes) => Ok(size),
            _ => Err(format!(
                "expected a size from {} to {}, but this is {}",
                exact_size(*range.start()),
                exact_size(*range.end()),
                exact_size(bytes),
            )),
        }
    }
}

/// Unlike `ByteSize`, never rounds: a limit must not look equal to the value that breaks it.
pub(super) fn exact_size(bytes: u64) -> String {
    [(PIB, "PiB"), (GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")]
        .into_iter()
        .find(|&(unit, _)| bytes >= unit && bytes.is_multiple_of(unit))
        .map_or_else(
            || format!("{bytes} bytes"),
            |(unit, symbol)| format!("{}{symbol}", bytes / unit),
        )
}

pub(super) fn duration(text: &str) -> Result<Duration, String> {
    const FORM: &str = "expected a duration with a unit, such as 500ms, 30s, 10m, 12h or 7d";

    // Humantime would read `10M` as ten months.
    if text.ends_with('M') {
        return Err("M could mean minutes or months; write m for minutes".to_owned());
    }
    let duration = humantime::parse_duration(text).map_err(|_| FORM)?;
    let longest = Duration::from_secs(DURATION_DAYS_MAX * 24 * 60 * 60);
    if !(Duration::from_millis(1)..=longest).contains(&duration) {
        return Err(format!(
            "expected a duration from 1ms to {DURATION_DAYS_MAX}d"
        ));
    }
    Ok(duration)
}

/// A duration that may also be zero.
pub(super) fn delay(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(Duration::ZERO) => Ok(Duration::ZERO),
        _ => duration(text).map_err(|form| format!("{form}; or write 0s")),
    }
}

/// Lets `parse` also take the word `unlimited`.
pub(super) fn or_unlimited<T>(
    parse: impl Fn(&str) -> Result<T, String> + Clone,
) -> impl Fn(&str) -> Result<Option<T>, String> + Clone {
    move |text| match text.eq_ignore_ascii_case("unlimited") {
        true => Ok(None),
        false => parse(text)
            .map(Some)
            .map_err(|form| format!("{form}; or write unlimited")),
    }
}

/// A positive number that fits the 32 bits in which Kafka counts.
pub(super) fn count<T: TryFrom<i32>>(text: &str) -> Result<T, String> {
    text.parse::<i32>()
        .ok()
        .filter(|&count| count > 0)
        .and_then(|count| T::try_from(count).ok())
        .ok_or_else(|| format!("expected a whole number from 1 to {}", i32::MAX))
}

pub(super) fn node_id(text: &str) -> Result<i32, String> {
    let id = text.parse().ok().filter(|&id| id >= 0);
    id.ok_or_else(|| format!("expected a whole number from 0 to {}", i32::MAX))
}

pub(super) fn rack(text: &str) -> Result<String, &'static str> {
    match text.len() <= RACK_BYTES_MAX && !text.contains(char::is_control) {
        true => Ok(text.to_owned()),
        false => Err("expected a name of at most 255 bytes"),
    }
}

pub(super) fn replicas(text: &str) -> Result<Replicas, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "auto" => Ok(Replicas::Auto),
        "all" => Ok(Replicas::All),
        number => (count(number).map(Replicas::Count)).or(Err("expected auto, all or a number")),
    }
}

/// CPU numbers and inclusive ranges, as `taskset --cpu-list` takes them.
pub(super) fn cpu_list(text: &str) -> Result<Vec<usize>, String> {
    const FORM: &str = "expected CPU numbers and rising ranges, such as 0,1 or 0-3,8";
    let number = |text: &str| text.trim().parse::<usize>().map_err(|_| FORM);

    let mut cpus = Vec::new();
    for item in text.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let range = number(first)?..=number(last)?;
        if range.is_empty() {
            return Err(FORM.to_owned());
        }
        for cpu in range {
            if cpus.contains(&cpu) {
                return Err(format!("CPU {cpu} is listed twice"));
            }
            if cpus.len() == CORES_MAX {
                return Err(format!("expected at most {CORES_MAX} CPUs"));
            }
            cpus.push(cpu);
        }
    }
    Ok(cpus)
}

pub(super) fn switch(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("expected true or false"),
    }
}

pub(super) fn ways(text: &str) -> Result<Vec<Way>, &'static str> {
    const FORM: &str = "expected none, or any of password, plain, scram-sha-256, scram-sha-512, access-key and certificate";
    let [sha_256, sha_512] = [ScramHash::Sha256, ScramHash::Sha512].map(Way::Scram);
    let mut ways = std::collections::BTreeSet::new();
    for word in text
        .split(',')
        .filter(|_| !text.eq_ignore_ascii_case("none"))
    {
        ways.extend(match word.trim().to_ascii_lowercase().as_str() {
            "password" => vec![Way::Plain, sha_256, sha_512],
            "plain" => vec![Way::Plain],
            "scram-sha-256" => vec![sha_256],
            "scram-sha-512" => vec![sha_512],
            "certificate" => vec![Way::Certificate],
            "access-key" => vec![Way::AccessKey],
            _ => return Err(FORM),
        });
    }
    Ok(ways.into_iter().collect())
}

pub(super) fn user_names(text: &str) -> Result<Vec<String>, &'static str> {
    let name = |word: &str| match word.trim().trim_start_matches(USER_PREFIX) {
        name if name.is_empty() || name == "*" || name.contains(';') || name.starts_with("CN=") => {
            Err(
                "expected names with commas between them, such as alice,bob; that of a certificate is the value of its CN",
            )
        }
        name => Ok(name.to_owned()),
    };
    text.split(',').map(name).collect()
}

pub(super) fn virtual_hosts(text: &str) -> Result<Vec<String>, &'static str> {
    let name = |word: &str| match word.trim() {
        name if (1..=255).contains(&name.len()) => Ok(name.to_owned()),
        _ => Err("expected names of 1 to 255 bytes with commas between them, such as /,billing"),
    };
    text.split(',').map(name).collect()
}

pub(super) fn io_choice(text: &str) -> Result<IoChoice, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "auto" => Ok(IoChoice::Auto),
        "uring" => Ok(IoChoice::Uring),
        "portable" => Ok(IoChoice::Portable),
        _ => Err("expected auto, uring or portable"),
    }
}

pub(super) fn log_level(text: &str) -> Result<LevelFilter, &'static str> {
    text.parse()
        .map_err(|_| "expected off, error, warn, info, debug or trace")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        let parse = size::<u64>(0..=PIB);
        assert_eq!(parse("4096"), Ok(4096));
        assert_eq!(parse("1.5 GiB"), Ok(1536 * MIB));
        assert_eq!(parse("512Mi"), Ok(512 * MIB));
        assert_eq!(parse("2gb"), Ok(2_000_000_000));
        for text in ["-1", "1.024", "1,5GiB", "GiB", "99999999999EiB"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn size_limits_are_inclusive_and_stated_exactly() {
        let parse = size::<u64>(MIB..=2 * GIB - 1);
        assert_eq!(parse("1MiB"), Ok(MIB));
        assert_eq!(parse("2147483647"), Ok(2 * GIB - 1));
        assert_eq!(
            parse("1MB").unwrap_err(),
            "expected a size from 1MiB to 2147483647 bytes, but this is 1000000 bytes"
        );
        assert!(parse("2GiB").is_err());
    }

    #[test]
    fn durations_need_an_unambiguous_unit() {
        assert_eq!(duration("1ms"), Ok(Duration::from_millis(1)));
        assert_eq!(duration("10 min"), Ok(Duration::from_secs(600)));
        assert_eq!(duration("1h 30m"), Ok(Duration::from_secs(5400)));
        for text in ["30000", "10M", "0", "999us", "-1s", "36501d"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_delay_may_be_zero() {
        assert_eq!(delay("0s"), Ok(Duration::ZERO));
        assert_eq!(delay("0"), Ok(Duration::ZERO));
        assert_eq!(delay("3s"), Ok(Duration::from_secs(3)));
        assert!(delay("3000").is_err());
    }

    #[test]
    fn cpu_lists_mix_numbers_and_ranges() {
        assert_eq!(cpu_list("0-2, 8,5"), Ok(vec![0, 1, 2, 8, 5]));
        assert_eq!(cpu_list("0-1023").map(|cpus| cpus.len()), Ok(CORES_MAX));
        assert_eq!(cpu_list("0-3,2").unwrap_err(), "CPU 2 is listed twice");
        for text in ["3-1", "0,,1", "-1", "0 1", "0-1024", "0-99999999999999"] {
            assert!(cpu_list(text).is_err(), "{text}");
        }
    }
}
