//! What the signed settings need of the machine.

use std::collections::BTreeSet;

use semver::Version;
use serde::Deserialize;
use serde_json::Value;

use super::super::{SETTINGS, is_blocking_event};
use super::{installs, managed, sources};
use crate::Os;
use crate::clients::host::{self, Findings, Found, Host, Role, Targets};
use crate::verdict::Verdict;

const APPARMOR: &str = "/etc/apparmor.d";

/// The keys that matter here. The rest, which may be thousands of rules, is skipped.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Needs {
    hooks: Value,
    disable_all_hooks: Value,
    policy_helper: Value,
    sandbox: Value,
    required_minimum_version: Value,
    required_maximum_version: Value,
    wsl_inherits_windows_settings: Value,
    api_key_helper: Value,
    aws_auth_refresh: Value,
    aws_credential_export: Value,
    gcp_auth_refresh: Value,
    otel_headers_helper: Value,
    proxy_auth_helper: Value,
    file_suggestion: Value,
    status_line: Value,
}

pub fn check(settings: &[u8], findings: &mut Findings) {
    let needs: Needs = serde_json::from_slice(settings).unwrap_or_default();
    needs.hooks(findings);
    needs.helpers(findings);
    needs.sandbox(findings);
    needs.client_version(findings);
    needs.wsl(findings);
}

/// What a policy could need and would not find.
pub fn lacks(host: &dyn Host) -> BTreeSet<String> {
    let is_blocked = sandbox_obstacle(host, &Value::Null).is_some();
    let sandbox = (is_blocked || apparmor_stops_bubblewrap(host)).then_some("sandbox");
    let bash = lacks_bash(host).then_some("bash");
    sandbox.into_iter().chain(bash).map(String::from).collect()
}

impl Needs {
    fn hooks(&self, findings: &mut Findings) {
        if self.disable_all_hooks == true {
            return;
        }
        let paths = findings.check_hooks(Some(&self.hooks), is_blocking_event);
        if let Some(script) = paths.iter().find(|path| path.ends_with(".sh"))
            && lacks_bash(findings.host)
        {
            let message = "a hook runs this shell script, and Git for Windows is not installed for all users, so it fails for a user who has no Bash of their own; install it, or give Windows a PowerShell hook";
            findings.warn("missing-prerequisite", script, message);
        }
    }

    fn helpers(&self, findings: &mut Findings) {
        let os = findings.host.os();
        let lines = [
            &self.api_key_helper,
            &self.aws_auth_refresh,
            &self.aws_credential_export,
            &self.gcp_auth_refresh,
            &self.otel_headers_helper,
            &self.proxy_auth_helper,
            &self.file_suggestion,
            &self.status_line,
        ];
        let mut targets = Targets::new(os);
        let lines = lines
            .into_iter()
            .filter_map(|value| value.as_str().or(text(value, "command")));
        lines.for_each(|line| targets.add_line(line));
        targets.check(Role::HELPER, findings);

        if let Some(program) = text(&self.policy_helper, "path") {
            let mut targets = Targets::new(os);
            targets.add_words(&[program], None);
            targets.check(Role::POLICY_HELPER, findings);
            let message = "the signed settings name this policyHelper, whose output replaces all of them and is not signed; take policyHelper out of the policy to have them enforced as they are";
            findings.warn("policy-helper", program, message);
        }
    }

    fn sandbox(&self, findings: &mut Findings) {
        let host = findings.host;
        let is_on = |key| self.sandbox.get(key) == Some(&Value::Bool(true));
        let is_for_here = |platforms| {
            let here = if host.os() == Os::Linux && sources::is_wsl(host) {
                "wsl"
            } else {
                host.os().name()
            };
            items(Some(platforms))
                .iter()
                .any(|platform| platform == here)
        };
        if !is_on("enabled") || !self.sandbox.get("enabledPlatforms").is_none_or(is_for_here) {
            return;
        }
        let Some(obstacle) = sandbox_obstacle(host, &self.sandbox) else {
            if apparmor_stops_bubblewrap(host) {
                let message = "AppArmor denies bubblewrap its user namespaces, so sandboxed commands fail; add a profile named bwrap here that allows them";
                findings.warn("missing-prerequisite", APPARMOR, message);
            }
            return;
        };
        let (verdict, outcome) = match is_on("failIfUnavailable") {
            true => (Verdict::Shadowed, "the client does not start"),
            false => (Verdict::Compliant, "commands run without it"),
        };
        let message = format!("the policy turns the sandbox on, but {outcome}, as {obstacle}");
        findings.add(
            verdict,
            "no-sandbox",
            &managed(host.os(), SETTINGS),
            message,
        );
    }

