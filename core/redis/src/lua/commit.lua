-- Runs a transaction's commands, if all that it read still holds. Redis undoes nothing, so every
-- check comes before the first write.

if not versions_hold() then
  return { 'conflict' }
elseif any_holds_up(next_locks()) then
  return { 'locked' }
end
release(next_locks())

-- Gives a run a new due time and ending, and keeps whatever members settling calls have left it.
local function renew()
  local topic, due_index, runs, newest_field = next_key(), next_key(), next_key(), next_text()
  local token, due, ending = next_text(), next_text(), next_text()
  local newest = string.match(call('HGET', topic, newest_field) or '', '^' .. token .. ' (.*)$')
  local run = newest or call('HGET', runs, token)
  if not run then
    return
  end
  local first, size, rest = string.match(run, '^(%d+) %d+ (%d+) (.*)$')
  call('HSET', runs, token, first .. ' ' .. due .. ' ' .. size .. ' ' .. string.sub(rest, 1, size) .. ending)
  call('ZADD', due_index, due, token)
  if newest then
    call('HSET', topic, newest_field, '')
  end
end

local picked
for command in next_text do
  if command == 'renew' then
    renew()
  elseif command == 'pick' then
    picked = pick()
  else
    call(command, next_key(), next_list())
  end
end
return { 'done', picked }
