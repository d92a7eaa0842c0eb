//! A policy whose own `env` disables the hooks, instructions or skills that it ships.

use policyseal_shared::clients::claude_code::switches::{
    Activation, SWITCHES, Switch, UNPINNED_SWITCHES,
};

use super::Policy;
use crate::compile::{Finding, Json, Severity};

/// Programs that exit without running the command in their argument.
const NO_OP_PROGRAMS: [&str; 6] = [":", "echo", "exit", "false", "printf", "true"];

pub fn check_switches(policy: &Policy, findings: &mut Vec<Finding>) {
    findings.extend(
        SWITCHES
            .iter()
            .chain(UNPINNED_SWITCHES)
            .filter_map(|switch| check_switch(policy, switch)),
    );
}

fn check_switch(policy: &Policy, switch: &Switch) -> Option<Finding> {
    let variable = switch.variable;
    let value = policy.get("env")?.get(variable);
    let value = value.filter(|value| switch.is_activated_by(value))?;
    let target = policy.bundle.find_switch_target(switch)?.describe();
    let (severity, problem, effect) = match switch.activation {
        Activation::Program if !is_no_op(value) => (
            Severity::Warning,
            "runs a program before",
            "A hook blocks nothing unless that program runs it and returns its exit status.",
        ),
        Activation::LimitBelow(_) => (
            Severity::Warning,
            "lowers the client's limit for",
            "The client stops or overrides a hook that reaches the limit.",
        ),
        Activation::Flag | Activation::Program | Activation::ShellOption(_) => (
            Severity::Error,
            "disables",
            "Devices get them, and the client skips them without a message.",
        ),
    };
    let message = format!("`env.{variable}` {problem} the policy's own {target}.");
    let finding = Finding::new(severity, "disabled-content", &value.origin.key(), message)
        .effect(effect)
        .fix("Remove the variable.");
    Some(finding.at(format!("env.{variable}")))
}

fn is_no_op(command: &Json) -> bool {
    let program = command.as_str().and_then(|it| it.split_whitespace().next());
    let name = program.and_then(|program| program.rsplit('/').next());
    name.is_some_and(|name| NO_OP_PROGRAMS.contains(&name))
}
