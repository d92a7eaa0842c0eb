use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::sync::Arc;

use icu_normalizer::DecomposingNormalizerBorrowed;
use serde::{Deserialize, Serialize, Serializer};

use crate::clients::{self, Client};
use crate::limits;

const UNKNOWN_CLIENT: &str = "is for a client that this version does not know";

/// A file's place in a bundle: a client's name, then a path below that client's managed directory,
/// as in `claude-code/hooks/guard.sh`.
///
/// It stays below that directory, and names an ordinary file, on all three systems.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct BundlePath {
    client: &'static dyn Client,
    text: Arc<str>,
}

#[derive(Debug, thiserror::Error)]
#[error("the path {path:?} {problem}")]
pub struct PathError {
    pub path: String,
    pub problem: &'static str,
}

impl BundlePath {
    /// The agent stages files under names that start like this, so no bundle may use them.
    pub const STAGING_PREFIX: &str = ".policyseal-";

    pub fn new(client: &dyn Client, relative: &str) -> Result<Self, PathError> {
        format!("{}/{relative}", client.name()).try_into()
    }

    /// `None` if `path` is valid, and names a client that this version does not know.
    pub fn parse_if_client_is_known(path: &str) -> Result<Option<Self>, PathError> {
        match path.parse() {
            Err(PathError { problem, .. }) if problem == UNKNOWN_CLIENT => Ok(None),
            result => result.map(Some),
        }
    }

    pub fn client(&self) -> &'static dyn Client {
        self.client
    }

    /// The part below the client's managed directory, with `/` between its components.
    pub fn relative(&self) -> &str {
        self.text.split_once('/').map_or("", |(_, rest)| rest)
    }

    pub fn is_toml(&self) -> bool {
        self.as_str().ends_with(".toml")
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Equal for two paths that macOS or Windows would take for one.
    pub fn fold(path: &str) -> String {
        if path.is_ascii() {
            return path.to_ascii_lowercase();
        }
        let decomposed = DecomposingNormalizerBorrowed::new_nfd().normalize_iter(path.chars());
        let upper = decomposed.flat_map(char::to_uppercase);
        upper.flat_map(char::to_lowercase).collect()
    }
}

impl TryFrom<String> for BundlePath {
    type Error = PathError;

    fn try_from(path: String) -> Result<Self, PathError> {
        match client_of(&path) {
            Ok(client) => Ok(Self {
                client,
                text: path.into(),
            }),
            Err(problem) => Err(PathError { path, problem }),
        }
    }
}

fn client_of(path: &str) -> Result<&'static dyn Client, &'static str> {
    if path.len() > limits::PATH_BYTES {
        return Err("is longer than the limit of 512 bytes");
    }
    path.split('/').try_for_each(check_component)?;
    let (client, _) = path.split_once('/').ok_or("names no client")?;
    clients::named(client).ok_or(UNKNOWN_CLIENT)
}

fn check_component(name: &str) -> Result<(), &'static str> {
    let stem = name.split('.').next().unwrap_or(name).trim_end();
    let forbidden =
        |c: char| c.is_control() || matches!(c, '\\' | '<' | '>' | ':' | '"' | '|' | '?' | '*');
    // HFS+ ignores these when it compares names.
    let invisible = |c: char| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{206f}' | '\u{feff}');
    let prefix = name.get(..BundlePath::STAGING_PREFIX.len());

    if matches!(name, "" | "." | "..") {
        Err("could lead out of the managed directory")
    } else if name.len() > 255 {
        Err("has a name longer than 255 bytes")
    } else if name.contains(forbidden) {
        Err(r#"has a character that Windows forbids (\ < > : " | ? * or a control character)"#)
    } else if !name.is_ascii() && name.contains(invisible) {
        Err("has an invisible character")
    } else if name.ends_with(['.', ' ']) {
        Err("has a name that ends in a dot or a space, which Windows drops")
    } else if is_windows_device(stem) {
        Err("names a Windows device")
    } else if is_short_name(stem) {
        Err("looks like the short name that Windows gives to another file")
    } else if prefix.is_some_and(|p| p.eq_ignore_ascii_case(BundlePath::STAGING_PREFIX)) {
        Err("uses a name that the agent keeps for itself")
    } else {
        Ok(())
    }
}

fn is_windows_device(stem: &str) -> bool {
    let is = |text: &str, names: &[&str]| names.iter().any(|n| n.eq_ignore_ascii_case(text));
    let is_port = |(kind, number): (&str, &str)| {
        is(kind, &["COM", "LPT"])
            && number
                .parse()
                .is_ok_and(|c: char| "0123456789¹²³".contains(c))
    };
    is(stem, &["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"])
        || stem.split_at_checked(3).is_some_and(is_port)
}

fn is_short_name(stem: &str) -> bool {
    let is_numbered = |(_, number): (&str, &str)| number.parse::<u32>().is_ok();
    stem.len() <= 8 && stem.rsplit_once('~').is_some_and(is_numbered)
}

impl FromStr for BundlePath {
    type Err = PathError;

    fn from_str(path: &str) -> Result<Self, PathError> {
        path.to_owned().try_into()
    }
}

impl Serialize for BundlePath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl fmt::Display for BundlePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl fmt::Debug for BundlePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.text, f)
    }
}

// A path compares as its text, so that a map of them can be searched with a `&str`.
impl std::borrow::Borrow<str> for BundlePath {
    fn borrow(&self) -> &str {
        &self.text
    }
}

impl PartialEq for BundlePath {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for BundlePath {}

impl PartialOrd for BundlePath {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for BundlePath {
    fn cmp(&self, other: &Self) -> Ordering {
        self.text.cmp(&other.text)
    }
}

impl Hash for BundlePath {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}
