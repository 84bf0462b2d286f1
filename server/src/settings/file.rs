//! Values from the TOML file.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use clap::Command;
use toml::de::{DeTable, DeValue};

use super::declaration::{CONFIG, LIST, names};
use super::error::nearest;
use super::given::Given;
use super::{Origin, SettingsError};

/// Reads the file that `config` names.
pub(super) fn read(command: &Command, config: &Given) -> Result<Vec<Given>, SettingsError> {
    let path = Path::new(&config.text);
    let document = fs::read_to_string(path).map_err(|cause| SettingsError::Unreadable {
        origin: config.origin.clone(),
        path: path.to_owned(),
        cause,
    })?;
    parse(command, path, &document)
}

fn parse(command: &Command, path: &Path, document: &str) -> Result<Vec<Given>, SettingsError> {
    let table =
        DeTable::parse(document).map_err(|error| syntax_error(command, path, document, &error))?;
    let keys = || names(command).filter(|name| *name != CONFIG);

    let mut lines = HashMap::new();
    let mut given = Vec::new();
    for (key, value) in table.get_ref() {
        let line = line_at(document, key.span().start);
        let origin = Origin::Key {
            key: key.get_ref().to_string(),
            path: path.to_owned(),
            line,
        };
        if value.get_ref().is_table() {
            return Err(SettingsError::Table { origin });
        }
        let dashed = key.get_ref().replace('_', "-");
        let Some(name) = keys().find(|name| *name == dashed) else {
            let nearest = nearest(&dashed, keys()).map(str::to_owned);
            return Err(SettingsError::UnknownName { origin, nearest });
        };
        if let Some(earlier_line) = lines.insert(name, line) {
            return Err(SettingsError::Repeated {
                origin,
                earlier_line,
            });
        }
        match value_text(value.get_ref(), takes_list(command, name)) {
            Ok(text) => given.push(Given::new(name, text.as_ref(), origin)?),
            Err(reason) => {
                return Err(SettingsError::InvalidValue {
                    origin,
                    value: document[value.span()].to_owned(),
                    reason: reason.to_owned(),
                });
            }
        }
    }
    Ok(given)
}

fn takes_list(command: &Command, name: &str) -> bool {
    command
        .get_arguments()
        .filter(|argument| argument.get_long() == Some(name))
        .filter_map(|argument| argument.get_value_names())
        .any(|value_names| value_names == [LIST])
}

/// The value as a flag would spell it, which is why quoting a number changes nothing.
fn value_text(value: &DeValue<'_>, takes_list: bool) -> Result<String, &'static str> {
    match value {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Integer(integer) => i128::from_str_radix(integer.as_str(), integer.radix())
            .map(|number| number.to_string())
            .map_err(|_| "the number is too large"),
        DeValue::Float(float) => Ok(float.to_string()),
        DeValue::Boolean(boolean) => Ok(boolean.to_string()),
        DeValue::Datetime(datetime) => Ok(datetime.to_string()),
        DeValue::Array(items) if takes_list => items
            .iter()
            .map(|item| value_text(item.get_ref(), false))
            .collect::<Result<Vec<_>, _>>()
            .map(|texts| texts.join(",")),
        DeValue::Array(_) | DeValue::Table(_) => Err("expected a single value, not a collection"),
    }
}

/// Toml's own rendering is not used because it echoes the line unescaped.
fn syntax_error(
    command: &Command,
    path: &Path,
    document: &str,
    error: &toml::de::Error,
) -> SettingsError {
    let line = line_at(document, error.span().map_or(0, |span| span.start));
    let text = document.lines().nth(line - 1).unwrap_or_default();
    // No setting holds a secret, but somebody may think that one does, or name the wrong file.
    let name = text.split_once('=').map(|it| it.0.trim().replace('_', "-"));
    let is_setting = name.is_some_and(|name| {
        names(command).any(|it| it == name && !it.ends_with("-file") && !it.ends_with("-key"))
    });
    let text = if is_setting { text } else { "(not shown)" };
    SettingsError::Syntax {
        path: path.to_owned(),
        line,
        text: text.to_owned(),
        reason: error.message().to_owned(),
    }
}

fn line_at(document: &str, position: usize) -> usize {
    let before = document.bytes().take(position);
    1 + before.filter(|&byte| byte == b'\n').count()
}
