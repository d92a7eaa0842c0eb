//! Follows docs/runbooks.md, with the very commands that it gives.

use std::collections::{HashMap, VecDeque};
use std::fs;

use policyseal_tests::{Database, Device, Folder, Organisation, Outcome, POLICY};

use crate::support::*;

struct Runbook {
    commands: VecDeque<&'static str>,
    /// What each word in capitals stands for.
    words: HashMap<&'static str, String>,
    /// Where the commands are run.
    desk: Folder,
}

impl Runbook {
    fn open(title: &str, words: &[(&'static str, &str)]) -> Self {
        let mut sections = include_str!("../../docs/runbooks.md").split("\n## ");
        let section = sections.find(|it| it.starts_with(title)).unwrap();
        let blocks = section.split("```").skip(1).step_by(2);
        let lines = blocks.flat_map(|block| block.trim_end().lines().skip(1));
        let desk = Folder::empty();
        desk.write("policy/managed-settings.json", POLICY[0].1);
        desk.write("policy/CLAUDE.md", "Mended.\n");
        Self {
            commands: lines.map(str::trim).collect(),
            words: words.iter().map(|&(a, b)| (a, b.into())).collect(),
            desk,
        }
    }

    /// The next command's arguments. It must begin with `start`.
    #[track_caller]
    fn next(&mut self, start: &str) -> Vec<String> {
        let line = self.commands.pop_front().unwrap();
        assert!(line.starts_with(start), "the next step is {line}");
        let parts = line.split('"').enumerate();
        let words = parts.flat_map(|(index, part)| match index % 2 {
            0 => Vec::from_iter(part.split_whitespace()),
            _ => vec![part],
        });
        let meaning = |word: &str| self.words.get(word).cloned().unwrap_or(word.into());
        words.skip(1).map(meaning).collect()
    }

    #[track_caller]
    fn run(&mut self, organisation: &Organisation, command: &str) -> Outcome {
        let args = self.next(&format!("policyseal {command}"));
        let mut sides = args.split(|word| word == ">");
        let mut program = organisation.policyseal().args(sides.next().unwrap());
        program.0.current_dir(self.desk.path());
        let outcome = program.run().succeeds();
        if let Some([file]) = sides.next() {
            self.desk.write(file, &outcome.stdout);
        }
        outcome
    }

    #[track_caller]
    fn run_on(&mut self, devices: &[&Device], command: &str) {
        let args = self.next(&format!("policyseal-agent {command}"));
        for device in devices {
            let mut program = device.agent().args(&args);
            program.0.current_dir(self.desk.path());
            program.run().succeeds();
        }
    }

    fn rebuild(&mut self, organisation: &mut Organisation, backup: &Folder) {
        organisation.kill();
        self.desk.write("old-server.log", organisation.log());
        self.words.insert("ME", "admin".into());
        let data = organisation.folder.arg_for("data");
        fs::remove_dir_all(&data).unwrap();
        organisation.database = Database::of_this_run();
        self.words.insert("DATA", data);
        fs::copy(backup.join("backup"), self.desk.join("backup.zip")).unwrap();
        let database = organisation.database_url().unwrap_or_default();
        let [restore, serve] = ["restore", "serve"].map(|command| {
            let args = self.next(&format!("policyseal {command}"));
            let mut program = organisation.policyseal().args(args);
            program.0.current_dir(self.desk.path());
            program.env("POLICYSEAL_DATABASE", database)
        });
        restore.run().succeeds();
        organisation.start_as(serve);
    }

    #[track_caller]
    fn close(self) {
        assert_eq!(self.commands, [""; 0], "steps were left out");
    }
}

#[track_caller]
fn assert_gets(device: &Device, text: &str) {
    device.sync();
    assert_eq!(device.read("CLAUDE.md"), text);
    assert_eq!(device.verify()["verdict"], "compliant");
}

fn run_as(home: &Folder, organisation: &Organisation, args: &[&str], input: &str) -> Outcome {
    let program = organisation.policyseal().args(args);
    let program = program.env("POLICYSEAL_HOME", home.path());
    program.run_with_input(input)
}

#[test]
fn a_bad_release() {
    let organisation = Organisation::with(POLICY);
    let device = organisation.device();
    publish(&organisation, "Bad.\n", &[]);
    assert_gets(&device, "Bad.\n");

    let mut book = Runbook::open("A bad release", &[("BAD", "2"), ("GOOD", "1")]);
    std::thread::scope(|scope| {
        let abort = scope.spawn(|| book.run(&organisation, "rollout abort"));
        policyseal_tests::wait_until("the abort ends", || {
            device.sync();
            abort.is_finished()
        });
    });
    assert_eq!(device.read("CLAUDE.md"), POLICY[1].1);
    book.run(&organisation, "devices --release");
    book.run(&organisation, "devices --failing");
    book.run(&organisation, "export bundle");
    let (image, bundle) = (Device::blank(), book.desk.arg_for("policy.bundle"));
    let apply = ["apply", &bundle, "--trust", &organisation.fingerprint()];
    image.run(apply).succeeds();
    assert_eq!(image.read("CLAUDE.md"), POLICY[1].1);
    book.run(&organisation, "publish");
    assert_gets(&device, "Mended.\n");
    book.run(&organisation, "rollback");
    assert_gets(&device, POLICY[1].1);
    book.close();
}

#[test]
fn a_stolen_key() {
    let organisation = Organisation::with(POLICY);
    let (device, stolen) = (organisation.device(), colleague(&organisation));
    let thief = |args: &[&str]| run_as(&stolen, &organisation, args, "");
    let policy = Folder::with(&[POLICY[0], ("CLAUDE.md", "Stolen.\n")]);
    thief(&["publish", policy.arg(), "-m", "A change"]).succeeds();
    let token = thief(&["token", "create", "--format", "json"]).json();
    assert_gets(&device, "Stolen.\n");

    let id = token["id"].as_str().unwrap();
    let words = [("NAME", "colleague"), ("GOOD", "1"), ("BAD", "2")];
    let mut book = Runbook::open("A stolen key", &words);
    book.words.insert("TOKEN", id.into());
    book.run(&organisation, "users remove").says(id);
    book.run(&organisation, "releases").says("colleague");
    book.run(&organisation, "diff").says("Stolen.");
    book.run(&organisation, "keys remove");
    assert_gets(&device, POLICY[1].1);
    book.run(&organisation, "token revoke");
    book.run(&organisation, "users list");
    book.run(&organisation, "webhooks list");
    book.run(&organisation, "keys rotate root");
    book.close();
    assert_gets(&device, POLICY[1].1);
    thief(&["releases"]).exits(1);
    let token = token["token"].as_str().unwrap();
    Device::blank().enroll(token).exits(1);
}

#[test]
fn a_stolen_server() {
    let mut organisation = Organisation::with(POLICY);
    let (device, home) = (organisation.device(), colleague(&organisation));
    let token = organisation.json(["token", "create"]);
    let (backup, collected) = (organisation.backup(), admin(&organisation));
    publish(&organisation, "Two.\n", &[]);
    device.sync();

    let id = token["id"].as_str().unwrap();
    let words = [("NAME", "colleague"), ("TOKEN", id)];
    let mut book = Runbook::open("A stolen server", &words);
    book.rebuild(&mut organisation, &backup);
    for command in ["publish", "keys rotate", "users invite", "login"] {
        book.run(&organisation, command);
    }
    book.run(&organisation, "users remove");
    let invitation = book.run(&organisation, "users invite").stdout;
    book.run(&organisation, "token revoke");
    let new_token = book.run(&organisation, "token create").stdout;
    book.run(&organisation, "access confirm");
    book.close();

    assert_gets(&device, "Mended.\n");
    let users = format!("{}/v1/users", organisation.url);
    assert_eq!(get(&client(), &users, &collected).status(), 401);
    let (newcomer, old_token) = (Device::blank(), token["token"].as_str().unwrap());
    newcomer.enroll(old_token).exits(1);
    newcomer.enroll(&new_token).succeeds();
    run_as(&home, &organisation, &["login"], &invitation).succeeds();
    let policy = Folder::with(POLICY);
    let publish = ["publish", policy.arg(), "-m", "A change"];
    run_as(&home, &organisation, &publish, "").succeeds();
    assert_gets(&device, POLICY[1].1);

    organisation.restore(&backup);
    device.run(["sync"]).exits(3).says("certificate");
}

#[test]
fn a_lost_server() {
    let mut organisation = Organisation::with(POLICY);
    let (known, token) = (organisation.device(), organisation.token(&[]));
    let removed = colleague(&organisation);
    let (backup, before) = (organisation.backup(), organisation.devices());
    organisation.json(["users", "remove", "colleague"]);
    publish(&organisation, "Two.\n", &[]);
    let forgotten = organisation.device();
    known.sync();

    let mut book = Runbook::open("A lost server", &[]);
    book.rebuild(&mut organisation, &backup);
    book.run(&organisation, "publish").says("release 2");
    known.run(["sync"]).exits(3).says("suspended");
    book.run(&organisation, "access replay")
        .says("Removed the user colleague");
    book.run(&organisation, "access list");
    book.run(&organisation, "access confirm");
    assert_gets(&known, "Mended.\n");
    run_as(&removed, &organisation, &["releases"], "").exits(1);
    forgotten.run(["sync"]).exits(1);
    assert_eq!(forgotten.read("CLAUDE.md"), "Two.\n");
    book.desk.write("token", token);
    book.run_on(&[&known, &forgotten], "enroll");
    assert_gets(&forgotten, "Mended.\n");
    let after = organisation.devices();
    assert_eq!(after.len(), 2);
    assert!(after.iter().any(|it| it["id"] == before[0]["id"]));

    organisation.kill();
    let successor = Organisation::with(POLICY);
    book.desk.write("token", successor.token(&[]));
    book.run_on(&[&known], "uninstall");
    book.run_on(&[&known], "enroll");
    assert_gets(&known, POLICY[1].1);
    book.close();
}