    fn client_version(&self, findings: &mut Findings) {
        let bounds = [
            &self.required_minimum_version,
            &self.required_maximum_version,
        ];
        let [lowest, highest] = bounds.map(|bound| Version::parse(bound.as_str()?).ok());
        if lowest.is_none() && highest.is_none() {
            return;
        }
        for installs::Install { path, version } in installs::find(findings.host) {
            let wanted = match (&lowest, &highest) {
                (Some(lowest), _) if version < *lowest => format!("{lowest} or later"),
                (_, Some(highest)) if version > *highest => format!("{highest} or earlier"),
                _ => continue,
            };
            let message =
                format!("the policy does not let Claude Code {version} start; install {wanted}");
            findings.warn("client-version", &path, message);
        }
    }

    fn wsl(&self, findings: &mut Findings) {
        const WSL: &str = r"C:\Program Files\WSL";
        let host = findings.host;
        if host.os() == Os::Windows
            && sources::parse_wsl_inheritance(&self.wsl_inherits_windows_settings) == Some(false)
            && host.examine(WSL).found == Found::Folder
        {
            let message = "WSL is installed, and the Windows policy does not reach into it; enrol each distribution, or set wslInheritsWindowsSettings in the policy";
            findings.warn("uncovered-wsl", WSL, message);
        }
    }
}

/// Why the sandbox cannot start, and what to do.
fn sandbox_obstacle(host: &dyn Host, sandbox: &Value) -> Option<String> {
    match host.os() {
        Os::Linux => {}
        Os::Macos => return None,
        Os::Windows => {
            return Some("Windows has none; turn it on in a layer for Linux and macOS only".into());
        }
    }
    let programs = [
        ("bwrapPath", "bwrap", "bubblewrap"),
        ("socatPath", "socat", "socat"),
    ];
    let missing =
        programs
            .into_iter()
            .filter_map(|(key, program, package)| match text(sandbox, key) {
                Some(path) => matches!(
                    host.examine(path).found,
                    Found::Nothing
                        | Found::Folder
                        | Found::File {
                            is_executable: false
                        }
                )
                .then_some(path),
                None => (host::has_programs(host) && !host::is_installed(host, program))
                    .then_some(package),
            });
    let missing: Vec<_> = missing.collect();
    if !missing.is_empty() {
        return Some(format!(
            "a program is missing; install {}",
            missing.join(" and ")
        ));
    }
    let is_wsl_1 = kernel(host, "osrelease").is_some_and(|release| release.ends_with("-Microsoft"));
    is_wsl_1.then(|| "this is WSL 1; convert the distribution to WSL 2".into())
}

/// A container has the host's restriction and none of its profiles, so nothing can be told there.
fn apparmor_stops_bubblewrap(host: &dyn Host) -> bool {
    host.os() == Os::Linux
        && kernel(host, "apparmor_restrict_unprivileged_userns").is_some_and(|flag| flag == "1")
        && {
            let profiles = host.list(APPARMOR);
            let allows = |name: &String| name.contains("bwrap") || name.contains("bubblewrap");
            !profiles.is_empty() && !profiles.iter().any(allows)
        }
}

fn kernel(host: &dyn Host, setting: &str) -> Option<String> {
    host::read_text(host, &format!("/proc/sys/kernel/{setting}"))
}

fn lacks_bash(host: &dyn Host) -> bool {
    host.os() == Os::Windows
        && host::has_programs(host)
        && host.examine(r"C:\Program Files\Git\bin\bash.exe").found == Found::Nothing
}

fn text<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object.get(key)?.as_str()
}

fn items(list: Option<&Value>) -> &[Value] {
    list.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}
