//! Whether Gemini CLI loads its system settings, and starts the MCP servers in them.
//!
//! It skips a file, and a server's program or script, unless only the administrator can write to it
//! and to every directory above it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{DEFAULTS, Gemini, SETTINGS};
use crate::clients::Client;
use crate::clients::host::{self, Findings, Found, Host, Signed, Targets};
use crate::{Os, limits};

const SETTINGS_VARIABLE: &str = "GEMINI_CLI_SYSTEM_SETTINGS_PATH";
const DEFAULTS_VARIABLE: &str = "GEMINI_CLI_SYSTEM_DEFAULTS_PATH";
const ENVIRONMENT_FILE: &str = "/etc/environment";
const ENVIRONMENT_KEY: &str = r"SYSTEM\CurrentControlSet\Control\Session Manager\Environment";

/// A machine-wide variable that makes the client read another file.
struct Redirect {
    variable: &'static str,
    /// The file or registry value that sets `variable`.
    source: String,
    path: String,
}

pub fn check_system_files(signed: &Signed, findings: &mut Findings) {
    let host = findings.host;
    for file in [SETTINGS, DEFAULTS]
        .into_iter()
        .filter(|it| signed.ships(it))
    {
        let installed_path = format!("{}/{file}", Gemini.managed_dir(host.os()));
        let fold = |path: &str| path.replace('\\', "/").to_lowercase();
        let redirect =
            find_redirect(host, file).filter(|it| fold(&it.path) != fold(&installed_path));
        let loaded_path = redirect.as_ref().map_or(&installed_path, |it| &it.path);
        if let Some(Redirect {
            variable,
            source,
            path,
        }) = &redirect
            && !is_signed_copy(host, path, signed.read(file))
        {
            let message = format!(
                "this sets {variable} for every user, so Gemini CLI reads {path} in place of the signed {file}; unset it, or make that file a readable, exact copy"
            );
            findings.shadowed("stronger-source", source, message);
            continue;
        }
        check_ancestors(loaded_path, findings);
        check_servers(&signed.document(file), &installed_path, findings);
    }
}

fn check_ancestors(path: &str, findings: &mut Findings) {
    let Some(shared_path) = findings.host.examine(path).shared_at else {
        return;
    };
    let remedy = match findings.host.os() {
        Os::Windows => format!(
            r"keep a copy under C:\Program Files, and name it in the system variable {SETTINGS_VARIABLE}"
        ),
        Os::Linux | Os::Macos => "give it to root, and run `chmod go-w` on it".into(),
    };
    let message = format!(
        "others than the administrator can write here, so Gemini CLI skips {}, with its hooks and MCP allowlist; {remedy}",
        findings.host.show(path)
    );
    findings.shadow_unless_accepted("skipped-settings", &shared_path, &message);
}

fn check_servers(settings: &Value, settings_path: &str, findings: &mut Findings) {
    let host = findings.host;
    let mut commands = Vec::new();
    let servers = settings.get("mcpServers").and_then(Value::as_object);
    for (name, server) in servers.into_iter().flatten() {
        let mut targets = Targets::new(host.os());
        let directory = server.get("cwd").and_then(Value::as_str);
        targets.add_words(&host::list_command_words(server), directory);
        commands.push((format!("mcpServers.{name}"), targets));
    }
    if let Some(line) = settings
        .pointer("/mcp/serverCommand")
        .and_then(Value::as_str)
    {
        let mut targets = Targets::new(host.os());
        targets.add_line(line);
        commands.push(("mcp.serverCommand".into(), targets));
    }

    let (mut skipped, mut shared_paths) = (BTreeSet::new(), BTreeSet::new());
    for (setting, targets) in commands {
        let paths = targets.list_possible_paths();
        let paths = paths.filter(|path| host::is_absolute(host.os(), path));
        let mut entries = paths.map(|path| host.examine(path));
        let shared_path =
            entries.find_map(|it| it.shared_at.filter(|_| it.found != Found::Nothing));
        if let Some(shared_path) = shared_path {
            skipped.insert(setting);
            shared_paths.insert(host.show(&shared_path));
        }
    }
    if !skipped.is_empty() {
        let shared_paths = crate::text::first_few(shared_paths.iter(), 12);
        findings.shadow_unless_all_accepted("skipped-server", settings_path, &skipped, |names| {
            format!("Gemini CLI does not start {names}, as others than the administrator can write to {shared_paths}; install the program where only the administrator can write")
        });
    }
}

fn is_signed_copy(host: &dyn Host, path: &str, signed_contents: Option<Vec<u8>>) -> bool {
    host::is_absolute(host.os(), path)
        && host.examine(path).closed_at.is_none()
        && signed_contents.is_some()
        && host.read(path, limits::SETTINGS_BYTES + 1) == signed_contents
}

/// Unless their own variable is set, the defaults are read from beside the settings.
fn find_redirect(host: &dyn Host, file: &str) -> Option<Redirect> {
    if file == SETTINGS {
        return read_variable(host, SETTINGS_VARIABLE);
    }
    read_variable(host, DEFAULTS_VARIABLE).or_else(|| {
        let settings = read_variable(host, SETTINGS_VARIABLE)?;
        let directory = settings.path.rsplit_once(['/', '\\'])?.0;
        let path = format!("{directory}/{DEFAULTS}");
        Some(Redirect { path, ..settings })
    })
}

fn read_variable(host: &dyn Host, variable: &'static str) -> Option<Redirect> {
    let (source, path) = match host.os() {
        Os::Windows => (
            format!(r"HKLM\{ENVIRONMENT_KEY}\{variable}"),
            host::registry_text(host, ENVIRONMENT_KEY, variable)?,
        ),
        Os::Linux | Os::Macos => {
            let text = host::read_text(host, ENVIRONMENT_FILE)?;
            let value = text.lines().rev().find_map(|line| {
                let line = line.trim().trim_start_matches("export ");
                line.strip_prefix(variable)?.strip_prefix('=')
            })?;
            (
                ENVIRONMENT_FILE.into(),
                value.trim_matches(['"', '\'']).into(),
            )
        }
    };
    (!path.is_empty()).then_some(Redirect {
        variable,
        source,
        path,
    })
}
