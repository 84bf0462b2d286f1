//! A selector once it is parsed. A run of operators is a list, so only nesting makes a tree deep.

use super::like::Pattern;

pub enum Node {
    Null,
    Boolean(bool),
    Number(Number),
    Text(Box<str>),
    Property(Box<str>),
    /// Each step works on the result of the one before.
    Chain(Box<Node>, Box<[Step]>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Number {
    Whole(i64),
    Real(f64),
}

pub enum Step {
    Or(Node),
    And(Node),
    Not,
    Negate,
    Compute(Arithmetic, Node),
    Compare(Comparison, Node),
    Between(Box<[Node; 2]>),
    /// Not the opposite of `Between`, since a value of another type is neither.
    Outside(Box<[Node; 2]>),
    /// Sorted.
    In(Box<[Box<str>]>),
    Like(Box<Pattern>),
    IsNull,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Node {
    pub fn then(self, steps: Vec<Step>) -> Self {
        match steps.is_empty() {
            true => self,
            false => Self::Chain(Box::new(self), steps.into()),
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Null | Self::Boolean(_) | Self::Number(_) => 0,
            Self::Text(text) | Self::Property(text) => text.len(),
            Self::Chain(first, steps) => {
                size_of::<Self>()
                    + first.heap_bytes()
                    + steps.iter().map(Step::bytes).sum::<usize>()
            }
        }
    }
}

impl Step {
    fn bytes(&self) -> usize {
        let heap_bytes = match self {
            Self::Not | Self::Negate | Self::IsNull => 0,
            Self::Or(node) | Self::And(node) | Self::Compute(_, node) | Self::Compare(_, node) => {
                node.heap_bytes()
            }
            Self::Between(ends) | Self::Outside(ends) => {
                size_of_val(&**ends) + ends.iter().map(Node::heap_bytes).sum::<usize>()
            }
            Self::In(texts) => texts.iter().map(|it| size_of_val(it) + it.len()).sum(),
            Self::Like(pattern) => pattern.bytes(),
        };
        size_of::<Self>() + heap_bytes
    }
}
