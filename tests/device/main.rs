//! What the agent does on a device.

mod enrolment;
mod events;
mod install;
mod offline;
mod service;
mod state;
mod support;

#[cfg(target_os = "linux")]
mod crashes;
#[cfg(unix)]
mod interrupted;
#[cfg(target_os = "linux")]
mod running_client;
#[cfg(unix)]
mod tampering;
