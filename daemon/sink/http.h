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

/* The rest are in http_status.c, and are for classifiers. */

/* Fills in @result from the reply's HTTP status, with the server's @message as its reason. */
void http_classify(const struct http_reply *reply, const char *message, struct send_result *result);

/* Sets the reason to "@lead: @message", with every secret of the request taken out. */
void http_explain(const struct http_reply *reply, const char *lead, const char *message,
		  struct send_result *result);

/* What a server's @message means, whatever its status. SEND_OK, which is 0, if it is not known. */
enum send_status http_status_in(const char *message);

/* How many labels too many @message complains of, or 0. */
size_t http_excess_labels(const char *message);
