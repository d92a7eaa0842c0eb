//! A diff for people.

use std::fmt::{self, Write};

use anstyle::{AnsiColor, Style};
use policyseal_shared::Group;
use policyseal_shared::text::{count, printable};

use super::{Change, Diff, Kind, Section};
use crate::compile::clients;
use crate::output::{DOUBTFUL, STRONG};

const ADDED: Style = AnsiColor::Green.on_default();
const REMOVED: Style = AnsiColor::Red.on_default();

impl Diff {
    pub fn text(&self) -> String {
        if self.sections.is_empty() {
            return "No changes.".into();
        }
        let mut text = String::new();
        for section in &self.sections {
            let _ = section.write(&mut text);
        }
        let groups = self
            .sections
            .iter()
            .map(|section| section.groups.len())
            .sum();
        text += &format!("This changes {}", count(groups, "group"));
        if let Some(devices) = self.devices {
            text += &format!(" and reaches {}", count(devices, "device"));
        }
        match self.has_loosening_section() {
            true => format!("{text}. {DOUBTFUL}It loosens the policy.{DOUBTFUL:#}"),
            false => format!("{text}."),
        }
    }
}

impl Section {
    fn write(&self, out: &mut String) -> fmt::Result {
        let noun = if self.groups.len() == 1 {
            "Group"
        } else {
            "Groups"
        };
        let groups = Vec::from_iter(self.groups.iter().map(Group::as_str));
        write!(out, "{STRONG}{noun} {}{STRONG:#}", groups.join(", "))?;
        if let Some(devices) = self.devices {
            write!(out, " ({})", count(devices, "device"))?;
        }
        writeln!(
            out,
            "{}",
            match self.kind {
                Kind::Added if self.groups.contains(&Group::default()) => ": new",
                Kind::Added if self.changes.is_empty() => ": new, and the same as default",
                Kind::Added => ": new, and different from default in",
                Kind::Removed => ": removed",
                Kind::Changed => "",
            }
        )?;
        self.changes
            .iter()
            .try_for_each(|change| change.write(out))?;
        writeln!(out)
    }
}

impl Change {
    /// What changes, on one line.
    pub fn summary(&self) -> String {
        let primary = self.file.strip_prefix(clients::PRIMARY.client().name());
        let file = primary.map(|file| file.trim_start_matches('/'));
        let subject = match (&self.key, &self.before, &self.after) {
            (None, ..) => file.unwrap_or(&self.file).to_owned(),
            (Some(key), None, None) => format!("{key}: {}", file.unwrap_or(&self.file)),
            (Some(key), Some(before), Some(after)) => format!("{key}: {before} → {after}"),
            (Some(key), Some(value), None) | (Some(key), None, Some(value)) => {
                format!("{key}: {value}")
            }
        };
        let mut summary = match self.key.is_some() && file.is_none() {
            true => format!("{}: {subject}", self.file),
            false => subject,
        };
        if !self.systems.is_empty() {
            let systems: Vec<_> = self.systems.iter().map(|os| os.name()).collect();
            summary += &format!(" (on {})", systems.join(" and "));
        }
        summary
    }

    fn write(&self, out: &mut String) -> fmt::Result {
        let (sign, style) = match self.kind {
            Kind::Added => ('+', ADDED),
            Kind::Removed => ('-', REMOVED),
            Kind::Changed => ('~', Style::new()),
        };
        write!(
            out,
            "  {style}{sign} {}{style:#}",
            printable(&self.summary())
        )?;
        if self.loosens {
            write!(out, "  {DOUBTFUL}[loosens]{DOUBTFUL:#}")?;
        }
        writeln!(out)?;
        if let Some(effect) = &self.effect {
            writeln!(out, "      {}", printable(effect))?;
        }
        for line in &self.lines {
            let style = match line.chars().next() {
                Some('+') => ADDED,
                Some('-') => REMOVED,
                _ => Style::new(),
            };
            writeln!(
                out,
                "      {style}{}{style:#}",
                printable(&line.replace('\t', "    "))
            )?;
        }
        Ok(())
    }
}
