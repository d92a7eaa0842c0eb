//! The web console.

mod browser;
mod chromium;
mod findings;
mod navigation;
mod pages;
mod postgres;
mod rollouts;
mod search;
mod sessions;
mod text;
mod visitor;

use policyseal_tests::{Folder, Organisation, Outcome, POLICY, Program};

/// Someone with a profile of their own.
struct Colleague {
    home: Folder,
    release_key: String,
}

impl Colleague {
    /// Named after their role.
    fn invited(organisation: &Organisation, role: &str) -> Self {
        let invited = organisation.run(["users", "invite", role, "--role", role]);
        let (home, release_key) = (Folder::empty(), String::new());
        let mut colleague = Self { home, release_key };
        let login = colleague.policyseal().args(["login", "--format", "json"]);
        let joined = login.run_with_input(&invited.succeeds().stdout).succeeds();
        colleague.release_key = joined.json()["public_key"].as_str().unwrap_or("").into();
        colleague
    }

    fn policyseal(&self) -> Program {
        Program::policyseal().env("POLICYSEAL_HOME", self.home.path())
    }
}

/// What `policyseal console` prints for the profile that `policyseal` has.
fn link(policyseal: Program) -> String {
    let printed = policyseal.args(["console", "--no-browser"]).run();
    printed.succeeds().stdout.trim().into()
}

/// Publishes a release that changes every device's policy, in three stages.
fn stage(organisation: &Organisation) -> Outcome {
    let policy = Folder::with(&[POLICY[0], ("CLAUDE.md", "A second edition.\n")]);
    let publish = ["publish", policy.arg(), "-m", "Reword the instructions"];
    let staged = organisation.run(publish.into_iter().chain(["--rollout", "25,50,100"]));
    staged.succeeds()
}

/// Such as "rolling 25".
fn rollout(organisation: &Organisation) -> String {
    let status = organisation.run(["rollout", "status", "--format", "json"]);
    let status = status.json();
    format!(
        "{} {}",
        status["state"].as_str().unwrap(),
        status["percent"]
    )
}
