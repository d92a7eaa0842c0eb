//! Access that was ended stays ended: through a removal, a demotion or a restore.

mod confirmation;
pub(super) mod removal;
pub(super) mod replay;

pub use self::confirmation::confirm_access;
