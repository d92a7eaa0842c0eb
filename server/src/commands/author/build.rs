use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use policyseal_shared::exit::Exit;
use policyseal_shared::manifest::Manifest;
use policyseal_shared::text::{count, printable};
use policyseal_shared::{Digest, Group, Os, clients, json, refuse};
use serde::Serialize;
use walkdir::WalkDir;

use crate::compile::{BUILD_RECORD, Policy, Report, StrongerSource};
use crate::output::{self, Output};

#[derive(clap::Args)]
pub struct Build {
    /// The policy folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Where to write; OUT/claude-code/ becomes the managed directory's content
    #[arg(long)]
    out: PathBuf,
    /// The group whose policy to write
    #[arg(long, default_value_t)]
    group: Group,
    /// The system to write it for: linux, macos or windows [default: this one]
    #[arg(long)]
    os: Option<Os>,
    /// How to report; or write the settings alone, as a macOS profile or a Windows registry file
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Mobileconfig,
    Reg,
}

#[derive(Serialize)]
struct Built<'a> {
    group: &'a Group,
    os: Os,
    files: Vec<&'a str>,
    /// The variables that the compiler added to `env`.
    pinned: &'a [&'static str],
    #[serde(flatten)]
    report: &'a Report,
}

impl Build {
    pub fn run(self) -> anyhow::Result<Exit> {
        let (format, stronger) = match self.format {
            Format::Text => (output::Format::Text, None),
            Format::Json => (output::Format::Json, None),
            Format::Mobileconfig => (output::Format::Text, Some(StrongerSource::Profile)),
            Format::Reg => (output::Format::Text, Some(StrongerSource::Registry)),
        };
        let output = Output { format };
        let os = stronger
            .map(StrongerSource::os)
            .or(self.os)
            .unwrap_or(Os::HOST);
        if self.os.is_some_and(|asked| asked != os) {
            refuse!("that format is for {os}; leave out --os");
        }

        let policy = Policy::read(&self.folder)?;
        let compiled = policy.compile(|group| *group == self.group);
        let report = &compiled.report;
        let Some(bundles) = compiled.bundles else {
            output.show(report, Report::text)?;
            return Ok(Exit::No);
        };
        policy.require_group(&self.group)?;
        let manifest = bundles
            .manifest(&self.group, os)
            .context("no bundle was made")?;

        let pinned = policy.list_pinned_variables(&self.group, os);

        if let Some(stronger) = stronger {
            let contents = stronger.render(&bundles, &manifest, &self.group)?;
            if !report.findings.is_empty() {
                output::note(report.text());
            }
            return self.write_alone(stronger.extension(), &contents, &pinned);
        }

        remove_earlier_build(&self.out, &manifest)?;
        let record = self.out.join(BUILD_RECORD);
        let written = fs::create_dir_all(&self.out)
            .and_then(|()| fs::write(&record, json::to_string(&*manifest)));
        written.with_context(|| format!("cannot write {}", record.display()))?;
        bundles.write(&self.group, os, &self.out)?;

        let files = manifest.files().keys().map(|path| path.as_str()).collect();
        let built = Built {
            group: &self.group,
            os,
            files,
            pinned: &pinned,
            report,
        };
        output.show(
            &built,
            |Built {
                 group, os, files, ..
             }| {
                if !report.findings.is_empty() {
                    output::note(report.text());
                }
                let (files, out) = (count(files.len(), "file"), self.out.to_string_lossy());
                format!(
                    "Wrote {files} for group {group} on {os} to {}.{}",
                    printable(&out),
                    describe_pins(&pinned)
                )
            },
        )?;
        Ok(Exit::Success)
    }

    /// Writes one file: `--out` itself if it has the extension, or else one in that folder.
    fn write_alone(
        &self,
        extension: &str,
        contents: &[u8],
        pinned: &[&str],
    ) -> anyhow::Result<Exit> {
        let path = match self
            .out
            .extension()
            .is_some_and(|given| given.eq_ignore_ascii_case(extension))
        {
            true => self.out.clone(),
            false => self.out.join("claude-code").with_extension(extension),
        };
        let written = path
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(&path, contents));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        output::print(format_args!(
            "Wrote the settings of group {} to {}. They outrank the agent's files, so deploy them anew with each release.{}",
            self.group,
            printable(&path.to_string_lossy()),
            describe_pins(pinned)
        ))?;
        Ok(Exit::Success)
    }
}

/// A paragraph to append to the summary, or an empty string if `pinned` is empty.
fn describe_pins(pinned: &[&str]) -> String {
    match pinned {
        [] => String::new(),
        _ => format!(
            "\nPinned to \"\" in `env`, so that users cannot disable the policy's content with them:\n  {}",
            pinned.join("\n  ")
        ),
    }
}

/// Clears the clients' folders, unless that would lose a file that no build wrote.
fn remove_earlier_build(out: &Path, next: &Manifest) -> anyhow::Result<()> {
    let earlier = fs::read(out.join(BUILD_RECORD)).ok();
    let earlier = earlier.and_then(|bytes| Manifest::parse(&bytes).ok());
    let folders = clients::ALL.iter().map(|client| out.join(client.name()));
    let folders: Vec<_> = folders
        .filter(|folder| folder.symlink_metadata().is_ok())
        .collect();
    for entry in folders
        .iter()
        .flat_map(|folder| WalkDir::new(folder).follow_root_links(false))
    {
        let entry = entry?;
        if entry.file_type().is_dir() || entry.file_name() == ".DS_Store" {
            continue;
        }
        let path = entry
            .path()
            .strip_prefix(out)?
            .to_string_lossy()
            .replace('\\', "/");
        let is_ours = entry.file_type().is_file() && {
            let digest = Digest::of_reader(fs::File::open(entry.path())?)?;
            let mut listed = earlier
                .iter()
                .chain([next])
                .filter_map(|m| m.files().get(&*path));
            listed.any(|file| file.sha256 == digest)
        };
        if !is_ours {
            let path = entry.path().display();
            refuse!(
                "{path} is not from an earlier build, and would be lost; move it, or choose another --out"
            );
        }
    }
    for folder in folders {
        fs::remove_dir_all(&folder)
            .with_context(|| format!("cannot replace {}", folder.display()))?;
    }
    Ok(())
}
