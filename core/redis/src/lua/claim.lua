-- Leases the messages at a subscription's cursor as one run, which becomes its newest.

local topic, index, log, runs, due = unpack(KEYS)
local name, stamp, limit, max_bytes, visibility, token, holder, cached, clock = unpack(ARGV)
local cursor_field, newest_field = 'cursor:' .. name, 'newest:' .. name

local format, head, plain_from, cursor, gate, newest, lock, whole_lock = unpack(
  call('HMGET', topic, 'format', 'head', 'plain_from', cursor_field, 'gate:' .. name, newest_field, 'lock:' .. name, 'whole_lock')
)
if format ~= FORMAT or not cursor then
  return 'rules'
end

local now, first, next_due = clock == '' and server_time() or clock + 0, cursor + 0, gate + 0
if next_due <= now or first < plain_from + 0 then
  return 'rules'
end
local soonest = call('ZRANGE', due, '0', '0', 'WITHSCORES')[2]
if soonest then
  next_due = math.min(next_due, soonest)
end
local older_token, older_run, older_due
if newest and newest ~= '' then
  older_token, older_run, older_due = string.match(newest, '^(%d+) (%d+ (%d+) .*)$')
  next_due = math.min(next_due, older_due)
end
if next_due <= now then
  return 'rules'
elseif first >= head + 0 then
  return { 'nothing', now, next_due }
elseif (lock and holds_up(lock)) or (whole_lock and holds_up(whole_lock)) then
  return 'locked'
end

local reply, stop = { 'run', now, first, 0 }, math.min(first + limit, head)
local reached, room, is_damaged = read_chunks(reply, index, log, first, stop, max_bytes + 0, cached)
if is_damaged or (reached < stop and room > 0) then
  return 'damaged'
end

local count = math.min(stop, reached) - first
local open = count % 8 > 0 and string.char(2 ^ (count % 8) - 1) or ''
if count >= 8 then
  open = string.rep('\255', math.floor(count / 8)) .. open
end
if older_run then
  call('HSET', runs, older_token, older_run)
  call('ZADD', due, older_due, older_token)
end
call(
  'HSET', topic,
  newest_field, token .. ' ' .. cursor .. string.format(' %d %d ', now + visibility, #open) .. open .. holder,
  cursor_field, string.format('%d', first + count),
  'version:' .. name, stamp,
  'subscriptions_version', stamp
)
reply[4] = count
return reply
