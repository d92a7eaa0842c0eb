//! Permission rules against one another.

use std::collections::HashSet;

use policyseal_shared::clients::claude_code::rules::{Index, List, Rule};

use super::{Policy, rules};
use crate::compile::{Finding, Json, Severity, Span};

/// A rule, and where it is written.
type Placed<'a> = (Rule<'a>, &'a Span);

/// Kept in a home folder, and next to never in a project.
const HOME_FOLDERS: &[&str] = &[".ssh", ".aws", ".azure", ".gnupg", ".kube"];

/// The rules of one list that the client loads. Those that the default group lacks come last.
struct Rules<'a> {
    all: Vec<Placed<'a>>,
    inherited: usize,
}

pub fn check(policy: &Policy, findings: &mut Vec<Finding>) {
    if policy.get("permissions") == policy.in_base("permissions") {
        return;
    }
    let [deny, ask, allow] = List::ALL.map(|list| Rules::new(policy, list));
    for (stronger, weaker) in [(&deny, &ask), (&deny, &allow), (&ask, &allow)] {
        check_shadowed(&stronger.all, weaker.added(), findings);
    }
    for rules in [&deny, &ask, &allow] {
        check_ineffective(rules, findings);
        check_exemptions(rules, findings);
    }
    for rules in [&deny, &ask] {
        check_reach(rules, findings);
    }
    findings.extend(check_whole_tools(&deny));
}

impl<'a> Rules<'a> {
    fn new(policy: &Policy<'a>, list: List) -> Self {
        let path = format!("permissions.{}", list.key());
        let (items, base) = (
            policy.items(&path),
            policy.in_base(&path).map_or(&[][..], Json::items),
        );
        let (old, new) = items.split_at(if items.starts_with(base) {
            base.len()
        } else {
            0
        });
        let parse = |item: &'a Json| Some((Rule::parse(item.as_str()?, list).ok()?, &item.origin));
        let mut all: Vec<_> = old.iter().filter_map(parse).collect();
        let inherited = all.len();
        all.extend(new.iter().filter_map(parse));
        Self { all, inherited }
    }

    fn added(&self) -> &[Placed<'a>] {
        self.all.split_at(self.inherited).1
    }
}

fn check_shadowed(stronger: &[Placed], weaker: &[Placed], findings: &mut Vec<Finding>) {
    let index = Index::new(stronger, weaker.len());
    for (rule, span) in weaker {
        // A layer that denies what the base allows is how a group is made stricter.
        let Some((wide, place)) = index.covering(rule).filter(|(_, place)| {
            !place.file().starts_with("layers/") || span.file().starts_with("layers/")
        }) else {
            continue;
        };
        let (own, other) = (rule.list.key(), wide.list.key());
        let message = format!(
            "The {own} rule `{}` is inside the {other} rule `{}` ({place}).",
            rule.text, wide.text
        );
        let finding = Finding::warning("shadowed-rule", span, message)
            .effect(format!(
                "The client tries {other} before {own}, so this rule never applies."
            ))
            .fix(format!("Narrow the {other} rule, or remove this one."));
        findings.push(finding.at(rule.text));
    }
}

/// A rule that matches nothing is harmless beside one that does what it was meant to.
fn check_ineffective(rules: &Rules, findings: &mut Vec<Finding>) {
    let check = |(rule, span): &Placed<'_>| rules::check_effect(rule, span);
    let added = rules.added().iter();
    let flawed: Vec<_> = added
        .filter_map(|placed| Some((placed, check(placed)?)))
        .collect();
    if flawed.is_empty() {
        return;
    }
    let is_effective = |placed: &&Placed| check(placed).is_none();
    let effective: Vec<_> = rules.all.iter().filter(is_effective).copied().collect();
    let index = Index::new(&effective, flawed.len());
    for ((rule, _), mut finding) in flawed {
        let find_twin = |text: &String| {
            let (twin, _) = index.covering(&Rule::parse(text, rule.list).ok()?)?;
            // A bare `Edit` leaves the Write tool alone.
            (twin.specifier.is_some() || twin.tool == rule.tool.trim()).then_some(twin.text)
        };
        let twins: Option<Vec<_>> = rules::list_intended_rules(rule)
            .iter()
            .map(find_twin)
            .collect();
        if let Some(mut twins) = twins.filter(|_| finding.severity == Severity::Error) {
            twins.dedup();
            finding.severity = Severity::Warning;
            finding = finding.fix(format!(
                "Remove it: {} does its work.",
                twins.join(" with ")
            ));
        }
        findings.push(finding);
    }
}

