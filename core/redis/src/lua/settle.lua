-- Clears members of runs, and leaves notes. `layout.rs` says how both are written.
--
-- Each token comes once, with a note's body or no text, a count of spans and the ends of each. The
-- answer is the time of the notes, and each run as it was.

local arguments, topic, runs, due, notes = ARGV, KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local name, stamp, clock, wake = arguments[1], arguments[2], arguments[3], arguments[4]
local newest_field = 'newest:' .. name

local row = call('HMGET', topic, 'format', newest_field, 'lock:' .. name, 'whole_lock')
if row[1] and row[1] ~= FORMAT then
  return { 'format', row[1] }
elseif (row[3] and holds_up(row[3])) or (row[4] and holds_up(row[4])) then
  return 'locked'
elseif wake == '1' then
  call('SPUBLISH', topic, '')
end
local newest = row[2] or ''
local newest_token, newest_run = string.match(newest, '^(%d+) (.*)$')

-- Clears bits `from` to `to`, both within `open`.
local function without(open, from, to)
  local first_byte, last_byte = (from - from % 8) / 8 + 1, (to - to % 8) / 8 + 1
  local below = string.byte(open, first_byte) % 2 ^ (from % 8)
  local last = string.byte(open, last_byte)
  local above = last - last % 2 ^ (to % 8 + 1)
  local middle = first_byte == last_byte and string.char(below + above)
    or string.char(below) .. string.rep('\0', last_byte - first_byte - 1) .. string.char(above)
  return string.sub(open, 1, first_byte - 1) .. middle .. string.sub(open, last_byte + 1)
end

local reply, any_changed, at = { 'done', 0 }, false, 5
while arguments[at] do
  local token, note, spans = arguments[at], arguments[at + 1], arguments[at + 2]
  local run = token == newest_token and newest_run or call('HGET', runs, token)
  reply[#reply + 1] = run

  if run then
    local numbers, first, size = string.match(run, '^((%d+) %d+ (%d+) )')
    local was_open = string.sub(run, #numbers + 1, #numbers + size)
    local open = was_open
    for span = at + 3, at + 1 + 2 * spans, 2 do
      local from, to = math.max(arguments[span] - first, 0), math.min(arguments[span + 1] - first, #open * 8 - 1)
      if from <= to then
        open = without(open, from, to)
      end
    end

    if note ~= '' then
      any_changed = true
      if reply[2] == 0 then
        reply[2] = clock == '' and server_time() or clock + 0
      end
      call('RPUSH', notes, string.format('%s %s %d %s ', token, first, reply[2], size) .. was_open .. note)
    end
    if open ~= was_open then
      any_changed = true
      local left = string.find(open, '[^%z]') and numbers .. open .. string.sub(run, #numbers + #open + 1)
      if token == newest_token then
        newest = left and token .. ' ' .. left or ''
      elseif left then
        call('HSET', runs, token, left)
      else
        call('HDEL', runs, token)
        call('ZREM', due, token)
      end
    end
  end
  at = at + 3 + 2 * spans
end

if any_changed then
  call('HSET', topic, newest_field, newest, 'settled:' .. name, stamp, 'subscriptions_version', stamp)
end
return reply
