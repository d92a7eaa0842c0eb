//! What auditors are given, and what they can prove from it.

mod by_hand;
#[allow(dead_code)]
#[path = "../console/chromium.rs"]
mod chromium;
mod export;
mod format1;
mod hostile_text;
mod inventory;
mod log;
mod past;
mod period;
mod releases;
mod report_layout;
mod retention;
mod rewriting;
mod scenario;
mod support;
mod tampering;
#[allow(dead_code)]
#[path = "../team/support.rs"]
mod team;
