//! Why a request was not carried out.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use policyseal_shared::wire;

pub type Reply<T> = Result<T, Problem>;

pub enum Problem {
    /// The caller's doing. The message says what to do next.
    Refused {
        status: StatusCode,
        code: &'static str,
        message: String,
    },
    /// The server's. It is logged, and the caller learns only to try again.
    Failed(anyhow::Error),
    Stopping,
    TimedOut,
    TooManyFailures,
    TooManyInFlight,
    /// For a device or a token. Every agent retries after this, where 401 would make it enrol again
    /// and any other refusal would make it discard its token.
    Suspended(&'static str),
}

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self::Refused {
            status,
            code,
            message,
        }
    }

    pub fn unauthorised(message: &str) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "unauthorised", message)
    }

    pub fn forbidden(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, code, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not-found", message)
    }

    pub fn conflict(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, code, message)
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid", message)
    }

    /// For something that the caller sent and that does not verify.
    pub fn rejected(why: impl Into<anyhow::Error>) -> Self {
        Self::invalid(format!("{:#}", why.into()))
    }
}

impl<E: Into<anyhow::Error>> From<E> for Problem {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let body = |code: &str, message: String| {
            let code = code.into();
            Json(wire::Problem { code, message })
        };
        let retry_later = |status, seconds: &'static str, code, message: &str| {
            let retry_after = [(header::RETRY_AFTER, seconds)];
            (status, retry_after, body(code, message.into())).into_response()
        };
        let message = match self {
            Self::Refused {
                status,
                code,
                message,
            } => return (status, body(code, message)).into_response(),
            Self::Failed(error) => {
                tracing::error!("a request failed: {error:#}");
                "the server could not finish; try again, and see its log if this lasts"
            }
            Self::Stopping => "the server is stopping; try again shortly",
            Self::TimedOut => {
                tracing::warn!("a request took too long");
                "the request took too long, at the server or on its way there; try again"
            }
            Self::TooManyFailures => {
                let message = "the server does not know this credential, and has refused too many from this address; check it, and try again in ten minutes";
                return retry_later(
                    StatusCode::TOO_MANY_REQUESTS,
                    "600",
                    "too-many-failures",
                    message,
                );
            }
            Self::TooManyInFlight => {
                let message = "this credential has too many requests in flight; try again shortly";
                return retry_later(
                    StatusCode::TOO_MANY_REQUESTS,
                    "2",
                    "too-many-in-flight",
                    message,
                );
            }
            Self::Suspended(message) => {
                return retry_later(StatusCode::SERVICE_UNAVAILABLE, "5", "suspended", message);
            }
        };
        retry_later(StatusCode::SERVICE_UNAVAILABLE, "2", "unavailable", message)
    }
}
