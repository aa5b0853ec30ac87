# SPDX-License-Identifier: Apache-2.0
# docs/reference/kubernetes.md describes these values.

image:
  repository: localhost/pyroprof
  # Empty for the chart's version.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Where profiles go, by name. A sink has the keys of the daemon's config, and its type defaults to
# its name. With none, profiles stay on each node, in archive/ under stateDir.
#
#   pyroscope:
#     url: https://profiles.example.net
#     username: "123456"
#     password_file: {secret: grafana-cloud, key: token}
#   collector:
#     type: otlp
#     url: http://otel-collector.monitoring:4317
#     protocol: grpc
sinks: {}

# The rest of the daemon's config file. A change is reloaded, with no restart.
config:
  profile_types: [cpu]
  relabel_configs: []
  labels:
    host: ${NODE_NAME}
  kubernetes:
    cluster_name: ""
  listen:
    # Without this, and without a token, any pod could pull any node's profiles.
    metrics_only: true

# The init container that loads the kernel module.
module:
  enabled: true
  image:
    # Empty for the daemon's, with "-module" added.
    repository: ""
    # Empty for the daemon's.
    tag: ""
  # A volume that has prebuilt modules, each as KERNEL_RELEASE/pyroprof.ko.
  # For example, {hostPath: {path: /opt/pyroprof/modules, type: DirectoryOrCreate}}.
  prebuiltVolume: {}
  # For example, {walk_max_us: 250}.
  parameters: {}
  # The compiler needs up to 1 GiB. If a limit kills it, the pod may never start.
  resources:
    requests: {cpu: 20m, memory: 128Mi}

# The container that reads pods' labels, annotations and owners from the API server.
sidecar:
  enabled: true
  resources:
    requests: {cpu: 5m, memory: 32Mi}

# The daemon's container.
resources:
  requests: {cpu: 20m, memory: 128Mi}
# Variables for ${NAME} in the config, and for proxies.
env: []
# The port of /metrics and /healthz, on the pod's address.
port: 4041
# The node's directory for profiles that are not yet delivered.
stateDir: /var/lib/pyroprof

# A DaemonSet's pod has only one node to go to. With no priority it stays pending if that is full.
priorityClass:
  create: true
  # Empty for the release's. With create: false, the name of an existing class, or empty for none.
  name: ""
  value: 1000

nodeSelector:
  kubernetes.io/os: linux
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}
            # Fargate runs no DaemonSets, and would leave a pending pod for each of its nodes.
            - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
tolerations:
  - operator: Exists
# How many nodes an upgrade takes at a time.
maxUnavailable: 10%
podLabels: {}
podAnnotations: {}

# The first two need the Prometheus Operator. `labels` are those that it, or Grafana, selects by.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  labels: {}
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
