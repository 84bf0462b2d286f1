//! Where a topic's settings come from when it does not give them itself, and how they are edited.

use super::definition::words;
use super::metadata::Metadata;
use super::topic_settings::DEFINITIONS;
use super::{Definition, Kind, NodeId, Overrides, Rejection, Scope, TopicSettings};
use crate::settings::Settings;

/// Who gave a setting a value. The earlier wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Topic,
    Queue,
    Node,
    Cluster,
    /// A flag, a variable or the file.
    StartUp,
    BuiltIn,
}

/// The layers beneath every topic's own settings.
#[derive(Debug, Clone)]
pub(crate) struct Defaults {
    pub(super) node: Overrides,
    pub(super) cluster: Overrides,
    start_up: TopicSettings,
    built_in: TopicSettings,
}

/// One setting, and every value that it has been given.
#[derive(Debug)]
pub(crate) struct Explanation<S: 'static = TopicSettings> {
    pub definition: &'static Definition<S>,
    /// The one in force comes first.
    pub values: Vec<(Source, String)>,
}

/// A change to one setting.
#[derive(Debug, Clone)]
pub(crate) enum Edit {
    Set(String),
    /// Returns it to its default.
    Unset,
    AddToList(String),
    TakeFromList(String),
}

impl Defaults {
    /// Whether nobody has chosen a default for `max.message.bytes`.
    pub(crate) fn has_built_in_batch_limit(&self) -> bool {
        let is_set = [&self.node, &self.cluster]
            .iter()
            .any(|it| it.contains_key("max.message.bytes"));
        !is_set && self.start_up.max_message_bytes == self.built_in.max_message_bytes
    }
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            node: Overrides::new(),
            cluster: Overrides::new(),
            start_up: TopicSettings::of_server(settings),
            built_in: TopicSettings::of_server(&Settings::built_in()),
        }
    }

    /// Takes in the layers that `metadata` has for `node`.
    pub(super) fn follow(&mut self, metadata: &Metadata, node: NodeId) {
        self.cluster = metadata.overrides(Scope::Cluster);
        self.node = metadata.overrides(Scope::Node(node));
        let usual = metadata.usual_in_sync_min() as i64;
        (self.start_up.in_sync_min, self.built_in.in_sync_min) = (usual, usual);
    }

    /// The settings of a topic that has been given `own`.
    pub(super) fn resolve(&self, own: &Overrides) -> Result<TopicSettings, Rejection> {
        let mut settings = self.start_up.clone();
        for overrides in [&self.cluster, &self.node, own] {
            settings.apply(overrides)?;
        }
        settings.check().map(|()| settings)
    }

    /// As [`Self::resolve`], for settings that have been committed. A node with a newer release may
    /// have accepted one that this does not know, and that must not keep the topic from being served.
    pub(super) fn in_force(&self, own: &Overrides) -> TopicSettings {
        let mut settings = self.start_up.clone();
        for setting in [&self.cluster, &self.node, own].into_iter().flatten() {
            let setting = [(setting.0.clone(), setting.1.clone())];
            if let Err(problem) = settings.apply(&setting.into()) {
                tracing::warn!("this node ignores a setting: {problem}");
            }
        }
        settings
    }

    /// The settings that apply where `scope` gives none.
    pub(super) fn beneath(&self, scope: Scope) -> Result<TopicSettings, Rejection> {
        let layers: &[_] = match scope {
            Scope::Topic(_) => &[&self.cluster, &self.node],
            Scope::Node(_) => &[&self.cluster],
            Scope::Cluster => &[],
        };
        let mut settings = self.start_up.clone();
        for overrides in layers {
            settings.apply(overrides)?;
        }
        Ok(settings)
    }

    pub(crate) fn explain<'a>(
        &'a self,
        own: &'a Overrides,
    ) -> impl Iterator<Item = Explanation> + 'a {
        let layers = [
            (Source::Topic, own),
            (Source::Node, &self.node),
            (Source::Cluster, &self.cluster),
        ];
        DEFINITIONS.iter().map(move |definition| {
            let given = |(source, overrides): (_, &Overrides)| {
                Some((source, overrides.get(definition.name)?.clone()))
            };
            let mut values = Vec::from_iter(layers.into_iter().filter_map(given));
            let start_up = definition.value_in(&self.start_up);
            let built_in = definition.value_in(&self.built_in);
            values.extend((start_up != built_in).then_some((Source::StartUp, start_up)));
            values.push((Source::BuiltIn, built_in));
            Explanation { definition, values }
        })
    }
}

impl Edit {
    /// Changes `overrides`. A list that they lack starts as it is `beneath` them. A refusal calls the
    /// setting `name`.
    pub(super) fn apply<S: Clone>(
        self,
        definition: &Definition<S>,
        name: &str,
        overrides: &mut Overrides,
        beneath: &S,
    ) -> Result<(), Rejection> {
        let old = overrides.remove(definition.name);
        let old = old.unwrap_or_else(|| definition.value_in(beneath));
        let new = match self {
            Self::Unset => return Ok(()),
            Self::Set(value) => value,
            _ if definition.kind != Kind::List => {
                let problem = format!("{name} is not a list; set it as a whole");
                return Err(Rejection::InvalidSetting(problem));
            }
            Self::AddToList(items) => format!("{old},{items}"),
            Self::TakeFromList(items) => {
                let is_kept = |word: &&str| words(&items).all(|item| item != *word);
                Vec::from_iter(words(&old).filter(is_kept)).join(",")
            }
        };
        let new = definition.plain_form(&mut beneath.clone(), name, &new)?;
        overrides.insert(definition.name.to_owned(), new);
        Ok(())
    }
}
