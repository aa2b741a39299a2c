-- Leases the messages at a subscription's cursor as one run, which becomes its newest.
--
-- If that calls for the rules, it answers with a snapshot and the chunks at the cursor instead, and
-- takes the locks that `keeps` names, under the name `stamp`.

local topic, index, log, due, runs, notes, open_index, open = unpack(KEYS)
local name, stamp, limit, max_bytes, visibility, token, holder, cached, clock, checked_max_age, keeps, lock_for =
  unpack(ARGV)
local cursor_field, newest_field = 'cursor:' .. name, 'newest:' .. name

local format, head, plain_from, delayed_end, delayed_until, priority_end, has_max_age,
  cursor, gate, newest, turn, lock, whole_lock =
  unpack(call(
    'HMGET', topic, 'format', 'head', 'plain_from', 'delayed_end', 'delayed_until', 'priority_end', 'has_max_age',
    cursor_field, 'gate:' .. name, newest_field, 'turn:' .. name, 'lock:' .. name, 'whole_lock'
  ))
if format and format ~= FORMAT then
  return { 'format', format }
end

local now, first, next_due = clock == '' and server_time() or clock + 0, tonumber(cursor), tonumber(gate)
local is_plain = cursor and next_due > now and first >= plain_from + 0
  and (not delayed_end or first >= delayed_end + 0 or now >= delayed_until + 0)
  and (not priority_end or first >= priority_end + 0)
  and (has_max_age ~= '1' or checked_max_age == '1')
  and call('EXISTS', notes) == 0
local older_token, older_run, older_due
if is_plain then
  next_due = math.min(next_due, call('ZRANGE', due, '0', '0', 'WITHSCORES')[2] or next_due)
  if newest and newest ~= '' then
    older_token, older_run, older_due = string.match(newest, '^(%d+) (%d+ (%d+) .*)$')
    next_due = math.min(next_due, older_due)
  end
  is_plain = next_due > now
end

if is_plain and first >= head + 0 then
  return { 'nothing', now, next_due }
elseif (turn and holds_up(turn)) or (lock and holds_up(lock)) or (whole_lock and holds_up(whole_lock)) then
  return 'locked'
elseif not is_plain then
  local reply = { 'rules', now, snapshot(name, FEW_RUNS, topic, due, runs, notes, open_index, open) }
  if cursor then
    read_chunks(reply, index, log, first, math.min(first + limit, head), math.min(max_bytes, LOG_AHEAD_BYTES), cached)
    for kind in string.gmatch(keeps, '%S+') do
      call('HSET', topic, kind .. name, string.format('%s %d', stamp, server_time() + lock_for))
    end
  end
  return reply
end

local reply, stop = { 'run', now, first, 0 }, math.min(first + limit, head)
local reached, room, is_damaged = read_chunks(reply, index, log, first, stop, max_bytes + 0, cached)
if is_damaged or (reached < stop and room > 0) then
  return 'damaged'
end

local count = math.min(stop, reached) - first
local members = count % 8 > 0 and string.char(2 ^ (count % 8) - 1) or ''
if count >= 8 then
  members = string.rep('\255', math.floor(count / 8)) .. members
end
if older_run then
  call('HSET', runs, older_token, older_run)
  call('ZADD', due, older_due, older_token)
end
call(
  'HSET', topic,
  newest_field, token .. ' ' .. cursor .. string.format(' %d %d ', now + visibility, #members) .. members .. holder,
  cursor_field, string.format('%d', first + count),
  'version:' .. name, stamp,
  'subscriptions_version', stamp
)
reply[4] = count
return reply
