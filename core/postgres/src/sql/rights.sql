-- For a new schema only. An upgrade leaves the rights as they were granted.

REVOKE ALL ON FUNCTION
    ackline.publish(text, bytea, text, jsonb), ackline.publish(text, text, text, jsonb), ackline.ack(text)
FROM PUBLIC;
