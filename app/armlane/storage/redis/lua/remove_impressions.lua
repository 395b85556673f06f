-- Remove the first record_count records of the queue, if last_record is still the last of them.
-- KEYS: the queue. ARGV: record_count, last_record. Returns 1 if they were removed, or else 0.
local queue = KEYS[1]
local record_count = tonumber(ARGV[1])
local last_record = ARGV[2]

if redis.call('LINDEX', queue, record_count - 1) ~= last_record then
  return 0
end
redis.call('LTRIM', queue, record_count, -1)
return 1
