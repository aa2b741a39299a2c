-- Leases the messages at a subscription's cursor as one run.

local topic, index, log, runs, due = next_key(), next_key(), next_key(), next_key(), next_key()
local format, clock, stamp, name = next_text(), next_number(), next_text(), next_text()
local limit, max_bytes, visibility = next_number(), next_number(), next_number()
local token, holder, cached = next_text(), next_text(), next_text()

local row = redis.call(
  'HMGET', topic, 'format', 'head', 'plain_from', 'cursor:' .. name, 'gate:' .. name, 'lock:' .. name, 'whole_lock'
)
if row[1] ~= format or not row[4] then
  return { 'rules' }
end
local head, plain_from, cursor, next_due = tonumber(row[2]), tonumber(row[3]), tonumber(row[4]), tonumber(row[5])

local now = clock or server_time()
if next_due <= now or cursor < plain_from then
  return { 'rules' }
end
local soonest = redis.call('ZRANGE', due, '0', '0', 'WITHSCORES')[2]
next_due = math.min(next_due, tonumber(soonest) or next_due)
if next_due <= now then
  return { 'rules' }
elseif cursor >= head then
  return { 'nothing', now, next_due }
elseif holds_up(row[6]) or holds_up(row[7]) then
  return { 'locked' }
end

local reading, stop = start_reading(index, log, max_bytes, cached), math.min(cursor + limit, head)
find_chunks(reading, cursor, stop)
if reading.next < stop and reading.room > 0 then
  return { 'damaged' }
end
local chunks = finish_reading(reading)
for _, body in ipairs(chunks[2]) do
  if not body then
    return { 'damaged' }
  end
end

local count = math.min(stop, reading.next) - cursor
local open = string.rep('\255', math.floor(count / 8))
if count % 8 > 0 then
  open = open .. string.char(2 ^ (count % 8) - 1)
end
local deadline = digits(now + visibility)
redis.call('HSET', runs, token, string.format('%s %s %d ', row[4], deadline, #open) .. open .. holder)
redis.call('ZADD', due, deadline, token)
redis.call(
  'HSET', topic, 'cursor:' .. name, digits(cursor + count), 'version:' .. name, stamp, 'subscriptions_version', stamp
)
return { 'run', now, cursor, count, chunks }
