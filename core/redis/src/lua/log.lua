-- Reading a log, whose index `chunks.rs` describes.

-- Adds to `reply` the entry of each chunk that overlaps the offsets from `from` up to `stop`, while
-- there is room. Its body follows, unless it is in the entry or the entry is `cached`.
-- Returns the offset to go on from, the room that is left, and whether a body was missing.
local function read_chunks(reply, index, log, from, stop, room, cached)
  local page, is_damaged = 1, false
  while from < stop and room > 0 do
    local page_from = from
    local found =
      call('ZRANGE', index, string.format('%d', from), '+inf', 'BYSCORE', 'LIMIT', '0', string.format('%d', page))
    for at = 1, #found do
      local entry = found[at]
      local first, last, size, inline = string.match(entry, '^(%d+) (%d+) %d+ %d+ %d+ (%d+) (=?)')
      if first + 0 >= stop then
        return from, room, is_damaged
      end
      reply[#reply + 1] = entry
      if inline == '' and entry ~= cached then
        local body = call('HGET', log, last)
        reply[#reply + 1], is_damaged = body, is_damaged or not body
      end
      from, room = last + 1, room - size
      if from >= stop or room <= 0 then
        return from, room, is_damaged
      end
    end
    if #found < page then
      break
    end
    -- The next chunks are likely to be as long as these.
    page = math.min(math.ceil((stop - from) * page / (from - page_from)), 1000)
  end
  return from, room, is_damaged
end
