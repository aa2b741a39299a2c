//! Where the test servers are.

use std::path::{Path, PathBuf};

pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../.servers")
}

pub fn url(scheme: &str) -> url::Url {
    let listed = || std::fs::read_to_string(folder().join("urls")).expect("run `make servers`");
    let urls = std::env::var("ACKLINE_TEST_URLS").unwrap_or_else(|_| listed());
    let url = urls.split_whitespace().find(|url| url.starts_with(scheme));
    url.unwrap_or_else(|| panic!("no test server's URL begins with {scheme}")).parse().unwrap()
}

pub fn fresh_name() -> String {
    format!("test_{:016x}", getrandom::u64().unwrap())
}
