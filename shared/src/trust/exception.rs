//! Findings that a release's author accepts, each with a reason.

use serde::{Deserialize, Serialize};

/// A finding that the author chose to publish with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exception {
    pub code: String,
    pub at: String,
    pub reason: String,
}

impl Exception {
    /// The codes of device findings that an exception turns from `shadowed` into a warning. `check`
    /// cannot see a device, so it signs these exceptions without a matching finding.
    pub const DEVICE_CODES: [&str; 7] = [
        "writable-parent",
        "writable-source",
        "writable-program",
        "drop-in-override",
        "stronger-source",
        "skipped-settings",
        "skipped-server",
    ];

    pub fn is_for_devices(&self) -> bool {
        Self::DEVICE_CODES.contains(&self.code.as_str())
    }
}
