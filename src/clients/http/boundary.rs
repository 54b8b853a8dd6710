//! Which URLs an endpoint may request.

use percent_encoding::percent_decode_str;
use url::Url;

use crate::api::egress;

/// Where requests, and their redirects, may go.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Boundary {
    /// Any public HTTPS URL. The resolver has the last word on host names.
    Public,
    /// This URL and the paths under it.
    Under(Url),
}

impl Boundary {
    /// Says why a URL is outside, if it is.
    pub fn check(&self, url: &Url) -> Result<(), String> {
        let Self::Under(base) = self else {
            let why = egress::why_not_public(url);
            return why.map_or(Ok(()), |why| Err(format!("{why}; only a Connection can reach it")));
        };
        let rest = url.path().strip_prefix(base.path().trim_end_matches('/'));
        let under = rest.is_some_and(|rest| (rest.is_empty() || rest.starts_with('/')) && !climbs(rest));
        // The origin of a `blob:` URL is that of the URL inside it, hence the scheme.
        if under && url.scheme() == base.scheme() && url.origin() == base.origin() {
            Ok(())
        } else {
            Err("it leaves the `url` that is configured".into())
        }
    }

    /// The URL that a path stands for. A whole URL stands for itself, and [`Self::check`] then judges it.
    pub fn join(&self, path: &str) -> Result<Url, Unjoined> {
        let (own_path, query) = path.split_once('?').map_or((path, None), |(path, query)| (path, Some(query)));
        match self {
            Self::Public => Url::parse(path).map_err(Unjoined::Invalid),
            Self::Under(_) if climbs(own_path) => Err(Unjoined::Climbs),
            Self::Under(base) if path.starts_with("//") || Url::parse(path).is_ok_and(|url| url.has_host()) => {
                base.join(path).map_err(Unjoined::Invalid)
            }
            Self::Under(base) => {
                let mut url = base.clone();
                if !own_path.is_empty() {
                    let own_path = own_path.strip_prefix('/').unwrap_or(own_path);
                    url.set_path(&format!("{}/{own_path}", base.path().trim_end_matches('/')));
                }
                url.set_query(query);
                Ok(url)
            }
        }
    }
}

/// Why a path stands for no URL.
#[derive(Debug, PartialEq)]
pub(super) enum Unjoined {
    Invalid(url::ParseError),
    Climbs,
}

/// Whether some server would read a segment of this path as `.` or `..`.
///
/// `..%2F` is let through: it is what a value that holds `../` becomes, and names one segment. No encoder of data
/// writes a dot as `%2e`, so a segment that does is read as its least careful reader would.
fn climbs(path: &str) -> bool {
    let is_dots = |segment: &str| matches!(segment.split(';').next(), Some("." | ".."));
    path.split(['/', '\\']).any(|segment| {
        let disguised = segment.contains("%2e") || segment.contains("%2E");
        is_dots(segment) || disguised && percent_decode_str(segment).decode_utf8_lossy().split(['/', '\\']).any(is_dots)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(base: &str, path: &str) -> Option<String> {
        let boundary = Boundary::Under(base.parse().unwrap());
        boundary.join(path).ok().filter(|url| boundary.check(url).is_ok()).map(String::from)
    }

    #[test]
    fn a_path_goes_under_the_base_whatever_slashes_either_has() {
        for (base, path, url) in [
            ("http://h/api", "/a", "http://h/api/a"),
            ("http://h/api/", "a/?b=1", "http://h/api/a/?b=1"),
            ("http://h", "/a b#c", "http://h/a%20b%23c"),
            ("http://h/api", "", "http://h/api"),
            ("http://h/api/", "?q=../x", "http://h/api/?q=../x"),
            ("http://h/api", "/users/..%2F..%2Fv1", "http://h/api/users/..%2F..%2Fv1"),
            ("http://h/api", "models:list", "http://h/api/models:list"),
            ("http://h", "@other/", "http://h/@other/"),
            ("http://h/api", "http://h:80/api/page/2", "http://h/api/page/2"),
        ] {
            assert_eq!(resolve(base, path).as_deref(), Some(url));
        }
    }

    #[test]
    fn no_path_leaves_the_base() {
        for path in [
            "..",
            "/a/../../b",
            "/%2e%2E/b",
            "/.%2e/b",
            "/%2e%2e%2fb",
            "/..;/b",
            "\\..\\b",
            "/.\t./b",
            "//other/api",
            "http://other/api",
            "https://h/api",
            "http://h:81/api",
            "http://h/api-admin",
        ] {
            assert_eq!(resolve("http://h/api", path), None, "{path}");
        }
    }
}
