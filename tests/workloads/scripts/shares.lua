-- SPDX-License-Identifier: Apache-2.0
-- shares.lua SECONDS: as shares.php. Last, it prints what Lua itself calls the functions of some calls.
local SHORT = arg[1] / 16
local load = loadstring or load

local function count_to(limit)
  local sum = 0
  for i = 1, limit do sum = (sum + i) % 1009 end -- counts
  return sum
end

function spin(seconds)
  local finish = os.clock() + seconds
  while os.clock() < finish do count_to(10000) end -- spins
end

local Cart = {}

function Cart:sixty()
  spin(0.06) -- sixty
end

function Cart.thirty(...)
  spin(0.03) -- thirty
end

local function ten()
  spin(0.01) -- ten
end

local function descend(depth)
  if depth > 1 then descend(depth - 1) else spin(SHORT) end
end

local function search()
  local finish, text = os.clock() + 2 * SHORT, ("x"):rep(300)
  while os.clock() < finish do text:find(".-y") end
end

local function inner()
  coroutine.yield()
  spin(SHORT)
end

local function outer()
  local thread = coroutine.create(function() inner() end)
  coroutine.resume(thread)
  coroutine.resume(thread)
end

local function resume_twice()
  local wrapped = coroutine.wrap(function() outer() end)
  wrapped()
end

-- Each chunk is freed, and the next one takes its place. In LuaJIT, so do its traces.
local function make_and_free()
  local finish, turn = os.clock() + 3 * SHORT, 0
  while os.clock() < finish or turn < 150 do
    turn = turn + 1
    local kind = turn % 2 == 0 and "aaaa" or "bbbb"
    local made = load((("local function in_K() spin_K() end in_K()"):gsub("K", kind)), "=made")
    made()
    made = nil
    collectgarbage()
    if jit then jit.flush() end
  end
end

function spin_aaaa() spin(0.002) end

function spin_bbbb() spin(0.002) end

-- Each function that calls this is on a line of its own.
local told = {}
local function tell()
  local info = debug.getinfo(2, "nS")
  told[#told + 1] = info.linedefined .. "=" .. (info.name or "")
  spin(SHORT / 6)
end

local function call_in_each_way()
  local object = setmetatable({
    field = function() tell() end,
    method = function() tell() end,
    other = function() tell() end,
    maker = function() return function() tell() end end,
  }, {
    __index = function() tell() end,
    __newindex = function() tell() end,
    __add = function() tell() end,
    __concat = function() tell() end,
  })
  local function as_local() tell() end
  local function as_upvalue() tell() end
  local function by_tail() tell() end
  local function through() as_upvalue() return by_tail() end
  function as_global() tell() end
  object.field(1, { 2, 3 }, tostring(4) == "4")
  object:method()
  object.maker()()
  ;(object.other or as_local)()
  as_local()
  as_global()
  through()
  object.absent = object.absent
  local _ = object + 1, object .. "x"
  for _ in function() tell() end do end
  pcall(function() tell() end)
  table.sort({ 1, 2 }, function() tell() end)
  string.gsub("x", "x", function() tell() end)
end

-- A recursion whose runs of equal frames are broken in each way. The stack is "NAME:DEFINED:LINE".
local stack = {}
local function tell_stack()
  for level = 2, math.huge do
    local info = debug.getinfo(level, "nSl")
    if info.what == "main" then break end
    if info.what ~= "tail" then
      table.insert(stack, 1, ("%s:%d:%d"):format(info.name or "", info.linedefined, info.currentline))
    end
  end
  spin(SHORT)
end

local chain = setmetatable({}, { __index = function(self, depth)
  if depth > 0 then depth = self[depth - 1] else tell_stack() end
end })
local alias
local function tangle(depth)
  if depth == 0 then depth = chain[3]
  elseif depth % 7 == 0 then return tangle(depth - 1)
  elseif depth % 10 == 0 then alias(depth - 1)
  elseif depth % 11 == 0 then pcall(tangle, depth - 1)
  else tangle(depth - 1) end
end
alias = tangle

print("ready")
io.stdout:flush()
io.read()
local spent = { 0, 0, 0 }
while spent[1] + spent[2] + spent[3] < tonumber(arg[1]) do
  local times = { os.clock() }
  Cart:sixty()
  times[2] = os.clock()
  Cart.thirty(1, 2)
  times[3] = os.clock()
  ten()
  times[4] = os.clock()
  for i = 1, 3 do spent[i] = spent[i] + times[i + 1] - times[i] end
end
descend(150)
search()
resume_twice()
make_and_free()
call_in_each_way()
tangle(40)
print(table.concat(spent, " "))
print(table.concat(stack, " "))
print(table.concat(told, "\n"))
