// SPDX-License-Identifier: Apache-2.0
#include "../../../labels/c/pyroprof_labels.h"
#include "../spin.h"

SPINNER(order)
SPINNER(search)
SPINNER(idle)

static void handle(const char *controller, void (*work)(double), double ms)
{
	PYROPROF_LABEL("controller", controller);
	work(ms);
}

void serve(double ms)
{
	idle(ms / 2);
	PYROPROF_LABEL("controller", "hidden");
	PYROPROF_LABEL("http.route", "/a\xff");
	PYROPROF_LABEL("service_name", "impostor");
	PYROPROF_LABEL("__name__", "impostor");
	for (int i = 0; i < 10; i++) {
		handle("order", order, 0.07 * ms);
		handle("search", search, 0.03 * ms);
	}
}
