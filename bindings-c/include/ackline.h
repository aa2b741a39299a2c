/*
 * Ackline: at-least-once messaging as a library. MIT or Apache-2.0, at your choice.
 *
 * - A call that can fail returns NULL on success, or an error for you to free.
 * - Text is UTF-8 and ends with NUL. Arguments are copied or used during the call, never kept.
 * - A pointer may be NULL only where that is stated. Any other NULL is an error, or gives NULL or 0
 *   from a call that cannot fail. Each `_free` takes NULL.
 * - What comes through an output parameter is yours to free. After an error it is NULL or false.
 * - A `const` pointer that a call returns is borrowed from the handle that you passed.
 * - Calls that take a `const` handle may share it among threads.
 */

#ifndef ACKLINE_H
#define ACKLINE_H

/* Made by cbindgen. After changing bindings-c, run `make header`. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/**
 * Publishes and settings survive a power loss. The last leases and acks may be undone.
 */
#define ACKLINE_DURABILITY_STANDARD 0

/**
 * Everything survives a power loss.
 */
#define ACKLINE_DURABILITY_STRICT 1

/**
 * A power loss may also lose the last publishes.
 */
#define ACKLINE_DURABILITY_RELAXED 2

/**
 * The kind of an error. Later releases may add kinds.
 */
typedef enum ackline_code {
  /**
   * There was no error.
   */
  ACKLINE_CODE_OK = 0,
  /**
   * The call can never succeed with these arguments.
   */
  ACKLINE_CODE_INVALID_ARGUMENT = 1,
  /**
   * The topic or subscription does not exist.
   */
  ACKLINE_CODE_NOT_FOUND = 2,
  /**
   * This back end cannot do that.
   */
  ACKLINE_CODE_UNSUPPORTED = 3,
  /**
   * A payload, key, header set or batch is over its limit.
   */
  ACKLINE_CODE_TOO_LARGE = 4,
  /**
   * The back end did not answer in time. A write may or may not have happened.
   */
  ACKLINE_CODE_UNAVAILABLE = 5,
  /**
   * The back end refused the credentials or lacks a permission.
   */
  ACKLINE_CODE_UNAUTHORIZED = 6,
  /**
   * The back end is full, read-only or damaged.
   */
  ACKLINE_CODE_STORAGE = 7,
  /**
   * The data was stored by a newer release, or by another program.
   */
  ACKLINE_CODE_INCOMPATIBLE = 8,
  /**
   * The client was closed.
   */
  ACKLINE_CODE_CLOSED = 9,
  /**
   * A fault in Ackline itself.
   */
  ACKLINE_CODE_INTERNAL = 10,
  /**
   * An ack in a transaction came too late. No call of this API gives it.
   */
  ACKLINE_CODE_STALE = 11,
} ackline_code;

/**
 * A connection to one back end.
 */
typedef struct ackline_client ackline_client;

/**
 * Options for `ackline_connect`.
 */
typedef struct ackline_connect_options ackline_connect_options;

/**
 * A failed call.
 */
typedef struct ackline_error ackline_error;

/**
 * Options for `ackline_lease_topic`.
 */
typedef struct ackline_lease_options ackline_lease_options;

/**
 * A leased message. It belongs to its list.
 */
typedef struct ackline_message ackline_message;

/**
 * The messages of one lease. It may outlive its client.
 */
typedef struct ackline_messages ackline_messages;

/**
 * A payload with its options, to publish any number of times.
 */
typedef struct ackline_outgoing ackline_outgoing;

/**
 * Options for `ackline_subscribe`.
 */
typedef struct ackline_subscribe_options ackline_subscribe_options;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The library's version, as "major.minor.patch".
 */
const char *ackline_version(void);

/**
 * The defaults. Never NULL.
 */
struct ackline_connect_options *ackline_connect_options_new(void);

/**
 * One of the `ACKLINE_DURABILITY_` values. Standard by default.
 */
struct ackline_error *ackline_connect_options_set_durability(struct ackline_connect_options *options,
                                                             uint32_t durability);

/**
 * How long a call waits for the back end before it fails as unavailable. 30 s by default.
 */
struct ackline_error *ackline_connect_options_set_timeout(struct ackline_connect_options *options,
                                                          int64_t timeout_ms);

/**
 * The most connections to PostgreSQL or Redis. Other back ends ignore it. With 0,
 * `ackline_connect` fails.
 */
struct ackline_error *ackline_connect_options_set_pool_size(struct ackline_connect_options *options,
                                                            uint32_t pool_size);

void ackline_connect_options_free(struct ackline_connect_options *options);

/**
 * Opens the back end, and sets it up on first use. A NULL `url` stands for `ACKLINE_URL`, or else
 * the file "ackline.db". `options` may be NULL.
 */
struct ackline_error *ackline_connect(const char *url,
                                      const struct ackline_connect_options *options,
                                      struct ackline_client **client);

/**
 * Ends other threads' waiting leases and lets their other calls finish. Later calls fail as
 * closed. Open leases last until their deadlines.
 */
void ackline_client_close(const struct ackline_client *client);

