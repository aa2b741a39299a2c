//! The back ends under test.

use std::path::Path;

use ackline::{Capabilities, Capability, Client, TopicOptions};

use super::{names, quick};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Memory,
    File,
    Server,
    Broker,
}

#[derive(Clone)]
pub struct Backend {
    pub name: String,
    pub kind: Kind,
    pub url: String,
    /// SQS is two back ends here, one for each kind of queue.
    pub is_fifo: bool,
    capabilities: Capabilities,
}

impl Backend {
    /// Call it before the process has a second thread.
    pub fn all() -> Vec<Self> {
        if let Some((name, url)) = names::only_backend() {
            return vec![Self::new(name, Kind::Broker, &url, names::is_fifo())];
        }
        forbid_real_aws_credentials();
        let local = |name: &str, kind| Self::new(name.to_owned(), kind, "", false);
        let mut all = vec![local("memory", Kind::Memory), local("sqlite", Kind::File)];
        for url in server_urls().split_whitespace() {
            let scheme = url.split(':').next().unwrap();
            let is_taken = all.iter().any(|backend| backend.name == scheme);
            let name = if is_taken { format!("{scheme}-{}", all.len()) } else { scheme.to_owned() };
            let is_broker = matches!(scheme, "kafka" | "sqs");
            if scheme == "sqs" {
                assert!(url.contains("endpoint="), "an SQS test URL must name a stand-in server");
                all.push(Self::new(format!("{name}-fifo"), Kind::Broker, url, true));
            }
            all.push(Self::new(
                name,
                if is_broker { Kind::Broker } else { Kind::Server },
                url,
                false,
            ));
        }
        all
    }

    fn new(name: String, kind: Kind, url: &str, is_fifo: bool) -> Self {
        let capabilities = Capabilities::new();
        let mut backend = Self { name, kind, url: url.to_owned(), is_fifo, capabilities };
        let folder = tempfile::tempdir().unwrap();
        let client = Client::connect(quick(&backend.fresh_url(folder.path()))).unwrap();
        backend.capabilities = client.capabilities().unwrap();
        backend
    }

    /// What `capabilities()` offers, less what SQS keeps for the other kind of queue.
    pub fn can(&self, capability: Capability) -> bool {
        let suits_the_queue = match capability {
            Capability::Dedup | Capability::Ordered => self.is_fifo,
            Capability::Delay => !self.is_fifo,
            _ => true,
        };
        self.capabilities.contains(&capability) && (suits_the_queue || !self.url.starts_with("sqs"))
    }

    /// A URL that no other case uses, except on a broker, where the names differ instead.
    /// `folder` is the case's own.
    pub fn fresh_url(&self, folder: &Path) -> String {
        match self.kind {
            Kind::Memory => "memory://".to_owned(),
            Kind::File => folder.join("queue.db").to_str().unwrap().to_owned(),
            Kind::Server => {
                let name = if self.url.starts_with("postgres") { "schema" } else { "prefix" };
                with_parameter(
                    &self.url,
                    &format!("{name}=test_{:016x}", getrandom::u64().unwrap()),
                )
            }
            Kind::Broker => self.url.clone(),
        }
    }

    /// The case's own name for a topic, which can then be published to.
    pub fn topic(&self, client: &Client, stem: &str) -> String {
        let topic = names::topic(stem);
        if !self.can(Capability::AutoCreate) {
            client.create_topic(&topic, TopicOptions::new()).unwrap();
        }
        topic
    }
}

/// Deletes every topic whose name holds `mark`.
pub fn delete_topics(url: &str, mark: &str) {
    let client = Client::connect(quick(url)).unwrap();
    let mut topics = client.list_topics().unwrap();
    topics.retain(|topic| topic.name.contains(mark));
    // A broker takes a while over each.
    std::thread::scope(|scope| {
        for share in topics.chunks(16) {
            let client = &client;
            scope.spawn(move || {
                for topic in share {
                    client.delete_topic(&topic.name).unwrap();
                }
            });
        }
    });
}

pub fn with_parameter(url: &str, parameter: &str) -> String {
    format!("{url}{}{parameter}", if url.contains('?') { '&' } else { '?' })
}

fn forbid_real_aws_credentials() {
    let settings = [
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ACCESS_KEY_ID", "dummy"),
        ("AWS_SECRET_ACCESS_KEY", "dummy"),
    ];
    for (name, value) in settings {
        // SAFETY: there is no other thread yet.
        unsafe { std::env::set_var(name, value) };
    }
}

fn server_urls() -> String {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../.servers/urls");
    let urls = std::env::var("ACKLINE_TEST_URLS").or_else(|_| std::fs::read_to_string(file));
    urls.expect(
        "no test servers: run `make servers`, or set ACKLINE_TEST_URLS (empty for SQLite alone)",
    )
}
