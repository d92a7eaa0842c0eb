//! A server that is behind: how to tell, what it has lost, and how to move the fleet past that.
//!
//! From here, a restored server and a thief who replays old metadata look the same. So going on takes
//! a flag, and signs only what the user brings, above every number seen, with no fallback.

use anyhow::Result;
use policyseal_shared::exit::Refusal;
use policyseal_shared::refuse;
use policyseal_shared::trust::{Predecessor, RootChain, VerifiedRelease};
use policyseal_shared::tuf::{Envelope, Role};
use policyseal_shared::wire::ServerUrl;

use super::Session;
use super::profile::Choice;
use super::session::Standing;
use super::signatory::RootKey;
use crate::api::{self, LastSeen, Recovery, ServerKeys};
use crate::signing::Charter;
use crate::{output, time};

const STEP: &str = "`policyseal publish DIR -m MESSAGE --recover`";
/// A device's report is only its word, and must not run the numbers out.
const MOST_BELIEVED: u64 = 10_000;

#[derive(Clone, Default, clap::Args)]
pub struct Recover {
    /// The server was restored from an older backup: say what it lost, and move the fleet past that
    #[arg(long = "recover")]
    pub is_asked: bool,
    /// The newest release that a device may hold, if neither this profile nor the server knows it
    #[arg(long, value_name = "N", requires = "is_asked")]
    pub after: Option<u64>,
    #[command(flatten)]
    pub root_key: RootKey,
    /// Recover only if there is something to recover from.
    #[arg(skip)]
    pub is_optional: bool,
    /// For a command that signs nothing, and is needed before a recovery.
    #[arg(skip)]
    pub ignores_losses: bool,
}

impl Recover {
    pub fn if_behind() -> Self {
        Self {
            is_asked: true,
            is_optional: true,
            ..Self::default()
        }
    }
}

/// What a profile has seen, beside what the server has.
pub(super) struct Gap {
    seen: Standing,
    served_roots: RootChain,
    served_charter: Charter,
    /// The server's release number and targets version, or zeros.
    served: (u64, u64),
    /// A clock that ran ahead leaves this ahead too, and a recovery must get past it.
    served_online: u64,
    losses: Vec<String>,
    /// By a device, if it is ahead of the server.
    reported: Option<u64>,
    asked: Recover,
}

impl Gap {
    pub fn between(
        mut seen: Standing,
        served: &Standing,
        reported: Option<u64>,
        asked: &Recover,
    ) -> Result<Self> {
        check_same_chain(&seen.roots, &served.roots)?;
        // A root has disowned what a thief published.
        seen.live
            .take_if(|_| !served.roots.keeps_floor_of(seen.roots.version()));
        let mut losses = Vec::new();
        if served.roots.version() < seen.roots.version() {
            losses.push(lost_roots(&served.roots, &seen.roots));
        }
        losses.extend(
            seen.live
                .as_ref()
                .and_then(|it| lost_releases(served.live.as_ref(), it)),
        );
        let numbers = numbers(served.live.as_ref());
        let is_disowned = served.roots.reach().lowers_floor;
        Ok(Self {
            seen,
            served_roots: served.roots.clone(),
            served_charter: Charter::of(served.roots.root())?,
            served: numbers,
            served_online: online_version(served.live.as_ref()),
            losses,
            reported: reported.filter(|&it| it > numbers.0 && !is_disowned),
            asked: asked.clone(),
        })
    }

    pub fn longest_chain(&self) -> &RootChain {
        match self.seen.roots.version() > self.served_roots.version() {
            true => &self.seen.roots,
            false => &self.served_roots,
        }
    }

    /// Whether the server has all that was seen, and more.
    pub fn is_news(&self) -> bool {
        let seen = (self.seen.roots.version(), numbers(self.seen.live.as_ref()));
        let is_renewed = self.served_online > online_version(self.seen.live.as_ref());
        self.losses.is_empty() && (is_renewed || seen != (self.served_roots.version(), self.served))
    }

    /// Refuses a server that is behind, unless recovery is asked for. Then it keeps the gap.
    pub fn judge(self, url: &ServerUrl) -> Result<Option<Self>> {
        if self.asked.ignores_losses {
            return Ok(None);
        }
        let reported = self
            .reported
            .map(|it| format!("release {it}, which a device reports"));
        if !self.asked.is_asked || (self.asked.is_optional && self.losses.is_empty()) {
            if !self.losses.is_empty() {
                return Err(behind(url, &self.losses));
            } else if let Some(reported) = reported {
                output::warn(&format!(
                    "the server lacks {reported}. If it was restored from an older backup, devices refuse its releases until an admin runs {STEP}"
                ));
            }
            return Ok(None);
        }
        let is_unseen = self.reported > Some(numbers(self.seen.live.as_ref()).0);
        let losses = self
            .losses
            .iter()
            .cloned()
            .chain(reported.filter(|_| is_unseen));
        let losses: String = losses.map(|loss| format!("\n  - {loss}")).collect();
        output::note(format!(
            "The server has lost:{}\n  - every other change since the backup, with its audit entries. Devices, tokens and users \
             that were added must be added again; any that were revoked or removed are back, and suspended. Run \
             `policyseal access replay FILE` with a newer log or export, and then `policyseal access confirm --all`.\n",
            policyseal_shared::text::printable_lines(&losses),
        ));
        Ok(Some(self))
    }

    fn last_seen(&self) -> Option<LastSeen> {
        self.seen.live.as_ref().map(|live| LastSeen {
            release: Predecessor::of(live),
            audit_head: live.release().audit_head,
            online_version: live.online_header().version,
        })
    }
}

