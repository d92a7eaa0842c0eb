//! Puts in force what enough people have signed, adds the server's signature, and keeps that fresh.

use anyhow::{Context, Result};
use bytes::Bytes;
use policyseal_shared::Rejection;
use policyseal_shared::trust::{Predecessor, Published, RootChain, VerifiedRelease};
use policyseal_shared::tuf::{Document, Expiry, Header, SecretKey};
use serde_json::json;

use super::fleet::Current;
use super::problem::{Problem, Reply};
use super::{Server, rollout};
use crate::api::{OpenProposal, Recovery, Submitted, clip_reason};
use crate::signing::{NextRelease, Proposal, Step};
use crate::store::{Change, blobs, keys, releases};
use crate::time::{self, DAY, ONLINE_LIFETIME};

/// More steps than a server takes between two commands of an administrator's.
const UNSEEN_VERSIONS: u64 = 1_000;

/// Writes a complete proposal into `change`, so its root and its release land together.
pub async fn land(
    change: &mut Change,
    current: &Current,
    proposal: &Proposal,
    step: Step,
    open: &OpenProposal,
) -> Reply<Submitted> {
    let [root, targets] = proposal.documents();
    let roots = proposal
        .roots
        .extended(root.as_slice())
        .map_err(Problem::rejected)?;
    let online = keys::online(change.db(), &roots).await?;
    let online = online.context("the database lacks the online key that the root lists")?;
    if let Some(recovery) = &open.upload.recovery {
        catch_up(change, current, &proposal.roots, recovery, &open.created_by).await?;
    }
    if roots.version() > current.roots.version() {
        keys::add_roots(change, &roots).await?;
        keys::keep_only(change.db(), &proposal.after).await?;
    }
    if let Some(root) = &root {
        let detail = json!({
            "root": root.digest(),
            "changes": proposal.after.changes_from(&proposal.before),
            "signatures": proposal.quorums(),
            "reason": open.upload.reason.as_deref().map(clip_reason),
        });
        change
            .audit(&open.created_by, "root.change", roots.version(), detail)
            .await?;
    }
    let Some((next, targets)) = proposal.release.as_ref().zip(targets) else {
        return Ok(Submitted::Landed(None));
    };

    let expiry = Expiry::At(change.now);
    let verified = countersign(change, roots.clone(), targets, &online, expiry);
    let verified = verified.map_err(Problem::rejected)?;
    // Every device must be able to follow.
    let published = verified.published().clone();
    VerifiedRelease::verify(roots, published.clone(), current.release(), expiry)
        .map_err(Problem::rejected)?;
    if let Some(kept) = next.release.predecessor.filter(|_| step == Step::Disown) {
        disown_after(change, kept, &open.created_by).await?;
    }
    let targets = &published.targets;
    let blob = (targets.digest(), Bytes::copy_from_slice(targets.as_ref()));
    blobs::put(change.db(), &[blob]).await?;
    releases::put_in_force(change, &verified).await?;
    record(change, proposal, next, step, targets, &open.created_by).await?;
    if step != Step::Keep {
        let plan = open.upload.rollout.clone();
        rollout::begin(change, current, &verified, plan, &open.created_by).await?;
    }
    Ok(Submitted::Landed(Some(published)))
}

/// Signs the release in force again once a day, so that devices always have six days in hand.
pub async fn renew_if_due(server: &Server) -> Result<()> {
    if !is_due(&server.fleet.current()) {
        return Ok(());
    }
    let mut change = server.store.change().await?;
    // Another replica may have been quicker.
    let current = server.in_force(&mut change).await?;
    if !is_due(&current) {
        return Ok(());
    }
    sign_afresh(&mut change, &current).await?;
    server.commit(change).await
}

/// Signs the release in force under a new online version, and returns that.
pub async fn sign_afresh(change: &mut Change, current: &Current) -> Result<u64> {
    let release = current.release().context("nothing is published")?;
    let (roots, targets) = (current.roots.clone(), release.published().targets.clone());
    let renewed = countersign(change, roots, targets, &current.online, Expiry::Ignored)?;
    releases::put_in_force(change, &renewed).await?;
    Ok(renewed.online_header().version)
}

fn is_due(current: &Current) -> bool {
    let wanted_until = time::after(time::now(), ONLINE_LIFETIME - DAY);
    current
        .release()
        .is_some_and(|release| release.online_header().expires <= wanted_until)
}

fn countersign(
    change: &mut Change,
    roots: RootChain,
    targets: Document,
    online: &SecretKey,
    expiry: Expiry,
) -> Result<VerifiedRelease, Rejection> {
    let header = Header::new(
        change.next_online_version(),
        time::after(change.now, ONLINE_LIFETIME),
    );
    VerifiedRelease::verify(
        roots,
        Published::sign(targets, header, online)?,
        None,
        expiry,
    )
}

/// Moves past the versions that a restored server has forgotten signing, and records the loss.
async fn catch_up(
    change: &mut Change,
    current: &Current,
    roots: &RootChain,
    recovery: &Recovery,
    actor: &str,
) -> Result<()> {
    if let Some(seen) = recovery
        .last_seen
        .filter(|seen| seen.is_in_reach(change.now))
    {
        // Ahead of the clock, versions rise by one, and no profile sees those of moved devices.
        let is_ahead = seen.online_version > change.now.as_second().unsigned_abs();
        let past = seen.online_version + if is_ahead { UNSEEN_VERSIONS } else { 0 };
        change.state.online_version = change.state.online_version.max(past);
    }
    let detail = json!({
        "restored_release": current.release().map(Predecessor::of),
        "restored_root": current.roots.version(),
        "last_seen": recovery.last_seen,
        "last_root": roots.version(),
    });
    change
        .audit(actor, "organisation.recover", roots.fingerprint(), detail)
        .await
}

async fn disown_after(change: &mut Change, kept: Predecessor, actor: &str) -> Reply<()> {
    let known = releases::list(change.db()).await?;
    if !known
        .iter()
        .any(|it| (it.number, it.sha256) == (kept.number, kept.sha256))
    {
        return Err(Problem::invalid(
            "the release to go back to is not one of this server's",
        ));
    }
    let detail = json!({ "disowned": releases::disown_after(change.db(), kept.number).await? });
    Ok(change
        .audit(actor, "release.disown", kept.number, detail)
        .await?)
}

async fn record(
    change: &mut Change,
    proposal: &Proposal,
    next: &NextRelease,
    step: Step,
    targets: &Document,
    actor: &str,
) -> Result<()> {
    let release = &next.release;
    let detail = json!({
        "targets": targets.digest(),
        "root": release.root,
        "author": release.author,
        "signed_by": proposal.after.release.signers(&next.envelope),
        "message": release.message,
        "commit": release.commit,
        "rollback_to": release.rollback_to,
    });
    if step == Step::Keep {
        return change
            .audit(actor, "release.renew", release.number, detail)
            .await;
    }
    change
        .audit(actor, "release.publish", release.number, detail)
        .await?;
    for exception in &release.exceptions {
        change
            .audit(actor, "release.exception", release.number, json!(exception))
            .await?;
    }
    Ok(())
}
