-- Forgets some dedup ids that have left the window, and says whether there may be more.

local topic, hash, index = unpack(KEYS)
local STEP, GROUPS_AT_ONCE = 1024, 32

local row = call('HMGET', topic, 'format', 'dedup_window')
if row[1] ~= FORMAT then
  return { 'done', 0 }
end
local lapsed_by, seen = (ARGV[1] == '' and server_time() or ARGV[1]) - row[2], 0
while seen < STEP do
  local groups = call('ZRANGE', index, '-inf', string.format('%d', lapsed_by), 'BYSCORE', 'LIMIT', '0', GROUPS_AT_ONCE)
  if #groups == 0 then
    return { 'done', 0 }
  end
  for _, digests in ipairs(groups) do
    local keys, lapsed = {}, {}
    for place = 1, #digests, 16 do
      keys[#keys + 1] = string.sub(digests, place, place + 15)
    end
    -- One may have been used again since.
    for i, use in ipairs(call('HMGET', hash, unpack(keys))) do
      lapsed[#lapsed + 1] = use and string.sub(use, 17) + 0 <= lapsed_by and keys[i] or nil
    end
    if #lapsed > 0 then
      call('HDEL', hash, unpack(lapsed))
    end
    call('ZREM', index, digests)
    seen = seen + #keys
    if seen >= STEP then
      break
    end
  end
end
return { 'done', 1 }
