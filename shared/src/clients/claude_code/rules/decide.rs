//! From findings to a decision.

use super::explanation::Cited;
use super::finding::{Finding, Inquiry, Level};
use super::settings::{Entry, Written};
use super::{Call, Decision, Explanation, List, Mode, Place, Settings, wildcard};

impl Settings<'_> {
    /// What the client does with `call`, in a session that asks for `mode` or for none.
    pub fn explain(&self, call: &Call, place: &Place, mode: Option<Mode>) -> Explanation {
        let mut inquiry = self.inquire(call, place, self.mode(mode));
        let (decision, rule, reason) = match self.helper {
            Some(helper) => (
                Decision::Unknown,
                Some(helper),
                "a program's output replaces the managed settings at each start".into(),
            ),
            None => inquiry.decide(call),
        };

        let level = inquiry
            .findings
            .iter()
            .filter(|f| f.is_certain)
            .map(|f| f.level)
            .max();
        let outranked = inquiry.matched.iter().filter(|entry| {
            level.is_some_and(|level| level >= Level::Protected && level > entry.rule.list.into())
        });
        let why = match level {
            Some(Level::Denied) => "deny comes first",
            _ => "asking comes before allow",
        };
        let mut overridden: Vec<_> = outranked.map(|entry| Cited::new(entry, why)).collect();
        let unlocked = Settings {
            rules: self.locked_out.clone(),
            ..Settings::default()
        };
        let shut_out = unlocked.inquire(call, place, inquiry.mode).matched;
        overridden.extend(
            shut_out
                .iter()
                .map(|entry| Cited::new(entry, "allowManagedPermissionRulesOnly is set")),
        );
        let mut seen = std::collections::HashSet::new();
        overridden.retain(|cited| seen.insert(cited.to_string()));

        let mut notes = self.notes(call, decision);
        let wanted = mode.unwrap_or(self.default_mode);
        if wanted != inquiry.mode {
            notes.push(format!("the settings disable {wanted} mode"));
        }
        Explanation {
            decision,
            rule: rule.map(|at| at.text.into()),
            source: rule.map(|at| at.origin.file().into()),
            line: rule.and_then(|at| at.origin.line()),
            scope: rule.map(|at| at.scope),
            reason,
            mode: inquiry.mode,
            overridden,
            notes,
        }
    }

    fn inquire<'a>(&'a self, call: &'a Call, place: &'a Place, mode: Mode) -> Inquiry<'a> {
        let mut inquiry = Inquiry {
            settings: self,
            place,
            mode,
            findings: Vec::new(),
            matched: Vec::new(),
        };
        inquiry.examine(call);
        if inquiry.whole_tool(List::Allow, &call.tool) {
            inquiry
                .findings
                .retain(|finding| finding.level != Level::Unapproved);
        }
        inquiry
    }

    /// What the rules alone do not show.
    fn notes(&self, call: &Call, decision: Decision) -> Vec<String> {
        let mut notes = Vec::from_iter(self.unreadable.map(|list| {
            format!("the client can read none of the {} rules ({list}), so it sets aside all that the managed settings allow", list.text)
        }));
        if decision == Decision::Deny {
            return notes;
        }
        for (at, list, why) in &self.skipped {
            let tool = at.text.split('(').next().unwrap_or_default();
            if wildcard::matches(&tool.to_lowercase(), &call.tool.to_lowercase()) {
                notes.push(format!(
                    "the client skips the {} rule {} ({at}): {why}",
                    list.key(),
                    at.text
                ));
            }
        }
        for Entry { rule, at } in self
            .rules
            .iter()
            .filter(|entry| entry.rule.tool.trim() == call.tool)
        {
            notes.extend(
                rule.flaw().map(|flaw| {
                    format!("{} ({at}) does not match as it seems to: {flaw}", at.text)
                }),
            );
        }
        let is_plain = |matcher: &str| {
            matcher
                .chars()
                .all(|c| c.is_alphanumeric() || "_-|, ".contains(c))
        };
        for hook in &self.hooks {
            let mut names = hook.text.split(['|', ',']).map(str::trim);
            if !is_plain(hook.text) || names.any(|name| name.is_empty() || name == call.tool) {
                notes.push(format!(
                    "a PreToolUse hook ({hook}) may run first, and block or approve the call"
                ));
            }
        }
        notes
    }
}

