//! One entry of the catalogue. The head of `catalogue.toml` explains each field.

use semver::Version;
use serde::{Deserialize, Deserializer, de};

use super::Loosens;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Key {
    #[serde(rename = "type")]
    pub shape: Shape,
    pub values: Vec<String>,
    pub open: bool,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub required: bool,
    pub selects: bool,
    #[serde(deserialize_with = "version")]
    pub since: Option<Version>,
    pub merge: Merge,
    pub loosens: Option<Loosens>,
    pub default: bool,
    pub unset: Option<String>,
    pub managed_only: bool,
    pub effect: Option<String>,
    pub nullable: bool,
    pub unvalidated: bool,
    pub desktop: bool,
    pub invalid: Option<String>,
    pub sources: Sources,
    pub combine: Combine,
    /// The dotted path of a lock. While any managed source sets it, this list is `Sources::Every`.
    pub locked_by: Option<String>,
    pub global: bool,
    pub mistakes: Vec<String>,
    /// Of a hook event.
    pub matches: Option<Matches>,
    /// The types of hook that an event runs; empty for all.
    pub handlers: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub enum Shape {
    #[default]
    Any,
    Bool,
    Integer,
    Number,
    Text(Text),
    List(Box<Shape>),
    /// An object whose keys the administrator chooses.
    Map(Box<Shape>),
    Record(String),
    Either(Box<Shape>, Box<Shape>),
}

/// What a string stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Text {
    Plain,
    Rule,
    /// A command line that the client runs.
    Command,
    Version,
    Uuid,
    Url,
    AbsolutePath,
    /// A path that may start with `~/` or `./`.
    Location,
    Domain,
    Model,
    /// `PLUGIN@MARKETPLACE`
    Plugin,
    /// A JavaScript regular expression.
    Regex,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Merge {
    /// The later scalar wins, lists add up, and objects merge by key.
    #[default]
    Usual,
    /// The later value replaces the earlier.
    Whole,
    /// Objects merge by key, but a later entry replaces the earlier one of its name.
    EntriesWhole,
}

/// Which managed sources can supply a key: remote settings, an MDM policy and the files, in
/// descending rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sources {
    /// The highest source, and the lower ones too under `managedSourcesBehavior: "merge"`.
    #[default]
    Selected,
    /// Every source, with or without `"merge"`.
    Every,
    /// Only the highest source, even under `"merge"` and even if it leaves the key unset.
    Highest,
    /// Only the highest source on the machine, with or without `"merge"`. An MDM policy voids the
    /// files' value, and the files' value outranks remote settings.
    Login,
}

/// How the client combines the values of several managed sources that can supply a key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Combine {
    /// Lists are united, a lock (`Loosens::Off`) takes the strictest value, and any other scalar
    /// comes from the highest source that sets it.
    #[default]
    Usual,
    /// The whole value comes from the highest source that sets it.
    Whole,
    /// The strictest value applies, although the key is not `Loosens::Off`.
    Strictest,
}

/// What a hook event tries its matcher on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Matches {
    Tool,
    Name,
    File,
}

impl Shape {
    /// The record that an object in this place is.
    pub fn record(&self) -> Option<&str> {
        match self {
            Self::Record(name) => Some(name),
            Self::Either(_, other) => other.record(),
            _ => None,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let between = |open, close| text.strip_prefix(open)?.strip_suffix(close);
        let boxed = |text| Self::parse(text).map(Box::new);
        if let Some(item) = between('[', ']') {
            return boxed(item).map(Self::List);
        }
        if let Some(value) = between('{', '}') {
            return boxed(value).map(Self::Map);
        }
        if let Some((first, second)) = text.split_once('|') {
            return Some(Self::Either(boxed(first)?, boxed(second)?));
        }
        Some(match text {
            "any" => Self::Any,
            "bool" => Self::Bool,
            "integer" => Self::Integer,
            "number" => Self::Number,
            "string" => Self::Text(Text::Plain),
            "rule" => Self::Text(Text::Rule),
            "command" => Self::Text(Text::Command),
            "version" => Self::Text(Text::Version),
            "uuid" => Self::Text(Text::Uuid),
            "url" => Self::Text(Text::Url),
            "path" => Self::Text(Text::AbsolutePath),
            "location" => Self::Text(Text::Location),
            "domain" => Self::Text(Text::Domain),
            "model" => Self::Text(Text::Model),
            "regex" => Self::Text(Text::Regex),
            "plugin" => Self::Text(Text::Plugin),
            _ => Self::Record(text.strip_prefix('@')?.into()),
        })
    }
}

impl TryFrom<String> for Shape {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("{text} is not a type"))
    }
}

fn version<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Version>, D::Error> {
    let text = String::deserialize(input)?;
    text.parse().map(Some).map_err(de::Error::custom)
}
