//! What surrounds every page, and the page that says why there is none.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Html, html};

use super::return_address::ReturnAddress;
use super::visitor::Visitor;
use super::{AUDIT, DEVICES, HOME, RELEASES, SIGN_OUT, session};
use crate::html::{render_message, text};
use crate::service::problem::Problem;

pub type Page = axum::response::Html<String>;
pub type Shown<T = Page> = Result<T, Trouble>;

pub enum Trouble {
    /// With the page to return to after signing in.
    SignedOut(Option<ReturnAddress>),
    Problem(Problem),
}

/// Each section's address and name, and the outline of its icon.
const SECTIONS: [(&str, &str, &str); 4] = [
    (HOME, "Overview", "M3 3v14h14M6.5 12.5l3-4 3 2.5 4-6"),
    (DEVICES, "Devices", "M4 4.5h12v8.5H4zM2 16h16"),
    (
        RELEASES,
        "Releases",
        "M10 2.5l7 3.5v8l-7 3.5L3 14V6zM3 6l7 3.5L17 6M10 9.5v8",
    ),
    (
        AUDIT,
        "Audit log",
        "M4.5 2.5h11v15h-11zM7.5 6.5h5M7.5 10h5M7.5 13.5h3",
    ),
];

impl Visitor {
    /// `section` is the address of the one that the page belongs to.
    pub fn page(&self, section: &str, title: &str, content: Html) -> Page {
        let roots = &self.current.roots;
        let body = html! {
            a.skip href="#content" { "Skip to the content" }
            aside {
                a.brand href=(HOME) { (brand()) }
                nav aria-label="Sections" {
                    @for (address, name, icon) in SECTIONS {
                        a href=(address) aria-current=[(address == section).then_some("page")] {
                            svg viewBox="0 0 20 20" aria-hidden="true" { path d=(icon) {} }
                            (name)
                        }
                    }
                }
                footer {
                    p.muted title=(roots.fingerprint()) {
                        "Organisation " code { (format!("{:.12}", roots.fingerprint())) }
                    }
                    p { strong { (text(&self.user.name)) } " " span.badge.info { (self.user.role) } }
                    form.row method="post" action=(SIGN_OUT) {
                        (self.token_field())
                        button id="theme" type="button" hidden { "Theme" }
                        button { "Sign out" }
                    }
                }
            }
            main id="content" { (content) }
        };
        document(title, "framed", body)
    }
}

/// A page that shows nothing of the organisation.
pub fn bare(title: &str, content: Html) -> Page {
    let body = html! { main.card { div.brand { (brand()) } (content) } };
    document(title, "bare", body)
}

fn brand() -> Html {
    html! { img src="/console/assets/seal.svg" alt="" width="26" height="26"; "policyseal" }
}

fn document(title: &str, class: &str, body: Html) -> Page {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (text(title)) " · policyseal" }
                link rel="icon" href="/console/assets/seal.svg";
                link rel="stylesheet" href="/console/assets/shared.css";
                link rel="stylesheet" href="/console/assets/console.css";
                script src="/console/assets/console.js" {}
            }
            body class=(class) { (body) }
        }
    };
    axum::response::Html(page.into_string())
}

impl<E: Into<Problem>> From<E> for Trouble {
    fn from(problem: E) -> Self {
        Self::Problem(problem.into())
    }
}

impl IntoResponse for Trouble {
    fn into_response(self) -> Response {
        let (status, message) = match self {
            Self::SignedOut(address) => return session::require_sign_in(address.as_ref()),
            Self::Problem(Problem::Refused {
                status, message, ..
            }) => (status, message),
            Self::Problem(failure) => (
                failure.into_response().status(),
                "the server could not finish; try again, and see its log if this lasts".into(),
            ),
        };
        let title = match status {
            StatusCode::NOT_FOUND => "Not found",
            StatusCode::UNAUTHORIZED => "Not signed in",
            _ => "That did not work",
        };
        let content = html! {
            h1 { (title) }
            p.sentence role="alert" { (render_message(&message)) "." }
            a.button href=(HOME) { "Back to the console" }
        };
        (status, bare(title, content)).into_response()
    }
}