impl<'a> Inquiry<'a> {
    fn decide(&mut self, call: &Call) -> (Decision, Option<Written<'a>>, String) {
        if call.tool == "Bash" && self.settings.sandbox_approves {
            self.let_sandbox_approve();
        }
        // Among equals a rule explains more than a default does, and the first is the strongest.
        let strongest = |findings: &mut dyn Iterator<Item = &Finding<'a>>| {
            let finding =
                findings.min_by_key(|f| (std::cmp::Reverse(f.level), f.rule.is_none()))?;
            Some((
                self.outcome(finding, call),
                finding.rule,
                finding.reason.clone(),
                finding.level,
            ))
        };
        let certain = strongest(&mut self.findings.iter().filter(|f| f.is_certain));
        let (decision, rule, reason, level) = certain.unwrap_or((
            Decision::Allow,
            None,
            "nothing in it needs approval".into(),
            Level::Approved,
        ));
        let mut doubts = self
            .findings
            .iter()
            .filter(|f| f.level > level && self.outcome(f, call) != decision);
        if let Some((_, rule, reason, _)) = strongest(&mut doubts) {
            return (Decision::Unknown, rule, reason);
        }
        let reason = match decision {
            Decision::Unknown if !self.has_judge() => {
                format!(
                    "{reason}, and a PermissionRequest hook may answer before denyInsteadOfPrompting"
                )
            }
            Decision::Unknown => {
                format!("{reason}, and in {} mode a model may judge it", self.mode)
            }
            Decision::Deny if level < Level::Denied && self.mode == Mode::DontAsk => {
                format!("{reason}, and dontAsk mode denies what it would ask")
            }
            Decision::Deny if level < Level::Denied => {
                format!("{reason}, and denyInsteadOfPrompting denies what the client would ask")
            }
            Decision::Allow if level > Level::Approved => {
                format!("{reason}, but bypassPermissions mode does not ask")
            }
            _ => reason,
        };
        (decision, rule, reason)
    }

    /// Whether a model reviews the calls that no rule decides.
    fn has_judge(&self) -> bool {
        matches!(self.mode, Mode::Auto | Mode::Plan) && !self.settings.auto_disabled
    }

    fn outcome(&self, finding: &Finding, call: &Call) -> Decision {
        let has_judge = self.has_judge();
        let prompt = match self.settings.denies_instead_of_prompting {
            true if self.settings.has_prompt_hook => Decision::Unknown,
            true => Decision::Deny,
            false => Decision::Ask,
        };
        let by_rule = finding.rule.is_some();
        match (finding.level, self.mode) {
            (Level::Denied, _) => Decision::Deny,
            (Level::Asked, _) if has_judge && by_rule => prompt,
            // Where a model judges, the client sets aside allow rules that it finds too broad.
            (Level::Approved, _) if has_judge && by_rule && call.tool == "Bash" => {
                Decision::Unknown
            }
            (Level::Approved, _) => Decision::Allow,
            _ if has_judge => Decision::Unknown,
            (_, Mode::DontAsk) => Decision::Deny,
            (Level::Unapproved | Level::Protected, Mode::BypassPermissions) => Decision::Allow,
            _ => prompt,
        }
    }

    /// A sandboxed command needs no approval, if the device can make the sandbox and the command
    /// is not excluded from it. Only an ask rule with a specifier still holds.
    fn let_sandbox_approve(&mut self) {
        for finding in &mut self.findings {
            let asks_always = finding.level == Level::Asked
                && finding
                    .rule
                    .is_some_and(|at| matches!(at.text, "Bash" | "Bash(*)"));
            if asks_always || matches!(finding.level, Level::Unapproved | Level::Protected) {
                finding.is_certain = false;
                finding.reason +=
                    ", but the client's sandbox may approve it (sandbox.autoAllowBashIfSandboxed)";
            }
        }
    }
}
