/* SPDX-License-Identifier: Apache-2.0 */
/* The names of the labels that we give samples, and that views and sinks read. Any thread. */
#pragma once

#define PROFILE_LABEL_PROCESS "comm" /* absent for kernel threads, whose root frame names them */
#define PROFILE_LABEL_EXECUTABLE "process.executable.name" /* only where comm is another name */
#define PROFILE_LABEL_THREAD "thread_name"
#define PROFILE_LABEL_PID "pid"
#define PROFILE_LABEL_TID "tid" /* only in recordings */
#define PROFILE_LABEL_SERVICE "service_name"
#define PROFILE_LABEL_HOST "host"
#define PROFILE_LABEL_SOURCE "source"
#define PROFILE_LABEL_TYPE "__name__" /* the type's series name; CPU samples have none */
#define PROFILE_LABEL_CAUSE "cause"
#define PROFILE_LABEL_IDLE "idle" /* "true" or "false", on every wall sample */
#define PROFILE_LABEL_HEAP "heap" /* "native" or a runtime's name, on every sample of memory */
#define PROFILE_LABEL_STATE "goroutine_state"
#define PROFILE_LABEL_SPAN "span_id"
#define PROFILE_LABEL_TRACE "trace_id"
/* The endpoint whose scraped profile replaces the sample, if it answers. Never stored. */
#define PROFILE_LABEL_ENDPOINT "__endpoint__"
#define PROFILE_LABEL_TIME "pyroprof::time" /* numeric; pprof/times.h has its meaning */
#define PROFILE_LABEL_BASE "pprof::base" /* on the negated samples of a difference */

#define LABEL_UNIT "systemd_unit"
#define LABEL_CONTAINER "container"
#define LABEL_CONTAINER_ID "container_id"
#define LABEL_IMAGE "image"
#define LABEL_CLUSTER "cluster"
#define LABEL_NODE "node"
#define LABEL_NAMESPACE "namespace"
#define LABEL_POD "pod"
#define LABEL_POD_UID "pod_uid"

/* The kinds of a pod's owners, with an owner before what it owns. */
#define LABEL_WORKLOADS(each)                                                                \
	each("deployment") each("statefulset") each("daemonset") each("cronjob") each("job") \
		each("replicaset")

#define PROFILE_NATIVE_HEAP "native"
#define PROFILE_NO_SERVICE "unknown_service"
#define PROFILE_OVERFLOW_SERVICE "overflow" /* for the targets beyond the limit on series */
#define PROFILE_OVERFLOW_NAME "[other]"