/// `Read(!path)` acts only on the earlier rules of its list that start at the working directory.
fn check_exemptions(rules: &Rules, findings: &mut Vec<Finding>) {
    let indexed = rules.all.iter().enumerate().skip(rules.inherited);
    for (index, (exemption, span)) in indexed.filter(|(_, (rule, _))| rule.is_exemption()) {
        let text = exemption.text;
        let earlier = rules.all.iter().take(index);
        let mut lifted = earlier
            .filter(|(rule, _)| exemption.may_lift(rule))
            .peekable();
        let is_anchored = text.contains("!~/") || text.contains("!//");
        let finding = if is_anchored || lifted.peek().is_none() {
            let message = format!("The exemption `{text}` can never apply.");
            Finding::warning("ineffective-rule", span, message)
                .effect("An exemption acts only on earlier rules of its list that start at the working directory. It cannot act on a `~/`, `/` or `//` rule, or on a file whose directory a rule matches.")
                .fix("Put it after a relative rule that matches the same files, or remove it and narrow the other rule.")
        } else if let Some((rule, origin)) = lifted.find(|(rule, _)| exemption.cancels(rule)) {
            let list = rule.list.key();
            let message = format!(
                "The exemption `{text}` cancels the {list} rule `{}` ({origin}).",
                rule.text
            );
            Finding::warning("shadowed-rule", span, message)
                .effect(format!(
                    "The {list} rule is still listed, and matches nothing."
                ))
                .fix(format!(
                    "Narrow the exemption, or remove both it and the {list} rule."
                ))
        } else {
            continue;
        };
        findings.push(finding.at(text));
    }
}

/// A relative pattern that is plainly meant for the whole machine.
fn check_reach(rules: &Rules, findings: &mut Vec<Finding>) {
    fn path<'a>(rule: &Rule<'a>) -> Option<&'a str> {
        rule.specifier
            .filter(|_| matches!(rule.tool, "Read" | "Edit"))
    }
    fn target(path: &str) -> Option<&str> {
        let home = path.split('/').find(|name| HOME_FOLDERS.contains(name));
        home.or(matches!(path, "**" | "**/*" | "//**").then_some("**"))
    }
    let is_anchored = |path: &str| path.starts_with("//") || path.starts_with("~/");
    let is_floating = |path: &str| !path.starts_with(['/', '~']) && !path.starts_with("./");
    let mut anchored = None;
    for (rule, span) in rules.added() {
        let Some(relative) = path(rule).filter(|path| is_floating(path)) else {
            continue;
        };
        let Some(wanted) = target(relative).filter(|_| rule.flaw().is_none()) else {
            continue;
        };
        let anchored: &HashSet<_> = anchored.get_or_insert_with(|| {
            let paths = rules
                .all
                .iter()
                .filter_map(|(rule, _)| Some((rule.tool, path(rule)?)));
            let paths = paths.filter(|(_, path)| is_anchored(path));
            paths
                .filter_map(|(tool, path)| Some((tool, target(path)?)))
                .collect()
        });
        if !anchored.contains(&(rule.tool, wanted)) {
            let tool = rule.tool;
            let (missed, instead) = match wanted {
                "**" => ("the rest of the machine".into(), "//**".into()),
                folder => (format!("~/{folder}"), format!("~/{folder}/**")),
            };
            let message = format!("`{}` covers only the working directory.", rule.text);
            let finding = Finding::warning("relative-rule", span, message)
                .effect(format!("The rule does not reach {missed}."))
                .fix(format!("Add {tool}({instead}), or start the path with ./ if the project is all you mean."));
            findings.push(finding.at(rule.text));
        }
    }
}

fn check_whole_tools(deny: &Rules) -> Option<Finding> {
    let bare = || deny.all.iter().filter(|(rule, _)| rule.specifier.is_none());
    if let Some((rule, span)) = bare().find(|(rule, _)| rule.tool == "*") {
        let finding = Finding::warning("denies-everything", span, "`*` denies every tool.")
            .effect("No allow rule makes an exception to a deny, so the model can use no tool.")
            .fix("For deny by default, set `permissions.defaultMode` to \"dontAsk\" and list what is allowed.");
        return Some(finding.at(rule.text));
    }
    let (rule, span) = bare().find(|(rule, _)| rule.tool == "Edit")?;
    let finding = Finding::warning(
        "write-still-allowed",
        span,
        "`Edit` with no path denies only the Edit tool.",
    )
    .effect("The Write tool can still replace any file.")
    .fix("Deny `Write` and `NotebookEdit` too.");
    (!bare().any(|(rule, _)| rule.names("Write"))).then(|| finding.at(rule.text))
}
