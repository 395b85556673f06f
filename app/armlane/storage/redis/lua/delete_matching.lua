-- Delete the keys of one SCAN step that start with a prefix. Returns the next cursor.
-- KEYS: the prefix, whose hash tag the keys share. ARGV: cursor, count.
local reply = redis.call('SCAN', ARGV[1], 'MATCH', KEYS[1] .. '*', 'COUNT', ARGV[2])
for _, key in ipairs(reply[2]) do
  redis.call('DEL', key)
end
return reply[1]
