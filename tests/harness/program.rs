use std::ffi::OsStr;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use serde_json::Value;

/// One run of a program, being put together.
pub struct Program(pub Command);

#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal ended the program.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Program {
    /// `policyseal`, with no profile.
    pub fn policyseal() -> Self {
        Self::ours("policyseal", "server-under-test").env("POLICYSEAL_HOME", "/nonexistent")
    }

    /// `policyseal-agent`, confined to `root`.
    pub fn agent(root: &Path) -> Self {
        Self::ours("policyseal-agent", "agent-under-test")
            .args([OsStr::new("--root"), root.as_ref()])
    }

    pub fn other(program: impl AsRef<OsStr>) -> Self {
        Self(Command::new(program))
    }

    fn ours(released_name: &str, test_name: &str) -> Self {
        let path = match env::var_os("POLICYSEAL_TEST_BIN_DIR") {
            Some(dir) => PathBuf::from(dir).join(released_name),
            None => env::var_os(format!("CARGO_BIN_EXE_{test_name}"))
                .expect("run this through `cargo test`, or set POLICYSEAL_TEST_BIN_DIR")
                .into(),
        };
        let mut command = Command::new(path.with_extension(env::consts::EXE_EXTENSION));
        for (name, _) in env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            if upper.ends_with("_PROXY") || upper.starts_with("POLICYSEAL_") {
                command.env_remove(name);
            }
        }
        Self(command)
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn run(self) -> Outcome {
        self.run_with_input("")
    }

    pub fn run_with_input(mut self, input: &str) -> Outcome {
        let piped = self.0.stdin(Stdio::piped()).stdout(Stdio::piped());
        let spawned = piped.stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|e| panic!("cannot start {:?}: {e}", self.0));
        // A program may end without reading its input.
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        Outcome {
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }
}

impl Outcome {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(
            self.status,
            Some(status),
            "\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Asserts that either stream holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let said = format!("{}{}", self.stdout, self.stderr);
        assert!(said.contains(text), "{text:?} is not in:\n{said}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|e| panic!("{e}: {self:?}"))
    }
}

/// Polls until `condition` holds. The deadline is only there to end a failing test.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// `usual`, unless POLICYSEAL_TEST_SEEDS names another range, such as `100..150`.
pub fn seeds(usual: Range<u64>) -> Range<u64> {
    env::var("POLICYSEAL_TEST_SEEDS").map_or(usual, |range| {
        let (first, end) = range.split_once("..").unwrap();
        first.parse().unwrap()..end.parse().unwrap()
    })
}
