/* SPDX-License-Identifier: Apache-2.0 */
/* What a server's reply means for the request: 429, 413, Retry-After and the like. Any thread. */
#pragma once

#include "sink/http.h"

/* Fills in @result from the reply's HTTP status, with the server's @message as its reason. */
void http_classify(const struct http_reply *reply, const char *message, struct send_result *result);

/* Sets the reason to "@lead: @message", with every secret of the request taken out. */
void http_explain(const struct http_reply *reply, const char *lead, const char *message,
		  struct send_result *result);

/* What a server's @message means, whatever its status. SEND_OK, which is 0, if it is not known. */
enum send_status http_status_in(const char *message);

/* How many labels too many @message complains of, or 0. */
size_t http_excess_labels(const char *message);
