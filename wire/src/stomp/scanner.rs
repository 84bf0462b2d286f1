//! Where a frame ends, found while it arrives. That is the same in every version.

use std::ffi::CStr;

use super::{DecodeError, HEAD_BYTES_MAX, HEADERS_MAX};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scan {
    /// So many leading bytes are heart-beats, which the caller drops.
    Beats(usize),
    /// The whole frame has this many bytes, which may not all be there yet.
    Size(usize),
    /// The head is bounded here. A body without a `content-length` is the caller's to bound.
    More,
}

/// Remembers how far it has read, so that a frame costs the same however it is cut up.
#[derive(Debug, Default)]
pub struct Scanner {
    seen: usize,
    line_start: usize,
    lines: usize,
    content_length: Option<u32>,
    body_start: Option<usize>,
}

impl Scanner {
    /// `input` begins where a frame does. After `More`, it has to begin with the same bytes again.
    pub fn scan(&mut self, input: &[u8]) -> Result<Scan, DecodeError> {
        let scan = self.advance(input);
        if scan != Ok(Scan::More) {
            *self = Self::default();
        }
        scan
    }

    fn advance(&mut self, input: &[u8]) -> Result<Scan, DecodeError> {
        let beats = input.iter().take_while(|it| matches!(it, b'\r' | b'\n'));
        if let count @ 1.. = beats.count() {
            return Ok(Scan::Beats(count));
        }
        let Some(body_start) = self.body_start(input)? else {
            return Ok(Scan::More);
        };
        if let Some(length) = self.content_length {
            return Ok(Scan::Size(body_start + length as usize + 1));
        }
        // This searches a word at a time.
        match CStr::from_bytes_until_nul(input.get(self.seen..).unwrap_or_default()) {
            Ok(rest) => Ok(Scan::Size(self.seen + rest.count_bytes() + 1)),
            Err(_) => {
                self.seen = input.len();
                Ok(Scan::More)
            }
        }
    }

    /// Reads on in the head, until that has ended.
    pub(super) fn body_start(&mut self, input: &[u8]) -> Result<Option<usize>, DecodeError> {
        let head = &input[..input.len().min(HEAD_BYTES_MAX)];
        while self.body_start.is_none() {
            let unseen = head.get(self.seen..).unwrap_or_default();
            let Some(length) = unseen.iter().position(|it| matches!(it, b'\n' | 0)) else {
                self.seen = head.len();
                return match head.len() {
                    HEAD_BYTES_MAX => Err(DecodeError::HeadTooLarge),
                    _ => Ok(None),
                };
            };
            self.seen += length + 1;
            self.take_line(&head[self.line_start..self.seen])?;
            self.line_start = self.seen;
        }
        Ok(self.body_start)
    }

    fn take_line(&mut self, line: &[u8]) -> Result<(), DecodeError> {
        match line {
            [.., 0] => return Err(DecodeError::NulInHead),
            b"\n" | b"\r\n" => self.body_start = Some(self.seen),
            _ if self.lines > HEADERS_MAX => return Err(DecodeError::TooManyHeaders),
            _ => self.lines += 1,
        }
        if self.content_length.is_none()
            && let Some(digits) = line.strip_prefix(b"content-length:")
        {
            let length = str::from_utf8(digits)
                .ok()
                .and_then(|it| it.trim().parse().ok());
            self.content_length = Some(length.ok_or(DecodeError::ContentLength)?);
        }
        Ok(())
    }
}
