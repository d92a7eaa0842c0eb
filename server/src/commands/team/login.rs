use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use policyseal_shared::exit::InputError;
use policyseal_shared::json::Format;
use policyseal_shared::text::printable;
use policyseal_shared::wire::{Purpose, Secret, Token};
use policyseal_shared::{Digest, refuse};
use serde::Serialize;

use super::command_line;
use super::keys::NewKey;
use crate::admin::Remote;
use crate::admin::profile::{Access, CREDENTIALS_VARIABLE, Choice, Credentials, Seen};
use crate::admin::review::public_text;
use crate::api::{self, Role, User};
use crate::output::{self, GOOD, Output};
use crate::signing::{Charter, KeyRole};

/// Join an organisation, with the invitation that `policyseal users invite` printed
///
/// An admin or a publisher also gets a release key, which is made here and never leaves.
#[derive(clap::Args)]
pub struct Login {
    /// A file that holds the invitation [default: standard input]
    #[arg(value_name = "FILE")]
    invitation: Option<PathBuf>,
    /// Write no profile. Print the value for the secret variable POLICYSEAL_CREDENTIALS, alone
    #[arg(long)]
    ci: bool,
    #[command(flatten)]
    key: NewKey,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct LoggedIn {
    user: String,
    role: Role,
    fingerprint: Digest,
    /// The release key, if the root has yet to list it.
    public_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    credentials: Option<String>,
}

impl Login {
    pub fn run(self, choice: &Choice) -> Result<()> {
        let token = read_invitation(self.invitation.as_deref())?;
        let roots = Remote::roots(&token.url, token.fingerprint)?;
        let roots = token.check_roots(roots.documents())?;
        let charter = Charter::of(roots.root())?;
        let remote = Remote::new(&token.url, roots.reach(), &token.secret)?;
        let redeem = |credential: &Secret, replaces| {
            let credential = credential.digest();
            remote.post::<User>(
                api::LOGIN,
                &api::Login {
                    credential,
                    replaces,
                },
            )
        };
        let signs = |user: &User| matches!(user.role, Role::Admin | Role::Publisher);
        // A signer command that fails must not use up the invitation.
        let key = self.key.make(None)?;
        let access = Access {
            format: Format,
            url: token.url.clone(),
            fingerprint: token.fingerprint,
            credential: Secret::generate()?,
        };

        let (user, public, credentials) = if self.ci {
            let user = redeem(&access.credential, None)?;
            let key = signs(&user).then_some(key);
            let release_key = key.as_ref().map(|key| key.to_text()).transpose()?;
            let credentials = Credentials {
                access,
                release_key,
            }
            .encode();
            (user, key.map(|key| key.public().clone()), Some(credentials))
        } else {
            let mut profile = choice.start(access)?;
            let replaces = choice.existing()?.map(|old| old.access.credential.digest());
            let user = profile.save_after(|credential| redeem(credential, replaces))?;
            if replaces.is_none() {
                let roots = roots.documents().to_vec();
                profile.remember(&Seen {
                    format: Format,
                    roots,
                    published: None,
                })?;
            }
            let mut keyring = profile.keyring(KeyRole::Release, None)?;
            let mut public = None;
            if signs(&user) && keyring.listed(&charter.release).is_none() {
                // One that the root has dropped may have been stolen.
                public = Some(key.public().clone());
                if keyring.file_of(key.public()).is_none() {
                    keyring.add(key)?;
                }
            }
            (user, public, None)
        };

        let public_key = public.filter(|key| charter.release.holder_of(key).is_none());
        let logged_in = LoggedIn {
            role: user.role,
            fingerprint: token.fingerprint,
            public_key: public_key.as_ref().map(public_text),
            credentials,
            user: user.name,
        };
        let mut text = logged_in.text(charter.release.keys.contains_key(&logged_in.user));
        if let Some(credentials) = &logged_in.credentials {
            output::note(format_args!(
                "{text}\nKeep the output as the secret variable {CREDENTIALS_VARIABLE}. It cannot be shown again."
            ));
            text.clone_from(credentials);
        }
        Ok(self.output.show(&logged_in, |_| text)?)
    }
}

impl LoggedIn {
    fn text(&self, has_other_key: bool) -> String {
        let (user, role, fingerprint) = (printable(&self.user), self.role, self.fingerprint);
        let text =
            format!("{GOOD}Logged in{GOOD:#} as {user} ({role}) to the organisation {fingerprint}");
        let Some(key) = &self.public_key else {
            return text;
        };
        let words = ["keys", "add", "release", &self.user, key].into_iter();
        let line = command_line(words.chain(has_other_key.then_some("--replace")));
        format!(
            "{text}\nTo sign releases, send this to an admin yourself, and have them run it:\n\n  {line}"
        )
    }
}

fn read_invitation(file: Option<&Path>) -> Result<Token> {
    /// Far more than an invitation takes, in any encoding.
    const LONGEST: u64 = 8192;
    let mut bytes = Vec::new();
    match file.filter(|&file| file != "-") {
        Some(file) => {
            let read = File::open(file).and_then(|it| it.take(LONGEST).read_to_end(&mut bytes));
            // What was taken for a file's name may be the secret itself.
            if Token::decode(&file.to_string_lossy(), Purpose::Person).is_ok() {
                refuse!(
                    "an invitation is a secret, and no argument; put it in a file, or on standard input"
                );
            }
            read.map_err(InputError)
                .with_context(|| format!("cannot read {}", file.display()))?;
        }
        None if io::stdin().is_terminal() => {
            output::note("Paste the invitation, and press Enter:");
            bytes = io::stdin()
                .lines()
                .next()
                .transpose()?
                .unwrap_or_default()
                .into();
        }
        None => drop(io::stdin().take(LONGEST).read_to_end(&mut bytes)?),
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    if text.trim().is_empty() {
        refuse!("the invitation is empty; an admin gets one from `policyseal users invite`");
    }
    Ok(Token::decode(&text, Purpose::Person)?)
}
