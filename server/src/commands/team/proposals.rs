use anyhow::Result;
use jiff::Timestamp;
use policyseal_shared::exit::Refusal;
use policyseal_shared::refuse;
use policyseal_shared::text::{count, printable};
use policyseal_shared::trust::{Exception, Release, TestResults};
use serde::Serialize;
use serde_json::json;

use super::Signed;
use crate::admin::profile::Choice;
use crate::admin::signatory::{Delivery, Pending, Signatory};
use crate::admin::{Recover, Session, review};
use crate::api::{self, OpenProposal, Role};
use crate::baseline::Comparison;
use crate::bundles::Bundles;
use crate::commands::release::impact::Stopped;
use crate::commands::release::outdated_agents::OutdatedAgents;
use crate::output::{self, DOUBTFUL, Output};
use crate::signing::{Proposal, Step};
use crate::time;

/// Review a proposed release or change of keys, and add your signature
///
/// What you are shown is worked out on this machine, from the bytes that you sign. The change takes
/// effect with the last signature that it needs.
#[derive(clap::Args)]
pub struct Approve {
    /// The proposal [default: the only open one]
    #[arg(value_parser = proposal_id)]
    id: Option<String>,
    /// Sign without asking
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    recover: Recover,
}

/// List the changes that wait for signatures
#[derive(clap::Args)]
pub struct Proposals {
    #[command(subcommand)]
    command: Option<Command>,
    /// Write for people, or for programs
    #[arg(long, global = true, value_enum, default_value_t = output::Format::Text)]
    format: output::Format,
    /// The server was restored from an older backup, and is behind this profile
    #[arg(long, global = true)]
    recover: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show what `approve` would, and sign nothing
    Show {
        /// The proposal [default: the only open one]
        #[arg(value_parser = proposal_id)]
        id: Option<String>,
    },
    /// Drop a proposal of your own or, as an admin, anyone's
    Withdraw {
        /// The proposal, as `proposals` lists it
        #[arg(value_parser = proposal_id)]
        id: String,
    },
}

#[derive(Serialize)]
struct Summary {
    #[serde(flatten)]
    pending: Pending,
    created: Timestamp,
    created_by: String,
    release: Option<u64>,
    /// False if the release is only signed again.
    is_new_release: bool,
    author: Option<String>,
    message: Option<String>,
    exceptions: Vec<Exception>,
    tests: Option<TestResults>,
    root: Option<u64>,
    root_changes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<Comparison>,
    #[serde(skip_serializing_if = "Option::is_none")]
    would_stop: Option<Stopped>,
}

#[derive(Serialize)]
struct Approved {
    #[serde(flatten)]
    signed: Signed,
    #[serde(skip_serializing_if = "Option::is_none")]
    would_stop: Option<Stopped>,
}

impl Approve {
    pub fn run(self, choice: &Choice) -> Result<()> {
        let mut session = Session::open_with(choice, &self.recover)?;
        session.require(Role::Publisher)?;
        let open = pick(&session, self.id.as_deref())?;
        let (proposal, summary, text) = inspect(&session, &open)?;
        output::note(text);
        summary.would_stop.iter().for_each(|it| it.warn(&session));
        if let Some(next) = proposal.release.as_ref().filter(|_| summary.is_new_release) {
            session.check_groups(&next.release.bundles, &open.upload.rollout)?;
        }

        let mut signatory = Signatory::of(&session, &self.recover.root_key)?;
        if !signatory.can_add_to(&proposal) {
            let hint = if proposal.root.is_some() {
                "; name a root key with --root-key FILE"
            } else {
                ""
            };
            refuse!(
                "no key here has a signature to add: the proposal needs {}{hint}",
                Pending::of(&proposal).needs(),
            );
        }
        // An id stands for what was reviewed. Without one, a script would sign whatever is there.
        if self.id.is_none() && !self.yes && !review::is_interactive() {
            refuse!(
                "nothing was signed; to sign this, run `policyseal approve {}`",
                open.id
            );
        }
        review::confirm(self.yes, "Sign this?")?;
        let pending = signatory.submit(&mut session, proposal, Delivery::Approval(open.upload))?;
        let approved = Approved {
            signed: Signed::new(&session, pending),
            would_stop: summary.would_stop,
        };
        Ok(self.output.show(&approved, |it| it.signed.text())?)
    }
}

impl Proposals {
    pub fn run(self, choice: &Choice) -> Result<()> {
        let recover = Recover {
            is_asked: self.recover,
            ..Recover::default()
        };
        let session = Session::open_with(choice, &recover)?;
        let output = Output {
            format: self.format,
        };
        match self.command {
            None => {
                let mut proposals = Vec::new();
                for open in session.remote.get::<Vec<OpenProposal>>(api::PROPOSALS)? {
                    match session.verify_proposal(&open) {
                        Ok((proposal, step)) => proposals.push(Summary::of(&open, &proposal, step)),
                        Err(error) => output::warn(&format!("proposal {}: {error:#}", open.id)),
                    }
                }
                output.show(&json!({ "proposals": proposals }), |_| table(&proposals))?;
            }
            Some(Command::Show { id }) => {
                let (_, summary, text) = inspect(&session, &pick(&session, id.as_deref())?)?;
                output.show(&summary, |it| {
                    format!("{text}\nIt needs {}.", it.pending.needs())
                })?;
                summary.would_stop.iter().for_each(|it| it.warn(&session));
            }
            Some(Command::Withdraw { id }) => {
                session
                    .remote
                    .delete::<()>(&format!("{}/{id}", api::PROPOSALS))?;
                output.show(&json!({ "withdrawn": id }), |_| format!("Withdrew {id}."))?;
            }
        }
        Ok(())
    }
}

