use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use policyseal_shared::refuse;
use policyseal_shared::text::{printable, printable_lines};
use policyseal_shared::wire::{Purpose, Token};
use serde::Serialize;

use super::command_line;
use super::server_side::ServerSide;
use crate::admin::Session;
use crate::admin::profile::Choice;
use crate::api::{self, Invitation, Leaver, LeftBehind, Role, User, UserRecord};
use crate::output::{self, GOOD, Output};
use crate::signing::{Charter, KeyRole};
use crate::store::{keys, users};
use crate::time;

#[derive(clap::Subcommand)]
pub enum Command {
    Invite(Invite),
    /// List the users, and the keys that the root lists under their names
    List {
        #[command(flatten)]
        output: Output,
    },
    /// End someone's access at once, and show what they leave behind
    Remove {
        /// As `users list` shows it
        name: String,
        /// Even if no change of keys can be signed without their root key
        #[arg(long)]
        force: bool,
        /// Why, for the audit log
        #[arg(short = 'm', long = "message", value_name = "REASON")]
        reason: Option<String>,
        #[command(flatten)]
        output: Output,
    },
}

/// Print an invitation, alone, for `policyseal login`. It works once
#[derive(clap::Args)]
pub struct Invite {
    /// As releases and the audit log will show it, such as an email address
    #[arg(value_parser = api::person_name)]
    name: String,
    /// What they may do
    #[arg(long)]
    role: Role,
    /// How long it can wait to be used
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = time::parse_duration)]
    expires: SignedDuration,
    /// The user exists. Their role changes now, and their credential when they log in again
    #[arg(long)]
    again: bool,
    /// Why, for the audit log
    #[arg(short = 'm', long = "message", value_name = "REASON")]
    reason: Option<String>,
    #[command(flatten)]
    server_side: ServerSide,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Invited {
    invitation: String,
    #[serde(flatten)]
    user: User,
    expires: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    demotion: Option<LeftBehind>,
}

#[derive(Serialize)]
struct Listing {
    users: Vec<Listed>,
}

#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    user: UserRecord,
    keys: Vec<KeyRole>,
}

#[derive(Serialize)]
struct Removed {
    name: String,
    /// The roles in which the root still lists a key of theirs.
    keys: Vec<KeyRole>,
    #[serde(flatten)]
    left: LeftBehind,
}

impl Command {
    pub fn run(self, choice: &Choice) -> Result<()> {
        match self {
            Self::Invite(invite) => invite.run(choice),
            Self::List { output } => {
                let session = Session::open(choice)?;
                let users: Vec<UserRecord> = session.remote.get(api::USERS)?;
                let listed = |user: UserRecord| Listed {
                    keys: keys_of(&session.charter, &user.name),
                    user,
                };
                let users = users.into_iter().map(listed).collect();
                Ok(output.show(&Listing { users }, Listing::text)?)
            }
            Self::Remove {
                name,
                force,
                reason,
                output,
            } => {
                let session = Session::open(choice)?;
                let query = serde_urlencoded::to_string(Leaver {
                    name: name.clone(),
                    force,
                    reason,
                })?;
                let removed = Removed {
                    left: session.remote.delete(&format!("{}?{query}", api::USERS))?,
                    keys: keys_of(&session.charter, &name),
                    name,
                };
                Ok(output.show(&removed, |it| it.text(&session.charter))?)
            }
        }
    }
}

impl Invite {
    fn run(self, choice: &Choice) -> Result<()> {
        let invite = api::Invite {
            user: User {
                name: self.name,
                role: self.role,
            },
            lifetime_seconds: self.expires.as_secs().unsigned_abs(),
            again: self.again,
            reason: self.reason,
        };
        let on_the_server = self.server_side.run_change(async |change| {
            if invite.user.role != Role::Admin {
                refuse!("--data invites only an admin, who can then invite the others");
            }
            let invitation = users::invite(change, api::THE_SERVER, &invite).await?;
            let version = change.state.root_version;
            let roots = keys::roots(change.db(), version).await?;
            let url = roots
                .reach()
                .urls
                .first()
                .context("the root lists no URL")?;
            Ok((invitation, url.clone(), roots))
        });
        let (
            Invitation {
                secret,
                expires,
                demotion,
            },
            url,
            roots,
        ) = match on_the_server? {
            Some(result) => result,
            None => {
                let Session { remote, roots, .. } = Session::open(choice)?;
                (
                    remote.post(api::USERS, &invite)?,
                    remote.url().clone(),
                    roots,
                )
            }
        };
        if let Some(left) = &demotion {
            let (User { name, role }, charter) = (&invite.user, Charter::of(roots.root())?);
            // A publisher may still approve with either key.
            let keys = keys_of(&charter, name)
                .into_iter()
                .filter(|_| role.is_below(Role::Publisher));
            let rest = format_left_behind(left) + &format_key_steps(&charter, name, keys);
            output::note(printable_lines(&format!(
                "Demoted {name} to {role}.{rest}\n"
            )));
        }
        let (purpose, fingerprint) = (Purpose::Person, roots.fingerprint());
        let invited = Invited {
            invitation: Token {
                purpose,
                url,
                fingerprint,
                root: roots.version(),
                secret,
            }
            .encode(),
            user: invite.user,
            expires,
            demotion,
        };
        output::note(format_args!(
            "Send this to {} in private. It works once, until {}, with `policyseal login`.",
            invited.user.name,
            time::show(expires),
        ));
        Ok(self.output.show(&invited, |it| it.invitation.clone())?)
    }
}

