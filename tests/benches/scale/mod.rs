//! Commands, routes and pages, at a small size and at the largest that we plan for.

mod fleet;
mod policy;
mod visitor;

use std::process::Stdio;

use policyseal_tests::{Organisation, Program};

use crate::measure::{flush_disk, milliseconds};
use crate::table::{figure, heading, thousands};

pub const PARTS: &[(&str, Part)] = &[
    ("devices", Part::new([1_000, 100_000], fleet::devices)),
    ("releases", Part::new([500, 5_000], fleet::releases)),
    ("files", Part::new([1_000, 10_000], policy::files)),
    ("rules", Part::new([500, 5_000], policy::rules)),
    ("groups", Part::new([100, 1_000], policy::groups)),
];

/// What is timed as one thing grows.
pub struct Part {
    sizes: [usize; 2],
    time: fn(usize, &mut Timings),
}

/// Each task, and its milliseconds if it succeeded.
#[derive(Default)]
struct Timings {
    taken: Vec<(String, Option<f64>)>,
    /// What the capitals in a command line stand for.
    words: Vec<(&'static str, String)>,
}

impl Part {
    const fn new(sizes: [usize; 2], time: fn(usize, &mut Timings)) -> Self {
        Self { sizes, time }
    }

    /// Returns whether every task succeeded.
    pub fn run(&self, name: &str) -> bool {
        let sizes = self.sizes;
        let [usual, large] = sizes.map(|size| {
            let mut timings = Timings::default();
            (self.time)(size, &mut timings);
            timings.taken
        });
        let [few, many] = sizes.map(|size| format!("{} {name}", thousands(size as u64)));
        heading(&["In milliseconds", &few, &many, "Growth"]);
        for ((task, usual), (_, large)) in usual.iter().zip(&large) {
            let growth = usual.zip(*large).map(|(usual, large)| large / usual);
            let cells = [*usual, *large, growth].map(|it| it.map_or("**failed**".into(), figure));
            println!("| {task} | {} |", cells.join(" | "));
        }
        usual.iter().chain(&large).all(|(_, taken)| taken.is_some())
    }
}

impl Timings {
    fn define(&mut self, word: &'static str, meaning: impl ToString) {
        self.words.insert(0, (word, meaning.to_string()));
    }

    fn meaning<'a>(&'a self, word: &'a str) -> &'a str {
        let defined = self.words.iter().find(|(it, _)| *it == word);
        defined.map_or(word, |(_, meaning)| meaning)
    }

    /// Times each of `lines` as the arguments of `policyseal`. A remark may follow ` # `.
    fn commands(&mut self, organisation: &Organisation, lines: &[&str]) {
        self.run("", || organisation.policyseal(), lines);
    }

    fn run(&mut self, name: &str, program: impl Fn() -> Program, lines: &[&str]) {
        flush_disk();
        for line in lines {
            let (line, remark) = line.split_once(" # ").unwrap_or((line, ""));
            let mut program = program().args(line.split(' ').map(|word| self.meaning(word)));
            let task = format!("`{name}{line}` {remark}");
            self.time(task.trim_end(), || {
                let output = program.0.stdin(Stdio::null()).output().unwrap();
                let complaint = String::from_utf8_lossy(&output.stderr);
                // Some answer no by their status alone, as an inventory with gaps does.
                let has_answered = output.status.code() == Some(1) && !complaint.contains("error:");
                let is_done = output.status.success() || has_answered;
                is_done.then_some(()).ok_or_else(|| complaint.into())
            });
        }
    }

    fn time(&mut self, task: &str, work: impl FnOnce() -> Result<(), String>) {
        let mut result = Ok(());
        let taken = milliseconds(|| result = work());
        let result = result.inspect_err(|complaint| eprintln!("{task}: {complaint:.2000}"));
        self.taken.push((task.into(), result.ok().map(|()| taken)));
    }
}
