//! The words of a selector.

use super::{Fault, Problem};

/// The longer before the shorter.
const SYMBOLS: [&str; 14] = [
    "<>", "<=", ">=", "<", ">", "=", "+", "-", "*", "/", "%", "(", ")", ",",
];
const KEYWORDS: [&str; 13] = [
    "AND", "BETWEEN", "ESCAPE", "FALSE", "IN", "IS", "LIKE", "NOT", "NULL", "OR", "TRUE", "XPATH",
    "XQUERY",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Token<'a> {
    /// A symbol, or a keyword in capitals.
    Fixed(&'static str),
    Name(&'a str),
    /// What is between the quotes, in which a quote is still doubled.
    Text(&'a str),
    Whole(u64),
    Real(f64),
    End,
}

/// Each with its offset. The last is `End`.
pub fn split(text: &str, mut offset: usize) -> Result<Vec<(usize, Token<'_>)>, Fault> {
    let mut tokens = Vec::new();
    while offset < text.len() {
        let (length, token) = first(&text[offset..]).map_err(|problem| (offset, problem))?;
        tokens.extend(token.map(|token| (offset, token)));
        offset += length;
    }
    tokens.push((offset, Token::End));
    Ok(tokens)
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || matches!(letter, '_' | '$')
}

fn run(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|it| !belongs(it)).unwrap_or(text.len())
}

/// The length of what `rest` begins with, which is no token if it is space or a comment.
fn first(rest: &str) -> Result<(usize, Option<Token<'_>>), Problem> {
    let (length, token) = match rest.as_bytes() {
        [space, ..] if space.is_ascii_whitespace() => return Ok((1, None)),
        // Without a line's end it is two signs, as in ActiveMQ.
        [b'-', b'-', ..] if rest.contains(['\n', '\r']) => {
            return Ok((run(rest, |it| !matches!(it, '\n' | '\r')), None));
        }
        [b'/', b'*', ..] => {
            let inside = rest[2..].find("*/").ok_or(Problem::Unclosed("*/"))?;
            return Ok((inside + 4, None));
        }
        [b'\'', ..] => {
            let mut end = 0;
            while rest[end..].starts_with('\'') {
                let inside = rest[end + 1..].find('\'');
                end += 2 + inside.ok_or(Problem::Unclosed("a single quote"))?;
            }
            (end, Token::Text(&rest[1..end - 1]))
        }
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(rest).ok_or(Problem::Number)?,
        _ if rest.starts_with(is_in_name) => {
            let name = &rest[..run(rest, is_in_name)];
            let keyword = KEYWORDS.iter().find(|it| it.eq_ignore_ascii_case(name));
            let token = keyword.map_or(Token::Name(name), |it| Token::Fixed(it));
            (name.len(), token)
        }
        _ => {
            let symbol = SYMBOLS.iter().find(|it| rest.starts_with(**it));
            let symbol = symbol.ok_or(Problem::Character)?;
            (symbol.len(), Token::Fixed(symbol))
        }
    };
    Ok((length, Some(token)))
}

/// In one of Java's forms. A word may follow at once, as in `a=1or b=2`.
fn number(rest: &str) -> Option<(usize, Token<'static>)> {
    let digits_end = |start: usize, radix| start + run(&rest[start..], |it| it.is_digit(radix));
    let is_at = |offset: usize, letters: &[char]| rest[offset..].starts_with(letters);
    let whole = |start, end, radix| {
        let number = u64::from_str_radix(&rest[start..end], radix).ok()?;
        let suffix = usize::from(is_at(end, &['l', 'L']));
        Some((end + suffix, Token::Whole(number)))
    };
    if is_at(0, &['0']) && is_at(1, &['x', 'X']) {
        return whole(2, digits_end(2, 16), 16);
    }
    let whole_end = digits_end(0, 10);
    let mut end = whole_end;
    if is_at(end, &['.']) {
        end = digits_end(end + 1, 10);
    }
    if is_at(end, &['e', 'E']) {
        end = digits_end(end + 1 + usize::from(is_at(end + 1, &['+', '-'])), 10);
    }
    let has_suffix = is_at(end, &['f', 'F', 'd', 'D']);
    if end == whole_end && !has_suffix {
        return whole(0, end, if is_at(0, &['0']) { 8 } else { 10 });
    }
    let number = match is_at(end, &['f', 'F']) {
        true => rest[..end].parse::<f32>().ok()?.into(),
        false => rest[..end].parse::<f64>().ok()?,
    };
    let length = end + usize::from(has_suffix);
    number.is_finite().then_some((length, Token::Real(number)))
}
