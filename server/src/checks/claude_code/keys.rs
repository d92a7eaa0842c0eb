//! Keys that the catalogue lacks: misspelt, misplaced, or newer than we are.

use policyseal_shared::clients::claude_code::catalogue::{self, CATALOGUE, Key, Loosens, Record};
use policyseal_shared::clients::claude_code::merge;

use crate::checks::spelling;
use crate::compile::{Finding, Json};

const IGNORED: &str = "The client ignores it, and all that it holds.";

pub struct Unknown<'a> {
    pub parent: &'a [&'a str],
    pub name: &'a str,
    pub value: &'a Json,
}

/// The key of `records` that `name` is nearly.
pub fn meant(name: &str, records: &[&'static Record]) -> Option<&'static str> {
    let keys = || records.iter().copied().flatten();
    let near = spelling::nearest(name, keys().map(|(known, _)| known.as_str()));
    let mistaken = || keys().find(|(known, key)| is_mistake_for(name, known, key));
    near.or_else(|| Some(mistaken()?.0))
}

fn is_mistake_for(name: &str, known: &str, key: &Key) -> bool {
    let mut mistakes = key.mistakes.iter().map(String::as_str);
    let mistake = mistakes.find_map(|mistake| spelling::nearest(name, [mistake]));
    // A short mistake is a word in its own right, and its neighbours are other words.
    mistake.is_some_and(|m| m.len() > 8 || spelling::fold(m) == spelling::fold(name))
        || key.loosens.is_some() && spelling::has_words_of(name, known)
}

impl Unknown<'_> {
    pub fn misspelt(&self, meant: &str) -> Finding {
        let at = self.path();
        let message = format!("`{at}` is not a key that the client reads; `{meant}` is.");
        let finding = Finding::error("misspelt-key", &self.value.origin.key(), message);
        finding
            .effect(IGNORED)
            .fix(format!("Write `{meant}`."))
            .at(at)
    }

    pub fn misplaced(&self) -> Option<Finding> {
        let name = self.name;
        let is_variable = name.contains('_') && !name.contains(char::is_lowercase);
        let is_envelope = matches!(&*spelling::fold(name), "settings" | "managedsettings");
        let has_servers = name == "mcp" && self.value.get("servers").is_some();
        let wraps = || {
            self.value
                .members()
                .find_map(|(inner, _)| home(inner).filter(|path| is_envelope || is_wrapped(path)))
        };
        let fix = if has_servers || spelling::nearest(name, ["mcpServers"]).is_some() {
            "Move the servers to managed-mcp.json.".into()
        } else if is_variable && self.parent.is_empty()
            || CATALOGUE.env.known.iter().any(|v| v == name)
        {
            "It is an environment variable: move it into `env`.".into()
        } else if let Some(path) = home(name) {
            move_to(path)
        } else if name.contains('.')
            && catalogue::key(&self.path().split('.').collect::<Vec<_>>()).is_some()
        {
            move_to(&self.path())
        } else {
            format!("Take what it holds out of it. {}", move_to(wraps()?))
        };
        let at = self.path();
        let message = format!("`{at}` is not read in this place.");
        let finding = Finding::error("misplaced-key", &self.value.origin.key(), message);
        Some(finding.effect(IGNORED).fix(fix).at(at))
    }

    pub fn merely_unknown(&self) -> Finding {
        let at = self.path();
        let message = format!("`{at}` is not a key that policyseal knows.");
        Finding::warning("unknown-key", &self.value.origin.key(), message)
            .effect("Unless a newer client has added it, the client ignores it.")
            .fix("Check it against the client's settings reference.")
            .at(at)
    }

    fn path(&self) -> String {
        [self.parent, &[self.name]].concat().join(".")
    }
}

/// Where the settings have a key of nearly this name. A common word could be anybody's key.
fn home(name: &str) -> Option<&'static str> {
    const TELLING: &[&str] = &[
        "allow",
        "ask",
        "deny",
        "env",
        "filesystem",
        "hooks",
        "model",
        "network",
        "permissions",
        "sandbox",
    ];
    let is_common = |word: &str| !word.contains(char::is_uppercase) && !TELLING.contains(&word);
    let candidates = catalogue::settings().iter().filter_map(|(path, key)| {
        let known = path.rsplit('.').next()?;
        let is_near = match is_common(known) {
            true => false,
            false if known.len() > 8 => spelling::nearest(name, [known]).is_some(),
            false => known.eq_ignore_ascii_case(name),
        };
        (is_near || name.len() > 8 && is_mistake_for(name, known, key)).then_some((known, path))
    });
    let best =
        candidates.min_by_key(|(known, path)| (*known != name, !path.starts_with("permissions")));
    best.map(|(_, path)| path.as_str())
}

/// Whether the setting at `path`, found inside an unknown key, shows that to be a mere wrapper. A new
/// key may well hold an `allow` or a `model` of its own.
fn is_wrapped(path: &str) -> bool {
    let name = path.rsplit('.').next().unwrap_or(path);
    ["permissions", "hooks", "sandbox"].contains(&name) || name.len() > 15
}

fn move_to(path: &str) -> String {
    match path.rsplit_once('.') {
        Some((parent, name)) => format!("Write `{name}` inside the `{parent}` object."),
        None => format!("Write `{path}` at the top level."),
    }
}

pub fn global(name: &str, value: &Json) -> Finding {
    let message = format!("`{name}` is read only from each user's ~/.claude.json.");
    Finding::warning("not-a-setting", &value.origin.key(), message)
        .effect("The client ignores it here.")
        .fix("Remove it.")
        .at(name)
}

/// A restriction that is `null` is valid, but restricts nothing.
pub fn check_null(at: &str, value: &Json, key: &Key) -> Option<Finding> {
    use Loosens::{Allowlist, Fewer, Later, Off, Pin};
    matches!(key.loosens?, Allowlist | Fewer | Later | Off | Pin).then(|| {
        Finding::warning("wrong-type", &value.origin, format!("`{at}` is null."))
            .effect("The client reads it as unset. It does not remove an earlier file's value.")
            .fix("Write a value, or remove the key.")
            .at(at)
    })
}

pub fn check_aliases(settings: &Json, findings: &mut Vec<Finding>) {
    for (alias, name) in merge::ALIASES {
        if let (Some(value), Some(_)) = (settings.get(alias), settings.get(name)) {
            let message = format!("`{alias}` is an alias of `{name}`, and this file sets both.");
            let finding = Finding::error("duplicate-key", &value.origin.key(), message)
                .effect("The client ignores the alias, and all that it holds.")
                .fix(format!("Move its entries into `{name}`."));
            findings.push(finding.at(alias));
        }
    }
}
