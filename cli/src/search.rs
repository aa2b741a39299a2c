//! The flags that choose messages, in `browse` and `dead-letters`.

use ackline::Search;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;

use crate::values::{self, Maybe};

#[derive(Args)]
pub struct SearchFlags {
    /// Only those with this key
    #[arg(long)]
    key: Option<String>,
    /// Only those of this tenant, or with '' of none
    #[arg(long)]
    tenant: Option<String>,
    /// Only those whose header matches, where * is any text. It can be repeated
    #[arg(long = "where", value_name = "NAME=PATTERN", value_parser = values::header)]
    patterns: Vec<(String, String)>,
    // A script's empty variable would otherwise choose every message.
    /// Only those with this text in the payload, or in a dead letter's reason. Case matters
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    contains: Option<String>,
}

impl SearchFlags {
    pub fn search(&self) -> Search {
        let search = Search::new()
            .maybe(self.key.as_ref(), Search::key)
            .maybe(self.tenant.as_ref(), Search::tenant)
            .maybe(self.contains.as_ref(), Search::contains);
        self.patterns.iter().fold(search, |all, (name, pattern)| all.where_header(name, [pattern]))
    }

    pub fn is_given(&self) -> bool {
        self.search() != Search::new()
    }
}
