-- Acquire or renew a lease. Returns 1 on success, or 0 if it has another holder.
-- KEYS: the lease. ARGV: holder_id, ttl_seconds (0 releases the lease).
local current_holder_id = redis.call('GET', KEYS[1])
if current_holder_id and current_holder_id ~= ARGV[1] then
  return 0
end
redis.call('PERSIST', KEYS[1]) -- See execute_ignoring_oom.lua.
redis.call('SET', KEYS[1], ARGV[1])
return redis.call('EXPIRE', KEYS[1], ARGV[2])
