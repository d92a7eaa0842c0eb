//! A connection to the server, and its state as far as signatures prove it.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use policyseal_shared::exit::Refusal;
use policyseal_shared::json::Format;
use policyseal_shared::manifest::BundleTable;
use policyseal_shared::trust::{AuditHead, Published, RootChain, VerifiedRelease};
use policyseal_shared::tuf::{Envelope, Expiry, Role as TufRole};
use policyseal_shared::wire::ServerUrl;
use policyseal_shared::{Group, Rejection, refuse};

use super::profile::{Choice, Profile, Seen};
use super::recovery::{self, Gap};
use super::{Recover, Remote};
use crate::api::{self, Overview, Plan, ReleaseEntry, Role, Rollout};
use crate::expiry::list_expiry_warnings;
use crate::output;
use crate::signing::{self, Charter, KeyRole, Proposal};
use crate::time;

/// Where to look for a server that has moved. The roots prove themselves, wherever they come from.
const URL_VARIABLE: &str = "POLICYSEAL_URL";

pub struct Session {
    pub profile: Profile,
    pub remote: Remote,
    /// The longest chain known, and its newest root.
    pub roots: RootChain,
    pub charter: Charter,
    /// The release in force.
    pub live: Option<VerifiedRelease>,
    /// Only with `--recover`.
    pub(super) gap: Option<Gap>,
    // These are the server's word.
    pub user: String,
    pub role: Role,
    pub audit_head: AuditHead,
    pub devices: BTreeMap<Group, usize>,
    pub rollout: Option<Rollout>,
    /// Newest first.
    pub aborted_releases: Vec<ReleaseEntry>,
}

/// A root chain, and the release that was in force under it.
pub(super) struct Standing {
    pub roots: RootChain,
    pub live: Option<VerifiedRelease>,
}

impl Session {
    /// Refuses a server that is behind what this profile has seen.
    pub fn open(choice: &Choice) -> Result<Self> {
        Self::open_with(choice, &Recover::default())
    }

    pub fn open_with(choice: &Choice, recover: &Recover) -> Result<Self> {
        let profile = choice.load()?;
        let seen = last_seen(&profile)?;
        let (remote, overview) = connect(&profile, &seen.roots, recover.is_asked)?;
        let untrusted = || format!("the server at {} is not to be trusted", remote.url());
        let roots = RootChain::verify(&overview.roots, Some(profile.access.fingerprint));
        let served = roots.and_then(|roots| Standing::verify(roots, overview.published));
        let served = served.with_context(untrusted)?;

        let gap = Gap::between(seen, &served, overview.highest_reported, recover)?;
        let roots = gap.longest_chain().clone();
        let is_news = gap.is_news();
        let session = Self {
            gap: gap.judge(remote.url())?,
            charter: Charter::of(roots.root())?,
            profile,
            remote,
            roots,
            live: served.live,
            user: overview.user,
            role: overview.role,
            audit_head: overview.audit_head,
            devices: overview.devices,
            rollout: overview.rollout,
            aborted_releases: overview.aborted_releases,
        };
        if is_news {
            session.remember();
        }
        session.warn_of_expiry();
        Ok(session)
    }

    /// The release in force, for a command that needs one.
    pub fn published(&self) -> Result<&VerifiedRelease> {
        let nothing = "nothing is published yet; run `policyseal publish DIR -m MESSAGE`";
        Ok(self.live.as_ref().ok_or_else(|| Refusal(nothing.into()))?)
    }

    /// Spares someone from signing what the server would refuse. `least` is admin or publisher.
    pub fn require(&self, least: Role) -> Result<()> {
        if ![Role::Admin, least].contains(&self.role) {
            refuse!("your role is {}, and this needs {least}", self.role);
        }
        Ok(())
    }

    /// Likewise, for a release's groups.
    pub fn check_groups(&self, bundles: &BundleTable, plan: &Plan) -> Result<()> {
        Ok(signing::check_groups(bundles, &self.devices, plan).map_err(Refusal::from)?)
    }

    /// Takes in what the server says is now in force, if that is what was signed.
    pub(super) fn land(
        &mut self,
        proposal: &Proposal,
        roots: RootChain,
        published: Option<Published>,
    ) -> Result<()> {
        let targets = published
            .as_ref()
            .map(|it| Envelope::parse(TufRole::Targets.name(), &it.targets));
        let signed = proposal.release.as_ref().map(|next| next.envelope.digest());
        if targets.transpose()?.map(|it| it.digest()) != signed {
            return Err(Rejection::Mixed("release").into());
        }
        let Standing { roots, live } = Standing::verify(roots, published)?;
        (self.charter, self.roots) = (Charter::of(roots.root())?, roots);
        (self.live, self.gap) = (live, None);
        self.remember();
        Ok(())
    }

