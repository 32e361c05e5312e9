#pragma once

#include <string_view>

namespace taskgate::redis::detail {

// The server's half, which follows `window_script`: the only code that changes a limit's keys.
// docs/redis-servers.md has their layout. The script of 0.1 may run between any two calls, and it
// neither knows nor disturbs the fields that were added since.
//
// A member is one gate. It states totals ("I keep 3 slots and want 5 in all"), never steps, so a
// call whose reply was lost is simply followed by the next. `used` is the sum of what the members
// hold. It rises in two ways only: by a grant, which needs `used < size` and an open limit, or by a
// member's word that tasks of its own still run, which is believed even beyond the size.
//
// With a rate, a slot is granted together with the quota for a start, or not at all.
inline constexpr std::string_view script = R"lua(
local state, leases, queue, rate_key = unpack(KEYS)
local occasion, channels, id, identity_field, identity, known_rate = unpack(ARGV, 1, 6)
local uptime, lease, known_size, known_resized, known_block = unpack(numbers(ARGV[7]))
local sequence, kept, released, wanted, throttle = unpack(numbers(ARGV[8]))
local kept_quota, my_needs, spent, refunds = unpack(ARGV, 9, 12)

local time = redis.call('TIME')
local microseconds = time[1] * 1000000 + time[2]
local now = math.floor(microseconds / 1000)

-- The state

local stored = {}
local fields = {'version', 'size', 'resized', 'used', 'block', 'lease', 'opens', 'server', 'marker',
                'audited', 'throttled', 'rate', 'rate_ends', 'borrowers', 'borrower_served', 'alarm'}
for i, value in ipairs(redis.call('HMGET', state, unpack(fields))) do stored[fields[i]] = value end
local exists = stored.version == '1'
if not exists then
    if redis.call('EXISTS', state) == 1 then return {'version', stored.version or 'none'} end
    if occasion == 'resize' then return {'absent'} end
end
local function stored_number(field) return tonumber(stored[field]) or 0 end
local size, resized = tonumber(stored.size) or known_size, stored_number('resized')
local used, block, opens = stored_number('used'), stored_number('block'), stored_number('opens')
local longest_lease, throttled = tonumber(stored.lease) or lease, stored_number('throttled')
local last_call = math.min(now, math.floor(block / 1000))

local updates = {}
local function store(field, value)
    table.insert(updates, field)
    table.insert(updates, value)
end

-- The latest resize wins, even if only a client remembers it. A newcomer must know the size.
if occasion == 'resize' then
    size, resized = known_size, math.max(now, resized + 1)
elseif known_resized > resized then
    size, resized = known_size, known_resized
elseif size ~= known_size and (occasion == 'join' or known_resized == resized) then
    return {'size', size}
end

local had_rate = now < stored_number('rate_ends') and stored.rate
local rated = known_rate ~= ''
if rated and had_rate and had_rate ~= known_rate then return {'rate', had_rate} end

if lease > longest_lease then
    if now < opens then opens = opens + lease - longest_lease end
    longest_lease = lease
end
local lease_end = now + longest_lease

local rate = rated and known_rate or had_rate
local window = rate and read_window(rate_key, rate, now, lease_end)
if rated then
    store('rate', rate)
    store('rate_ends', lease_end + longest_lease)
end

-- If leases may have been forgotten, grant nothing until they would have run out. A restart breaks
-- every connection, so the first call on each is enough to notice one.
local greeting = occasion ~= 'update'
if not exists then
    local last_expiry = tonumber(redis.call('ZRANGE', leases, -1, -1, 'WITHSCORES')[2])
    if occasion == 'join' and not last_expiry then
        opens = math.min((time[1] - uptime + 1) * 1000, now) + lease
    else
        opens = math.max(lease_end, last_expiry or 0)
    end
    redis.call('DEL', leases, queue)
elseif (greeting and stored[identity_field] ~= identity) or block < known_block
    or (had_rate and not window.existed) then
    opens = math.max(opens, lease_end)
end
if greeting or not exists then store(identity_field, identity) end

-- The script of 0.1 knows no throttle, but it obeys `opens`.
local newly_throttled = throttle > 0 and now + throttle > throttled
if newly_throttled then
    throttled = now + throttle
    store('throttled', throttled)
end
opens = math.max(opens, throttled)
local open = now >= opens

-- The members

local members = {}
local function member(name)
    if not members[name] then
        local record = redis.call('HGET', state, 'member:' .. name)
        local latest, held, queued = string.match(record or '0 0 0', '(%d+) (%d+) (%d+)')
        members[name] = {known = record, sequence = tonumber(latest),
                         held = tonumber(held), queued = tonumber(queued)}
    end
    return members[name]
end

local function parse_needs(text)
    local first, each, extra, charge = unpack(numbers(text))
    return {first = first, each = each, extra = extra, charge = charge}
end

-- False for a member that no rate binds.
local function needs_of(name)
    local whom = member(name)
    if whom.needs == nil then
        local record = window and whom.known and redis.call('HGET', state, 'needs:' .. name)
        whom.needs = record and parse_needs(record) or false
    end
    return whom.needs
end

local function forget(name)
    redis.call('HDEL', state, 'member:' .. name, 'needs:' .. name)
    redis.call('ZREM', leases, name)
end

local function add_places(name, count)
    local places = {}
    for place = 1, count do places[place] = name end
    if count > 0 then redis.call('RPUSH', queue, unpack(places)) end
end

-- Rebuilds `leases` and `queue` from the members' records, in case either key was evicted.
local function audit()
    local leased, places, in_queue = {}, 0, {}
    for _, name in ipairs(redis.call('ZRANGE', leases, 0, -1)) do leased[name] = true end
    for _, field in ipairs(redis.call('HKEYS', state)) do
        local kind, name = string.match(field, '^(%a+):(.*)')
        if kind == 'member' then
            places = places + member(name).queued
            if not leased[name] then redis.call('ZADD', leases, last_call + longest_lease, name) end
        elseif kind == 'needs' and not member(name).known then
            forget(name)
        end
    end
    store('audited', now)
    if redis.call('LLEN', queue) >= places then return end
    for _, name in ipairs(redis.call('LRANGE', queue, 0, -1)) do
        in_queue[name] = (in_queue[name] or 0) + 1
    end
    for name, whom in pairs(members) do add_places(name, whom.queued - (in_queue[name] or 0)) end
end

local function first_lease() return redis.call('ZRANGE', leases, 0, 0, 'WITHSCORES') end
local first = first_lease()
if (used > 0 and not first[1])
    or math.abs(now - stored_number('audited')) >= math.min(longest_lease / 4, 500) then
    audit()
    first = first_lease()
end
while first[1] and tonumber(first[2]) <= now do
    used = used - member(first[1]).held
    members[first[1]] = nil
    forget(first[1])
    redis.call('LREM', queue, 0, first[1])
    first = first_lease()
end
local next_expiry = tonumber(first[2]) or lease_end

-- Granting

local told = {}  -- the members to save, and to send a notice
local blocked    -- the member that the rate keeps waiting, and with it all behind

local function try_pay(name, cost)
    if not window.try_reserve(name, cost) then
        blocked = {name = name, cost = cost}
        return false
    end
    local needs = needs_of(name)
    if needs.extra > 0 then
        window.reserve_extra(name, needs.extra, needs.each, math.max(redis.call('ZCARD', leases), 1))
        needs.extra = 0
    end
    return true
end

local function try_grant_slot(name)
    local whom, needs = member(name), needs_of(name)
    if needs then
        if not try_pay(name, needs.first) then return false end
        needs.first = needs.each
    end
    whom.held, used = whom.held + 1, used + 1
    return true
end

-- Awaited work borrows a slot and needs only quota. It has a line of its own, since those in the
-- queue may be waiting for that very slot. The two lines take turns.
local borrowers, borrower_served = {}, stored.borrower_served == '1'
for name in string.gmatch(stored.borrowers or '', '%S+') do table.insert(borrowers, name) end

local function serve_borrower()
    local name = borrowers[1]
    local needs = needs_of(name)
    if needs and needs.charge then
        if not try_pay(name, needs.charge) then return end
        needs.charge, told[name], borrower_served = nil, true, true
    end
    table.remove(borrowers, 1)
end

local front, passed = {}, 0
local function trim_queue()
    if passed > 0 then redis.call('LTRIM', queue, passed, -1) end
end
local function first_waiter()
    while true do
        if passed == #front then
            trim_queue()
            front, passed = redis.call('LRANGE', queue, 0, math.min(size - used, 256) - 1), 0
        end
        local name = front[passed + 1]
        if not name or member(name).queued > 0 then return name end
        passed = passed + 1
    end
end

local function serve_lines()
    while open and not blocked do
        local name = used < size and first_waiter()
        if borrowers[1] and not (name and borrower_served) then
            serve_borrower()
        elseif not name then
            break
        elseif try_grant_slot(name) then
            member(name).queued, passed = member(name).queued - 1, passed + 1
            told[name], borrower_served = true, false
        end
    end
    trim_queue()
end

-- The caller's claim

local me = member(id)
local lapsed = kept > 0 and open and not me.known

local function apply_quota_claim()
    window.set_reserved(id, unpack(numbers(kept_quota)))
    local list = numbers(spent)
    for i = 1, #list, 3 do window.spend(now - list[i], list[i + 1], list[i + 2]) end
    list = numbers(refunds)
    for i = 1, #list, 2 do window.refund(list[i], list[i + 1]) end

