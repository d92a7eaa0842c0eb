//! The programs that settings tell the client to run: are they there, and whose are they?

mod line;
mod managed;

use policyseal_shared::Os;
use policyseal_shared::clients::Client;
use policyseal_shared::clients::claude_code::{ClaudeCode, is_blocking_event};

use self::line::{Role, Word};
use super::Policy;
use crate::compile::{Finding, Json, Severity};

const MANAGED_DIR: &str = "{{managed_dir}}";

/// These decide on every tool call or prompt, so even a project's own script must not run there.
const GUARDS: &[&str] = &[
    "hooks.BeforeTool",
    "hooks.PreToolUse",
    "hooks.PermissionRequest",
    "hooks.UserPromptSubmit",
    "policyHelper.path",
];

/// Gemini CLI's events that cannot stop an action, where Claude Code has none of the same name.
const GEMINI_NON_BLOCKING_EVENTS: &[&str] = &["AfterTool", "PreCompress"];

/// In lower case, with `/` for `\`, and a variable written as `$name`.
const USERS_OWN: &[&str] = &[
    "~",
    "$home/",
    "$userprofile/",
    "$appdata/",
    "$localappdata/",
    "$xdg_",
    "$claude_config_dir/",
    "$tmpdir/",
    "$temp/",
    "$tmp/",
    "/home/",
    "/users/",
    "c:/users/",
    "/c/users/",
    "/tmp/",
    "/var/tmp/",
    "/private/tmp/",
];

struct Command<'a> {
    /// The setting, as a dotted path.
    at: String,
    node: &'a Json,
    /// With these, no shell reads the command.
    args: Option<&'a [Json]>,
    /// The client does not wait for its result.
    is_async: bool,
    policy: &'a Policy<'a>,
}

/// Checks the command of the setting `at`. With `args`, no shell reads it.
pub fn check(
    policy: &Policy,
    at: String,
    node: Option<&Json>,
    args: Option<&[Json]>,
) -> Option<Finding> {
    let node = node?;
    Command {
        at,
        node,
        args,
        is_async: false,
        policy,
    }
    .check()
}

/// Checks the command of one of Claude Code's hooks for `event`.
pub fn check_hook(policy: &Policy, event: &str, hook: &Json) -> Option<Finding> {
    Command {
        at: format!("hooks.{event}"),
        node: hook.get("command")?,
        args: hook.get("args").map(Json::items),
        is_async: is_async(hook),
        policy,
    }
    .check()
}

/// Whether the client starts `hook` and goes on without waiting for its result.
pub fn is_async(hook: &Json) -> bool {
    let is_set = |key| hook.get(key).and_then(Json::as_bool) == Some(true);
    is_set("async") || is_set("asyncRewake")
}

/// Whether `path` starts like `C:\` or `C:/`.
pub fn has_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic())
}

/// Whether a hook names a path that only Windows has, where `{{managed_dir}}` is one.
pub fn needs_windows(hook: &Json) -> bool {
    let text = hook
        .get("command")
        .and_then(Json::as_str)
        .unwrap_or_default();
    let words = line::words(text, hook.get("args").map(Json::items));
    words
        .iter()
        .any(|word| word.text.contains(MANAGED_DIR) || has_drive(&word.text))
}

