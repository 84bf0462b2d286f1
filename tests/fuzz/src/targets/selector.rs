//! Selectors. No message may pass both one and its opposite.
//!
//! The input is a selector, and after a NUL the value of the properties that are text.

use corewood_wire::message::Value;
use corewood_wire::selector::{Dialect, Selector};

use super::Target;

pub const TARGET: Target = Target { seeds, run };

fn seeds() -> Vec<Vec<u8>> {
    let seeds = [
        "NOT (i + 0x1F * -w / 2.5e1 % 07 >= 1L) OR b AND n IS NOT NULL\0",
        "t NOT LIKE 'a%_!%%b_c%d' ESCAPE '!' AND t IN ('it''s', 'é')\0a-%b-cd",
        "t NOT BETWEEN -9223372036854775808 AND d /* c */ -- c\n OR t + i <> t\0-12",
        "t CONTAINS 'r' AND t NOT STARTSWITH 'x' AND t ENDSWITH 'e' AND t = TRUE\0true",
    ];
    seeds.map(Into::into).into()
}

fn run(input: &[u8]) {
    let mut parts = input.splitn(2, |it| *it == 0);
    let text = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let value = parts.next().unwrap_or_default();
    let lookup = |name: &str| match name {
        "b" => Some(Value::Boolean(true)),
        "d" => Some(Value::Double(f64::NAN)),
        "i" => Some(Value::long(3)),
        "n" => None,
        "w" => Some(Value::long(i64::MIN)),
        _ => Some(Value::Text(value)),
    };
    for dialect in [Dialect::Jms, Dialect::Textual] {
        let selector = match Selector::parse(&text, dialect) {
            Ok(selector) => selector,
            Err(error) => {
                assert!((1..=text.chars().count() + 1).contains(&error.place));
                continue;
            }
        };
        assert!(selector.bytes() <= 256 + 64 * text.len());
        let passes = selector.matches(lookup);
        if let Ok(opposite) = Selector::parse(&format!("NOT ({text})"), dialect) {
            assert!(!(passes && opposite.matches(lookup)));
        }
    }
}