    /// Waits for the server to show a certificate that the newest root vouches for.
    pub(super) fn await_certificate(&self) {
        let url = self.remote.url();
        if self.charter.urls.contains(url)
            && let Err(error) = self.reach_under(url, &self.charter)
            && is_about_certificate(&error)
        {
            output::warn(&format!("{error:#}"));
        }
    }

    /// Checks that this server answers at `url`, with a certificate that devices would take under
    /// `charter`. After a new root, it takes a moment to show one.
    pub fn reach_under(&self, url: &ServerUrl, charter: &Charter) -> Result<()> {
        let remote = Remote::new(url, &charter.reach(), &self.profile.access.credential)?;
        let deadline = Instant::now() + Duration::from_secs(5);
        loop {
            match remote.get::<Overview>(api::OVERVIEW) {
                Err(error) if is_about_certificate(&error) && Instant::now() < deadline => {
                    sleep(Duration::from_millis(25));
                }
                answer => return answer.map(drop),
            }
        }
    }

    /// A profile may be mounted read-only, and the command's work does not depend on this.
    fn remember(&self) {
        let seen = Seen {
            format: Format,
            roots: self.roots.documents().to_vec(),
            published: self.live.as_ref().map(|live| live.published().clone()),
        };
        // A key that this profile proposed may have been approved since.
        let settle = |role| {
            self.profile
                .keyring(role, None)?
                .settle(self.charter.holders(role))
        };
        let remembered = self.profile.remember(&seen);
        if let Err(error) = remembered.and_then(|()| KeyRole::ALL.into_iter().try_for_each(settle))
        {
            output::warn(&format!("{error:#}"));
        }
    }

    fn warn_of_expiry(&self) {
        let release_expires = self.live.as_ref().map(|live| live.header().expires);
        for warning in list_expiry_warnings(self.charter.expires, release_expires, time::now()) {
            output::warn(&warning.format_message());
        }
    }
}

impl Standing {
    /// An expired release is the very reason to publish, so expiry does not count here.
    fn verify(roots: RootChain, published: Option<Published>) -> Result<Self, Rejection> {
        let verify = |it| VerifiedRelease::verify(roots.clone(), it, None, Expiry::Ignored);
        let live = published.map(verify).transpose()?;
        Ok(Self { roots, live })
    }
}

fn last_seen(profile: &Profile) -> Result<Standing> {
    let fingerprint = profile.access.fingerprint;
    let verify = |seen: Seen| {
        let roots = RootChain::verify(&seen.roots, Some(fingerprint))?;
        Ok(Standing::verify(roots, seen.published)?)
    };
    if let Some(seen) = profile.seen(verify)? {
        return Ok(seen);
    }
    let url = named_url()?.unwrap_or_else(|| profile.access.url.clone());
    let roots = Remote::roots(&url, fingerprint)?;
    Ok(Standing { roots, live: None })
}

/// Tries each of the root's URLs. A certificate that does not verify may be explained by a newer
/// root, or by a server that was restored to an older one.
fn connect(profile: &Profile, roots: &RootChain, may_be_older: bool) -> Result<(Remote, Overview)> {
    let mut failure = None;
    let urls = named_url()?.map_or_else(|| roots.reach().urls.clone(), |url| vec![url]);
    for url in &urls {
        let ask = |roots: &RootChain| {
            let remote = Remote::new(url, roots.reach(), &profile.access.credential)?;
            anyhow::Ok((remote.get(api::OVERVIEW)?, remote))
        };
        let mut asked = ask(roots);
        if asked.as_ref().is_err_and(is_about_certificate)
            && let Ok(served) = Remote::roots(url, roots.fingerprint())
        {
            recovery::check_same_chain(roots, &served)?;
            // A retired authority may be a thief's, so it gets no credential unless the user says so.
            if served.version() < roots.version() && !may_be_older {
                return Err(recovery::behind(
                    url,
                    &[recovery::lost_roots(&served, roots)],
                ));
            }
            asked = ask(&served);
        }
        match asked {
            Ok((overview, remote)) => return Ok((remote, overview)),
            Err(error) if error.is::<Refusal>() => return Err(error),
            Err(error) => drop(failure.get_or_insert(error)),
        }
    }
    Err(failure.unwrap_or_else(|| anyhow!("the root lists no URL")))
}

fn named_url() -> Result<Option<ServerUrl>> {
    let named = std::env::var(URL_VARIABLE)
        .ok()
        .filter(|url| !url.is_empty());
    let url = named.map(|url| url.parse()).transpose();
    Ok(url.map_err(|error| Refusal(format!("{URL_VARIABLE} is wrong: {error}")))?)
}

fn is_about_certificate(error: &anyhow::Error) -> bool {
    !error.is::<Refusal>() && format!("{error:#}").contains("certificate")
}
