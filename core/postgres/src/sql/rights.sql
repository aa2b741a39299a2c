-- For a new schema only. An upgrade leaves the rights as they were granted.

REVOKE ALL ON FUNCTION
    ackline.publish(text, bytea, text, jsonb), ackline.publish(text, text, text, jsonb), ackline.ack(text),
    ackline.publish(ackline.topic_name, bytea, text, jsonb, interval, timestamptz, text, text, integer),
    ackline.publish(ackline.topic_name, text, text, jsonb, interval, timestamptz, text, text, integer),
    ackline.publish(ackline.topic_name, jsonb, text, jsonb, interval, timestamptz, text, text, integer),
    ackline.publish_records(text, text, text)
FROM PUBLIC;
