//! Tokens to a tree, by one function for each level of precedence, from the loosest to the tightest.

use super::like::Pattern;
use super::token::{self, Token};
use super::tree::{Arithmetic, Comparison, Node, Number, Step};
use super::{DEPTH_MAX, Dialect, Fault, Problem};

const ORDERINGS: [(&str, Comparison); 4] = [
    ("<", Comparison::Less),
    ("<=", Comparison::AtMost),
    (">", Comparison::Greater),
    (">=", Comparison::AtLeast),
];
const SUMS: [(&str, Arithmetic); 2] = [("+", Arithmetic::Add), ("-", Arithmetic::Subtract)];
const PRODUCTS: [(&str, Arithmetic); 3] = [
    ("*", Arithmetic::Multiply),
    ("/", Arithmetic::Divide),
    ("%", Arithmetic::Remainder),
];
/// Each with whether anything may come before the text, and after it.
const SEARCHES: [(&str, (bool, bool)); 3] = [
    ("CONTAINS", (true, true)),
    ("STARTSWITH", (false, true)),
    ("ENDSWITH", (true, false)),
];
/// ActiveMQ selects by these too. To take them for properties would silently select nothing.
const UNKNOWN_HEADERS: [&str; 9] = [
    "JMSActiveMQBrokerInTime",
    "JMSActiveMQBrokerOutTime",
    "JMSActiveMQBrokerPath",
    "JMSDestination",
    "JMSRedelivered",
    "JMSReplyTo",
    "JMSXDeliveryCount",
    "JMSXGroupFirstForConsumer",
    "JMSXProducerTXID",
];

pub fn parse(text: &str, start: usize, dialect: Dialect) -> Result<Node, Fault> {
    let mut parser = Parser {
        tokens: token::split(text, start)?,
        next: 0,
        depth: 0,
        dialect,
    };
    // Only JMS has a prefix.
    if dialect == Dialect::Jms || start > 0 {
        for &(offset, token) in &parser.tokens {
            if let Some(name) = UNKNOWN_HEADERS
                .into_iter()
                .find(|&it| token == Token::Name(it))
            {
                return Err((offset, Problem::Unsupported(name)));
            }
        }
    }
    if parser.peek() == Token::End {
        return Ok(Node::Boolean(true));
    }
    let root = parser.checked(Parser::any, Need::Condition)?;
    match parser.peek() {
        Token::End => Ok(root),
        _ => Err(parser.expected("an operator or the end")),
    }
}

/// What an operator asks of an operand, as far as the text alone can show it.
#[derive(Clone, Copy)]
enum Need {
    Condition,
    Number,
    NotNull,
}

impl Need {
    fn check(self, node: &Node, offset: usize) -> Result<(), Fault> {
        let (may_be_condition, may_be_number) = match node {
            Node::Null => return Err((offset, Problem::Null)),
            Node::Property(_) => (true, true),
            Node::Boolean(_) => (true, false),
            Node::Number(_) => (false, true),
            Node::Text(_) => (false, false),
            Node::Chain(_, steps) => match steps.last() {
                Some(Step::Compute(..) | Step::Negate) => (false, true),
                _ => (true, false),
            },
        };
        let wanted = match self {
            Self::Condition if !may_be_condition => "a condition, such as a = 1,",
            Self::Number if !may_be_number => "a number or a property",
            _ => return Ok(()),
        };
        Err((offset, Problem::Expected(wanted)))
    }
}

struct Parser<'a> {
    tokens: Vec<(usize, Token<'a>)>,
    next: usize,
    depth: usize,
    dialect: Dialect,
}

type Level<'a> = fn(&mut Parser<'a>) -> Result<Node, Fault>;

