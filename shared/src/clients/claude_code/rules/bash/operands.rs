//! The files that a command line names, where the client knows the program.

use super::super::List;
use super::super::finding::{Inquiry, Level};
use super::super::place::below;
use super::among;
use super::directories::Directory;
use super::script::{Redirect, Word};
use super::sed::Sed;

const READERS: &str = "
    awk base64 cat cd cmp column comm cut diff egrep expand fgrep file find fmt fold gawk grep head
    hexdump jq ls md5sum nl numfmt od paste pr rev rg sed sha1sum sha256sum sort stat strings tac tail
    tsort unexpand uniq wc";
const WRITERS: &str = "cp mkdir mv rm rmdir tee touch";
/// Their first operand is a pattern or a program.
const SCRIPTED: &str = "awk egrep fgrep gawk grep jq rg sed";

const SEARCHERS: &str = "egrep fgrep grep rg";
const WILDCARDS: [char; 3] = ['*', '?', '['];

/// The flags that a value follows, which is not a file.
const VALUED: &[(&str, &str)] = &[
    (
        "grep egrep fgrep rg",
        "-A -B -C -e -g -m -t --exclude --exclude-dir --glob --include --max-depth --type --type-not",
    ),
    ("jq", "--indent"),
    ("cut", "-b -c -d -f"),
    ("awk gawk", "-F -v"),
    ("sed", "-e"),
    ("mkdir", "-m"),
];

pub struct Files<'w, 't> {
    pub program: &'w str,
    pub operands: Vec<&'w Word<'t>>,
    pub writes: bool,
    has_flags: bool,
}

impl<'w, 't> Files<'w, 't> {
    pub fn of(words: &'w [Word<'t>]) -> Option<Self> {
        let (program, mut arguments) = words.split_first()?;
        let mut program = program.text.as_str();
        if program == "git" {
            let (command, rest) = arguments.split_first()?;
            (program, arguments) = (
                Some(command.text.as_str()).filter(|name| among("diff grep", name))?,
                rest,
            );
        }
        let has = |flag: &str| arguments.iter().any(|word| word.text.starts_with(flag));
        let writes = among(WRITERS, program)
            || program == "sed" && !only_reads(Sed::classify(arguments), arguments);
        if !writes && !among(READERS, program) {
            return None;
        }
        let valued = VALUED.iter().find(|(names, _)| among(names, program));
        let mut operands = Vec::new();
        let mut rest = arguments.iter();
        while let Some(word) = rest.next() {
            match word.text.as_str() {
                "-L" | "-H" | "-P" if program == "find" => {}
                // After the pattern, the client takes even a flag and its value for paths.
                _ if among(SEARCHERS, program) && !operands.is_empty() => operands.push(word),
                "/dev/null" if program == "tee" => {}
                "--" => operands.extend(rest.by_ref()),
                flag if program == "find" && flag.starts_with(['-', '(', '!']) => {
                    let mut predicates = std::iter::once(word).chain(rest.by_ref());
                    if predicates.any(|word| word.text == "-newer") {
                        operands.extend(predicates.next());
                    }
                    break;
                }
                "-T" if program == "rg" => drop(rest.next()),
                "--arg" | "--argjson" if program == "jq" => drop(rest.nth(1)),
                flag if valued.is_some_and(|(_, flags)| among(flags, flag)) => drop(rest.next()),
                flag if flag.starts_with('-') => {}
                _ => operands.push(word),
            }
        }
        // jq's `-e` sets its exit status.
        let has_script_option = has("-e") && program != "jq" || has("-f");
        if among(SCRIPTED, program) && !has_script_option && !operands.is_empty() {
            operands.remove(0);
        }
        Some(Self {
            program,
            operands,
            writes,
            has_flags: has("-"),
        })
    }

    /// Whether it searches the current directory, for lack of an operand.
    fn has_implicit_operand(&self) -> bool {
        self.operands.is_empty() && among("find ls rg", self.program)
    }

    pub fn has_relative_path(&self) -> bool {
        let is_relative = |word: &&Word| !word.text.starts_with(['/', '~']);
        self.has_implicit_operand() || self.operands.iter().any(is_relative)
    }
}

/// Any `sed` but one that prints lines counts as writing the files that it names.
fn only_reads(form: Sed, arguments: &[Word]) -> bool {
    let operands = arguments.iter().filter(|word| !word.text.starts_with('-'));
    form == Sed::Print || operands.count() < 2
}

