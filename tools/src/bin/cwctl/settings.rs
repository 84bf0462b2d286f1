//! Showing and changing settings, which topics and queues both have.

use clap::Args;
use corewood_tools::SettingSource;
use serde::Serialize;

use crate::cli;
use crate::report::{Row, Table, optional};

/// The command has to declare the group `change`.
#[derive(Debug, Args)]
pub struct Edits {
    /// Give a setting a value; may be repeated
    #[arg(long, short, group = "change", value_name = "NAME=VALUE", value_parser = cli::pair)]
    set: Vec<(String, String)>,

    /// Return a setting to its default; may be repeated
    #[arg(long, group = "change", value_name = "NAME", value_parser = cli::name)]
    unset: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Setting {
    name: String,
    value: Option<String>,
    source: &'static str,
}

impl Edits {
    /// As the client takes them.
    pub fn changes(&self) -> Vec<(&str, Option<&str>)> {
        let set = self.set.iter();
        let set = set.map(|(name, value)| (name.as_str(), Some(value.as_str())));
        let unset = self.unset.iter().map(|name| (name.as_str(), None));
        set.chain(unset).collect()
    }
}

/// Whether it was given to the topic or queue itself.
pub fn is_own(setting: &corewood_tools::Setting) -> bool {
    matches!(setting.source, SettingSource::Topic | SettingSource::Queue)
}

pub fn table(settings: Vec<corewood_tools::Setting>, with_inherited: bool) -> Table<Setting> {
    let shown = settings.into_iter();
    let shown = shown.filter(|setting| with_inherited || is_own(setting));
    Table(shown.map(Setting::from).collect())
}

impl From<corewood_tools::Setting> for Setting {
    fn from(setting: corewood_tools::Setting) -> Self {
        Self {
            name: setting.name.to_string(),
            value: setting.value.map(|value| value.to_string()),
            source: match setting.source {
                SettingSource::Topic => "topic",
                SettingSource::Queue => "queue",
                SettingSource::Broker => "broker",
                SettingSource::Default => "default",
            },
        }
    }
}

impl Row for Setting {
    const HEADINGS: &[&str] = &["SETTING", "VALUE", "SOURCE"];

    fn cells(&self) -> Vec<String> {
        let value = optional(self.value.as_ref());
        vec![self.name.clone(), value, self.source.to_owned()]
    }
}
