-- Adds chunks at the head of a log. After the clock, each has three arguments: its count, the end
-- of its entry in the index, and its body unless that is in the entry.

local arguments, topic, index, log = ARGV, KEYS[1], KEYS[2], KEYS[3]

local row = call('HMGET', topic, 'format', 'head', 'log_lock')
if row[1] ~= FORMAT then
  return 'missing'
elseif row[3] and holds_up(row[3]) then
  return 'locked'
end

-- Listeners hear it once the script has ended. Notifying first keeps a refusal harmless.
call('SPUBLISH', topic, '')

local first, time = row[2], arguments[1] == '' and call('TIME') or { '0', arguments[1] }
for at = 2, #arguments, 3 do
  local count, ending, body = arguments[at], arguments[at + 1], arguments[at + 2]
  local head = call('HINCRBY', topic, 'head', count)
  local last = count == '1' and first or string.format('%d', head - 1)
  call('ZADD', index, last, first .. ' ' .. last .. ' ' .. time[1] .. ' ' .. time[2] .. ending)
  if body ~= '' then
    call('HSET', log, last, body)
  end
  first = arguments[at + 3] and string.format('%d', head)
end
return 'done'
