//! The page that a visitor requested before signing in.

use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, Method};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use jiff::SignedDuration;

use super::cookies::{RETURN_COOKIE, build_cookie, get_cookie};
use super::{AUDIT, AUDIT_CSV, DEVICES, DEVICES_CSV, HOME, RELEASES};

const COOKIE_LIFETIME: SignedDuration = SignedDuration::from_mins(15);
/// In base64, this still fits in a cookie and in a proxy's buffer for response headers.
const MAX_ADDRESS_BYTES: usize = 1500;

/// The path and query of one of the console's pages, so a redirect to it never leaves the site.
pub struct ReturnAddress(String);

impl ReturnAddress {
    /// A download's address becomes that of its list, since a browser would stay on the sign-in page.
    pub fn parse(address: &str) -> Option<Self> {
        let (path, query) = address.split_at(address.find('?').unwrap_or(address.len()));
        let path = match path {
            DEVICES_CSV => DEVICES,
            AUDIT_CSV => AUDIT,
            path => path,
        };
        let is_in_section = |section: &&str| {
            let rest = path.strip_prefix(section);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        // The bare overview is the default, and must not replace the address from another tab.
        let is_page = [DEVICES, RELEASES, AUDIT].iter().any(is_in_section)
            || path == HOME && !query.is_empty();
        let is_valid = address.len() <= MAX_ADDRESS_BYTES
            && address.bytes().all(|byte| byte.is_ascii_graphic())
            && !path.contains('\\')
            && !path.split('/').any(|segment| segment == "..");
        (is_page && is_valid).then(|| Self(format!("{path}{query}")))
    }

    /// `None` unless the browser is navigating, so an image on another site cannot choose the page.
    pub fn from_request(request: &Parts) -> Option<Self> {
        let destination = request.headers.get("sec-fetch-dest");
        let is_navigation =
            request.method == Method::GET && destination.is_none_or(|it| it == "document");
        let address = request.uri.path_and_query().filter(|_| is_navigation)?;
        Self::parse(address.as_str())
    }

    pub fn from_cookie(headers: &HeaderMap) -> Option<Self> {
        let address = BASE64.decode(get_cookie(headers, RETURN_COOKIE)?).ok()?;
        Self::parse(str::from_utf8(&address).ok()?)
    }

    /// `policyseal console` opens a new tab, which only a cookie reaches.
    pub fn to_cookie(&self) -> (HeaderName, String) {
        build_cookie(RETURN_COOKIE, &BASE64.encode(&self.0), COOKIE_LIFETIME)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
