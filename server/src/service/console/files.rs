//! The files that one release gives one group on one system.

use axum::extract::{Path, State};
use maud::{Html, html};
use policyseal_shared::manifest::{File, Manifest, Mode};
use policyseal_shared::trust::Take;
use policyseal_shared::{BundlePath, Group, Os};
use serde::Deserialize;

use super::frame::Shown;
use super::parts::{self, address, select};
use super::releases::Signed;
use super::visitor::{Asked, Visitor};
use super::{RELEASES, Shared};
use crate::compile::report::redact;
use crate::html::{advisory, count, text};
use crate::service::problem::Problem;
use crate::store::{blobs, releases};

const LARGEST_SHOWN: u64 = 2 << 20;

#[derive(Deserialize)]
pub struct Choice {
    #[serde(default)]
    group: Group,
    os: Option<Os>,
    path: Option<String>,
}

pub async fn page(
    State(server): Shared,
    visitor: Visitor,
    Path(name): Path<String>,
    Asked(Choice { group, os, path }): Asked<Choice>,
) -> Shown {
    let db = &mut *server.store.read().await?;
    let index = releases::list(db).await?;
    let signed = Signed::find(db, &visitor.current, &index, &name).await?;
    let (release, os) = (&signed.release, os.unwrap_or(Os::Macos));
    let bundle = release.bundle(&group, os, Take::Release);
    let (_, manifest) = bundle.map_err(|lack| Problem::not_found(lack.to_string()))?;
    let manifest = Manifest::parse(&blobs::get_one(db, manifest).await?)?;

    // Another group may lack the file that was open, so that is no error.
    let files = manifest.files();
    let wanted = path
        .as_deref()
        .unwrap_or("claude-code/managed-settings.json");
    let open = files.iter().find(|(path, _)| path.as_str() == wanted);
    let open = open.or(files.first_key_value());
    let contents = match open.filter(|(_, file)| file.length <= LARGEST_SHOWN) {
        Some((_, file)) => Some(blobs::get_one(db, file.sha256).await?),
        None => None,
    };

    let paths = Vec::from_iter(files.keys());
    let open_path = open.map(|(path, _)| path.as_str());
    let link = |path| {
        address(
            "files",
            &[("group", group.as_str()), ("os", os.name()), ("path", path)],
        )
    };
    let content = html! {
        (signed.heading(&visitor.current, true))
        section.card {
            form.row.filters data-filters autocomplete="off" {
                (select("group", None, Some(&group), release.bundles.keys(), ToString::to_string))
                (select("os", None, Some(os), Os::ALL, parts::system))
                input type="hidden" name="path" value=[open_path];
                button.apply { "Show" }
                span.muted {
                    (count(files.len() as u64, "file")) " for the group " strong { (group) }
                    " on " (parts::system(&os))
                }
            }
            div.files {
                nav aria-label="Files" {
                    @for paths in paths.chunk_by(|a, b| a.client().name() == b.client().name()) {
                        @if let Some(first) = paths.first() {
                            h2.muted { (first.client().title()) (advisory(first.client())) }
                        }
                        @for path in paths {
                            @let is_open = open_path == Some(path.as_str());
                            a href=(link(path.as_str())) aria-current=[is_open.then_some("page")] { (text(path.relative())) }
                        }
                    }
                    @if !manifest.leave_alone().is_empty() { h2.muted { "Left alone" } }
                    @for path in manifest.leave_alone() {
                        span.muted { (text(path.as_str())) }
                    }
                }
                @if let Some((path, file)) = open { (shown(path, file, contents.as_deref())) }
            }
        }
    };
    let title = format!("Files of release {} for {group}", release.number);
    Ok(visitor.page(RELEASES, &title, content))
}

fn shown(path: &BundlePath, file: &File, contents: Option<&[u8]>) -> Html {
    let plain = contents.and_then(|bytes| str::from_utf8(bytes).ok());
    html! {
        article {
            h2 { (text(path.as_str())) }
            p.muted {
                (count(file.length, "byte")) @if file.mode == Mode::Executable { ", executable" }
                " · SHA-256 " code { (file.sha256) }
            }
            @if path.client().is_advisory() {
                p.notice.plain {
                    "This file is advisory. " (path.client().title()) " reads only its user's own files, "
                    "which the user can change, so it has no bearing on a verdict."
                }
            }
            @match plain.filter(|it| !it.contains('\0')) {
                Some(plain) => pre { code { (text(&redact(plain))) } },
                None => (parts::empty("Not shown", "It is not text, or is larger than 2 MiB.", &[])),
            }
        }
    }
}