impl Command<'_> {
    fn check(&self) -> Option<Finding> {
        let text = self.node.as_str()?;
        let words = line::words(text, self.args);
        let by_word = |word| {
            self.check_reference(text, word)
                .or_else(|| self.check_managed(word))
                .or_else(|| self.check_owner(word))
                .or_else(|| self.check_system(word))
                .or_else(|| self.check_unmanaged_copy(word))
        };
        let mut finding = self
            .check_quoting(text, &words)
            .or_else(|| words.iter().find_map(by_word))?;
        if finding.effect.is_empty() {
            finding = finding.effect(match self.at.as_str() {
                "policyHelper.path" => "The helper cannot run, so the client refuses to start.",
                _ if self.is_hook() => "The hook fails: the client goes ahead without it or, on exit status 2, is blocked.",
                _ => "The command fails.",
            });
        }
        Some(finding.at(&self.at))
    }

    fn is_hook(&self) -> bool {
        self.at.starts_with("hooks.")
    }

    fn is_blocking_hook(&self) -> bool {
        let event = self.at.strip_prefix("hooks.").filter(|_| !self.is_async);
        event.is_some_and(|it| is_blocking_event(it) && !GEMINI_NON_BLOCKING_EVENTS.contains(&it))
    }

    fn check_quoting(&self, text: &str, words: &[Word]) -> Option<Finding> {
        let at = &self.at;
        let is_cut = |word: &Word| {
            ["/Library/Application", ":/Program", "/c/Program"]
                .iter()
                .any(|end| word.text.ends_with(end))
        };
        // A path may hold a space, but a bare name, a flag or a second path shows arguments.
        let has_arguments = text.split_once(' ').is_some_and(|(first, _)| {
            !first.contains(['/', '\\'])
                || [" -", " /", " {{"].iter().any(|next| text.contains(next))
        });
        let (problem, fix) = match self.args {
            None if words.iter().any(is_cut) => (
                "the shell cuts the path at its space",
                "Put the path in quotes, or use {{managed_dir}}, which is quoted for you.",
            ),
            Some(_) if text.starts_with(['"', '\'']) && !text.contains(MANAGED_DIR) => (
                "no shell reads it, so the quotes become part of the path",
                "Remove the quotes.",
            ),
            Some(_) if has_arguments => (
                "no shell reads it, so all of it is taken as the program's name",
                "Move the arguments to `args`.",
            ),
            _ => return None,
        };
        let message = format!("`{at}` runs {text}, and {problem}.");
        Some(Finding::error("command-quoting", &self.node.origin, message).fix(fix))
    }

    /// A guard that its subject can rewrite is none.
    fn check_owner(&self, word: &Word) -> Option<Finding> {
        let is_guard = GUARDS.contains(&self.at.as_str()) && !self.is_async;
        // The user can as well remove an advisory hook itself.
        if !word.is_run() || !(self.is_hook() || is_guard) || self.policy.client.is_advisory() {
            return None;
        }
        let path = line::normalise(&word.text);
        let is_fixed = path.starts_with(['/', '$', '{']) || has_drive(&path);
        // A directory is no program: it is a string in a PowerShell expression.
        let is_relative =
            !is_fixed && !path.ends_with('/') && (path.contains('/') || word.role == Role::Script);
        let shipped = word.text.trim_start_matches("./");
        let is_shipped = is_relative && self.shipped(shipped).is_some();
        let (is_error, whose) = if USERS_OWN.iter().any(|start| path.starts_with(start)) {
            let is_error = is_guard || self.is_blocking_hook();
            (is_error, "a place that the user can write to")
        } else if is_relative || path.starts_with("$claude_project_dir") || path.starts_with("$pwd")
        {
            (is_guard || is_shipped, "whichever project is open")
        } else {
            return None;
        };
        let mut fix = match is_shipped {
            true => format!("Write {MANAGED_DIR}/{shipped}."),
            false => format!("Put the script in hooks/, and run it as {MANAGED_DIR}/hooks/NAME."),
        };
        let mut effect = "The user can rewrite the script, or remove it.".to_owned();
        if self.is_blocking_hook() && self.policy.client.name() == ClaudeCode.name() {
            effect += " Devices report `shadowed`.";
            fix += " To keep it, also add an exception for `writable-program`, with the script as `at`.";
        }
        let severity = match is_error {
            true => Severity::Error,
            false => Severity::Warning,
        };
        let message = format!("`{}` runs {}, from {whose}.", self.at, word.text);
        let finding = Finding::new(severity, "user-writable-script", &self.node.origin, message);
        Some(finding.effect(effect).fix(fix))
    }

    fn check_system(&self, word: &Word) -> Option<Finding> {
        let path = line::normalise(&word.text);
        let starts = |starts: &[&str]| starts.iter().any(|start| path.starts_with(start));
        let is_script = [".sh", ".py", ".js", ".cmd", ".bat", ".ps1"]
            .iter()
            .any(|end| path.ends_with(end));
        let is_program = word.role == Role::Program;
        let on_windows = self.policy.is_meant_for_windows();
        let works_on: &[Os] = if !word.is_run() {
            return None;
        } else if on_windows && is_program && is_script && self.args.is_some() {
            // With no shell, Windows starts only real programs.
            &[Os::Linux, Os::Macos]
        } else if has_drive(&path) || is_program && is_windows_program(&path) {
            &[Os::Windows]
        } else if starts(&["/library/", "/applications/", "/opt/homebrew/", "/system/"]) {
            &[Os::Macos]
        } else if on_windows && starts(&["/etc/", "/opt/", "/usr/local/", "/var/", "/srv/"]) {
            &[Os::Linux, Os::Macos]
        } else {
            return None;
        };
        let systems = &self.policy.bundle.systems;
        let failing: Vec<_> = systems
            .iter()
            .filter(|os| !works_on.contains(os))
            .map(|os| os.name())
            .collect();
        // An organisation with one kind of machine need not say so.
        let is_certain = failing.len() == systems.len() && systems.len() == 1;
        let severity = if is_certain {
            Severity::Error
        } else {
            Severity::Warning
        };
        let message = format!(
            "`{}` runs {}, which will not work on {}.",
            self.at,
            word.text,
            failing.join(" or ")
        );
        let finding = Finding::new(severity, "wrong-system", &self.node.origin, message)
            .fix("Give each system its own command, in the layers that [os.NAME] names in policyseal.toml.");
        (!failing.is_empty()).then_some(finding)
    }
}

fn is_windows_program(path: &str) -> bool {
    path == "powershell"
        || [".exe", ".cmd", ".bat", ".ps1"]
            .iter()
            .any(|end| path.ends_with(end))
}
