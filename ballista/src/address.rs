//! Where a scheduler is.

use std::fmt;
use std::str::FromStr;

use url::Url;

use crate::Error;

/// Ballista's.
pub(crate) const DEFAULT_PORT: u16 = 50050;

/// The address of a scheduler: `df://HOST:PORT`, `http://HOST:PORT` or `HOST:PORT`. The port is 50050 if left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchedulerUrl {
    /// An IPv6 address has its brackets.
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl SchedulerUrl {
    pub(crate) fn authority(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    pub(crate) fn endpoint(&self) -> String {
        format!("http://{}", self.authority())
    }
}

impl FromStr for SchedulerUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let authority = ["df://", "http://"].iter().find_map(|scheme| text.strip_prefix(scheme)).unwrap_or(text);
        let authority = authority.trim_end_matches('/');
        let url = Url::parse(&format!("df://{authority}")).ok().filter(|_| !authority.contains(['/', '@', '?', '#']));
        url.and_then(|url| Some(Self { host: url.host_str()?.to_owned(), port: url.port().unwrap_or(DEFAULT_PORT) }))
            .ok_or_else(|| Error::Address(text.to_owned()))
    }
}

impl fmt::Display for SchedulerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "df://{}", self.authority())
    }
}

#[cfg(test)]
mod tests {
    use super::SchedulerUrl;

    #[test]
    fn an_address_is_a_host_and_a_port() {
        let read = |text: &str| text.parse::<SchedulerUrl>().ok().map(|url| url.to_string());
        for (text, expected) in [("http://a:80/", "df://a:80"), ("a", "df://a:50050"), ("[::1]:7", "df://[::1]:7")] {
            assert_eq!(read(text).as_deref(), Some(expected));
        }
        for text in ["", "df://", "https://a:1", "a:99999", "a:1/path", "user@a:1", "a b"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
