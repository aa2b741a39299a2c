-- Adds chunks at the head of a log, and creates its topic if need be.
--
-- The arguments are the clock, the longest delay, the digests of the dedup ids and their messages'
-- ids, the topic's name and a stamp. Then each chunk has three: its count, the end of its entry in
-- the index, and its body unless that is in the entry.

local arguments, topic, index, log = ARGV, KEYS[1], KEYS[2], KEYS[3]
local clock, delay, digests = arguments[1], arguments[2], arguments[3]

local row = call('HMGET', topic, 'format', 'head', 'log_lock', 'dedup_window', 'migrating')
if row[1] ~= FORMAT then
  if row[1] then
    return { 'format', row[1] }
  end
  call(
    'HSET', topic, 'format', FORMAT, 'head', '0', 'plain_from', '0', 'state', '',
    'dedup_window', DEFAULT_DEDUP_WINDOW, 'whole_version', arguments[6]
  )
  if KEYS[6] then
    call('SADD', KEYS[6], arguments[5])
  end
  row[2], row[4] = '0', DEFAULT_DEDUP_WINDOW
elseif row[3] and holds_up(row[3]) then
  return 'locked'
end

local time = clock == '' and call('TIME') or { '0', clock }
local now = time[1] * 1000000 + time[2]
local uses
if digests ~= '' then
  if row[5] then
    return { 'format', '1' }
  end
  local earlier
  earlier, uses = first_uses(KEYS[4], digests, arguments[4], now, row[4])
  if earlier then
    return { 'repeats', earlier }
  end
end

-- Listeners hear it once the script has ended. Notifying first keeps a refusal harmless.
call('SPUBLISH', topic, '')

local first, head = row[2], nil
for at = 7, #arguments, 3 do
  local count, ending, body = arguments[at], arguments[at + 1], arguments[at + 2]
  head = call('HINCRBY', topic, 'head', count)
  local last = count == '1' and first or string.format('%d', head - 1)
  call('ZADD', index, last, first .. ' ' .. last .. ' ' .. time[1] .. ' ' .. time[2] .. ending)
  if body ~= '' then
    call('HSET', log, last, body)
  end
  first = arguments[at + 3] and string.format('%d', head)
end

if uses then
  remember(KEYS[4], KEYS[5], digests, uses, now)
end
if delay ~= '0' then
  local bounds = call('HMGET', topic, 'delayed_end', 'delayed_until')
  local delayed_end, delayed_until = tonumber(bounds[1]) or 0, tonumber(bounds[2]) or 0
  if delayed_end < head or delayed_until < now + delay then
    call(
      'HSET', topic,
      'delayed_end', string.format('%d', math.max(delayed_end, head + SPARE_OFFSETS)),
      'delayed_until', string.format('%d', math.max(delayed_until, now + delay + SPARE_TIME))
    )
  end
end
return 'done'