impl<'a> Parser<'a> {
    fn peek(&self) -> Token<'a> {
        self.tokens[self.next].1
    }

    fn offset(&self) -> usize {
        self.tokens[self.next].0
    }

    fn expected(&self, what: &'static str) -> Fault {
        (self.offset(), Problem::Expected(what))
    }

    fn take(&mut self, word: &str) -> bool {
        let is_next = match self.peek() {
            Token::Fixed(fixed) => fixed == word,
            // The searches are not reserved, so properties may have their names.
            Token::Name(name) => {
                self.dialect == Dialect::Textual && name.eq_ignore_ascii_case(word)
            }
            _ => false,
        };
        self.next += usize::from(is_next);
        is_next
    }

    fn take_one<T: Copy>(&mut self, words: &[(&str, T)]) -> Option<T> {
        words.iter().find(|it| self.take(it.0)).map(|it| it.1)
    }

    fn require(&mut self, word: &'static str) -> Result<(), Fault> {
        self.take(word).then_some(()).ok_or(self.expected(word))
    }

    fn text(&mut self) -> Result<Box<str>, Fault> {
        let Token::Text(text) = self.peek() else {
            return Err(self.expected("text in single quotes"));
        };
        self.next += 1;
        Ok(text.replace("''", "'").into())
    }

    fn checked(&mut self, level: Level<'a>, need: Need) -> Result<Node, Fault> {
        let offset = self.offset();
        let node = level(self)?;
        need.check(&node, offset)?;
        Ok(node)
    }

    /// Every cycle of calls goes through here.
    fn nested(&mut self, level: Level<'a>) -> Result<Node, Fault> {
        if self.depth == DEPTH_MAX {
            return Err((self.tokens[self.next - 1].0, Problem::TooDeep));
        }
        self.depth += 1;
        let node = level(self);
        self.depth -= 1;
        node
    }

    fn any(&mut self) -> Result<Node, Fault> {
        self.joined("OR", Step::Or, Self::all)
    }

    fn all(&mut self) -> Result<Node, Fault> {
        self.joined("AND", Step::And, Self::negation)
    }

    fn joined(
        &mut self,
        word: &str,
        step: fn(Node) -> Step,
        level: Level<'a>,
    ) -> Result<Node, Fault> {
        let (offset, first, mut steps) = (self.offset(), level(self)?, Vec::new());
        while self.take(word) {
            Need::Condition.check(&first, offset)?;
            steps.push(step(self.checked(level, Need::Condition)?));
        }
        Ok(first.then(steps))
    }

    fn negation(&mut self) -> Result<Node, Fault> {
        match self.take("NOT") {
            true => self.opposite(|it| it.nested(Self::negation)),
            false => self.equality(),
        }
    }

    fn opposite(&mut self, level: Level<'a>) -> Result<Node, Fault> {
        Ok(self.checked(level, Need::Condition)?.then(vec![Step::Not]))
    }

    fn equality(&mut self) -> Result<Node, Fault> {
        let (offset, first, mut steps) = (self.offset(), self.comparison()?, Vec::new());
        loop {
            let (is_negated, step) = if self.take("IS") {
                let is_negated = self.take("NOT");
                self.require("NULL")?;
                (is_negated, Step::IsNull)
            } else if let Some(is_negated) = self.take_one(&[("=", false), ("<>", true)]) {
                Need::NotNull.check(&first, offset)?;
                let other = self.checked(Self::comparison, Need::NotNull)?;
                (is_negated, Step::Compare(Comparison::Equal, other))
            } else {
                return Ok(first.then(steps));
            };
            steps.push(step);
            steps.extend(is_negated.then_some(Step::Not));
        }
    }

    fn comparison(&mut self) -> Result<Node, Fault> {
        let (offset, first) = (self.offset(), self.sum()?);
        if let Some(comparison) = self.take_one(&ORDERINGS) {
            Need::Number.check(&first, offset)?;
            let other = self.checked(Self::sum, Need::Number)?;
            return Ok(first.then(vec![Step::Compare(comparison, other)]));
        }
        let is_negated = self.take("NOT");
        let step = if self.take("BETWEEN") {
            Need::Number.check(&first, offset)?;
            let low = self.checked(Self::sum, Need::Number)?;
            self.require("AND")?;
            let ends = Box::new([low, self.checked(Self::sum, Need::Number)?]);
            let step = if is_negated {
                Step::Outside
            } else {
                Step::Between
            };
            return Ok(first.then(vec![step(ends)]));
        } else if self.take("IN") {
            Step::In(self.list()?)
        } else if self.take("LIKE") {
            Step::Like(Box::new(Pattern::like(&self.text()?, self.escape()?)))
        } else if let Some((before, after)) = self.take_one(&SEARCHES) {
            Step::Like(Box::new(Pattern::search(before, &self.text()?, after)))
        } else if is_negated {
            return Err(self.expected("BETWEEN, IN or LIKE"));
        } else {
            return Ok(first);
        };
        let steps = [step].into_iter().chain(is_negated.then_some(Step::Not));
        Ok(first.then(steps.collect()))
    }

    fn list(&mut self) -> Result<Box<[Box<str>]>, Fault> {
        self.require("(")?;
        let mut texts = vec![self.text()?];
        while self.take(",") {
            texts.push(self.text()?);
        }
        self.require(")")?;
        texts.sort_unstable();
        Ok(texts.into())
    }

    fn escape(&mut self) -> Result<Option<char>, Fault> {
        if !self.take("ESCAPE") {
            return Ok(None);
        }
        let fault = self.expected("one character in single quotes");
        self.text()?.parse().map(Some).map_err(|_| fault)
    }

    fn sum(&mut self) -> Result<Node, Fault> {
        self.computed(&SUMS, |it| it.computed(&PRODUCTS, Self::unary))
    }

    fn computed(&mut self, words: &[(&str, Arithmetic)], level: Level<'a>) -> Result<Node, Fault> {
        let (first, mut steps) = (level(self)?, Vec::new());
        while let Some(arithmetic) = self.take_one(words) {
            steps.push(Step::Compute(arithmetic, level(self)?));
        }
        Ok(first.then(steps))
    }

    fn unary(&mut self) -> Result<Node, Fault> {
        if self.take("+") {
            self.nested(Self::unary)
        } else if self.take("-") {
            // The least whole number has no opposite to be made from.
            if self.peek() == Token::Whole(i64::MIN.unsigned_abs()) {
                self.next += 1;
                return Ok(Node::Number(Number::Whole(i64::MIN)));
            }
            Ok(self.nested(Self::unary)?.then(vec![Step::Negate]))
        } else if self.take("NOT") {
            self.opposite(|it| it.nested(Self::unary))
        } else if self.take("(") {
            let inside = self.nested(Self::any)?;
            self.require(")")?;
            Ok(inside)
        } else {
            self.value()
        }
    }

    fn value(&mut self) -> Result<Node, Fault> {
        let offset = self.offset();
        let node = match self.peek() {
            Token::Text(_) => return self.text().map(Node::Text),
            Token::Name(_) if self.tokens[self.next + 1].1 == Token::Fixed("(") => {
                return Err((offset, Problem::Unsupported("a function")));
            }
            Token::Name(name) => Node::Property(name.into()),
            Token::Whole(number) => Node::Number(
                number
                    .try_into()
                    .map_or(Number::Real(number as f64), Number::Whole),
            ),
            Token::Real(number) => Node::Number(Number::Real(number)),
            Token::Fixed("TRUE") => Node::Boolean(true),
            Token::Fixed("FALSE") => Node::Boolean(false),
            Token::Fixed("NULL") => Node::Null,
            Token::Fixed(word @ ("XPATH" | "XQUERY")) => {
                return Err((offset, Problem::Unsupported(word)));
            }
            Token::Fixed(_) | Token::End => return Err(self.expected("a property or a value")),
        };
        self.next += 1;
        Ok(node)
    }
}
