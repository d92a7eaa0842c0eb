//! The files of a whole command line, and what a `cd` does to the client's view of them.

use super::super::List;
use super::super::finding::{Inquiry, Level};
use super::operands::Files;
use super::script::{Command, Obstacle, Script, Word};
use super::{among, get_program, wrappers};

/// Where the client takes the commands of a line to run.
pub struct Directory {
    /// Where the last `cd` leads, or the working directory.
    pub path: String,
    /// The client is sure of `path`. Otherwise it also resolves paths in the working directory.
    pub is_tracked: bool,
}

impl Inquiry<'_> {
    pub(super) fn check_files(&mut self, script: &Script) {
        let first = self.findings.len();
        let matched_count = self.matched.len();
        self.check_traced_files(script);
        // Of a line that it cannot trace, the client checks only removals and some deny rules.
        if script.has_obstacle(Obstacle::Untraceable) {
            let checks_denials = !script.has_obstacle(Obstacle::Opaque);
            let mut findings = self.findings.split_off(first);
            findings.retain(|finding| match finding.level {
                Level::Denied => checks_denials,
                level => level == Level::Asked,
            });
            if !findings.iter().any(|it| it.level == Level::Denied) {
                self.matched.truncate(matched_count);
            }
            self.findings.extend(findings);
        }
    }

    fn check_traced_files(&mut self, script: &Script) {
        let targets = script.commands.iter().map(|it| self.get_cd_target(it));
        let cd_count = targets.flatten().count();
        let mut directory = Directory {
            path: self.place.cwd.clone(),
            is_tracked: cd_count == 0 || cd_count == 1 && self.is_cd_tracked(script),
        };
        let (mut runs_git, mut reads, mut writes) = (false, false, false);
        for command in &script.commands {
            let layers: Vec<_> = wrappers::layers(&command.words, false).collect();
            let words = layers.last().copied().unwrap_or_default();
            let has_wrapper = |names| {
                let mut outer = layers.iter().rev().skip(1);
                outer.any(|words| among(names, get_program(words)))
            };
            runs_git |= get_program(words) == "git" && !has_wrapper("sudo");
            let Some(files) = Files::of(words) else {
                continue;
            };
            self.guard_removal(&files, &directory.path);
            let is_unresolved = command.is_unchecked || words.iter().any(|word| word.is_dynamic);
            if is_unresolved && script.has_obstacle(Obstacle::Untraceable)
                || has_wrapper("sudo xargs")
            {
                continue;
            }
            if has_wrapper(wrappers::UNTESTED_FOR_FILES) {
                self.doubting("a wrapper", |it| it.check_operands(&files, &directory));
            } else {
                self.check_operands(&files, &directory);
            }
            if files.program == "cp" && (layers.len() > 1 || !command.assignments.is_empty()) {
                for operand in &files.operands {
                    let path = self.place.join(&directory.path, &operand.text);
                    self.doubting("a wrapper", |it| it.restrict(List::Deny, "Edit", &path));
                }
            }
            writes |= files.writes;
            reads |= files.program != "cd" && files.has_relative_path();
            if let Some(target) = self.get_cd_target(command) {
                directory.path = self.place.join(&directory.path, &target.text);
            }
        }
        let operand_finding_count = self.findings.len();
        for redirect in script.redirects.iter().filter(|it| it.has_file()) {
            // The client may stop at the redirection, and never reach a protected operand.
            for finding in self.findings.iter_mut().take(operand_finding_count) {
                finding.is_certain &= finding.level != Level::Protected;
            }
            self.check_redirect(redirect, &directory);
            writes = true;
        }

        let is_lost = !directory.is_tracked;
        let objection = match cd_count {
            0 => return,
            2.. => "a line with more than one `cd`",
            _ if runs_git => "git in a line that has a `cd`",
            _ if is_lost && writes => "a write or a redirection beside this `cd`",
            _ if is_lost && reads && self.has_read_denials() && !self.is_read_only_cd(script) => {
                "a read beside this `cd`, as it cannot apply the Read deny rules"
            }
            _ => return,
        };
        self.certain(
            Level::Unapproved,
            format!("the client asks before {objection}"),
        );
    }

    /// The operand of a `cd`, unless it is the working directory, which the client ignores.
    pub(super) fn get_cd_target<'w, 't>(&self, command: &'w Command<'t>) -> Option<&'w Word<'t>> {
        match wrappers::layers(&command.words, true).last()? {
            [program, target] if among("cd pushd", &program.text) => {
                (self.place.absolute(&target.text) != self.place.cwd).then_some(target)
            }
            [program] if program.text == "popd" => Some(program),
            _ => None,
        }
    }

    /// Whether the line starts with a `cd` that `CDPATH` cannot redirect.
    fn starts_with_explicit_cd(&self, script: &Script) -> bool {
        let target = script
            .commands
            .first()
            .and_then(|it| self.get_cd_target(it));
        target.is_some_and(|target| target.text.starts_with(['/', '.']) && !target.is_dynamic)
    }

    /// Whether nothing else runs unless the `cd` has succeeded, and git does not run at all.
    pub(super) fn is_cd_tracked(&self, script: &Script) -> bool {
        let operators = script.separators.iter().filter(|(_, text)| *text == "&&");
        self.starts_with_explicit_cd(script)
            && operators.count() + 1 >= script.commands.len()
            && script
                .commands
                .iter()
                .all(|it| get_program(&it.words) != "git")
    }

    fn is_read_only_cd(&self, script: &Script) -> bool {
        let mut commands = script.commands.iter();
        self.starts_with_explicit_cd(script)
            && script.obstacle.is_none()
            && commands.all(|command| self.is_read_only(command) == Some(true))
    }
}
