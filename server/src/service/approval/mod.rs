//! Collects signatures on a change until it has enough to land.

mod contents;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use policyseal_shared::trust::AuditHead;
use policyseal_shared::{Digest, limits};
use serde_json::json;

use super::auth::{Caller, MayAdminister, MayPublish};
use super::fleet::Current;
use super::problem::{Problem, Reply};
use super::{Server, publishing, rollout};
use crate::api::{Links, NO_SUCH_PROPOSAL, OpenProposal, Submitted, Upload, User};
use crate::signing::{Flaw, Proposal, Step, check_groups};
use crate::store::access::pending_blobs;
use crate::store::{Change, Db, audit, blobs, devices, keys, proposals};

const MOST_OPEN: usize = 20;

pub enum Submission {
    /// A change, with the files that the server lacks.
    New(BTreeMap<Digest, Bytes>),
    /// More signatures on an open proposal.
    Approval,
}

/// Lands an upload, or keeps it as a proposal. Either happens whole or not at all.
pub async fn submit(
    server: &Server,
    caller: &Caller<MayPublish>,
    upload: Upload,
    submission: Submission,
) -> Reply<Submitted> {
    let mut change = caller.begin_change(server).await?;
    let current = server.in_force(&mut change).await?;
    let mut proposal = Proposal::parse(&current.roots, &upload, change.now).map_err(problem)?;
    let step = proposal.step(current.release()).map_err(problem)?;
    let id = proposal.id();

    let (mut open, action) = match (proposals::with_id(change.db(), &id).await?, submission) {
        (Some(open), _) => {
            let earlier = Proposal::parse(&current.roots, &open.upload, change.now);
            proposal.merge(&earlier.map_err(problem)?);
            (open, Some("proposal.approve"))
        }
        (None, Submission::Approval) => return Err(Problem::not_found(NO_SUCH_PROPOSAL)),
        (None, Submission::New(files)) => {
            // So a stolen publisher cannot run the release numbers ahead.
            if proposal.root.is_some() || upload.recovery.is_some() || step == Step::Jump {
                Caller::<MayAdminister>::allow(User::clone(caller))?;
            }
            admit(&mut change, &current, &proposal, step, files, caller).await?;
            let open = OpenProposal {
                id: id.clone(),
                created: change.now,
                created_by: caller.name.clone(),
                upload,
            };
            (open, (!proposal.is_complete()).then_some("proposal.create"))
        }
    };
    // Devices and the rollout may have moved on since the proposal was made.
    if let Some(next) = proposal.release.as_ref().filter(|_| step != Step::Keep) {
        let (release, plan) = (&next.release, &open.upload.rollout);
        contents::check_systems(release)?;
        let devices = devices::count_by_group(change.db()).await?;
        check_groups(&release.bundles, &devices, plan).map_err(problem)?;
        rollout::check(&current, release, plan)?;
    }
    if let Some(action) = action {
        let release = proposal.release.as_ref().map(|next| next.release.number);
        let root = proposal.root.as_ref().map(|_| proposal.after.version);
        let detail = json!({ "release": release, "root": root, "signatures": proposal.quorums() });
        change.audit(&caller.name, action, &id, detail).await?;
    }

    let submitted = if proposal.is_complete() {
        proposals::remove(change.db(), &id).await?;
        delete_unreleased_files(change.db(), &current, &proposal, step).await?;
        let landed = publishing::land(&mut change, &current, &proposal, step, &open).await?;
        for rival in proposals::list(change.db()).await? {
            let why = format!("{id} landed first");
            proposals::withdraw(&mut change, &caller.name, &rival.id, &why).await?;
        }
        landed
    } else {
        [open.upload.root, open.upload.targets] = proposal.documents();
        proposals::put(change.db(), &open).await?;
        Submitted::Proposed
    };
    server.commit(change).await?;
    Ok(submitted)
}

/// Checks a change that is new to the server, and stores its files.
async fn admit(
    change: &mut Change,
    current: &Current,
    proposal: &Proposal,
    step: Step,
    mut files: BTreeMap<Digest, Bytes>,
    proposer: &User,
) -> Reply<()> {
    let db = change.db();
    if !proposal.is_complete() && proposals::list(db).await?.len() >= MOST_OPEN {
        let message = format!(
            "{MOST_OPEN} proposals are open, which is the limit; approve one, or use `policyseal proposals withdraw`"
        );
        return Err(Problem::conflict("too-many-proposals", message));
    }
    if !keys::can_serve(db, &proposal.after).await? {
        return Err(Problem::invalid(
            "the root lists an online key or a TLS authority that this server lacks; try again",
        ));
    }
    let Some(next) = proposal.release.as_ref().filter(|_| step != Step::Keep) else {
        return Ok(());
    };
    check_audit_head(db, next.release.audit_head).await?;
    contents::check_files(db, next, current.release(), &mut files).await?;
    if !proposal.is_complete()
        && pending_blobs::add_files(db, &proposer.name, &files).await? > limits::RELEASE_BYTES
    {
        let message = "your proposals' files are past the limit of 2 GiB; it resets when a change lands, or when every proposal is withdrawn";
        return Err(Problem::conflict("proposals-too-large", message));
    }
    Ok(blobs::put(db, &Vec::from_iter(files)).await?)
}

/// `proposal` is about to land, which drops every other proposal.
async fn delete_unreleased_files(
    db: Db<'_>,
    current: &Current,
    proposal: &Proposal,
    step: Step,
) -> Reply<()> {
    if !pending_blobs::has_files(db).await? {
        return Ok(());
    }
    let released = match proposal.release.as_ref().filter(|_| step != Step::Keep) {
        Some(next) => {
            contents::check_files(db, next, current.release(), &mut BTreeMap::new()).await?
        }
        None => BTreeSet::new(),
    };
    Ok(pending_blobs::delete_files_except(db, &released).await?)
}

/// The next publisher must be able to follow the log from this head.
async fn check_audit_head(db: Db<'_>, head: AuditHead) -> Reply<()> {
    let links = Links {
        after: head.sequence.saturating_sub(1),
        until: head.sequence,
    };
    match audit::texts(db, links)
        .await?
        .first()
        .map(|(_, text)| Digest::of(text))
    {
        Some(hash) if hash == head.hash => Ok(()),
        _ => Err(Problem::invalid(
            "the release's audit head is not in this server's log",
        )),
    }
}

fn problem(flaw: Flaw) -> Problem {
    match flaw {
        Flaw::Superseded(why) => Problem::conflict("superseded", why),
        Flaw::Invalid(why) => Problem::invalid(why),
    }
}