#[derive(Clone, Copy)]
struct Access {
    reads: bool,
    writes: bool,
}

impl Inquiry<'_> {
    pub(super) fn check_operands(&mut self, files: &Files, directory: &Directory) {
        if among("cp mv", files.program) && files.has_flags {
            self.certain(
                Level::Unapproved,
                format!("the client asks before {} with flags", files.program),
            );
        }
        if files.program == "cd" && files.operands.is_empty() && !files.has_flags {
            self.require_inside(&self.place.home);
        }
        if files.has_implicit_operand() && directory.path != self.place.cwd {
            self.restrict(List::Deny, "Read", &directory.path);
        }
        // Of any other `cp`, the client counts the sources as written too.
        let is_plain_copy = files.program == "cp"
            && !files.has_flags
            && !files
                .operands
                .iter()
                .any(|word| word.text.contains(WILDCARDS));
        for (number, word) in (1..).zip(&files.operands) {
            let is_source = among("cp mv", files.program) && number < files.operands.len();
            let access = Access {
                reads: !files.writes || is_source || files.program == "sed",
                writes: files.writes && !(is_source && is_plain_copy),
            };
            if (files.writes || files.program == "sed") && word.text.contains(WILDCARDS) {
                self.reject_path(word);
            }
            self.check_path(word, directory, access);
        }
    }

    pub(super) fn check_redirect(&mut self, redirect: &Redirect, directory: &Directory) {
        let Redirect { operator, target } = redirect;
        let writes = operator.contains('>');
        let reads = !writes;
        let path = self.place.join(&directory.path, &target.text);
        if target.is_glob {
            self.restrict(List::Deny, if writes { "Edit" } else { "Read" }, &path);
        }
        if target.is_glob || writes && target.text.starts_with('~') {
            self.reject_path(target);
        }
        self.check_path(target, directory, Access { reads, writes });
        if writes {
            self.require_editable(&path);
        }
    }

    fn check_path(&mut self, word: &Word, directory: &Directory, mut access: Access) {
        access.writes &= !word.text.contains(WILDCARDS);
        if !access.reads && !access.writes {
            return;
        }
        // Of a pattern, the client checks the directory before the first wildcard.
        let named = match word.text.split_once(WILDCARDS) {
            Some((fixed, _)) => fixed
                .rsplit_once('/')
                .map_or(".".into(), |(it, _)| format!("{it}/")),
            None => word.text.clone(),
        };
        let moved_path = self.place.join(&directory.path, &named);
        let path = match directory.is_tracked {
            true => moved_path.clone(),
            false => self.place.absolute(&named),
        };
        for (tool, applies) in [("Read", access.reads), ("Edit", access.writes)] {
            if applies {
                self.restrict(List::Deny, tool, &path);
            }
            if applies && moved_path != path {
                self.restrict(List::Deny, tool, &moved_path);
            }
        }

        let mut later_names = named.trim_start_matches(['.', '/']).split('/');
        let climbs = later_names.any(|name| name == "..");
        if word.is_dynamic || word.text.contains('$') || climbs {
            self.reject_path(word);
        }
        if access.writes {
            self.protect(&path);
        }
        if access.reads && self.settings.blocks_outside_reads {
            self.block_outside_read(&path, Level::Asked);
        }
        if !self.allow(if access.writes { "Edit" } else { "Read" }, &path) {
            self.require_inside(&path);
        }
    }

    fn reject_path(&mut self, word: &Word) {
        self.certain(
            Level::Unapproved,
            format!("the client cannot tell where {} leads", word.raw),
        );
    }

    /// Removing a system, home or working directory asks in every mode.
    pub(super) fn guard_removal(&mut self, files: &Files, folder: &str) {
        for word in files
            .operands
            .iter()
            .filter(|_| among("rm rmdir", files.program))
        {
            let named = word.text.trim_end_matches('*').replace("${HOME}", "~");
            let path = self.place.join(folder, &named);
            let is_whole_variable = named.starts_with('$') && named.ends_with('/');
            let is_critical = path.matches('/').count() == 1
                || path == self.place.home
                || below(&path, &self.place.cwd).is_some();
            if is_critical || is_whole_variable {
                self.certain(
                    Level::Asked,
                    format!("removing {} always needs approval", word.raw),
                );
            } else if word.is_dynamic && word.text.ends_with(['/', '*']) {
                self.possible(
                    Level::Asked,
                    format!("the client may fear that {} is a critical path", word.raw),
                );
            }
        }
    }
}
