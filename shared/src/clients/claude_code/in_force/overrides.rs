//! Which source overrides which signed settings, in words.

use std::collections::{BTreeMap, BTreeSet};

use super::super::MCP_SERVERS;
use super::super::merge::{self, Node};
use super::compare::{self, Effect};
use super::sources::{self, Kind, Source};
use super::{bypasses, installs, managed, precedence};
use crate::clients::host::{Findings, Signed, summarise_settings};
use crate::limits;

/// A value's origin is its source's place in the list, or `None` if it is signed.
type Settings = Node<Option<usize>>;

/// The first client that reads `managedSourcesBehavior`.
const MERGES_SINCE: semver::Version = semver::Version::new(2, 1, 242);

/// `settings` is the signed settings file. A release without one can still have its instructions
/// and skills disabled.
pub fn check(
    release: &Signed,
    settings: Option<&[u8]>,
    mut sources: Vec<Source>,
    findings: &mut Findings,
) {
    sources.extend(sources::stronger(findings));
    if sources.is_empty() {
        return;
    }
    let signed = serde_json::from_slice(settings.unwrap_or(b"{}")).unwrap_or_default();
    let signed: Settings = Node::new(&signed, &None);
    let nodes = sources
        .iter()
        .enumerate()
        .map(|(index, source)| (source, Node::new(&source.settings, &Some(index))));
    let (drop_ins, stronger): (Vec<_>, Vec<_>) =
        nodes.partition(|(source, _)| source.kind == Kind::DropIn);
    let mut files = signed.clone();
    for (_, drop_in) in &drop_ins {
        merge::merge(&mut files, drop_in);
    }

    let mut judge = Judge {
        release,
        has_settings: settings.is_some(),
        signed: &signed,
        sources: &sources,
        findings,
    };
    let is_for_everyone = |kind| !matches!(kind, Kind::UserProfile | Kind::Remote);
    if !stronger
        .iter()
        .any(|(source, _)| is_for_everyone(source.kind))
    {
        judge.compare(&files, None);
    }
    for (source, settings) in &stronger {
        let effective = precedence::combine(&files, settings, source.kind);
        if !judge.compare(&effective, settings.origin) && judge.has_settings {
            judge.note_agreement(source, precedence::merges(settings));
        }
    }
}

struct Judge<'a, 'b> {
    release: &'a Signed<'a>,
    has_settings: bool,
    signed: &'a Settings,
    sources: &'a [Source],
    findings: &'a mut Findings<'b>,
}

impl Judge<'_, '_> {
    /// Reports how `effective` differs, and says whether `winner` overrides anything.
    fn compare(&mut self, effective: &Settings, winner: Option<usize>) -> bool {
        let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
        let has_path_prefix = |prefix: &str| self.release.has_path_prefix(prefix);
        let mut differences = bypasses::find_bypasses(self.signed, effective, &has_path_prefix);
        if self.has_settings {
            differences.extend(compare::differences(self.signed, effective));
        }
        // Worst first, so that a setting that overrides is not also listed as one that loosens.
        differences.sort_by_key(|difference| difference.effect);
        let mut listed = BTreeSet::new();
        for difference in differences {
            let cause = difference.cause.flatten().or(winner);
            if !listed.insert((cause, difference.setting.clone())) {
                continue;
            }
            groups
                .entry((cause, difference.effect))
                .or_default()
                .insert(difference.setting);
        }
        let is_remote = |index: Option<usize>| {
            self.source(index)
                .is_some_and(|source| source.kind == Kind::Remote)
        };
        // A user's file must not be able to bring a drop-in into play, and so change the verdict.
        if is_remote(winner) {
            groups.retain(|&(cause, _), _| cause == winner);
        }
        for (&(cause, effect), settings) in &groups {
            if let Some(source) = cause.and_then(|index| self.sources.get(index)) {
                self.report(source, effect, settings);
            }
        }
        groups
            .keys()
            .any(|&(cause, effect)| cause == winner && effect != Effect::Loosens)
    }

    fn source(&self, index: Option<usize>) -> Option<&Source> {
        self.sources.get(index?)
    }

