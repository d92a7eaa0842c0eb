//! The exit statuses of both programs. Wrong usage, 2, is clap's.

use std::error::Error;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::ExitCode;

use crate::Rejection;
use crate::wire::BadToken;

/// An error that means "the answer is no", where trying again would change nothing.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

/// A failure to read a file that the user named. If there is no such file, it counts as a refusal.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct InputError(pub io::Error);

impl InputError {
    /// A folder opens as a file does, and would fail only when it is read.
    pub fn open(path: &Path) -> Result<File, Self> {
        match path.is_dir() {
            true => Err(Self(ErrorKind::IsADirectory.into())),
            false => File::open(path).map_err(Self),
        }
    }

    fn is_missing(&self) -> bool {
        use ErrorKind::{InvalidFilename, IsADirectory, NotADirectory, NotFound};
        [NotFound, NotADirectory, IsADirectory, InvalidFilename].contains(&self.0.kind())
    }
}

/// Returns from the function with a [`Refusal`], formatted as by `format!`.
#[macro_export]
macro_rules! refuse {
    ($($message:tt)+) => {
        return Err($crate::exit::Refusal(format!($($message)+)).into())
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    /// Error findings, a refusal, a device that is not compliant.
    No = 1,
    /// The network or the disk failed.
    Unfinished = 3,
}

impl Exit {
    pub fn success_if(yes: bool) -> Self {
        if yes { Self::Success } else { Self::No }
    }

    /// The status for an error, judged by its whole chain of causes.
    pub fn of(error: &(dyn Error + 'static)) -> Self {
        let mut causes = std::iter::successors(Some(error), |&cause| cause.source());
        if causes.any(|cause| {
            cause.is::<Refusal>()
                || cause.is::<Rejection>()
                || cause.is::<BadToken>()
                || cause.downcast_ref().is_some_and(InputError::is_missing)
        }) {
            Self::No
        } else {
            Self::Unfinished
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
