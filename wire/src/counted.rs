//! Runs of bytes, alone or behind their length, as most formats here have them. Numbers are big-endian.

use bytes::{Buf, BufMut};

/// The input has ended before what was to be taken from it. Each format has its own words for that.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Truncated;

pub(crate) fn take<'a>(input: &mut &'a [u8], count: usize) -> Result<&'a [u8], Truncated> {
    input.split_off(..count).ok_or(Truncated)
}

pub(crate) fn take_array<const COUNT: usize>(input: &mut &[u8]) -> Result<[u8; COUNT], Truncated> {
    let (array, rest) = input.split_first_chunk().ok_or(Truncated)?;
    *input = rest;
    Ok(*array)
}

/// Of `width` bytes, which are at most 8.
#[inline]
pub(crate) fn take_number(input: &mut &[u8], width: usize) -> Result<u64, Truncated> {
    input.try_get_uint(width).or(Err(Truncated))
}

/// Takes a length of `width` bytes, and then that many.
#[inline]
pub(crate) fn take_counted<'a>(input: &mut &'a [u8], width: usize) -> Result<&'a [u8], Truncated> {
    let count = take_number(input, width)?;
    take(input, count as usize)
}

/// The caller sees to it that the length fits.
#[inline]
pub(crate) fn put_counted(output: &mut Vec<u8>, width: usize, bytes: &[u8]) {
    output.put_uint(bytes.len() as u64, width);
    output.extend_from_slice(bytes);
}

/// As many of the first characters as fit.
pub(crate) fn cut(text: &str, bytes_max: usize) -> &str {
    let mut ends = (0..=text.len().min(bytes_max)).rev();
    ends.find_map(|end| text.get(..end)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_put_is_taken_whole_or_not_at_all() {
        for width in 1..=8 {
            let mut bytes = Vec::new();
            put_counted(&mut bytes, width, b"abc");
            assert_eq!(bytes, [&[0; 7][..width - 1], b"\x03abc"].concat());
            for end in 0..bytes.len() {
                assert_eq!(take_counted(&mut &bytes[..end], width), Err(Truncated));
            }
            bytes.push(b'd');
            let input = &mut &bytes[..];
            assert_eq!(take_counted(input, width), Ok(&b"abc"[..]));
            assert_eq!(take_array(input), Ok(*b"d"));
            assert_eq!(take_array::<1>(input), Err(Truncated));
        }
    }

    #[test]
    fn text_is_cut_between_characters() {
        let starts = [0, 1, 2, 3, 4, 5, 99].map(|bytes| cut("a€b", bytes));
        assert_eq!(starts, ["", "a", "a", "a", "a€", "a€b", "a€b"]);
    }
}
