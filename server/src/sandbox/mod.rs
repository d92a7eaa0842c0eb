//! Runs a real coding agent where it can reach nothing but a mock of its API.
//!
//! Bubblewrap gives it a private /etc, home, process table and network, and an empty environment.
//! The mock runs in this process, on a socket file; `relay` carries the sandbox's one port to it.

mod batch;
pub mod claude_code;
pub mod codex;
pub mod gemini;
mod process;
pub mod relay;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use policyseal_shared::refuse;
use tempfile::TempDir;

pub use batch::{Batch, Transcript};
pub use process::Process;

/// Places and addresses as the sandboxed program sees them.
pub const HOME: &str = "/home/dev";
pub const PROJECT: &str = "/srv/project";
pub const API: &str = "http://127.0.0.1:8740";
#[cfg(unix)]
const PORT: u16 = 8740;
const SOCKET: &str = "/sandbox/api";
const RELAY: &str = "/sandbox/relay";
const USER: u32 = 1000;

pub struct Sandbox {
    scratch: TempDir,
    /// What to show read-only, and where.
    mounts: Vec<(PathBuf, String)>,
}

impl Sandbox {
    /// `policyseal` is the path of that program, which is run inside as the relay.
    pub fn new(policyseal: &Path) -> Result<Self> {
        if !cfg!(target_os = "linux") {
            bail!("the sandbox needs Linux, and a client is never run without it; run this in CI");
        }
        let scratch = tempfile::Builder::new().prefix("policyseal-").tempdir();
        let mut sandbox = Self {
            scratch: scratch.context("cannot make a temporary folder")?,
            mounts: Vec::new(),
        };
        // The folder between keeps the machine's other users out.
        open_to(&sandbox.scratch, 0o700)?;
        let account = format!("dev:x:{USER}:{USER}::{HOME}:/bin/bash\n");
        for (path, text) in [
            ("/etc/passwd", &*account),
            ("/etc/hosts", "127.0.0.1 localhost\n"),
        ] {
            sandbox.write(path, text)?;
            sandbox.mount(&sandbox.outside(path), path)?;
        }
        for folder in [HOME, PROJECT] {
            fs::create_dir_all(sandbox.outside(folder))?;
        }
        sandbox.mount(policyseal, RELAY)?;
        Ok(sandbox)
    }

    /// Shows a file or folder at `inside`: read-only there, while changes from here show at once.
    pub fn mount(&mut self, source: &Path, inside: &str) -> Result<()> {
        let source = source
            .canonicalize()
            .with_context(|| format!("cannot use {}", source.display()))?;
        self.mounts.push((source, inside.into()));
        Ok(())
    }

    /// Where this process finds a path of the sandbox's home or project.
    pub fn outside(&self, inside: &str) -> PathBuf {
        self.scratch.path().join(inside.trim_start_matches('/'))
    }

    /// Writes a file of the home or project, before the program starts.
    pub fn write(&self, inside: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let path = self.outside(inside);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(open_to(&path, 0o644)?)
    }

    /// Starts a mounted program in the project. All its traffic goes to `api`, also as its proxy.
    pub fn spawn(
        &self,
        command: impl IntoIterator<Item = impl AsRef<OsStr>>,
        environment: &[(&str, &str)],
        api: axum::Router,
    ) -> Result<Process> {
        let socket = self.scratch.path().join("api");
        // An earlier run's is in the way.
        let _ = fs::remove_file(&socket);
        let server = serve(&socket, api).context("cannot start the mock API")?;

        let mut bwrap = Command::new("bwrap");
        bwrap.args([
            "--unshare-net",
            "--unshare-pid",
            "--unshare-ipc",
            "--unshare-uts",
        ]);
        bwrap.args([
            "--new-session",
            "--die-with-parent",
            "--clearenv",
            "--cap-drop",
            "ALL",
        ]);
        if self.hand_over()? {
            // Only for the relay, to start the program as a user who does not own the policy.
            bwrap.args(["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]);
        } else {
            let user = USER.to_string();
            bwrap.args(["--unshare-user", "--uid", &user, "--gid", &user]);
        }
        for folder in ["/etc", "/home", "/srv", "/sandbox"] {
            bwrap.args(["--dir", folder]);
        }
        for folder in [
            "/usr",
            "/bin",
            "/sbin",
            "/lib",
            "/lib64",
            "/etc/alternatives",
        ] {
            bwrap.args(["--ro-bind-try", folder, folder]);
        }
        bwrap.args([
            "--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/tmp",
        ]);
        for folder in [HOME, PROJECT] {
            bwrap.arg("--bind").arg(self.outside(folder)).arg(folder);
        }
        bwrap.arg("--ro-bind").arg(&socket).arg(SOCKET);
        for (source, inside) in &self.mounts {
            bwrap.arg("--ro-bind").arg(source).arg(inside);
        }
        for (name, value) in ENVIRONMENT.iter().chain(environment) {
            bwrap.args(["--setenv", name, value]);
        }
        bwrap
            .args(["--chdir", "/", RELAY, relay::COMMAND, "--"])
            .args(command);
        Process::start(bwrap, server)
    }

    /// Gives the home and project to the sandbox's user if this is root, and says whether it is.
    fn hand_over(&self) -> Result<bool> {
        #[cfg(unix)]
        if rustix::process::geteuid().is_root() {
            for entry in [HOME, PROJECT]
                .into_iter()
                .flat_map(|top| walkdir::WalkDir::new(self.outside(top)))
            {
                std::os::unix::fs::lchown(entry?.path(), Some(USER), Some(USER))
                    .context("cannot make the sandbox's user")?;
            }
            return Ok(true);
        }
        Ok(false)
    }
}

/// Refuses a path that could not be started as a program.
fn require_program(path: &Path) -> Result<()> {
    if !path.is_file() {
        refuse!(
            "{} is not a file; give the path of the client's program, as `command -v claude` prints it",
            path.display()
        );
    }
    Ok(())
}

/// Sets a mode, whatever the umask was.
#[cfg_attr(not(unix), expect(unused_variables, reason = "Windows has no modes"))]
pub(crate) fn open_to(path: impl AsRef<Path>, mode: u32) -> std::io::Result<()> {
    #[cfg(unix)]
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))?;
    Ok(())
}

/// Serves `api` until the runtime is dropped.
#[cfg_attr(
    not(unix),
    expect(unused_variables, reason = "no sandbox is made on Windows")
)]
fn serve(socket: &Path, api: axum::Router) -> Result<tokio::runtime::Runtime> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    #[cfg(unix)]
    {
        let _entered = runtime.enter();
        let listener = tokio::net::UnixListener::bind(socket)?;
        runtime.spawn(axum::serve(listener, api).into_future());
    }
    Ok(runtime)
}

const ENVIRONMENT: &[(&str, &str)] = &[
    ("PATH", "/usr/local/bin:/usr/bin:/bin"),
    ("HOME", HOME),
    ("SHELL", "/bin/bash"),
    ("LANG", "C.UTF-8"),
    ("HTTPS_PROXY", API),
    ("HTTP_PROXY", API),
    ("NO_PROXY", "127.0.0.1"),
];