/**
 * Closes the client and frees it. No other thread may still be using it.
 */
void ackline_client_free(struct ackline_client *client);

/**
 * The error's kind, or `ACKLINE_CODE_OK` for NULL.
 */
enum ackline_code ackline_error_code(const struct ackline_error *error);

/**
 * The cause, and what to do about it.
 */
const char *ackline_error_message(const struct ackline_error *error);

/**
 * Whether the same call may succeed later.
 */
bool ackline_error_retryable(const struct ackline_error *error);

/**
 * Whether a write was sent and its outcome is unknown.
 */
bool ackline_error_maybe_applied(const struct ackline_error *error);

void ackline_error_free(struct ackline_error *error);

/**
 * The defaults. Never NULL.
 */
struct ackline_lease_options *ackline_lease_options_new(void);

/**
 * The most messages to return. 100 by default.
 */
struct ackline_error *ackline_lease_options_set_limit(struct ackline_lease_options *options,
                                                      uint32_t limit);

/**
 * How long the lease lasts. 30 s by default.
 */
struct ackline_error *ackline_lease_options_set_visibility(struct ackline_lease_options *options,
                                                           int64_t visibility_ms);

/**
 * How long to wait for a first message. Not at all by default.
 */
struct ackline_error *ackline_lease_options_set_wait(struct ackline_lease_options *options,
                                                     int64_t wait_ms);

void ackline_lease_options_free(struct ackline_lease_options *options);

/**
 * Takes messages that nobody else on the subscription gets while the lease lasts: due
 * redeliveries, then new messages. The list may be empty. `options` may be NULL.
 */
struct ackline_error *ackline_lease_topic(const struct ackline_client *client,
                                          const char *topic,
                                          const char *subscription,
                                          const struct ackline_lease_options *options,
                                          struct ackline_messages **messages);

size_t ackline_messages_count(const struct ackline_messages *messages);

/**
 * One message, or NULL past the end.
 */
const struct ackline_message *ackline_messages_at(const struct ackline_messages *messages,
                                                  size_t index);

/**
 * The receipt of each message, for the calls that settle many.
 */
const char *const *ackline_messages_receipts(const struct ackline_messages *messages);

/**
 * Frees the list and its messages. It settles nothing: they come again at their deadlines.
 */
void ackline_messages_free(struct ackline_messages *messages);

/**
 * What the publish gave. The same at each delivery.
 */
const char *ackline_message_id(const struct ackline_message *message);

/**
 * Names this delivery to the settling calls. Copy it to keep it beyond the list.
 */
const char *ackline_message_receipt(const struct ackline_message *message);

/**
 * The bytes that were published. No NUL follows them.
 */
const void *ackline_message_payload(const struct ackline_message *message);

size_t ackline_message_payload_size(const struct ackline_message *message);

/**
 * The key, or NULL if it has none. A NUL follows it, but another publisher's key may hold any
 * bytes, so `size` gets its length. `size` may be NULL.
 */
const char *ackline_message_key(const struct ackline_message *message, size_t *size);

size_t ackline_message_header_count(const struct ackline_message *message);

/**
 * A header's name, or NULL past the end. `size` is as for the key.
 */
const char *ackline_message_header_name(const struct ackline_message *message,
                                        size_t index,
                                        size_t *size);

/**
 * A header's value, or NULL past the end and for a Kafka header that has none. `size` is as for
 * the key.
 */
const char *ackline_message_header_value(const struct ackline_message *message,
                                         size_t index,
                                         size_t *size);

/**
 * Which attempt this is, from 1.
 */
uint32_t ackline_message_attempt(const struct ackline_message *message);

/**
 * Its place in the topic or partition, from 0. Always 0 on SQS.
 */
uint64_t ackline_message_offset(const struct ackline_message *message);

/**
 * Its Kafka partition, and 0 elsewhere.
 */
uint32_t ackline_message_partition(const struct ackline_message *message);

/**
 * Whether it is a Kafka record with no value, whose payload then reads as empty.
 */
bool ackline_message_is_tombstone(const struct ackline_message *message);

/**
 * When it was published, in microseconds since the Unix epoch by the back end's clock.
 */
int64_t ackline_message_published_at(const struct ackline_message *message);

/**
 * When the lease ends as it was first granted, in the same unit.
 */
int64_t ackline_message_deadline(const struct ackline_message *message);

/**
 * Copies `size` bytes into a message with no options. `payload` may be NULL if `size` is 0.
 */
struct ackline_error *ackline_outgoing_new(const void *payload,
                                           size_t size,
                                           struct ackline_outgoing **outgoing);

/**
 * Messages with one key reach an ordered subscription one at a time.
 */
struct ackline_error *ackline_outgoing_set_key(struct ackline_outgoing *outgoing, const char *key);

/**
 * Adds or replaces one header.
 */
struct ackline_error *ackline_outgoing_set_header(struct ackline_outgoing *outgoing,
                                                  const char *name,
                                                  const char *value);

/**
 * How long until it can be leased.
 */
struct ackline_error *ackline_outgoing_set_delay(struct ackline_outgoing *outgoing,
                                                 int64_t delay_ms);

