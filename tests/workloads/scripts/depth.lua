-- SPDX-License-Identifier: Apache-2.0
-- depth.lua recursion|layers: as depth.php.
local shop = {}

function shop.handle_request_0()
  for _ = 1, 3 do
    local start = os.clock()
    for _ = 1, 10000000 do end
    print("took " .. 1e3 * (os.clock() - start))
  end
end

local function descend(depth)
  if depth > 0 then descend(depth - 1) else shop.handle_request_0() end
end

for n = 1, 28 do
  local text = "local shop = ... function shop.handle_request_%d(a, b) shop.handle_request_%d(a, b) end"
  load(text:format(n, n - 1), "@/usr/share/lua/5.4/shop/layer_" .. n .. ".lua")(shop)
end
os.execute("sleep 2")
if arg[1] == "layers" then shop.handle_request_28() else descend(27) end
