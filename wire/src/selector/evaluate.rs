//! What a tree comes to for one message. Whatever cannot be worked out is unknown, as a missing property is.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::tree::{Arithmetic, Comparison, Node, Number, Step};
use super::{Dialect, TEXT_BYTES_MAX};
use crate::message::{Value, real_of_decimal};

enum Operand<'a> {
    Boolean(bool),
    Number(Number),
    Text(Cow<'a, [u8]>),
    /// It is there, and equals nothing.
    Other,
}

type Lookup<'l, 'v> = &'l dyn Fn(&str) -> Option<Value<'v>>;

pub fn is_true(root: &Node, dialect: Dialect, lookup: Lookup<'_, '_>) -> bool {
    let message = Message {
        converts: dialect == Dialect::Textual,
        lookup,
    };
    message.holds(root) == Some(true)
}

struct Message<'l, 'v> {
    converts: bool,
    lookup: Lookup<'l, 'v>,
}

/// `decisive` is true for OR and false for AND: one such side is enough, even if the other is unknown.
fn join(decisive: bool, left: Option<bool>, right: impl FnOnce() -> Option<bool>) -> Option<bool> {
    if left == Some(decisive) {
        return left;
    }
    right().filter(|right| *right == decisive || left.is_some())
}

impl<'l, 'v: 'l> Message<'l, 'v> {
    fn value(&self, node: &'l Node) -> Option<Operand<'l>> {
        match node {
            Node::Null => None,
            Node::Boolean(truth) => Some(Operand::Boolean(*truth)),
            Node::Number(number) => Some(Operand::Number(*number)),
            Node::Text(text) => Some(Operand::Text(text.as_bytes().into())),
            Node::Property(name) => Operand::of((self.lookup)(name)?),
            Node::Chain(first, steps) => {
                (steps.iter()).fold(self.value(first), |left, step| self.apply(left, step))
            }
        }
    }

    fn holds(&self, node: &'l Node) -> Option<bool> {
        self.value(node).map(|it| self.truth(&it))
    }

    fn truth(&self, operand: &Operand<'_>) -> bool {
        match operand {
            Operand::Boolean(truth) => *truth,
            Operand::Text(text) => self.converts && text.eq_ignore_ascii_case(b"true"),
            _ => false,
        }
    }

    fn number(&self, operand: &Operand<'_>) -> Option<Number> {
        match operand {
            Operand::Number(number) => Some(*number),
            Operand::Text(text) if self.converts => Number::read(text),
            _ => None,
        }
    }

    fn apply(&self, left: Option<Operand<'l>>, step: &'l Step) -> Option<Operand<'l>> {
        let truth = || left.as_ref().map(|it| self.truth(it));
        let is = |comparison, right| self.compare(left.as_ref()?, comparison, &self.value(right)?);
        let truth = match step {
            Step::Negate => return Some(Operand::Number(self.number(&left?)?.negated())),
            Step::Compute(arithmetic, right) => {
                return self.compute(left?, *arithmetic, self.value(right)?);
            }
            Step::Or(right) => join(true, truth(), || self.holds(right))?,
            Step::And(right) => join(false, truth(), || self.holds(right))?,
            Step::Not => !truth()?,
            Step::Compare(comparison, right) => is(*comparison, right)?,
            Step::Between(ends) => {
                let is_below_high = || is(Comparison::AtMost, &ends[1]);
                join(false, is(Comparison::AtLeast, &ends[0]), is_below_high)?
            }
            Step::Outside(ends) => {
                let is_above_high = || is(Comparison::Greater, &ends[1]);
                join(true, is(Comparison::Less, &ends[0]), is_above_high)?
            }
            Step::In(texts) => match left? {
                Operand::Text(text) => texts
                    .binary_search_by(|it| it.as_bytes().cmp(&text))
                    .is_ok(),
                _ => return None,
            },
            Step::Like(pattern) => match left? {
                Operand::Text(text) => pattern.matches(&String::from_utf8_lossy(&text)),
                _ => false,
            },
            Step::IsNull => left.is_none(),
        };
        Some(Operand::Boolean(truth))
    }

    /// Values of different types are in no order. Text that is to be read as a number and is none is unknown.
    fn compare(
        &self,
        left: &Operand<'_>,
        comparison: Comparison,
        right: &Operand<'_>,
    ) -> Option<bool> {
        use Operand::{Boolean, Number, Text};
        let order = match (left, right) {
            (Text(left), Text(right)) => Some(left.cmp(right)),
            (Number(left), Number(right)) => left.order(*right),
            (Boolean(left), Boolean(right)) => Some(left.cmp(right)),
            (Text(_), Number(_)) | (Number(_), Text(_)) if self.converts => {
                self.number(left)?.order(self.number(right)?)
            }
            (Text(_), Boolean(_)) | (Boolean(_), Text(_)) if self.converts => {
                Some(self.truth(left).cmp(&self.truth(right)))
            }
            _ => None,
        };
        Some(order.is_some_and(match comparison {
            Comparison::Equal => Ordering::is_eq,
            Comparison::Less => Ordering::is_lt,
            Comparison::AtMost => Ordering::is_le,
            Comparison::Greater => Ordering::is_gt,
            Comparison::AtLeast => Ordering::is_ge,
        }))
    }

    fn compute(
        &self,
        left: Operand<'l>,
        arithmetic: Arithmetic,
        right: Operand<'l>,
    ) -> Option<Operand<'l>> {
        match (self.number(&left), self.number(&right), left) {
            (Some(left), Some(right), _) => Some(Operand::Number(left.compute(arithmetic, right))),
            (_, _, Operand::Text(text)) if arithmetic == Arithmetic::Add => {
                let more = right.into_text()?;
                // Without a limit, a short selector could make a thousand copies of a long property.
                let fits = text.len() + more.len() <= TEXT_BYTES_MAX;
                fits.then(|| Operand::Text([text, more].concat().into()))
            }
            _ => None,
        }
    }
}

