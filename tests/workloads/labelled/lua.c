// SPDX-License-Identifier: Apache-2.0
/* Runs order() in LuaJIT, under a label. */
#include "../../../labels/c/pyroprof_labels.h"

#include <luajit-2.1/lauxlib.h>
#include <luajit-2.1/lualib.h>

static const char *const SCRIPT = "local function order(seconds)\n"
				  "  local finish = os.clock() + seconds\n"
				  "  while os.clock() < finish do for _ = 1, 99999 do end end\n"
				  "end\n"
				  "order(...)";

void serve(double ms)
{
	lua_State *state = luaL_newstate();

	PYROPROF_LABEL("controller", "order");
	luaL_openlibs(state);
	luaL_loadstring(state, SCRIPT);
	lua_pushnumber(state, ms / 1000);
	lua_pcall(state, 1, 0, 0);
}
