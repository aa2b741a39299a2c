//! What the `ackline` command needs beyond the public API.

use ackline::{Client, ConnectOptions, Result};
use ackline_engine::hooks::ConnectHooks;
pub use ackline_engine::hooks::{
    check, migrated_from, next_offset, peek, publish_each, stats_and_next_offset,
};
pub use ackline_rules::delivery::format::VERSION as FORMAT;
pub use ackline_rules::limits::PAYLOAD_BYTES;

/// Connects, but fails as `not_found` where that would set a store up.
pub fn connect_existing(options: ConnectOptions) -> Result<Client> {
    Client::connect(options.existing_only())
}
