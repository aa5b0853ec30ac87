# SPDX-License-Identifier: Apache-2.0
# Set the image, its architecture, the cluster's name and the sink.
# "Kubernetes" in docs/reference/install.md has the rest.
apiVersion: v1
kind: Namespace
metadata:
  name: pyroprof
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: pyroprof
  namespace: pyroprof
data:
  pyroprof.yaml: |
    labels:
      host: ${NODE_NAME}
    containers:
      root: /proc/1/root
    kubernetes:
      cluster_name: my-cluster
      node_name: ${NODE_NAME}
      pods_dir: /run/pods
    sinks:
      - type: otlp
        url: http://otel-collector.monitoring:4317
        protocol: grpc
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pyroprof
  namespace: pyroprof
# Only the sidecar gets a token, through the volume below.
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pyroprof
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pyroprof
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pyroprof}
subjects:
  - {kind: ServiceAccount, name: pyroprof, namespace: pyroprof}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: pyroprof
# A DaemonSet's pod has only one node to go to. Without this it stays pending if that one is full.
value: 1000
description: Lets pyroprof's DaemonSet make room on a full node.
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: pyroprof
  namespace: pyroprof
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: pyroprof
  template:
    metadata:
      labels:
        app.kubernetes.io/name: pyroprof
    spec:
      serviceAccountName: pyroprof
      # The node's processes and files are reached through /proc. A hostPath volume of a runtime's
      # directory would keep other containers' mounts alive.
      hostPID: true
      nodeSelector:
        kubernetes.io/os: linux
        # The image runs only on the architecture of the machine that built it.
        kubernetes.io/arch: amd64
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              # Fargate runs no DaemonSets, and would leave a pending pod for each of its nodes.
              - matchExpressions:
                  - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
      priorityClassName: pyroprof
      tolerations:
        - operator: Exists
      containers:
        - name: pyroprof
          image: &image localhost/pyroprof:0.1.0
          env: &node
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          securityContext:
            # Kubernetes has no other way to pass in /dev/pyroprof.
            privileged: true
            readOnlyRootFilesystem: true
          resources:
            requests: {cpu: 20m, memory: 128Mi}
          volumeMounts:
            - {name: config, mountPath: /etc/pyroprof, readOnly: true}
            - {name: pods, mountPath: /run/pods, readOnly: true}
            - {name: scratch, mountPath: /var/tmp}
            - {name: state, mountPath: /var/lib/pyroprof}
        - name: sidecar
          image: *image
          command: [/usr/bin/pyroprof-sidecar, "--node=$(NODE_NAME)", --pods-dir=/run/pods]
          env: *node
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          resources:
            requests: {cpu: 5m, memory: 32Mi}
          volumeMounts:
            - {name: pods, mountPath: /run/pods}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      volumes:
        - {name: config, configMap: {name: pyroprof}}
        - {name: pods, emptyDir: {medium: Memory, sizeLimit: 32Mi}}
        - {name: scratch, emptyDir: {}}
        - {name: state, hostPath: {path: /var/lib/pyroprof, type: DirectoryOrCreate}}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
