//! An administrator who runs each command again until it has an answer.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use policyseal_tests::{Folder, Organisation, Outcome, Program};
use serde_json::Value;

use super::editions::{self, Editions, GROUPS, SETTINGS};
use super::laptop::hostname;
use super::plan::Step;
use super::{eventually, machinery, site};

pub struct Admin {
    organisation: Organisation,
    is_doomed: AtomicBool,
    history: Mutex<History>,
    log: File,
}

/// What the commands that succeeded add up to, in editions.
#[derive(Default)]
struct History {
    live: usize,
    /// The last that went to every device and was not aborted.
    settled: usize,
    /// Each that the server must list once.
    published: Vec<usize>,
    backed_up: Vec<usize>,
}

impl Admin {
    pub fn new(organisation: Organisation, logs: &Path) -> Self {
        Self {
            organisation,
            is_doomed: false.into(),
            history: Mutex::default(),
            log: machinery::append_to(&logs.join("admin")),
        }
    }

    pub fn organisation(&self) -> &Organisation {
        &self.organisation
    }

    /// The one that is running, or else the next.
    pub fn kill_command(&self) {
        self.is_doomed.store(true, Ordering::Relaxed);
    }

    pub fn take(&self, step: &Step, editions: &Editions) {
        let history = &mut *self.history.lock().unwrap();
        let mut publish = |fallback, options: &[&str]| {
            let (edition, folder) = editions.add(fallback);
            let message = edition.to_string();
            self.json(&[&["publish", folder.arg(), "-m", &message], options].concat());
            history.live = edition;
            edition
        };
        match step {
            Step::Publish | Step::Final => {
                let edition = match step {
                    Step::Final => publish(None, &["--final"]),
                    _ => publish(Some(history.settled), &[]),
                };
                history.settled = edition;
                history.published.push(edition);
            }
            Step::Stage => {
                let edition = publish(Some(history.settled), &["--rollout", "40,100"]);
                history.published.push(edition);
            }
            Step::Bake => {
                let options = ["--rollout", "20,40,100", "--bake", "1s"];
                let edition = publish(Some(history.settled), &options);
                history.published.push(edition);
            }
            Step::AwaitPromotion => {
                self.steer(&["status"], &["complete"]);
                history.settled = history.live;
            }
            // Repeated, it publishes again, as it should.
            Step::Recover => {
                let data = self.path("data");
                let confirm = ["access", "confirm", "--user", "admin", "--data", &data];
                self.json(&[&confirm[..], &["--database", site::DATABASE]].concat());
                history.settled = publish(None, &["--recover"]);
                self.json(&["access", "confirm", "--all"]);
                history.published = history.backed_up.clone();
            }
            Step::Broken => {
                let folder = editions::folder(usize::MAX);
                folder.write(SETTINGS, r#"{"permissions": {"deny": "Bash"}}"#);
                let refused = self.insist(&["publish", folder.arg(), "-m", "Broken"], &[0, 1]);
                refused.exits(1).says(SETTINGS);
            }
            // A full disk on a device may have halted it.
            Step::Pause => self.steer(&["pause"], &["paused", "halted"]),
            Step::Promote => {
                self.steer(&["promote", "--all", "--force"], &["complete"]);
                history.settled = history.live;
            }
            Step::Abort => {
                self.steer(&["abort"], &["aborted"]);
                history.settled = editions.0.read().unwrap()[history.live].fallback;
            }
            Step::Rotate(keys) => drop(self.json(&[&["keys", "rotate"], *keys].concat())),
            Step::Move(laptops, group) => {
                let names = Vec::from_iter(laptops.iter().copied().map(hostname));
                let command = ["devices", "move", "--group", GROUPS[*group]].into_iter();
                self.json(&Vec::from_iter(command.chain(names.iter().map(|it| &**it))));
            }
            Step::Revoke(laptop) => drop(self.json(&["devices", "revoke", &hostname(*laptop)])),
            Step::Backup => {
                let (data, out) = (self.path("data"), self.path("backup"));
                let command = ["backup", "--data", &data, "--out", &out];
                self.json(&[&command[..], &["--database", site::DATABASE]].concat());
                history.backed_up = history.published.clone();
            }
        }
    }

    pub fn token(&self, group: &str) -> String {
        self.organisation.token(&["--group", group])
    }

    /// Each release's number and edition, once it is sure that none was lost or doubled.
    pub fn releases(&self) -> Vec<(u64, usize)> {
        let listed = self.json(&["releases", "--limit", "100000"]);
        let release = |it: &Value| {
            let edition = it["message"].as_str().unwrap().parse().unwrap();
            (it["release"].as_u64().unwrap(), edition)
        };
        let releases = Vec::from_iter(listed["releases"].as_array().unwrap().iter().map(release));
        for edition in &self.history.lock().unwrap().published {
            let times = releases.iter().filter(|(_, it)| it == edition).count();
            assert_eq!(times, 1, "edition {edition}, among {releases:?}");
        }
        releases
    }

    pub fn path(&self, name: &str) -> String {
        self.organisation.folder.arg_for(name)
    }

    /// The result of a command that must succeed in the end.
    pub fn json(&self, args: &[&str]) -> Value {
        self.insist(args, &[0]).json()
    }

    /// A step whose answer was lost is refused the second time, so the state tells.
    fn steer(&self, args: &[&str], states: &[&str]) {
        eventually(|| {
            let answer = self.insist(&[&["rollout"], args].concat(), &[0, 1]);
            let status = self.insist(&["rollout", "status"], &[0, 1]);
            let state = serde_json::from_str::<Value>(&status.stdout).unwrap_or_default();
            match states.iter().any(|&it| state["state"] == it) {
                true => Ok(()),
                false => Err(format!("{answer:?} left {status:?}")),
            }
        });
    }

    fn insist(&self, args: &[&str], answers: &[i32]) -> Outcome {
        eventually(|| {
            let command = self.organisation.policyseal().args(args);
            let outcome = self.run(command.args(["--format", "json"]));
            let Outcome { status, stderr, .. } = &outcome;
            writeln!(&self.log, "{args:?}: {status:?}\n{stderr}").unwrap();
            let is_alarm = ["stolen", "not to be trusted"].map(|it| stderr.contains(it));
            assert!(
                matches!(status, None | Some(0 | 1 | 3)) && !is_alarm.contains(&true),
                "{args:?}: {outcome:?}"
            );
            match status.is_some_and(|status| answers.contains(&status)) {
                true => Ok(outcome),
                false => Err(format!("{args:?}: {outcome:?}")),
            }
        })
    }

    fn run(&self, Program(mut command): Program) -> Outcome {
        let streams = Folder::empty();
        let file = |name| File::create(streams.join(name)).unwrap();
        command.stdout(file("out")).stderr(file("err"));
        let mut child = command.stdin(std::process::Stdio::null()).spawn().unwrap();
        while child.try_wait().unwrap().is_none() {
            thread::sleep(Duration::from_millis(5));
            if self.is_doomed.swap(false, Ordering::Relaxed) {
                child.kill().unwrap();
            }
        }
        Outcome {
            status: child.wait().unwrap().code(),
            stdout: streams.read("out"),
            stderr: streams.read("err"),
        }
    }
}
