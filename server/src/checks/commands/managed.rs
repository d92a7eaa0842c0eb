//! Commands that name a file of the managed directory.

use policyseal_shared::Os;

use super::line::{Role, Word};
use super::{Command, MANAGED_DIR, has_drive, is_windows_program};
use crate::checks::placeholders;
use crate::compile::{Content, File, Finding};

impl Command<'_> {
    /// A path that is meant to lead into the managed directory, and does not.
    pub(super) fn check_reference(&self, command: &str, word: &Word) -> Option<Finding> {
        let (at, span, text) = (&self.at, &self.node.origin, &word.text);
        let (problem, path) = match text.split_once(MANAGED_DIR) {
            Some((_, rest)) if rest.starts_with(char::is_alphanumeric) => {
                ("no `/` follows the directory", format!("/{rest}"))
            }
            Some((_, rest))
                if command.contains(&format!("{MANAGED_DIR}\\"))
                    && rest.starts_with('/')
                    && self.policy.bundle.systems != [Os::Windows] =>
            {
                ("a backslash separates names only on Windows", rest.into())
            }
            None if text.contains("{managed_dir}") => {
                let (_, rest) = text.split_once("{managed_dir}")?;
                ("the placeholder takes two pairs of braces", rest.into())
            }
            None if word.role == Role::Program && self.policy.get("env.PATH").is_none() => {
                let mut paths = ["hooks", "bin"]
                    .map(|top| format!("{top}/{text}"))
                    .into_iter();
                let path = paths.find(|path| self.shipped(path).is_some())?;
                (
                    "the managed directory is not on the PATH",
                    format!("/{path}"),
                )
            }
            _ => return None,
        };
        let message = format!("`{at}` will not find {text}: {problem}.");
        let finding = Finding::error("missing-script", span, message);
        Some(finding.fix(format!("Write {MANAGED_DIR}{path}.")))
    }

    /// A path in the managed directory must be one that the policy ships, and must run.
    pub(super) fn check_managed(&self, word: &Word) -> Option<Finding> {
        let (at, span, bundle) = (&self.at, &self.node.origin, self.policy.bundle);
        let literal = Os::ALL.into_iter().find_map(|os| {
            let dir = self.policy.client.managed_dir(os).replace('\\', "/");
            Some((Some(os), word.text.strip_prefix(&dir)?))
        });
        let (os, rest) = word
            .text
            .split_once(MANAGED_DIR)
            .map(|(_, rest)| (None, rest))
            .or(literal)?;
        let relative = rest.strip_prefix('/')?.trim_start_matches("./");
        if self.policy.is_lone_file() || word.role == Role::Output || relative.contains(['$', '*'])
        {
            return None;
        }
        let Some(file) = self.shipped(relative) else {
            let folder = format!("{}/", relative.trim_end_matches('/'));
            let paths = bundle.layers.iter().flat_map(|layer| layer.files.keys());
            let mut paths = paths.filter(|path| path.client().name() == self.policy.client.name());
            let is_there =
                relative.is_empty() || paths.any(|path| path.relative().starts_with(&folder));
            let message = format!("`{at}` needs {relative}, which the policy does not ship.");
            let finding = Finding::error("missing-script", span, message).fix(format!(
                "Add {relative} to the policy folder, or correct the name: letter case counts."
            ));
            return (!is_there && (os.is_none() || word.role != Role::Argument)).then_some(finding);
        };
        if let Some(os) = os.filter(|os| bundle.systems != [*os]) {
            let message = format!(
                "`{at}` names {}, which is where {relative} is on {os} only.",
                word.text
            );
            let finding = Finding::error("wrong-system", span, message);
            return Some(finding.fix(format!("Write {MANAGED_DIR}/{relative}.")));
        }
        let needs_mode = word.role == Role::Program && bundle.systems != [Os::Windows];
        let problem = why_it_cannot_run(file, self.args.is_none()).filter(|_| needs_mode)?;
        let finding = Finding::error(
            "script-cannot-run",
            span,
            format!("`{at}` runs {relative}, which {problem}."),
        );
        Some(
            finding
                .fix("Start the script with a `#!` line, or name its interpreter in the command."),
        )
    }

    /// An absolute path outside the managed directory, with the file name of a shipped program.
    pub(super) fn check_unmanaged_copy(&self, word: &Word) -> Option<Finding> {
        let (client, text) = (self.policy.client, &word.text);
        let is_absolute = text.starts_with('/') || has_drive(text);
        let is_managed = |os| text.starts_with(&client.managed_dir(os).replace('\\', "/"));
        let is_copy = is_absolute && !Os::ALL.into_iter().any(is_managed);
        if !word.is_run() || !is_copy || placeholders::find(text).is_some() {
            return None;
        }
        let file_name = text.get(text.rfind('/')?..)?;
        let directories = ["hooks/", "bin/"].into_iter();
        let programs = directories.flat_map(|it| self.policy.bundle.list_paths(client, it));
        let relative = programs
            .map(|path| path.relative())
            .find(|path| path.ends_with(file_name))?;
        let message = format!(
            "`{}` runs {text}, although the policy ships {relative}.",
            self.at
        );
        let finding = Finding::warning("unmanaged-copy", &self.node.origin, message).effect(
            "The signed file does not run, and the copy may be missing or outdated on a device.",
        );
        Some(finding.fix(format!("Write {MANAGED_DIR}/{relative}.")))
    }

    pub(super) fn shipped(&self, relative: &str) -> Option<&File> {
        self.policy.file(relative)
    }
}

fn why_it_cannot_run(file: &File, has_shell: bool) -> Option<&'static str> {
    let relative = file.path.relative();
    let text = match &file.content {
        Content::Bytes(bytes) => str::from_utf8(bytes).ok(),
        _ if file.source.text.starts_with("#!") => return None,
        _ => Some(file.source.text.as_str()),
    };
    // A shell takes a file that has no `#!` for a shell script.
    let is_shell_script = relative.ends_with(".sh") || !relative.contains('.');
    if !relative.starts_with("hooks/") && !relative.starts_with("bin/") {
        Some("is not installed as executable")
    } else if text.is_none() || is_windows_program(relative) {
        None
    } else if text?.contains('\r') {
        Some("has no `#!` line, so its Windows line ends are kept")
    } else {
        (!has_shell || !is_shell_script).then_some("has no `#!` line")
    }
}
