//! `policyseal-agent explain`: what Claude Code makes of all the settings that one user has.

mod effective;
mod scopes;

use anyhow::{Context, Result};
use policyseal_shared::clients::claude_code::rules::{Call, Mode, Place, Settings};
use policyseal_shared::exit::Exit;
use policyseal_shared::refuse;

use self::scopes::{Scopes, View};
use crate::machine::Machine;
use crate::os::Admin;
use crate::output::Output;

#[derive(clap::Args)]
pub struct Explain {
    /// Such as 'Bash(git push)' or 'Read(.env)'. With none, print the effective settings
    call: Option<Call>,
    /// Where Claude Code was started; with --root, a path below it [default: this folder]
    #[arg(long, value_name = "PATH")]
    cwd: Option<String>,
    /// The user's home; with --root, a path below it [default: yours]
    #[arg(long, value_name = "PATH")]
    home: Option<String>,
    /// The session's permission mode, such as acceptEdits [default: that of the settings]
    #[arg(long, requires = "call")]
    mode: Option<Mode>,
    #[command(flatten)]
    output: Output,
}

impl Explain {
    pub fn run(self, machine: Machine) -> Result<Exit> {
        if machine.root().is_none() && Admin::SYSTEM.is_caller() {
            refuse!(
                "explain reads a user's files, so it does not run as root; run it as that user, or give --root DIR"
            );
        }
        let here = std::env::current_dir().context("cannot tell the working directory")?;
        let own_home = std::env::home_dir().unwrap_or_default();
        let [here, own_home] = [here, own_home].map(|path| path.to_string_lossy().into_owned());
        let own = Place::new(&here, &own_home);
        let cwd = own.locate(self.cwd.as_ref().unwrap_or(&here));
        let home = own.locate(self.home.as_ref().unwrap_or(&own_home));
        // The variable describes the caller's own client only.
        let is_callers = self.home.is_none() && machine.root().is_none();
        let config = std::env::var("CLAUDE_CONFIG_DIR")
            .ok()
            .filter(|_| is_callers);

        let view = View(&machine);
        let scopes = Scopes::read(
            &view,
            &cwd,
            &config.unwrap_or_else(|| format!("{home}/.claude")),
            home.trim_end_matches('/')
                .rsplit('/')
                .next()
                .unwrap_or_default(),
        )?;
        let Some(call) = self.call else {
            let effective = effective::Effective::of(&scopes);
            self.output.show(&effective, || effective.text())?;
            return Ok(Exit::Success);
        };
        let follow = |path: &str| view.follow(path);
        let place = Place::new(&cwd, &home).with_links(&follow);
        let skills = view.read_managed_skills();
        let settings = Settings::new(&scopes.each())
            .with_managed_servers(scopes.servers.as_ref())
            .with_skills(&skills);
        let mut explanation = settings.explain(&call, &place, self.mode);
        explanation.notes.extend_from_slice(&scopes.notes);
        self.output.show(&explanation, || explanation.to_string())?;
        Ok(Exit::Success)
    }
}
