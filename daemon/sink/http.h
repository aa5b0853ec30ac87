/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Sends a sink's requests as concurrent HTTP POSTs through libcurl, and classifies the replies.
 * Redirects are not followed. Only the thread that owns the session may call it.
 */
#pragma once

#include "sink/http_config.h"
#include "sink/kind.h"

/* A header that is absent is "". */
struct http_reply {
	long status;
	byte_vec body; /* at most its first 64 KiB, with a NUL past the end */
	const char *type, *retry_after, *grpc_status, *grpc_message, *grpc_details;
	text_list secrets; /* the request's credentials, which a server may echo */
};

typedef void http_classifier(const struct http_reply *reply, struct send_result *result);

/*
 * A kind's @send calls http_send(), and http_close() is its @close. The session's config must begin
 * with a struct http_config. @classify sets the result of each request that gets a reply.
 */
void http_send(struct sink_session *session, struct request *const *requests, size_t count,
	       http_classifier *classify);
void http_close(void *state);

/* Sets @result from the reply's HTTP status and the server's @message. See http_status.c. */
void http_classify(const struct http_reply *reply, const char *message, struct send_result *result);

/* Sets the reason to "@lead: @message", with every secret of the request taken out. */
void http_explain(const struct http_reply *reply, const char *lead, const char *message,
		  struct send_result *result);

/* Returns what a known error @message means, whatever its HTTP status; or else SEND_OK, 0. */
enum send_status http_status_in(const char *message);

/* Returns by how many labels @message says that a series is over the limit, or 0. */
size_t http_excess_labels(const char *message);
