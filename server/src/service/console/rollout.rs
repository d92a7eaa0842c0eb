//! The newest release's rollout, and an operator's orders for it.

use axum::extract::State;
use axum::response::Redirect;
use maud::{Html, html};
use serde::Deserialize;

use super::frame::Shown;
use super::parts::{self, ago, device_link, release_link};
use super::visitor::{Posted, Visitor};
use super::{HOME, ROLLOUT, Shared, charts};
use crate::api::{AuditQuery, Order, Phase, RolloutStatus, Step};
use crate::html::{self, count, number, text};
use crate::service::auth::MayOperate;
use crate::service::problem::Reply;
use crate::service::{Server, rollout};
use crate::store::audit;

#[derive(Deserialize)]
pub struct Form {
    release: u64,
    stage: usize,
    step: Step,
    #[serde(default)]
    force: bool,
    reason: Option<String>,
}

pub async fn order(State(server): Shared, Posted(visitor, form): Posted<Form>) -> Shown<Redirect> {
    let operator = visitor.as_caller::<MayOperate>()?;
    let order = Order {
        release: form.release,
        stage: form.stage,
        step: form.step,
        force: form.force,
        reason: form.reason,
    };
    if let Err(problem) = rollout::order(&server, &operator, order).await {
        let is_repeat = form.step == Step::Promote
            && has_promoted(&server, &visitor, form.release, form.stage).await?;
        if !is_repeat {
            return Err(problem.into());
        }
    }
    Ok(Redirect::to(HOME))
}

/// Whether `visitor` has already promoted `release` from `stage`, as a double click's first request does.
async fn has_promoted(
    server: &Server,
    visitor: &Visitor,
    release: u64,
    stage: usize,
) -> Reply<bool> {
    let live = visitor.current.rollout();
    let Some(live) = live.filter(|it| it.release == release && it.state != Phase::Aborted) else {
        return Ok(false);
    };
    let query = AuditQuery {
        action: Some("rollout.promote".into()),
        subject: Some(release.to_string()),
        ..AuditQuery::default()
    };
    let promotions = audit::page(&mut *server.store.read().await?, &query).await?;
    let percent = live.plan.percent(stage.saturating_add(1)).into();
    Ok(promotions.entries.iter().any(|entry| {
        entry.actor == visitor.user.name && entry.detail.get("percent") == Some(&percent)
    }))
}

pub fn card(visitor: &Visitor, status: &RolloutStatus) -> Html {
    let (rollout, progress) = (&status.rollout, &status.progress);
    let release = visitor.current.release().map(|it| it.release());
    let release = release.filter(|it| it.number == rollout.release);
    let failures = rollout.halted_by.as_ref().unwrap_or(&progress.failures);
    let offered = match rollout.state {
        Phase::Complete => progress.devices,
        Phase::Rolling => rollout.stage_devices,
        Phase::Paused | Phase::Halted | Phase::Aborted => 0,
    };
    let body = html! {
        div.rollout {
            p {
                strong { (release_link(rollout.release)) }
                @if let Some(subject) = release.and_then(|it| it.message.lines().next()) {
                    " · " (html::render_message(subject))
                }
            }
            @if rollout.plan.is_staged() && rollout.state != Phase::Aborted { (stages(status)) }
            (charts::progress(progress.updated, offered, progress.devices))
            p.muted {
                "On " strong { (number(progress.updated)) } " of the "
                (count(progress.devices, "device")) " whose policy it changes"
                @if rollout.state == Phase::Rolling { "; this stage takes in " (number(offered)) }
                "." br;
                "Last step " (ago(rollout.since)) ", by " (text(&rollout.by)) "."
                @if let Some(wait) = status.describe_wait() { " " (wait) }
            }
            @if failures.count > 0 {
                div.notice.bad {
                    strong { "It has failed on " (count(failures.count, "device")) }
                    @for it in &failures.examples {
                        p { (device_link(it.id, &it.hostname)) ": " (html::render_message(&it.message)) }
                    }
                }
            }
            @if visitor.as_caller::<MayOperate>().is_ok() { div.row { (orders(visitor, status)) } }
        }
    };
    parts::card("Rollout", phase(rollout.state), body)
}

pub fn phase(phase: Phase) -> Html {
    let tone = match phase {
        Phase::Rolling => "info",
        Phase::Paused => "warn",
        Phase::Halted | Phase::Aborted => "bad",
        Phase::Complete => "good",
    };
    html! { span.badge.(tone) { (phase) } }
}

fn stages(RolloutStatus { rollout, .. }: &RolloutStatus) -> Html {
    html! {
        ol.stages aria-label="Stages" {
            @for stage in 0..=rollout.plan.stages.len() {
                @let is_current = stage == rollout.stage && rollout.state != Phase::Complete;
                li.reached[stage <= rollout.stage] aria-current=[is_current.then_some("step")] {
                    @match rollout.plan.percent(stage) {
                        0 => { (Vec::from_iter(rollout.plan.first.iter().map(|it| it.as_str())).join(", ")) }
                        percent => { (percent) "%" }
                    }
                }
            }
        }
    }
}

/// A button for each order that makes sense now.
fn orders(visitor: &Visitor, status: &RolloutStatus) -> Html {
    let (rollout, state) = (&status.rollout, status.rollout.state);
    let is_under_way = matches!(state, Phase::Rolling | Phase::Paused | Phase::Halted);
    let is_failing = rollout.halted_by.is_some()
        || rollout.is_failing(status.progress.failures.count, rollout.stage_devices);
    let next = rollout.plan.percent(rollout.stage + 1);
    let ask = |step: &str, label: &str, class: &str, effect: &str| {
        let widens = matches!(step, "promote" | "resume");
        html! {
            button class=(class) popovertarget=(step) { (label) }
            dialog id=(step) popover aria-label=(label) {
                form method="post" action=(ROLLOUT) {
                    (visitor.token_field())
                    input type="hidden" name="release" value=(rollout.release);
                    input type="hidden" name="stage" value=(rollout.stage);
                    input type="hidden" name="step" value=(step);
                    h2 { "Release " (rollout.release) ": " (label.to_lowercase()) "?" }
                    p.muted { (effect) }
                    label { "Reason, for the audit log" input name="reason" maxlength="500" autofocus; }
                    @if widens && is_failing {
                        label.check {
                            input type="checkbox" name="force" value="true" required;
                            "Go on, though devices have failed"
                        }
                    }
                    div.row {
                        button class=(if class.is_empty() { "primary" } else { class }) { (label) }
                        button type="button" popovertarget=(step) popovertargetaction="hide" { "Cancel" }
                    }
                }
            }
        }
    };
    html! {
        @if is_under_way {
            (ask("promote", &format!("Promote to {next}%"), if is_failing { "" } else { "primary" },
                "The next stage's devices get it at once."))
        }
        @if state == Phase::Rolling {
            (ask("pause", "Pause", "", "No more devices get it. Those that hold it keep it."))
        }
        @if rollout.is_frozen() {
            (ask("resume", "Resume", "", "The rest of this stage's devices get it at once."))
        }
        @if let Some(fallback) = status.fallback.filter(|_| state != Phase::Aborted) {
            (ask("abort", "Abort", "danger", &format!(
                "Every device goes back to release {fallback}. To try again, a publisher must publish anew."
            )))
        }
    }
}
