//! Whether the programs that a policy names can run on a machine, and whether users can change them.

use std::collections::BTreeSet;

use super::command::{Target, Targets};
use super::{Findings, Found, Host, how_to_open, is_absolute};
use crate::Os;
use crate::verdict::Verdict;

/// What a command is to the client, and so the verdict for each of its faults.
#[derive(Clone, Copy)]
pub struct Role {
    description: &'static str,
    if_unusable: Verdict,
    if_writable: Verdict,
}

impl Role {
    pub const BLOCKING_HOOK: Self = Self {
        description: "a blocking hook",
        if_unusable: Verdict::Shadowed,
        if_writable: Verdict::Shadowed,
    };
    pub const NON_BLOCKING_HOOK: Self = Self {
        description: "a hook",
        if_unusable: Verdict::Shadowed,
        if_writable: Verdict::Compliant,
    };
    pub const HELPER: Self = Self {
        description: "a helper command",
        if_unusable: Verdict::Compliant,
        if_writable: Verdict::Compliant,
    };
    pub const POLICY_HELPER: Self = Self {
        description: "the policyHelper, without which the client does not start,",
        if_unusable: Verdict::Shadowed,
        if_writable: Verdict::Shadowed,
    };
}

impl Targets {
    /// Reports each target that cannot run, and each that an ordinary user can change.
    pub fn check(&self, role: Role, findings: &mut Findings) {
        let mut check = Check {
            role,
            findings,
            interpreters: BTreeSet::new(),
        };
        for target in self.possible.union(&self.required) {
            check.check_writability(target);
        }
        for target in &self.required {
            check.check_usability(target, true);
        }
        for target in self.possible.difference(&self.required) {
            check.check_interpreter_writability(target);
        }
        for interpreter in std::mem::take(&mut check.interpreters) {
            let target = Target::Program(interpreter);
            check.check_writability(&target);
            check.check_usability(&target, false);
        }
    }
}

/// Whether there is a system here. A bare tree below `--root` is to be laid over one, so what it
/// lacks says nothing.
pub fn has_programs(host: &dyn Host) -> bool {
    let folders: &[_] = match host.os() {
        Os::Linux | Os::Macos => &["/usr/bin", "/bin"],
        Os::Windows => &[r"C:\Windows\System32"],
    };
    folders
        .iter()
        .any(|folder| host.examine(folder).found != Found::Nothing)
}

/// Whether a program is in one of the folders that are on most users' `PATH`.
pub fn is_installed(host: &dyn Host, name: &str) -> bool {
    let mut folders = SYSTEM_FOLDERS.iter().chain(ADDED_FOLDERS);
    folders.any(|folder| host.examine(&format!("{folder}{name}")).found != Found::Nothing)
}

struct Check<'a, 'b> {
    role: Role,
    findings: &'a mut Findings<'b>,
    /// What the scripts' first lines name.
    interpreters: BTreeSet<String>,
}

impl Check<'_, '_> {
    fn check_writability(&mut self, target: &Target) {
        let (host, path, role) = (self.findings.host, target.path(), self.role.description);
        let writable_path = if is_in_user_directory(host.os(), target) {
            let message = format!(
                "{role} runs this from a user's or a project's directory, where the user can change or remove it; ship it in the policy's hooks/ directory"
            );
            return self.report_writable(path, &message);
        } else if depends_on_environment(path) {
            None
        } else if is_absolute(host.os(), path) {
            host.examine(path).writable_at
        } else {
            find_writable_install(host, path)
        };
        if let Some(writable_path) = writable_path
            && !self.findings.is_writable_parent(&writable_path)
        {
            let message = format!(
                "{role} runs this, and an ordinary user can change {}; let only the administrator write there, or ship it in the policy's hooks/ directory",
                host.show(&writable_path)
            );
            self.report_writable(path, &message);
        }
    }

    /// For a script that need not exist, and whose interpreter therefore need not either.
    fn check_interpreter_writability(&mut self, target: &Target) {
        let (host, path) = (self.findings.host, target.path());
        let is_executed = matches!(target, Target::Program(_)) && host.os() != Os::Windows;
        if !is_executed || !is_absolute(host.os(), path) || depends_on_environment(path) {
            return;
        }
        let entry = host.examine(path);
        if matches!(entry.found, Found::File { .. }) && entry.writable_at.is_none() {
            let line = read_interpreter_line(host, path).unwrap_or_default();
            for interpreter in parse_interpreter_line(host.os(), &line).iter() {
                self.check_writability(&Target::Program(interpreter.into()));
            }
        }
    }

    fn report_writable(&mut self, path: &str, message: &str) {
        const CODE: &str = "writable-program";
        match self.role.if_writable {
            Verdict::Shadowed => self.findings.shadow_unless_accepted(CODE, path, message),
            _ => self.findings.warn(CODE, path, message),
        }
    }