    fn report(&mut self, source: &Source, effect: Effect, settings: &BTreeSet<String>) {
        let (what, remedy) = describe(source.kind);
        let (names, path) = (summarise_settings(settings), &source.path);
        match (source.kind, effect) {
            (_, Effect::Loosens) => {
                let message = format!(
                    "{what} lets users do more than the signed settings alone, through {names}; if that is not meant, {remedy}"
                );
                self.findings.warn("loosened", path, message);
            }
            (Kind::Remote, _) => {
                let mut kept = BTreeSet::from_iter(compare::settings_of(self.signed));
                kept.retain(|setting| !settings.contains(setting));
                let kept = if kept.is_empty() {
                    "nothing".into()
                } else {
                    summarise_settings(&kept)
                };
                let message = format!(
                    "if this user still signs in to the organisation that sent {what}, it overrides the signed {names}, and leaves {kept} in force; {remedy}"
                );
                self.findings.warn("remote-settings", path, message);
            }
            (_, Effect::Helper) => {
                let message = format!(
                    "{what} names a policyHelper, whose output replaces the signed {names}; {remedy}"
                );
                self.findings.shadowed("policy-helper", path, message);
            }
            (Kind::DropIn, Effect::Overrides) => {
                let describe = |names: &str| {
                    format!("{what} overrides the signed policy through {names}; {remedy}")
                };
                self.findings.shadow_unless_all_accepted(
                    "drop-in-override",
                    path,
                    settings,
                    describe,
                );
            }
            (_, Effect::Overrides) => {
                let describe = |names: &str| {
                    format!(
                        "{what} outranks the installed settings, and overrides {names}; {remedy}"
                    )
                };
                self.findings.shadow_unless_all_accepted(
                    "stronger-source",
                    path,
                    settings,
                    describe,
                );
            }
        }
    }

    /// A stronger source that overrides nothing today.
    fn note_agreement(&mut self, source: &Source, merges: bool) {
        let (what, remedy) = describe(source.kind);
        if !merges || source.kind == Kind::Windows {
            let message = format!(
                "{what} outranks the installed settings; it overrides none of them now, but may override the next release; to prevent that, {remedy}"
            );
            return self.findings.warn("second-source", &source.path, message);
        }
        for install in installs::find(self.findings.host)
            .iter()
            .filter(|install| install.version < MERGES_SINCE)
        {
            let message = format!(
                "Claude Code {} cannot merge {what} with the installed settings, and ignores the latter; update it to {MERGES_SINCE} or later",
                install.version
            );
            self.findings.warn("client-version", &install.path, message);
        }
    }
}

/// What a source is called, and what to do about it.
fn describe(kind: Kind) -> (&'static str, &'static str) {
    const PROFILE: &str = "remove the profile in your MDM, or replace it with the output of `policyseal build --format mobileconfig`";
    match kind {
        Kind::DropIn => (
            "this left-alone drop-in",
            "have its owner change it, or take it off the policy's leave-alone list",
        ),
        Kind::DeviceProfile => ("this device's configuration profile", PROFILE),
        Kind::UserProfile => ("this user's configuration profile", PROFILE),
        Kind::Registry => (
            "this registry value",
            "delete it where it is deployed from, or replace it with the output of `policyseal build --format reg`",
        ),
        Kind::Windows => (
            "the Windows policy that WSL inherits",
            "take wslInheritsWindowsSettings out of it, or set it to false",
        ),
        Kind::Remote => (
            "this cached remote policy",
            "clear the managed settings in that organisation's console, or set the same values there; managedSourcesBehavior \"merge\" there keeps the signed lists and locks, but not permissions.defaultMode or credential helpers",
        ),
    }
}

/// The client starts the servers in an unsigned `managed-mcp.json` despite the signed allowlist.
pub fn check_unsigned_servers(settings: &[u8], findings: &mut Findings) {
    let path = managed(findings.host.os(), MCP_SERVERS);
    let Some(bytes) = findings.host.read(&path, limits::SETTINGS_BYTES) else {
        return;
    };
    let signed = Node::new(&serde_json::from_slice(settings).unwrap_or_default(), &());
    if signed.get("allowedMcpServers").is_some() {
        findings.check_source_writability(&path, &findings.host.examine(&path));
    }
    let file = Node::new(&sources::read_json(&bytes).unwrap_or_default(), &());
    let servers = file.get("mcpServers").into_iter().flat_map(Node::members);
    let unlisted =
        servers.filter(|(name, server)| bypasses::is_blocked_by_allowlist(&signed, name, server));
    let unlisted = BTreeSet::from_iter(unlisted.map(|(name, _)| format!("mcpServers.{name}")));
    if !unlisted.is_empty() {
        findings.shadow_unless_all_accepted("drop-in-override", &path, &unlisted, |names| {
            format!("this unsigned file starts {names} despite the signed allowedMcpServers; remove it, or add its servers to the policy")
        });
    }
}
