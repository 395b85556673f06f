-- Return the records of each list that contain the substring given for that list, and the oldest
-- record of each list that is full.
-- KEYS: the queue (unused), then the lists. ARGV: max_open_count, then one substring for each list.
local max_open_count = tonumber(ARGV[1])
local matches = {}
local last_records = {}
for index = 2, #KEYS do
  local records = redis.call('LRANGE', KEYS[index], 0, -1)
  for _, record in ipairs(records) do
    if string.find(record, ARGV[index], 1, true) then
      matches[#matches + 1] = record
    end
  end
  last_records[#last_records + 1] = records[max_open_count]
end
return {matches, last_records}