fn pick(session: &Session, id: Option<&str>) -> Result<OpenProposal> {
    let mut open: Vec<OpenProposal> = session.remote.get(api::PROPOSALS)?;
    open.retain(|it| id.is_none_or(|id| it.id == id));
    if open.len() > 1 {
        refuse!(
            "{} proposals are open; name one of those in `policyseal proposals`",
            open.len()
        );
    }
    let none = || match id {
        Some(_) => api::NO_SUCH_PROPOSAL.into(),
        None => "no proposal is open".into(),
    };
    Ok(open.pop().ok_or_else(|| Refusal(none()))?)
}

/// Verifies a proposal, and says all that it does.
fn inspect(session: &Session, open: &OpenProposal) -> Result<(Proposal, Summary, String)> {
    let (proposal, step) = session.verify_proposal(open)?;
    let mut summary = Summary::of(open, &proposal, step);
    let mut parts = Vec::from_iter(review::root_text(&proposal));
    if let Some(root) = &proposal.root {
        let signers = proposal.before.root.signers(root).join(", ");
        parts.push(format!(
            "The root is signed so far by {}.\n",
            printable(&signers)
        ));
    }
    if let Some(next) = &proposal.release {
        parts.push(review::release_text(&proposal, next, step));
        if step != Step::Keep {
            session.check_audit_log(next.release.audit_head)?;
            let new = session.bundles(&next.release.bundles, &Bundles::default())?;
            let comparison = session.compare_with_baseline(&new, &next.release.exceptions)?;
            parts.push(summary.diff.insert(comparison).format_text());
            let outdated_agents = OutdatedAgents::find(&new, session)?;
            parts.extend(outdated_agents.map(|it| format!("{DOUBTFUL}Warning:{DOUBTFUL:#} {it}")));
            parts.extend(describe_removed_tests(session, &next.release));
            summary.would_stop = Some(Stopped::by(&new, session)?);
            parts.push(format!(
                "Rollout, which is not signed: {}",
                open.upload.rollout
            ));
        }
    }
    Ok((proposal, summary, parts.join("\n")))
}

/// Deleting a test is the way to publish what it would have refused, so an approver should know.
fn describe_removed_tests(session: &Session, proposed: &Release) -> Option<String> {
    let live = session.live.as_ref()?.release();
    let [before, after] = [live, proposed].map(|it| it.tests.map_or(0, |tests| tests.passed));
    (after < before).then(|| {
        format!(
            "{DOUBTFUL}It has {} fewer than release {}.{DOUBTFUL:#}",
            count(before - after, "policy test"),
            live.number
        )
    })
}

impl Summary {
    fn of(open: &OpenProposal, proposal: &Proposal, step: Step) -> Self {
        let release = proposal.release.as_ref().map(|next| &next.release);
        Self {
            pending: Pending::of(proposal),
            created: open.created,
            created_by: open.created_by.clone(),
            release: release.map(|it| it.number),
            is_new_release: step != Step::Keep,
            author: release.map(|it| it.author.clone()),
            message: release.map(|it| it.message.clone()),
            exceptions: release.map(|it| it.exceptions.clone()).unwrap_or_default(),
            tests: release.and_then(|it| it.tests),
            root: proposal.root.as_ref().map(|_| proposal.after.version),
            root_changes: proposal.after.changes_from(&proposal.before),
            diff: None,
            would_stop: None,
        }
    }

    fn subject(&self) -> String {
        let release = self.release.unwrap_or_default();
        let message = self.message.as_deref().and_then(|it| it.lines().next());
        match (self.is_new_release, self.root) {
            (true, _) => format!("release {release}: {}", message.unwrap_or_default()),
            (false, Some(root)) => format!("root {root}"),
            (false, None) => format!("renewal of release {release}"),
        }
    }
}

fn table(proposals: &[Summary]) -> String {
    if proposals.is_empty() {
        return "No proposal is open.".into();
    }
    let row = |it: &Summary| {
        let (id, by) = (it.pending.proposal.clone(), it.created_by.clone());
        [
            id,
            time::show(it.created),
            by,
            it.subject(),
            it.pending.needs(),
        ]
    };
    output::table(
        ["ID", "CREATED", "BY", "CHANGE", "NEEDS"],
        proposals.iter().map(row),
    )
}

/// It is a hash of what is signed, so all of it counts.
fn proposal_id(text: &str) -> Result<String, &'static str> {
    match text.len() == 16 && text.bytes().all(|it| it.is_ascii_hexdigit()) {
        true => Ok(text.to_lowercase()),
        false => Err("an id is 16 hexadecimal digits; `policyseal proposals` lists them"),
    }
}
