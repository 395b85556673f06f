-- Append records to the queue, and prepend each to its user's list of open impressions.
-- KEYS: the queue, then the user's list for each record.
-- ARGV: max_queue_length (0 skips the queue), max_open_count, ttl_seconds, then the records.
local queue = KEYS[1]
local max_queue_length = tonumber(ARGV[1])
local max_open_count = tonumber(ARGV[2])
local ttl_seconds = ARGV[3]

if max_queue_length > 0 then
  if redis.call('LLEN', queue) >= max_queue_length then
    return redis.error_reply(
      'ERR the impression queue is full at ' .. ARGV[1] .. ' records; is a worker running?')
  end
  redis.call('RPUSH', queue, unpack(ARGV, 4))
end

for index = 1, #KEYS - 1 do
  local open_list = KEYS[1 + index]
  local record = ARGV[3 + index]
  if redis.call('LPUSH', open_list, record) > max_open_count then
    redis.call('RPOP', open_list)
  end
  redis.call('EXPIRE', open_list, ttl_seconds)
end
