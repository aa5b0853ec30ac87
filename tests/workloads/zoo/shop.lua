-- SPDX-License-Identifier: Apache-2.0
-- The handlers of nginx-lua.conf. The last two run LuaJIT's own profiler.
local json, profile = require("dkjson"), require("jit.profile")
local render = require("markdown")
local text = io.open("page.md"):read("*a")
local shop, stacks = {}, {}

function shop.page()
  ngx.print(render(text))
end

function shop.order()
  ngx.req.read_body()
  local order, lines = json.decode(ngx.req.get_body_data()), {}
  for n = 1, 100 do lines[n] = { number = n, order = order, note = text:sub(n, n + 40) } end
  ngx.print(#json.decode(json.encode(lines)))
end

function shop.start_profile()
  profile.start("fi10", function(thread, count)
    local stack = profile.dumpstack(thread, "lZ;", -100)
    stacks[stack] = (stacks[stack] or 0) + count
  end)
end

function shop.stop_profile()
  profile.stop()
  ngx.print(json.encode(stacks))
end

return shop
