use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::Value;

use crate::{Database, Device, Folder, Outcome, Program, wait_until};

pub const DENY_CURL: &str = r#"{"permissions": {"deny": ["Bash(curl *)"]}}"#;

/// The smallest usual policy.
pub const POLICY: &[(&str, &str)] = &[
    ("managed-settings.json", DENY_CURL),
    ("CLAUDE.md", "Never paste customer data into a prompt.\n"),
];

/// A server, and an administrator's profile for it.
pub struct Organisation {
    /// Holds `data`, `home` (the profiles) and `server.log`.
    pub folder: Folder,
    pub url: String,
    /// `None` for SQLite, in `data`.
    pub database: Option<Database>,
    server: Option<Child>,
}

impl Organisation {
    /// After `init`, with no server running.
    pub fn created() -> Self {
        let organisation = Self {
            folder: Folder::empty(),
            url: format!("https://127.0.0.1:{}", free_port()),
            database: Database::of_this_run(),
            server: None,
        };
        let data = organisation.folder.arg_for("data");
        organisation
            .run([
                "init",
                "--data",
                &data,
                "--url",
                &organisation.url,
                "--user",
                "admin",
            ])
            .succeeds();
        organisation
    }

    /// From a folder that already holds `data` and `home`, with no server running.
    pub fn stored_in(folder: Folder) -> Self {
        let profile: toml::Table = folder.read("home/default/profile.toml").parse().unwrap();
        Self {
            url: profile["url"].as_str().unwrap().into(),
            folder,
            database: None,
            server: None,
        }
    }

    /// Serving, with nothing published.
    pub fn serving() -> Self {
        let mut organisation = Self::created();
        organisation.start();
        organisation
    }

    /// Serving, with `policy` as release 1.
    pub fn with<C: AsRef<[u8]>>(policy: &[(&str, C)]) -> Self {
        let organisation = Self::serving();
        organisation.publish(policy);
        organisation
    }

    pub fn start(&mut self) {
        self.start_as(self.serve());
    }

    /// `policyseal serve`, for a test to add to.
    pub fn serve(&self) -> Program {
        self.on_the_server(["serve"])
    }

    /// A command that works on the server's data folder and database.
    pub fn on_the_server<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Program {
        let database = self.database_url().map(|url| ["--database", url]);
        Program::policyseal()
            .args(args)
            .args(["--data", &self.folder.arg_for("data")])
            .args(database.into_iter().flatten())
    }

    pub fn database_url(&self) -> Option<&str> {
        self.database.as_ref().map(|database| &*database.url)
    }

    /// A second server on this one's database, at a URL of its own. It has no profile.
    pub fn replica(&self) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let mut replica = Self {
            folder: Folder::empty(),
            url: format!("https://{address}"),
            database: None,
            server: None,
        };
        replica.start_as(self.serve().args(["--listen", &address]));
        replica
    }

    /// A folder that holds a backup, as `backup`.
    pub fn backup(&self) -> Folder {
        let folder = Folder::empty();
        let backup = self.on_the_server(["backup", "--out", &folder.arg_for("backup")]);
        backup.run().succeeds();
        folder
    }

    /// Loses the server with all its data, and starts another from `backup` with nothing suspended.
    pub fn restore(&mut self, backup: &Folder) {
        self.restore_to(Database::of_this_run(), backup);
    }

    pub fn restore_to(&mut self, database: Option<Database>, backup: &Folder) {
        self.run_restore(database, backup, &["--keep-access"]);
    }

    /// Like [`Self::restore`], with only `options`. Returns what `restore` printed.
    pub fn restore_with(&mut self, backup: &Folder, options: &[&str]) -> Outcome {
        self.run_restore(Database::of_this_run(), backup, options)
    }

    fn run_restore(
        &mut self,
        database: Option<Database>,
        backup: &Folder,
        options: &[&str],
    ) -> Outcome {
        self.kill();
        fs::remove_dir_all(self.folder.join("data")).unwrap();
        self.database = database;
        let restore = self.on_the_server(["restore", &backup.arg_for("backup")]);
        let outcome = restore.args(options).run().succeeds();
        self.start();
        outcome
    }

    pub fn start_as(&mut self, mut serve: Program) {
        assert!(self.server.is_none(), "the server is running");
        let log = File::create(self.folder.join("server.log")).unwrap();
        let spawned = serve
            .0
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log)
            .spawn();
        self.server = Some(spawned.unwrap());
        wait_until("the server listens", || {
            let ended = self.server.as_mut().unwrap().try_wait().unwrap();
            assert!(ended.is_none(), "the server ended: {}", self.log());
            self.log().contains("listening on")
        });
    }

    /// Ends the server as a crash would.
    pub fn kill(&mut self) {
        if let Some(mut server) = self.server.take() {
            let _ = server.kill();
            server.wait().unwrap();
        }
    }

    /// Asks the server to stop, and returns its exit status.
    #[cfg(unix)]
    pub fn terminate(&mut self) -> Option<i32> {
        use rustix::process::{Pid, Signal, kill_process};
        let mut server = self.server.take().unwrap();
        kill_process(Pid::from_child(&server), Signal::TERM).unwrap();
        server.wait().unwrap().code()
    }

    pub fn server_id(&self) -> u32 {
        self.server.as_ref().unwrap().id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.join("server.log")).unwrap()
    }

    /// `policyseal`, under the administrator's profile.
    pub fn policyseal(&self) -> Program {
        Program::policyseal().env("POLICYSEAL_HOME", self.folder.join("home"))
    }

    pub fn run<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Outcome {
        self.policyseal().args(args).run()
    }

    /// The result of a command that must succeed.
    #[track_caller]
    pub fn json<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Value {
        self.run(args.into_iter().chain(["--format", "json"]))
            .succeeds()
            .json()
    }

    /// Returns the number of the release that has this content.
    #[track_caller]
    pub fn publish<C: AsRef<[u8]>>(&self, policy: &[(&str, C)]) -> u64 {
        let folder = Folder::with(policy);
        self.json(["publish", folder.arg(), "-m", "A change"])["release"]
            .as_u64()
            .unwrap()
    }

    #[track_caller]
    pub fn token(&self, options: &[&str]) -> String {
        let created = self.run(["token", "create"].iter().chain(options).copied());
        created.succeeds().stdout.trim().into()
    }

    pub fn fingerprint(&self) -> String {
        self.run(["keys", "fingerprint"])
            .succeeds()
            .stdout
            .trim()
            .into()
    }

    /// A new device, enrolled in the default group.
    #[track_caller]
    pub fn device(&self) -> Device {
        self.device_in("default")
    }

    #[track_caller]
    pub fn device_in(&self, group: &str) -> Device {
        let device = Device::blank();
        device.enroll(&self.token(&["--group", group])).succeeds();
        device
    }

    /// What `policyseal devices` lists.
    pub fn devices(&self) -> Vec<Value> {
        self.json(["devices"])["devices"]
            .as_array()
            .unwrap()
            .clone()
    }
}

impl Drop for Organisation {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A URL is signed before its server starts, so the system cannot be left to pick the port. These
/// are below the range that it gives to outgoing connections, and each process has its own run.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let start = std::process::id().wrapping_mul(2_654_435_761) % 20_000;
    let ports =
        std::iter::repeat_with(|| 10_000 + (start + NEXT.fetch_add(1, Ordering::Relaxed)) % 20_000);
    let mut ports = ports.take(20_000).map(|port| port as u16);
    ports
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}
