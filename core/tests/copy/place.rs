//! An empty store of each kind.

use std::path::Path;
use std::time::SystemTime;

use ackline::{Client, ConnectOptions, Result, SubscribeOptions};
use ackline_engine::hooks::{self, ConnectHooks, ManualClock, Summary};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Sqlite,
    Postgres,
    Redis,
}

pub struct Place {
    pub client: Client,
    pub clock: ManualClock,
    pub url: String,
    kind: Kind,
    name: String,
    _folder: tempfile::TempDir,
}

fn server(scheme: &str) -> String {
    let urls = Path::new(env!("CARGO_MANIFEST_DIR")).join("../.servers/urls");
    let urls = std::fs::read_to_string(urls).unwrap_or_default();
    let url = urls.lines().find(|url| url.starts_with(scheme));
    url.expect("the server is not running; run `make servers`").to_owned()
}

/// Two on one clock.
pub fn pair(from: Kind, to: Kind) -> (Place, Place) {
    let clock = ManualClock::starting_at(SystemTime::now());
    (Place::new(from, &clock), Place::new(to, &clock))
}

pub fn copy(source: &Place, target: &Place) -> Result<Summary> {
    hooks::copy(&source.client, &target.client, &mut |_| Ok(()))
}

impl Place {
    pub fn new(kind: Kind, clock: &ManualClock) -> Self {
        let (folder, name) =
            (tempfile::tempdir().unwrap(), format!("copy_{:x}", fastrand::u64(..)));
        let url = match kind {
            Kind::Sqlite => folder.path().join("a.db").to_str().unwrap().to_owned(),
            Kind::Postgres => format!("{}?schema={name}", server("postgres")),
            Kind::Redis => format!("{}?prefix={name}", server("redis")),
        };
        let client = Client::connect(ConnectOptions::new().url(&url).clock(clock.clone())).unwrap();
        Self { client, clock: clock.clone(), url, kind, name, _folder: folder }
    }

    pub fn subscribe(&self, topic: &str, name: &str) {
        self.client.subscribe(topic, name, SubscribeOptions::new()).unwrap();
    }

    /// On PostgreSQL, with this place's schema for `ackline`.
    pub fn sql(&self, text: &str) {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let (client, socket) =
                tokio_postgres::connect(&server("postgres"), tokio_postgres::NoTls).await.unwrap();
            tokio::spawn(socket);
            client
                .batch_execute(&text.replace("ackline.", &format!("{}.", self.name)))
                .await
                .unwrap();
        });
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        for topic in self.client.list_topics().unwrap_or_default() {
            drop(self.client.delete_topic(&topic.name));
        }
        self.client.close();
        if self.kind == Kind::Postgres {
            self.sql(&format!("DROP SCHEMA {} CASCADE", self.name));
        }
    }
}