    fn check_usability(&mut self, target: &Target, may_be_script: bool) {
        let (host, path, role) = (self.findings.host, target.path(), self.role.description);
        let must_execute = matches!(target, Target::Program(_)) && host.os() != Os::Windows;
        if depends_on_environment(path) {
            return;
        }
        if is_absolute(host.os(), path) {
            self.check_file(path, must_execute, may_be_script);
        } else if must_execute
            && !path.contains('/')
            && has_programs(host)
            && !is_installed(host, path)
        {
            let message = format!(
                "{role} needs this program, which is in none of the system's folders, so it fails for a user who has no copy of their own; install it"
            );
            self.findings.warn("missing-prerequisite", path, message);
        }
    }

    fn check_file(&mut self, path: &str, must_execute: bool, may_be_script: bool) {
        let (host, role) = (self.findings.host, self.role.description);
        let entry = host.examine(path);
        let (code, problem) = match (entry.found, entry.closed_at) {
            (_, Some(place)) => (
                "unusable-program",
                format!(
                    "ordinary users cannot read {}; {}",
                    host.show(&place),
                    how_to_open(host.os())
                ),
            ),
            (Found::Nothing, _) if is_the_systems(path) && !has_programs(host) => return,
            (Found::Nothing | Found::Folder, _) => (
                "missing-program",
                "there is no such file; install it, or ship it in the policy's hooks/ folder"
                    .into(),
            ),
            (
                Found::File {
                    is_executable: false,
                },
                _,
            ) if must_execute => (
                "unusable-program",
                "ordinary users cannot execute it; run `chmod a+x` on it".into(),
            ),
            (Found::File { .. }, _)
                if must_execute && may_be_script && entry.writable_at.is_none() =>
            {
                let Some(line) = read_interpreter_line(host, path) else {
                    return;
                };
                if !line.ends_with('\r') {
                    let named = parse_interpreter_line(host.os(), &line);
                    return self.interpreters.extend(named.iter().map(String::from));
                }
                (
                    "unusable-program",
                    "its first line ends in CRLF; save it with LF line ends".into(),
                )
            }
            (Found::File { .. } | Found::Unknown, _) => return,
        };
        self.findings.add(
            self.role.if_unusable,
            code,
            path,
            format!("{role} cannot run, as {problem}"),
        );
    }
}

/// The text after `#!` in the first line of the script at `path`.
fn read_interpreter_line(host: &dyn Host, path: &str) -> Option<String> {
    let head = String::from_utf8_lossy_owned(host.read(path, 256)?);
    Some(head.strip_prefix("#!")?.split('\n').next()?.into())
}

fn parse_interpreter_line(os: Os, line: &str) -> Targets {
    let mut interpreters = Targets::new(os);
    interpreters.add_words(&Vec::from_iter(line.split_whitespace()), None);
    interpreters
}

fn depends_on_environment(path: &str) -> bool {
    path.contains(['$', '`', '*', '?', '%', ';'])
}

/// Whether `target` is in a home or a project. A relative path resolves in the open project.
fn is_in_user_directory(os: Os, target: &Target) -> bool {
    let path = target.path().replace('\\', "/");
    if path.starts_with(['$', '%']) {
        let variable = path.split('/').next().unwrap_or_default();
        let variable = variable
            .trim_start_matches("$env:")
            .trim_matches(['$', '{', '}', '%']);
        let variable = variable.split([':', '-']).next().unwrap_or_default();
        return path.contains('/')
            && USER_VARIABLES
                .iter()
                .any(|it| it.eq_ignore_ascii_case(variable));
    }
    let is_path = path.contains('/') || matches!(target, Target::Script(_));
    // A directory is no program: it is a string in a PowerShell expression.
    // On Windows, a leading slash starts a UNC path or a Git Bash path.
    is_path && !path.ends_with('/') && !path.starts_with('/') && !is_absolute(os, &path)
}

/// For a program that is found through `PATH`: what users can change, unless a protected copy exists.
fn find_writable_install(host: &dyn Host, name: &str) -> Option<String> {
    if host.os() == Os::Windows {
        return None;
    }
    let directories = SYSTEM_FOLDERS.iter().chain(ADDED_FOLDERS);
    let entries = directories.map(|directory| host.examine(&format!("{directory}{name}")));
    let mut first_writable_path = None;
    for entry in entries.filter(|entry| entry.found != Found::Nothing) {
        first_writable_path.get_or_insert(entry.writable_at?);
    }
    first_writable_path
}

fn is_the_systems(path: &str) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
        || path
            .replace('\\', "/")
            .to_lowercase()
            .starts_with("c:/windows/")
}

const SYSTEM_FOLDERS: &[&str] = &["/usr/bin/", "/bin/", "/usr/sbin/", "/sbin/"];
const ADDED_FOLDERS: &[&str] = &[
    "/usr/local/bin/",
    "/opt/homebrew/bin/",
    "/snap/bin/",
    "/run/current-system/sw/bin/",
];
/// The variables that name a directory which the user owns.
const USER_VARIABLES: &[&str] = &[
    "APPDATA",
    "CLAUDE_CONFIG_DIR",
    "CLAUDE_PROJECT_DIR",
    "GEMINI_PROJECT_DIR",
    "HOME",
    "LOCALAPPDATA",
    "PWD",
    "TEMP",
    "TMPDIR",
    "USERPROFILE",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
];
