//! What an `sqs://` URL says.

use ackline_backend::url::{Parts, decode, require_scheme};
use ackline_rules::{Error, Result};

pub struct Location {
    pub region: Option<String>,
    pub endpoint: Option<String>,
}

impl Location {
    /// No error repeats the URL, as it may hold a secret.
    pub fn parse(url: &str) -> Result<Self> {
        require_scheme(url, "SQS", &["sqs"])?;
        Parts::of(url).and_then(Self::from_parts).ok_or_else(|| {
            Error::invalid(
                "an SQS URL is sqs://region or sqs://region?endpoint=https://host; credentials \
                 come from the usual AWS settings",
            )
        })
    }

    fn from_parts(parts: Parts) -> Option<Self> {
        let is_region = parts.hosts.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        if !is_region || parts.login.is_some() || parts.path.chars().any(|c| c != '/') {
            return None;
        }
        let mut endpoint = None;
        for (name, value) in parts.parameters() {
            endpoint = Some(decode(value?).filter(|text| name == "endpoint" && is_endpoint(text))?);
        }
        let region = Some(parts.hosts.to_owned()).filter(|region| !region.is_empty());
        Some(Self { region, endpoint })
    }
}

fn is_endpoint(text: &str) -> bool {
    // Any `@` is refused, because a password with an unescaped / or # would pass for a path or a
    // fragment.
    !text.contains('@')
        && text.parse().is_ok_and(|url: url::Url| ["http", "https"].contains(&url.scheme()))
}