fn keys_of(charter: &Charter, name: &str) -> Vec<KeyRole> {
    let holds = |&role: &KeyRole| charter.holders(role).named(name).is_some();
    KeyRole::ALL.into_iter().filter(holds).collect()
}

impl Listing {
    fn text(&self) -> String {
        let row = |Listed { user, keys }: &Listed| {
            let open = user
                .invitation_expires
                .filter(|&it| it > time::now())
                .map(time::show);
            let state = match (user.logged_in, open) {
                _ if user.suspended => "suspended".into(),
                (false, Some(_)) if user.invitation_suspended => "invitation suspended".into(),
                (true, None) => "active".into(),
                (true, Some(until)) => format!("active, and invited again until {until}"),
                (false, Some(until)) => format!("invited until {until}"),
                (false, None) => "invitation lapsed".into(),
            };
            let keys = Vec::from_iter(keys.iter().map(KeyRole::to_string)).join(", ");
            [
                user.name.clone(),
                user.role.to_string(),
                if keys.is_empty() { "-".into() } else { keys },
                user.invited_by.clone().unwrap_or_else(|| "-".into()),
                state,
            ]
        };
        output::table(
            ["NAME", "ROLE", "KEYS", "INVITED BY", "STATE"],
            self.users.iter().map(row),
        )
    }
}

impl Removed {
    fn text(&self, charter: &Charter) -> String {
        let key_steps = format_key_steps(charter, &self.name, self.keys.iter().copied());
        format!(
            "{GOOD}Removed{GOOD:#} {}.{}",
            printable(&self.name),
            printable_lines(&(format_left_behind(&self.left) + &key_steps))
        )
    }
}

fn format_left_behind(left: &LeftBehind) -> String {
    let mut text = String::new();
    for name in &left.cancelled_invitations {
        text += &format!("\nTheir invitation to {name} is cancelled.");
    }
    for id in &left.withdrawn_proposals {
        text += &format!("\nTheir proposal {id} is withdrawn.");
    }
    if !left.invited_users.is_empty() {
        let names = left.invited_users.join(", ");
        text += &format!("\nThey invited {names}. Remove any user whom you do not know.");
    }
    for token in &left.tokens {
        text += &format!(
            "\n\nTheir token for the group {} is suspended, and enrols no device. Replace it and revoke it, or keep it:\n  {}  # {}\n  {}",
            token.group,
            command_line(["token", "revoke", &token.id]),
            printable(if token.note.is_empty() {
                "no note"
            } else {
                &token.note
            }),
            command_line(["access", "confirm", "--token", &token.id]),
        );
    }
    for webhook in &left.webhooks {
        text += &format!(
            "\n\nTheir webhook to {} is suspended. Remove it, or keep it:\n  {}\n  {}",
            webhook.origin,
            command_line(["webhooks", "remove", &webhook.id]),
            command_line(["access", "confirm", "--webhook", &webhook.id]),
        );
    }
    text
}

/// The commands that take the keys of `name` out of the root, in the order in which they work.
fn format_key_steps(charter: &Charter, name: &str, roles: impl Iterator<Item = KeyRole>) -> String {
    let mut steps = String::new();
    for role in roles {
        let (holders, role) = (charter.holders(role), role.to_string());
        let holder = holders.named(name).unwrap_or(name);
        if holders.keys.len() as u64 <= holders.threshold.get() {
            let line = command_line(["keys", "add", &role, "SUCCESSOR", "PUBLIC_KEY"]);
            steps += &format!("\n  {line}  # too few {role} keys would be left");
        }
        steps += &format!("\n  {}", command_line(["keys", "remove", &role, holder]));
    }
    match steps.is_empty() {
        true => steps,
        false => format!("\n\nDevices still believe their keys. Run:{steps}"),
    }
}
