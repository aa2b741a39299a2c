//! The back ends under test.

use std::path::Path;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Memory,
    File,
    Server,
}

#[derive(Clone)]
pub struct Backend {
    pub name: String,
    pub kind: Kind,
    url: String,
}

impl Backend {
    pub fn all() -> Vec<Self> {
        let local = |name: &str, kind| Self { name: name.to_owned(), kind, url: String::new() };
        let mut all = vec![local("memory", Kind::Memory), local("sqlite", Kind::File)];
        for url in server_urls().split_whitespace() {
            let mut name = url.split(':').next().unwrap().to_owned();
            if all.iter().any(|backend| backend.name == name) {
                name = format!("{name}-{}", all.len());
            }
            all.push(Self { name, kind: Kind::Server, url: url.to_owned() });
        }
        all
    }

    /// A URL that no other case uses. `folder` is the case's own.
    pub fn fresh_url(&self, folder: &Path) -> String {
        match self.kind {
            Kind::Memory => "memory://".to_owned(),
            Kind::File => folder.join("queue.db").to_str().unwrap().to_owned(),
            Kind::Server => {
                let separator = if self.url.contains('?') { '&' } else { '?' };
                let parameter = if self.url.starts_with("postgres") { "schema" } else { "prefix" };
                let unique = getrandom::u64().unwrap();
                format!("{}{separator}{parameter}=test_{unique:016x}", self.url)
            }
        }
    }
}

fn server_urls() -> String {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../.servers/urls");
    let urls = std::env::var("ACKLINE_TEST_URLS").or_else(|_| std::fs::read_to_string(file));
    urls.expect(
        "no test servers: run `make servers`, or set ACKLINE_TEST_URLS (empty for SQLite alone)",
    )
}
