//! What an `sqs://` URL says.

use std::time::Duration;

use percent_encoding::percent_decode_str;

use crate::{Error, Result};

pub struct Location {
    pub region: Option<String>,
    pub endpoint: Option<String>,
    pub timeout: Duration,
}

impl Location {
    /// `location` is what follows `sqs://`. No error repeats it, as it may hold a secret.
    pub fn parse(location: &str, timeout: Duration) -> Result<Self> {
        let malformed = || {
            Error::invalid(
                "an SQS URL is sqs://region or sqs://region?endpoint=https://host; credentials come from the usual AWS settings",
            )
        };
        let (region, query) = location.split_once('?').unwrap_or((location, ""));
        let region = region.trim_end_matches('/');
        if !region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            return Err(malformed());
        }
        let mut endpoint = None;
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let text = pair
                .strip_prefix("endpoint=")
                .and_then(|text| percent_decode_str(text).decode_utf8().ok());
            // A password with an unescaped / or # would otherwise pass for a path or a fragment.
            let text = text.filter(|text| !text.contains('@'));
            let is_usable = |url: url::Url| ["http", "https"].contains(&url.scheme());
            endpoint = Some(
                text.filter(|text| text.parse().is_ok_and(is_usable))
                    .ok_or_else(malformed)?
                    .into_owned(),
            );
        }
        Ok(Self {
            region: Some(region.to_owned()).filter(|region| !region.is_empty()),
            endpoint,
            timeout,
        })
    }
}
