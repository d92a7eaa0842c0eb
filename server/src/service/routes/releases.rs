use std::collections::BTreeMap;

use axum::Json;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::response::Response;
use axum::routing::{get, post};
use bytes::Bytes;
use policyseal_shared::wire::{ParcelError, ParcelReader, parcel_head};
use policyseal_shared::{Digest, Group, limits};

use super::{Routes, Shared, at_most, body_of, parcel};
use crate::api::{self, Export, Links, Overview, ReleaseEntry, Submitted, Upload};
use crate::service::approval::{self, Submission};
use crate::service::auth::{Caller, MayPublish, MayRead};
use crate::service::problem::{Problem, Reply};
use crate::service::publication::framed;
use crate::store::{self, audit, blobs, devices, releases};

pub fn routes() -> Routes {
    Routes::new()
        .route(api::OVERVIEW, get(overview))
        .route(api::RELEASES, get(list).post(publish))
        .route(
            api::BLOBS,
            post(blobs).layer(at_most(limits::METADATA_BYTES)),
        )
        .route(api::EXPORTS, post(export))
        .route(api::AUDIT_LINKS, get(audit_links))
}

async fn overview(State(server): Shared, caller: Caller<MayRead>) -> Reply<Json<Overview>> {
    let db = &mut *server.store.read().await?;
    let state = store::State::read(db).await?;
    let current = server.fleet.as_of(db, &state).await?;
    Ok(Json(Overview {
        user: caller.name.clone(),
        role: caller.role,
        roots: current.roots.documents().to_vec(),
        published: current.release().map(|release| release.published().clone()),
        audit_head: state.audit_head,
        devices: devices::count_by_group(db).await?,
        rollout: current.rollout().cloned(),
        aborted_releases: releases::list_aborted(db).await?,
        highest_reported: releases::highest_reported(db).await?,
    }))
}

async fn audit_links(
    State(server): Shared,
    _: Caller<MayRead>,
    Query(links): Query<Links>,
) -> Reply<Json<Vec<String>>> {
    let texts = audit::texts(&mut *server.store.read().await?, links).await?;
    Ok(Json(texts.into_iter().map(|(_, text)| text).collect()))
}

async fn list(State(server): Shared, _: Caller<MayRead>) -> Reply<Json<Vec<ReleaseEntry>>> {
    Ok(Json(
        releases::list(&mut *server.store.read().await?).await?,
    ))
}

async fn publish(
    State(server): Shared,
    caller: Caller<MayPublish>,
    body: Body,
) -> Reply<Json<Submitted>> {
    let body = body_of(body, limits::RELEASE_BYTES, "2 GiB for a release").await?;
    let (upload, files) =
        tokio::task::block_in_place(|| unpack(body)).map_err(Problem::rejected)?;
    Ok(Json(
        approval::submit(&server, &caller, upload, Submission::New(files)).await?,
    ))
}

/// Answers with as many as would fit one bundle, which bounds the memory. The caller asks again.
async fn blobs(
    State(server): Shared,
    _: Caller<MayRead>,
    Json(wanted): Json<Vec<Digest>>,
) -> Reply<Response> {
    let db = &mut *server.store.read().await?;
    let sizes = blobs::sizes(db, &wanted).await?;
    let mut room = limits::BUNDLE_BYTES;
    let fits = |(digest, size): (Digest, u64)| {
        room = room.checked_sub(size)?;
        Some(digest)
    };
    let wanted: Vec<_> = sizes.into_iter().filter_map(fits).collect();
    let found = blobs::get(db, &wanted).await?;
    let head = Bytes::from(parcel_head(&(), found.len()));
    Ok(parcel(
        [head]
            .into_iter()
            .chain(found.into_iter().flat_map(framed))
            .collect(),
    ))
}

async fn export(
    State(server): Shared,
    _: Caller<MayRead>,
    Json(group): Json<Group>,
) -> Reply<Json<Export>> {
    server.fleet.refresh(&server.store).await?;
    let current = server.fleet.current();
    let publication = current.published()?;
    current.check_group(&group)?;
    Ok(Json(Export {
        published: publication.release.published().clone(),
        assignment: publication.assignment(&group, None).sign(&current.online)?,
    }))
}

fn unpack(body: Bytes) -> Result<(Upload, BTreeMap<Digest, Bytes>), ParcelError> {
    let (upload, mut parcel) = ParcelReader::open(&body[..])?;
    let mut files = BTreeMap::new();
    while let Some((digest, contents)) = parcel.next_blob(|_| Some(limits::BUNDLE_BYTES))? {
        files.insert(digest, contents.into());
    }
    Ok((upload, files))
}
