//! The `tests/*.toml` of a policy folder.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use policyseal_shared::clients::claude_code::rules::{Call, Decision, Mode};
use policyseal_shared::{Group, Os, limits, refuse};
use serde::Deserialize;
use toml::Spanned;

use crate::compile::{PasteError, Source, Span};

pub struct Case {
    pub at: Span,
    pub name: Option<String>,
    pub group: Group,
    pub os: Os,
    pub mode: Option<Mode>,
    pub call: Call,
    pub expect: Decision,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: Option<u32>,
    group: Option<Group>,
    os: Option<Os>,
    mode: Option<Mode>,
    #[serde(default)]
    test: Vec<Table>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    name: Option<String>,
    group: Option<Group>,
    os: Option<Os>,
    mode: Option<Mode>,
    call: Spanned<Call>,
    expect: Decision,
}

/// Every case, in the order of the files' names.
pub fn read(policy: &Path) -> Result<Vec<Case>> {
    let walk = walkdir::WalkDir::new(policy)
        .min_depth(1)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter();
    let is_selected = |depth: usize, path: &Path| {
        path.file_name().is_some_and(|name| match depth {
            1 => name.eq_ignore_ascii_case("tests"),
            _ => !name.as_encoded_bytes().starts_with(b"."),
        })
    };
    let mut cases = Vec::new();
    for entry in walk.filter_entry(|entry| is_selected(entry.depth(), entry.path())) {
        let path = match entry {
            // A broken link is reported before the filter sees it.
            Err(error)
                if error
                    .path()
                    .is_some_and(|it| !is_selected(error.depth(), it)) =>
            {
                continue;
            }
            entry => entry?.into_path(),
        };
        if !path.is_file()
            || !path
                .extension()
                .is_some_and(|end| end.eq_ignore_ascii_case("toml"))
        {
            continue;
        }
        let name = path
            .strip_prefix(policy)?
            .to_string_lossy()
            .replace('\\', "/");
        if path.metadata()?.len() > limits::SETTINGS_BYTES {
            refuse!("{name} is over the limit of 2 MiB; split it into several files");
        }
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        cases.extend(parse(&name, &bytes)?);
    }
    Ok(cases)
}

fn parse(name: &str, bytes: &[u8]) -> Result<Vec<Case>> {
    let source = match Source::decode(name, bytes) {
        Ok(source) => source,
        Err(at) => refuse!("{at}: this is not text; save the file as UTF-8"),
    };
    let file: File = match toml::from_str(&source.text) {
        Ok(file) => file,
        Err(error) => {
            let span = source.span(error.span().unwrap_or_default());
            match PasteError::find(&span) {
                Some(paste) => refuse!("{}: {}. {}", paste.span, paste.problem, paste.fix),
                None => refuse!("{span}: {}", error.message()),
            }
        }
    };
    if let Some(version @ (0 | 2..)) = file.version {
        refuse!(
            "{name} is in version {version} of the format, and this policyseal reads version 1"
        );
    }
    let cases = file.test.into_iter().map(|table| Case {
        at: source.span(table.call.span()),
        name: table.name,
        group: table
            .group
            .or_else(|| file.group.clone())
            .unwrap_or_default(),
        os: table.os.or(file.os).unwrap_or(Os::Linux),
        mode: table.mode.or(file.mode),
        call: table.call.into_inner(),
        expect: table.expect,
    });
    Ok(cases.collect())
}
