//! Reads a password or a secret key as editors and shells save it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use corewood_wire::access::secrets_in;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::Error;

/// A file that reaches this was named by mistake.
const FILE_BYTES_MAX: usize = 4 << 10;

const PASSWORD: &str = "a password";
const SECRET_KEY: &str = "a secret key";

/// Gives the one line that is not blank, without the spaces around it.
pub fn read_password_file(path: &Path) -> Result<String, Error> {
    read_file(PASSWORD, path)
}

/// As [`read_password_file`], from a `source` that errors call `path`.
pub fn read_password(source: impl Read, path: &Path) -> Result<String, Error> {
    read_secret(PASSWORD, source, path)
}

/// As [`read_password_file`], and `-` is standard input.
pub fn read_secret_key_file(path: &Path) -> Result<String, Error> {
    match path == Path::new("-") {
        true => read_secret(SECRET_KEY, io::stdin(), path),
        false => read_file(SECRET_KEY, path),
    }
}

fn read_file(role: &'static str, path: &Path) -> Result<String, Error> {
    let file = File::open(path).map_err(|cause| unusable(role, path, cause))?;
    read_secret(role, file, path)
}

fn read_secret(role: &'static str, source: impl Read, path: &Path) -> Result<String, Error> {
    let mut decoding = DecodeReaderBytesBuilder::new();
    let source = decoding.utf8_passthru(true).build(source);
    let mut text = String::new();
    let read = source.take(FILE_BYTES_MAX as u64).read_to_string(&mut text);
    if read.map_err(|cause| unusable(role, path, cause))? == FILE_BYTES_MAX {
        return Err(unusable(role, path, "it has 4 KiB or more"));
    }
    match Vec::from_iter(secrets_in(&text))[..] {
        [] => Err(unusable(role, path, "it is empty")),
        [secret] if secret.contains('\0') => Err(unusable(role, path, "it has a NUL byte")),
        [secret] => Ok(secret.to_owned()),
        _ => Err(unusable(role, path, "it has several lines")),
    }
}

fn unusable(role: &'static str, path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::File {
        role,
        path: path.to_owned(),
        problem: format!("{problem}; give a file with just {role}, on one line in UTF-8"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<String, Error> {
        read_password(bytes, Path::new("file"))
    }

    #[test]
    fn what_an_editor_adds_is_dropped() {
        for text in ["a é", "a é\n", "\u{feff}a é\r\n\r\n", "\n a é \n"] {
            assert_eq!(read(text.as_bytes()).unwrap(), "a é");
        }
        assert_eq!(read(b"\xff\xfea\0 \0\xe9\0\r\0\n\0").unwrap(), "a é");
    }

    #[test]
    fn a_file_that_is_no_password_is_refused_and_not_quoted() {
        let long = "hush".repeat(FILE_BYTES_MAX);
        for bytes in [
            &b" \n"[..],
            b"hush\nb",
            b"hush\xe9",
            b"hush\0",
            long.as_bytes(),
        ] {
            let message = read(bytes).unwrap_err().to_string();
            assert!(message.contains("one line") && !message.contains("hush"));
        }
    }
}
