/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Sends a sink's requests as HTTP POSTs, side by side, through libcurl. It follows no redirect. One
 * thread at a time.
 */
#pragma once

#include "sink/http_config.h"
#include "sink/kind.h"

/* Texts are "" if absent. */
struct http_reply {
	long status;
	byte_vec body; /* its start, with a NUL past the end */
	const char *type, *retry_after, *grpc_status, *grpc_message, *grpc_details;
	text_list secrets; /* those of the request, which a server may echo */
};

typedef void http_classifier(const struct http_reply *reply, struct send_result *result);

/*
 * For a kind's @send and @close. @session's config must be a struct http_config. @classify sets the
 * result of each request that gets a reply.
 */
void http_send(struct sink_session *session, struct request *const *requests, size_t count,
	       http_classifier *classify);
void http_close(void *state);