/**
 * Repeating this id within the topic's window stores nothing.
 */
struct ackline_error *ackline_outgoing_set_dedup_id(struct ackline_outgoing *outgoing,
                                                    const char *dedup_id);

void ackline_outgoing_free(struct ackline_outgoing *outgoing);

/**
 * Stores `size` bytes as one message, creating the topic if need be. `payload` may be NULL if
 * `size` is 0. Unless `id` is NULL, it gets the message's id, to free with `ackline_string_free`.
 */
struct ackline_error *ackline_publish(const struct ackline_client *client,
                                      const char *topic,
                                      const void *payload,
                                      size_t size,
                                      char **id);

/**
 * Stores `count` messages; on SQLite, PostgreSQL and Redis, all or none. Unless `ids` is NULL, it
 * gets `count` ids, each to free with `ackline_string_free`.
 */
struct ackline_error *ackline_publish_batch(const struct ackline_client *client,
                                            const char *topic,
                                            struct ackline_outgoing *const *items,
                                            size_t count,
                                            char **ids);

/**
 * Frees text that came through an output parameter, and is unchanged.
 */
void ackline_string_free(char *string);

/**
 * The message is done, and is not delivered again.
 *
 * Here and in the calls below, `settled` gets true once the back end has confirmed the effect. It
 * gets false, with no error and no change, if the delivery is no longer yours. It may be NULL.
 */
struct ackline_error *ackline_ack_message(const struct ackline_client *client,
                                          const char *receipt,
                                          bool *settled);

/**
 * The message is available again after `delay_ms`, and its attempt is spent. `reason` may be NULL.
 */
struct ackline_error *ackline_nack_message(const struct ackline_client *client,
                                           const char *receipt,
                                           int64_t delay_ms,
                                           const char *reason,
                                           bool *settled);

/**
 * The message becomes a dead letter now. `reason` may be NULL.
 */
struct ackline_error *ackline_reject_message(const struct ackline_client *client,
                                             const char *receipt,
                                             const char *reason,
                                             bool *settled);

/**
 * The lease ends `visibility_ms` from now.
 */
struct ackline_error *ackline_extend_message(const struct ackline_client *client,
                                             const char *receipt,
                                             int64_t visibility_ms,
                                             bool *settled);

/**
 * The message is available at once, and its attempt is given back.
 */
struct ackline_error *ackline_release_message(const struct ackline_client *client,
                                              const char *receipt,
                                              bool *settled);

/**
 * Acks `count` messages. Unless `settled` is NULL, it gets `count` results.
 */
struct ackline_error *ackline_ack_messages(const struct ackline_client *client,
                                           const char *const *receipts,
                                           size_t count,
                                           bool *settled);

/**
 * Nacks `count` messages. Unless `settled` is NULL, it gets `count` results.
 */
struct ackline_error *ackline_nack_messages(const struct ackline_client *client,
                                            const char *const *receipts,
                                            size_t count,
                                            int64_t delay_ms,
                                            const char *reason,
                                            bool *settled);

/**
 * Acks the messages and publishes the items in one commit, or does neither if any of the
 * deliveries is no longer yours. `settled` gets one result.
 */
struct ackline_error *ackline_ack_and_publish(const struct ackline_client *client,
                                              const char *const *receipts,
                                              size_t receipt_count,
                                              const char *topic,
                                              struct ackline_outgoing *const *items,
                                              size_t item_count,
                                              bool *settled);

/**
 * The defaults. Never NULL.
 */
struct ackline_subscribe_options *ackline_subscribe_options_new(void);

/**
 * A new subscription begins with the next message, and not with the oldest one kept.
 */
struct ackline_error *ackline_subscribe_options_set_start_latest(struct ackline_subscribe_options *options);

/**
 * A new subscription begins with the first message at or after this offset.
 */
struct ackline_error *ackline_subscribe_options_set_start_offset(struct ackline_subscribe_options *options,
                                                                 uint64_t offset);

/**
 * A new subscription begins with the first message published at or after this time, in
 * microseconds since the Unix epoch.
 */
struct ackline_error *ackline_subscribe_options_set_start_time(struct ackline_subscribe_options *options,
                                                               int64_t time_us);

/**
 * Attempts before a message becomes a dead letter; 0 for no limit. 10 on a new subscription.
 */
struct ackline_error *ackline_subscribe_options_set_max_attempts(struct ackline_subscribe_options *options,
                                                                 uint32_t max_attempts);

/**
 * Whether one message per key is out at a time, in publish order. Fixed at creation.
 */
struct ackline_error *ackline_subscribe_options_set_ordered(struct ackline_subscribe_options *options,
                                                            bool ordered);

void ackline_subscribe_options_free(struct ackline_subscribe_options *options);

/**
 * Creates the subscription and its topic, or updates the options that are set. It never moves a
 * subscription that exists. `options` may be NULL.
 */
struct ackline_error *ackline_subscribe(const struct ackline_client *client,
                                        const char *topic,
                                        const char *subscription,
                                        const struct ackline_subscribe_options *options);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* ACKLINE_H */