    me.needs = parse_needs(my_needs)
    for _, name in ipairs(borrowers) do
        if name == id then return end
    end
    if me.needs.charge then table.insert(borrowers, id) end
end

local function apply_slot_claim()
    -- What the caller neither keeps nor releases was granted without its hearing of it.
    local others = used - me.held
    local entitled = open and math.min(me.held - released, wanted, size - others) or 0
    me.sequence, me.held, used = sequence, kept, others + kept
    while me.held < entitled and try_grant_slot(id) do end
    blocked = nil
    local surplus = me.held + me.queued - wanted
    if surplus > 0 then
        redis.call('LREM', queue, -surplus, id)
        me.queued = me.queued - surplus
    end
end

local function grant_or_queue_rest()
    if open and used < size and not blocked then  -- so nobody is queued
        me.queued = 0
        while me.held < wanted and used < size and try_grant_slot(id) do end
    end
    add_places(id, wanted - me.held - me.queued)
    me.queued = wanted - me.held
    if wanted > 0 or (me.needs and me.needs.charge) then
        redis.call('ZADD', leases, now + lease, id)
        told[id] = true
    else
        if me.known then forget(id) end
        told[id] = nil
    end
end

-- An older call can arrive late, on a connection that its sender has given up.
local current = sequence > me.sequence
if current and rated then apply_quota_claim() end
if current then apply_slot_claim() end
serve_lines()
if current then grant_or_queue_rest() end

-- Saving and telling

-- Only the first in line keeps an alarm for the rate, or the whole fleet would call at once.
local blocked_for = blocked and window.fits_at(blocked.cost) - now or 0
if window then
    local alarm = blocked and string.format('%s %.0f', blocked.name, now + blocked_for) or ''
    if blocked and alarm ~= stored.alarm then told[blocked.name] = true end
    store('alarm', alarm)
    store('borrowers', table.concat(borrowers, ' '))
    store('borrower_served', borrower_served and 1 or 0)
    window.save()
end
if newly_throttled then
    for _, name in ipairs(redis.call('ZRANGE', leases, 0, -1)) do told[name] = true end
end

-- A block of fencing tokens for each. The clock carries the count over a restart.
block = math.max(block, known_block, microseconds)
local function news_for(name)
    block = block + 1
    local starts, cost = 0, 0
    if window then starts, cost = window.reserved(name) end
    local alarm = blocked and blocked.name == name and blocked_for or 0
    return as_text{member(name).sequence, member(name).held, block, starts, cost, alarm,
                   blocked_for, math.max(throttled - now, 0)}
end

local my_news, notices = news_for(id), {}
for name in pairs(told) do
    local whom = member(name)
    local needs = whom.needs
    redis.call('HSET', state, 'member:' .. name, as_text{whom.sequence, whom.held, whom.queued})
    if needs then
        redis.call('HSET', state, 'needs:' .. name,
            as_text{needs.first, needs.each, needs.extra, needs.charge})
    end
    if name ~= id then notices[name] = news_for(name) end
end
-- The script of 0.1 needs a `server`. A later pair in `updates` overrides this one.
redis.call('HSET', state, 'version', 1, 'size', size, 'resized', resized, 'used', used,
    'block', block, 'lease', longest_lease, 'opens', opens, 'server', stored.server or '',
    unpack(updates))
for _, key in ipairs{state, leases, queue} do
    redis.call('PEXPIRE', key, math.max(2 * longest_lease, throttled - now))
end

for name, news in pairs(notices) do
    local client, number = string.match(name, '(%d+)%.(%d+)')
    redis.call('PUBLISH', channels .. client, number .. ' ' .. news)
end

-- Nobody announces that a lease ran out or that the limit opened, so say when to look again.
local look_again = (open and next_expiry or opens) - now
return {'ok', my_news, lapsed and 1 or 0, look_again, size, resized, now}
)lua";

}  // namespace taskgate::redis::detail
