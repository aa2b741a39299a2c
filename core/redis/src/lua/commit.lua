-- Runs a transaction's commands, if all that it read still holds. Redis undoes nothing, so every
-- check comes before the first write.

if not versions_hold() then
  return { 'conflict' }
elseif any_holds_up(next_locks()) then
  return { 'locked' }
end
release(next_locks())
for command in next_text do
  call(command, next_key(), next_list())
end
return { 'done' }
