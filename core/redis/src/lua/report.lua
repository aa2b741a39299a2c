-- Stores or deletes workers' reports, with no lock. It passes over a subscription that is missing.
--
-- After the clock, each has the keys of its topic and of a kept keyspace, the subscription's name,
-- the report's key, and the report or no text.

local clock = next_text()
local now = struct.pack('>i8', clock == '' and server_time() or clock + 0)
for name in next_text do
  local topic, index, values, key, report = next_key(), next_key(), next_key(), next_text(), next_text()
  local row = call('HMGET', topic, 'format', 'cursor:' .. name)
  if row[1] == FORMAT and report == '' then
    call('ZREM', index, key)
    call('HDEL', values, key)
  elseif row[1] == FORMAT and row[2] then
    call('ZADD', index, '0', key)
    call('HSET', values, key, now .. report)
  end
end
return 'done'
