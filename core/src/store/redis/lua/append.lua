-- Adds chunks at the head of a log.

local topic, index, log = next_key(), next_key(), next_key()
local format, clock, stamp = next_text(), next_number(), next_text()

local row = redis.call('HMGET', topic, 'format', 'head', 'log_lock')
if row[1] ~= format then
  return { 'missing' }
elseif holds_up(row[3]) then
  return { 'locked' }
end

-- Listeners hear it once the script has ended. Ringing first keeps a refusal harmless.
redis.call('SPUBLISH', topic, '')

local head, now = tonumber(row[2]), digits(clock or server_time())
for _ = 1, next_number() do
  local count, body = next_text(), next_text()
  local last = digits(head + count - 1)
  redis.call('HSET', log, last, body)
  redis.call('ZADD', index, last, string.format('%d %s %s %s %d %s', head, last, count, now, #body, stamp))
  head = head + count
end
redis.call('HSET', topic, 'head', digits(head), 'tail_version', stamp)
return { 'done' }
