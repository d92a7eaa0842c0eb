//! What a change to a pinned variable means.

use policyseal_shared::clients::claude_code::merge::Node;
use policyseal_shared::clients::claude_code::switches::{PINNED_VALUE, Switch};

use crate::compile::clients::{Edit, Judgement};

/// Returns `None` if `edit` is not a change to one of the switches.
pub fn judge_pin(edit: &Edit<'_>) -> Option<Judgement> {
    let ["env", variable] = edit.keys else {
        return None;
    };
    let switch = Switch::find(variable)?;
    let (loosens, effect) = match edit.after {
        Some(value) if switch.is_activated_by(&Node::new(value, &())) => (
            true,
            "This value can disable the policy's own hooks, instructions or skills.",
        ),
        Some(value) if value == PINNED_VALUE => (
            false,
            "Pinned, so that users cannot disable the policy's content with this variable.",
        ),
        Some(_) => return None,
        None => {
            // The compiler also drops a pin along with the files that it protected, which is no loss.
            let [_, settings] = edit.documents;
            let settings = settings.map(|settings| Node::new(settings, &()));
            let target = switch.find_shipped_target(settings.as_ref(), |_| false);
            (target.is_some(), "Users can set this variable again.")
        }
    };
    Some(Judgement {
        loosens,
        effect: Some(effect),
    })
}