impl Session {
    /// Also opens a server that is behind, as one is between a restore and its recovery.
    pub fn open_restored(choice: &Choice) -> Result<Self> {
        let recover = Recover {
            ignores_losses: true,
            ..Recover::default()
        };
        Self::open_with(choice, &recover)
    }

    pub fn is_recovering(&self) -> bool {
        self.gap.is_some()
    }

    pub(super) fn root_key(&self) -> RootKey {
        let asked = self.gap.as_ref().map(|gap| gap.asked.root_key.clone());
        asked.unwrap_or_default()
    }

    /// What the server needs to catch up.
    pub(super) fn recovery(&self) -> Option<Recovery> {
        self.gap.as_ref().map(|gap| Recovery {
            roots: self.roots.after(gap.served_roots.version()).to_vec(),
            last_seen: gap.last_seen(),
        })
    }

    /// The highest release number and targets version that are certain to have been in force.
    pub fn highest_seen(&self) -> (u64, u64) {
        let live = numbers(self.live.as_ref());
        let seen = numbers(self.gap.as_ref().and_then(|gap| gap.seen.live.as_ref()));
        (live.0.max(seen.0), live.1.max(seen.1))
    }

    /// A release number and a targets version that every device will take.
    pub(super) fn next_numbers(&self) -> (u64, u64) {
        let (mut number, mut version) = self.highest_seen();
        if let Some(gap) = &self.gap {
            let reported = gap
                .reported
                .filter(|&it| it <= number.saturating_add(MOST_BELIEVED));
            number = number.max(reported.max(gap.asked.after).unwrap_or(0));
            // Nobody reports this one, and it has never risen as fast as the clock.
            version = version.max(time::now().as_second().unsigned_abs());
        }
        let number = number.saturating_add(1).max(self.charter.lowest_release);
        (number, version.saturating_add(1))
    }

    /// Whether the server can serve devices again only with a new online key and TLS authority.
    pub(super) fn lacks_server_keys(&self) -> bool {
        self.gap.as_ref().is_some_and(|gap| {
            gap.served_charter.online != self.charter.online
                || gap.served_charter.tls_authority != self.charter.tls_authority
                || gap
                    .last_seen()
                    .is_some_and(|seen| !seen.is_in_reach(time::now()))
        })
    }

    /// The next root, with those of the server's keys replaced that are asked for or lost.
    pub(super) fn next_charter(&self, online: bool, tls: bool) -> Result<Charter> {
        let mut next = self.charter.next();
        let (online, tls) = (
            online || self.lacks_server_keys(),
            tls || self.lacks_server_keys(),
        );
        if online || tls {
            let keys: ServerKeys = self.remote.post(api::SERVER_KEYS, &())?;
            if online {
                next.online = keys.online;
            }
            if tls {
                next.tls_authority = keys.tls_authority;
            }
        }
        Ok(next)
    }
}

pub(super) fn behind(url: &ServerUrl, losses: &[String]) -> anyhow::Error {
    Refusal(format!(
        "the server at {url} is behind this profile: it lacks {}. If it was restored from an older backup, \
         an admin brings the fleet forward with {STEP}, and approvers add --recover too. If it was not, treat it as stolen",
        losses.join(", and "),
    ))
    .into()
}

pub(super) fn lost_roots(served: &RootChain, seen: &RootChain) -> String {
    span("root", served.version().saturating_add(1), seen.version())
}

/// Refuses two roots under one version: no device can go from one of them to the other.
pub(super) fn check_same_chain(seen: &RootChain, served: &RootChain) -> Result<()> {
    let signed_part = |root| Envelope::parse(Role::Root.name(), root).map(|it| it.digest());
    for (version, (ours, theirs)) in (1_u64..).zip(seen.documents().iter().zip(served.documents()))
    {
        if ours.as_str() != theirs.as_str() && signed_part(ours)? != signed_part(theirs)? {
            refuse!(
                "the server's root {version} is not the one that this profile has seen: keys were changed on a restored server before it had caught up. Restore the backup again, then run {STEP} under this profile"
            );
        }
    }
    Ok(())
}

fn lost_releases(served: Option<&VerifiedRelease>, seen: &VerifiedRelease) -> Option<String> {
    let ((number, version), last) = (numbers(served), seen.release());
    let is_rival = served.is_some_and(|it| {
        (number == last.number && it.release().bundles != last.bundles)
            || (version == seen.header().version && Predecessor::of(it) != Predecessor::of(seen))
    });
    if number >= last.number && version >= seen.header().version && !is_rival {
        return None;
    }
    let what = match number < last.number || is_rival {
        true => span(
            "release",
            number.saturating_add(1).min(last.number),
            last.number,
        ),
        false => format!("the newest signatures on release {}", last.number),
    };
    let commit = last
        .commit
        .as_ref()
        .map(|it| format!(", from commit {it:.12}"));
    Some(format!(
        "{what} (last seen: {:?} by {} at {}{})",
        last.message.lines().next().unwrap_or_default(),
        last.author,
        time::show(last.created),
        commit.unwrap_or_default(),
    ))
}

fn span(noun: &str, first: u64, last: u64) -> String {
    match first < last {
        true => format!("{noun}s {first} to {last}"),
        false => format!("{noun} {last}"),
    }
}

fn numbers(live: Option<&VerifiedRelease>) -> (u64, u64) {
    live.map_or((0, 0), |it| (it.release().number, it.header().version))
}

fn online_version(live: Option<&VerifiedRelease>) -> u64 {
    live.map_or(0, |it| it.online_header().version)
}
