//! The other places that the client takes managed settings from.

use serde_json::Value;

use super::super::{DROP_INS, SETTINGS, merge};
use super::managed;
use crate::clients::host::{self, Findings, Found, Host, RegistryValue, Signed};
use crate::verdict::Verdict;
use crate::{Os, limits};

const PREFERENCES: &str = "/Library/Managed Preferences";
const PLIST: &str = "com.anthropic.claudecode.plist";
const REGISTRY_KEY: &str = r"SOFTWARE\Policies\ClaudeCode";
const REGISTRY_VALUE: &str = r"HKLM\SOFTWARE\Policies\ClaudeCode\Settings";
const WINDOWS_FROM_WSL: &str = "/mnt/c/Program Files/ClaudeCode";

/// Users can write their own copy, so no more of it is read than a real one needs.
const REMOTE_BYTES: u64 = 256 * 1024;

pub const WSL_INHERITS: &str = "wslInheritsWindowsSettings";
pub const BEHAVIOUR: &str = "managedSourcesBehavior";

pub struct Source {
    pub kind: Kind,
    pub path: String,
    pub settings: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    DropIn,
    DeviceProfile,
    UserProfile,
    Registry,
    /// The Windows side's files, seen from WSL.
    Windows,
    /// A user's copy of what the vendor's console or a gateway sent.
    Remote,
}

type Parser = fn(&[u8]) -> Result<Value, String>;

/// The settings files that the client merges and the agent lets stay, in the client's order.
pub fn unsigned_files(signed: &Signed, findings: &mut Findings) -> Vec<Source> {
    let host = findings.host;
    let owns_settings = signed.ships(SETTINGS);
    if owns_settings && signed.manifest.leave_alone().is_empty() {
        return Vec::new();
    }
    let files = settings_files(host, &managed(host.os(), "")).into_iter();
    files
        .filter(|file| !signed.ships(file) && (!owns_settings || signed.leaves_alone(file)))
        .filter_map(|file| load(Kind::DropIn, managed(host.os(), &file), read_json, findings))
        .collect()
}

/// The sources that rank above the files and hold a policy.
pub fn stronger(findings: &mut Findings) -> Vec<Source> {
    let host = findings.host;
    let mut sources = load_machine_sources(findings);
    let remote = host.homes().iter().filter_map(|home| {
        let path = format!("{home}/.claude/remote-settings.json");
        let settings = read_json(&host.read(&path, REMOTE_BYTES)?).ok()?;
        Some(Source {
            kind: Kind::Remote,
            path,
            settings,
        })
    });
    sources.extend(remote.filter(|source| has_policy_key(&source.settings)));
    sources
}

/// Those of [`stronger`] that the machine's administrator deploys, the device's profile first.
pub fn load_machine_sources(findings: &mut Findings) -> Vec<Source> {
    let mut sources = match findings.host.os() {
        Os::Linux => return Vec::from_iter(windows_side(findings)),
        Os::Macos => profiles(findings),
        Os::Windows => Vec::from_iter(registry(findings)),
    };
    sources.retain(|source| has_policy_key(&source.settings));
    sources
}

/// Whether `source` is the profile of the user named `user_name`.
pub fn is_profile_of(source: &Source, user_name: &str) -> bool {
    source.path == format!("{PREFERENCES}/{user_name}/{PLIST}")
}

/// The value of `wslInheritsWindowsSettings` as the client reads it. `None` if it is invalid.
pub fn parse_wsl_inheritance(value: &Value) -> Option<bool> {
    match value {
        Value::Null => Some(false),
        Value::Bool(flag) => Some(*flag),
        other => other.as_str()?.parse().ok(),
    }
}

fn has_policy_key(settings: &Value) -> bool {
    let mut members = settings.as_object().into_iter().flatten();
    members.any(|(key, value)| key != WSL_INHERITS && key != BEHAVIOUR && !value.is_null())
}

/// A tree below `--root` has no kernel to ask, so there the Windows drive is sign enough.
pub fn is_wsl(host: &dyn Host) -> bool {
    host.examine("/mnt/c").found != Found::Nothing
        && host::read_text(host, "/proc/sys/kernel/osrelease")
            .is_none_or(|kernel| kernel.to_lowercase().contains("microsoft"))
}

fn profiles(findings: &mut Findings) -> Vec<Source> {
    let host = findings.host;
    let users = host
        .list(PREFERENCES)
        .into_iter()
        .filter(|name| !name.ends_with(".plist"));
    let users = users.map(|user| (Kind::UserProfile, format!("{PREFERENCES}/{user}/{PLIST}")));
    let device = (Kind::DeviceProfile, format!("{PREFERENCES}/{PLIST}"));
    let places = [device].into_iter().chain(users);
    places
        .filter_map(|(kind, path)| load(kind, path, host::read_plist, findings))
        .collect()
}

fn registry(findings: &mut Findings) -> Option<Source> {
    let settings = match findings.host.registry(REGISTRY_KEY, "Settings") {
        Ok(None) => return None,
        // Only an empty file counts as `{}`.
        Ok(Some(RegistryValue::Text(text))) if text.trim().is_empty() => Err("it is empty".into()),
        Ok(Some(RegistryValue::Text(text))) => read_json(text.as_bytes()),
        Ok(Some(RegistryValue::Other)) => Err("it is not of type REG_SZ or REG_EXPAND_SZ".into()),
        Ok(Some(RegistryValue::Subkey)) => {
            let message = "this is a key and not a value, so the client takes no settings from it; delete it, or replace it with the output of `policyseal build --format reg`";
            findings.warn("ignored-source", REGISTRY_VALUE, message);
            return None;
        }
        Err(error) => {
            let message = format!(
                "this cannot be read ({error}), and may replace the policy or stop the client; let Users read the key, or delete it"
            );
            findings.shadowed("unreadable-source", REGISTRY_VALUE, message);
            return None;
        }
    };
    accept(Kind::Registry, REGISTRY_VALUE.into(), settings, findings)
}

