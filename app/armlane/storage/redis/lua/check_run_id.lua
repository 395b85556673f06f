-- Return the server's run id if it differs from the stored one, and otherwise false.
-- KEYS: the stored run id. A server that denies INFO has the constant run id 'unknown'.
local is_allowed, info = pcall(redis.call, 'INFO', 'server')
local run_id = is_allowed and string.match(info, 'run_id:(%x+)') or 'unknown'
return redis.call('GET', KEYS[1]) ~= run_id and run_id
