//! Fuzzes the reading of schemes and file names. Nothing is opened.

use proptest::prelude::*;

use super::sqlite::Location;
use super::url::{split_scheme, unknown_scheme};
use crate::fuzz::{SECRET, escaped, frugally, mutated_urls, seeded, unescaped_passwords};

const FILES: &[&str] =
    &["queue.db", "/a b/c%20.db", "C:\\queue.db", "sqlite:////a%20b.db", "memory://"];
const MISTAKES: &[&str] = &[
    "postgress://me:hunter2@db.invalid/app",
    "postgres//me:hunter2@db.invalid/app",
    "me:hunter2@db.invalid:5432",
    "host=db.invalid password=hunter2",
    "sqlite://me:hunter2@db.invalid/queue.db",
];

fn read(url: &str) -> crate::Result<Location> {
    frugally(|| match split_scheme(url) {
        None => Location::of_path(url),
        Some(("sqlite", rest)) => Location::of_sqlite_url(rest),
        Some(("memory", rest)) => Location::of_memory_url(rest),
        Some((other, _)) => Err(unknown_scheme(other)),
    })
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_mutated_name_is_an_absolute_path_or_refused(url in mutated_urls(FILES)) {
        if let Ok(Location::File(path)) = read(&url) {
            prop_assert!(path.is_absolute() && !path.as_os_str().as_encoded_bytes().contains(&0));
        }
    }

    #[test]
    fn a_mistyped_address_is_refused_without_its_password(url in unescaped_passwords(MISTAKES)) {
        prop_assert!(!read(&url).unwrap_err().to_string().contains(SECRET));
    }

    #[test]
    fn an_escaped_name_comes_back(name in "x[^\0/]{0,12}") {
        let path = std::env::current_dir().unwrap().join(&name);
        prop_assert_eq!(read(&format!("sqlite:///{}", escaped(&name))), Ok(Location::File(path)));
    }
}