impl<'a> Operand<'a> {
    fn of(value: Value<'a>) -> Option<Self> {
        let real = |number| Self::Number(Number::Real(number));
        Some(match value {
            Value::Void => return None,
            Value::Boolean(truth) => Self::Boolean(truth),
            Value::Integer(_, number) => Self::Number(Number::Whole(number)),
            Value::Float(number) => real(number.into()),
            Value::Double(number) => real(number),
            Value::Decimal(digits, scale) => real(real_of_decimal(digits, scale)),
            Value::Time(seconds) => real(seconds as f64),
            Value::Text(text) => Self::Text(text.into()),
            Value::Bytes(_) | Value::Array(_) | Value::Table(_) => Self::Other,
        })
    }

    fn into_text(self) -> Option<Cow<'a, [u8]>> {
        let text = match self {
            Self::Text(text) => return Some(text),
            Self::Boolean(truth) => truth.to_string(),
            Self::Number(Number::Whole(number)) => number.to_string(),
            Self::Number(Number::Real(number)) => format!("{number:?}"),
            Self::Other => return None,
        };
        Some(text.into_bytes().into())
    }
}

impl Number {
    fn read(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?;
        // Words such as "inf" and "nan" would parse too.
        let real = || text.parse().ok().filter(|it: &f64| it.is_finite());
        (text.parse().ok().map(Self::Whole)).or_else(|| real().map(Self::Real))
    }

    fn real(self) -> f64 {
        match self {
            Self::Whole(number) => number as f64,
            Self::Real(number) => number,
        }
    }

    fn order(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Whole(left), Self::Whole(right)) => Some(left.cmp(&right)),
            _ => self.real().partial_cmp(&other.real()),
        }
    }

    fn negated(self) -> Self {
        Self::Whole(0).compute(Arithmetic::Subtract, self)
    }

    /// A quotient is never whole, as in ActiveMQ. Neither is what would overflow.
    fn compute(self, arithmetic: Arithmetic, other: Self) -> Self {
        type Ways = (fn(i64, i64) -> Option<i64>, fn(f64, f64) -> f64);
        let (whole, real): Ways = match arithmetic {
            Arithmetic::Add => (i64::checked_add, |left, right| left + right),
            Arithmetic::Subtract => (i64::checked_sub, |left, right| left - right),
            Arithmetic::Multiply => (i64::checked_mul, |left, right| left * right),
            Arithmetic::Divide => (|_, _| None, |left, right| left / right),
            Arithmetic::Remainder => (i64::checked_rem, |left, right| left % right),
        };
        let exact = match (self, other) {
            (Self::Whole(left), Self::Whole(right)) => whole(left, right),
            _ => None,
        };
        exact.map_or_else(|| Self::Real(real(self.real(), other.real())), Self::Whole)
    }
}