/// Every file on the Windows drive looks like a user's from here, so its owner is not judged.
fn windows_side(findings: &mut Findings) -> Option<Source> {
    let host = findings.host;
    if !is_wsl(host) {
        return None;
    }
    let mut files = Vec::new();
    for file in settings_files(host, WINDOWS_FROM_WSL) {
        let path = format!("{WINDOWS_FROM_WSL}/{file}");
        let entry = host.examine(&path);
        let bytes = host.read(&path, limits::SETTINGS_BYTES);
        let closed_path = entry.closed_at.filter(|_| entry.writable_at.is_none());
        let is_file = matches!(entry.found, Found::File { .. });
        if closed_path.is_some() || is_file && bytes.is_none() {
            let message = "users cannot read this Windows policy, so the client in WSL skips the installed settings; grant Users the right to read it";
            findings.shadowed("unreadable-source", &closed_path.unwrap_or(path), message);
            return None;
        }
        // The client parses these files even if they do not turn inheritance on.
        let source = bytes.and_then(|it| accept(Kind::Windows, path, read_json(&it), findings));
        files.extend(source.map(|source| merge::Node::new(&source.settings, &())));
    }
    let settings = merge::merge_all(files)?.to_json();
    // An invalid value both turns inheritance on and counts as a policy.
    let is_inherited = parse_wsl_inheritance(settings.get(WSL_INHERITS)?)
        .is_none_or(|is_on| is_on && has_policy_key(&settings));
    is_inherited.then(|| Source {
        kind: Kind::Windows,
        path: WINDOWS_FROM_WSL.into(),
        settings,
    })
}

/// Paths below a managed directory. The first need not exist.
fn settings_files(host: &dyn Host, directory: &str) -> Vec<String> {
    let names = host.list(&format!("{directory}/{DROP_INS}")).into_iter();
    let drop_ins = names
        .filter(|name| merge::is_drop_in(name))
        .map(|name| format!("{DROP_INS}/{name}"));
    [SETTINGS.into()].into_iter().chain(drop_ins).collect()
}

fn load(kind: Kind, path: String, parse: Parser, findings: &mut Findings) -> Option<Source> {
    let entry = findings.host.examine(&path);
    findings.check_source_writability(&path, &entry);
    // One user's preferences need be open only to that user.
    let is_private = kind == Kind::UserProfile && entry.writable_at.is_some();
    if let Some(closed_path) = entry.closed_at.as_ref().filter(|_| !is_private) {
        let is_skipped = entry.is_admin_only && entry.writable_at.is_none();
        report_unreadable(closed_path, is_skipped, findings);
        return None;
    }
    if matches!(entry.found, Found::Nothing | Found::Folder) {
        return None;
    }
    let settings = match findings.host.read(&path, limits::SETTINGS_BYTES + 1) {
        Some(bytes) if bytes.len() as u64 > limits::SETTINGS_BYTES => {
            Err("it is larger than 2 MiB".into())
        }
        Some(bytes) => parse(&bytes),
        None => {
            let message = "what the client takes from here cannot be told, as it is not a regular file that everyone can read; make it one, or remove it";
            findings.shadowed("unreadable-source", &path, message);
            return None;
        }
    };
    accept(kind, path, settings, findings)
}

fn accept(
    kind: Kind,
    path: String,
    settings: Result<Value, String>,
    findings: &mut Findings,
) -> Option<Source> {
    let problem = match settings {
        Ok(settings @ Value::Object(_)) => {
            return Some(Source {
                kind,
                path,
                settings,
            });
        }
        Ok(_) => "it is not an object".into(),
        Err(problem) => problem,
    };
    let message = format!(
        "the client cannot parse this ({problem}), and so does not start; have whoever writes it repair or remove it"
    );
    findings.shadowed("broken-source", &path, message);
    None
}

/// The client starts without a source that it may not read. One that only some users can read may
/// override the policy for them, and an unprivileged `verify` cannot tell.
fn report_unreadable(path: &str, is_skipped_for_all_users: bool, findings: &mut Findings) {
    let (verdict, effect) = match is_skipped_for_all_users {
        true => (
            Verdict::Compliant,
            "only the administrator can read this, so users' clients start without the managed settings here",
        ),
        false => (
            Verdict::Shadowed,
            "only some users can read this, so managed settings here may override the policy for them",
        ),
    };
    let remedy = host::how_to_open(findings.host.os());
    let message = format!("{effect}; remove it, or {remedy}");
    findings.add(verdict, "unreadable-source", path, message);
}

/// Takes what the client takes: UTF-8, or UTF-16LE with its mark. A blank file holds no settings.
pub fn read_json(bytes: &[u8]) -> Result<Value, String> {
    let text = match bytes.strip_prefix(b"\xff\xfe") {
        Some(rest) => {
            let units = rest.as_chunks().0.iter().copied().map(u16::from_le_bytes);
            String::from_utf16_lossy(&units.collect::<Vec<_>>()).into()
        }
        None => String::from_utf8_lossy(bytes),
    };
    match text.trim_start_matches('\u{feff}').trim_end() {
        "" => Ok(Value::Object(Default::default())),
        text => serde_json::from_str(text).map_err(|error| error.to_string()),
    }
}
