//! What `capture` stored, unpacked and taken back to the day on which it was made.

use std::fs;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use policyseal_tests::{Clock, Folder, Organisation, Outcome, Program};
use serde_json::Value;

const ARCHIVES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/formats/stored");

pub struct Stored {
    organisation: Organisation,
    clock: Clock,
    clock_offset: SignedDuration,
}

impl Stored {
    /// One for each release.
    pub fn all() -> impl Iterator<Item = Self> {
        let archives: Vec<_> = fs::read_dir(ARCHIVES).unwrap().collect();
        assert!(!archives.is_empty());
        let archives = archives.into_iter();
        archives.map(|archive| Self::unpacked(&archive.unwrap().path()))
    }

    pub fn unpack_release(version: &str) -> Self {
        Self::unpacked(&Path::new(ARCHIVES).join(format!("{version}.tar.xz")))
    }

    fn unpacked(archive: &Path) -> Self {
        eprintln!("opening {}", archive.display());
        let folder = Folder::empty();
        Program::other("tar")
            .args(["--extract", "--preserve-permissions", "--no-same-owner"])
            .args(["--directory", folder.arg(), "--file"])
            .args([archive])
            .run()
            .succeeds();
        // Signatures expire, which is no fault of a format.
        let made: i64 = folder.read("time").trim().parse().unwrap();
        let days = (made - Timestamp::now().as_second()).div_euclid(86_400) + 1;
        let clock = Clock::default();
        clock.set_days_ahead(days.try_into().unwrap());
        let organisation = Organisation::stored_in(folder);
        Self {
            organisation,
            clock,
            clock_offset: SignedDuration::from_hours(days * 24),
        }
    }

    pub fn folder(&self) -> &Folder {
        &self.organisation.folder
    }

    /// The time on the programs' clock.
    pub fn get_time(&self) -> Timestamp {
        Timestamp::now() + self.clock_offset
    }

    pub fn fingerprint(&self) -> String {
        self.folder().read("fingerprint").trim().into()
    }

    pub fn serve(&mut self) {
        let serve = self.clock.rules(self.organisation.serve());
        self.organisation.start_as(serve);
    }

    /// `policyseal`, under the stored profile.
    pub fn policyseal(&self, args: &str) -> Outcome {
        self.run(self.organisation.policyseal(), args)
    }

    /// The agent of the device in the folder `root`.
    pub fn agent(&self, root: &str, args: &str) -> Outcome {
        let root = self.folder().join(root);
        fs::create_dir_all(&root).unwrap();
        self.run(Program::agent(&root).args(["--os", "linux"]), args)
    }

    fn run(&self, program: Program, args: &str) -> Outcome {
        let mut program = self.clock.rules(program).args(args.split(' '));
        program.0.current_dir(self.folder().path());
        program.args(["--format", "json"]).run()
    }

    /// A later version may say more than the stored one did, but nothing less and nothing else.
    pub fn answers_as_it_did(&self) {
        let answers = self.folder().files("answers");
        assert!(!answers.is_empty());
        for (question, then) in answers {
            let now = self.policyseal(&question).succeeds().json();
            let then = serde_json::from_slice(&then).unwrap();
            assert!(includes(&now, &then), "{question}:\n{now}\nwas\n{then}");
        }
    }
}

fn includes(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => then
            .iter()
            .all(|(key, then)| now.get(key).is_some_and(|now| includes(now, then))),
        (Value::Array(now), Value::Array(then)) => {
            let mut rest = now.iter();
            then.iter().all(|then| rest.any(|now| includes(now, then)))
        }
        _ => now == then,
    }
}
