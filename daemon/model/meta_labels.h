/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The names of a target's discovered labels, which relabel rules read. They match those of
 * Prometheus and Alloy wherever those have one. Any thread.
 */
#pragma once

#define META_CGROUP_PATH "__meta_process_cgroup_path"
#define META_CGROUP_NAME "__meta_cgroup_name" /* only for a path of unknown form */
#define META_CGROUP_USER "__meta_cgroup_user_id" /* the user that the cgroup is delegated to */
#define META_UNIT "__meta_systemd_unit"
#define META_COMM "__meta_process_comm"
#define META_PROGRAM "__meta_process_program" /* the comm that exec set */
#define META_THREAD "__meta_thread_name"

#define META_CONTAINER_ID "__container_id__"
#define META_OUTER_ID "__meta_container_outer_id"
#define META_RUNTIME "__meta_container_runtime"
#define META_CONTAINER_NAME "__meta_container_name"
#define META_IMAGE "__meta_container_image"

#define META_DOCKER "__meta_docker_container_"
#define META_DOCKER_LABEL META_DOCKER "label_"
#define META_ECS_TASK "__meta_ecs_task_id"
#define META_NOMAD_ALLOCATION "__meta_nomad_alloc_id"
#define META_NOMAD_TASK "__meta_nomad_task"

#define META_KUBERNETES "__meta_kubernetes_"
#define META_NAMESPACE META_KUBERNETES "namespace"
#define META_NODE META_KUBERNETES "node_name"
#define META_POD META_KUBERNETES "pod_"
#define META_POD_UID META_POD "uid"
#define META_POD_NAME META_POD "name"
#define META_POD_NODE META_POD "node_name"
#define META_POD_CONTAINER META_POD "container_name"
#define META_POD_IP META_POD "ip"
#define META_PORT_NAMED META_POD "port_named_" /* plus a port's name: its number */
#define META_PORT_OWNER META_POD "port_container_" /* plus a port's number: its container */
#define META_PORTS_OF META_POD "ports_of_" /* plus a container: NUMBER/PROTOCOL/NAME,... */
#define META_INIT_OF META_POD "init_of_" /* plus a container: whether it is an init container */
#define META_CONTAINER_PORT META_POD "container_port_"

/* Rules may set these, to choose how a target is profiled. */
#define CHOICE_FREQUENCY "__frequency__"
#define CHOICE_TYPES "__profile_types__"

/* Rules may set these, to have the target's own pprof endpoint scraped. */
#define CHOICE_ADDRESS "__address__"
#define CHOICE_SCHEME "__scheme__"
#define CHOICE_PATH_PREFIX "__profile_path_prefix__"
#define CHOICE_SCRAPE_TYPES "__scrape_types__"
#define CHOICE_GODELTAPROF "__godeltaprof__"

#define CONTAINER_ID_LENGTH 64
#define HEX_DIGITS "0123456789abcdef"
#define LABEL_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* Joins @prefix and @key, with _ for each character that a name cannot hold. Free it. */
char *meta_label_name(const char *prefix, const char *key);

/* An IPv4 or IPv6 address with a port, as a URL has them. The caller frees it. */
char *meta_label_address(const char *ip, const char *port);
