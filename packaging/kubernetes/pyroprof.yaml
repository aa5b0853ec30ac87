# SPDX-License-Identifier: Apache-2.0
# `make manifest` generates pyroprof.yaml from namespace.yaml and the Helm chart. In your copy, set
# the images, the cluster's name and the sink. docs/reference/kubernetes.md has the rest.
apiVersion: v1
kind: Namespace
metadata:
  name: pyroprof
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "pyroprof"
value: 1000
description: Lets pyroprof's DaemonSet make room on a full node.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pyroprof
  namespace: "pyroprof"
# Only the sidecar gets a token, through a volume of its own.
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: pyroprof
  namespace: "pyroprof"
data:
  pyroprof.yaml: |
    containers:
      root: /proc/1/root
    kubernetes:
      cluster_name: my-cluster
      node_name: ${NODE_NAME}
      pods_dir: /run/pods
    labels:
      host: ${NODE_NAME}
    listen:
      address: '[${POD_IP}]:${METRICS_PORT}'
      metrics_only: true
    profile_types:
    - cpu
    relabel_configs: []
    sinks:
    - name: otlp
      protocol: grpc
      type: otlp
      url: http://otel-collector.monitoring:4317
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
  - {kind: ServiceAccount, name: pyroprof, namespace: "pyroprof"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: pyroprof
  namespace: "pyroprof"
  labels:
    app.kubernetes.io/name: pyroprof
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: pyroprof
  updateStrategy:
    # The old pod must end first: it has the module open, and the state directory locked.
    rollingUpdate: {maxSurge: 0, maxUnavailable: "10%"}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: pyroprof
      annotations:
        kubectl.kubernetes.io/default-container: pyroprof
    spec:
      serviceAccountName: pyroprof
      # The node's processes and files are reached through /proc. A hostPath volume of a runtime's
      # directory would keep other containers' mounts alive.
      hostPID: true
      priorityClassName: "pyroprof"
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: kubernetes.io/arch
                operator: In
                values:
                - amd64
                - arm64
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - fargate
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists
      initContainers:
        - name: module
          image: "localhost/pyroprof-module:0.2.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          resources:
            requests:
              cpu: 20m
              memory: 128Mi
          volumeMounts:
            - {name: node-modules, mountPath: /usr/lib/modules, readOnly: true}
            - {name: node-usr, mountPath: /host/usr, readOnly: true}
            - {name: module-error, mountPath: /run/pyroprof}
            - {name: scratch, mountPath: /var/tmp}
      containers:
        - name: pyroprof
          image: "localhost/pyroprof:0.2.0"
          imagePullPolicy: IfNotPresent
          args: [daemon, --watch-config]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: METRICS_PORT, value: "4041"}
          ports:
            - {name: metrics, containerPort: 4041}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: HTTP}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: HTTP}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 5
          securityContext:
            # Kubernetes has no other way to pass in /dev/pyroprof.
            privileged: true
            readOnlyRootFilesystem: true
          resources:
            requests:
              cpu: 20m
              memory: 128Mi
          volumeMounts:
            - {name: config, mountPath: /etc/pyroprof, readOnly: true}
            - {name: module-error, mountPath: /run/pyroprof, readOnly: true}
            - {name: pods, mountPath: /run/pods, readOnly: true}
            - {name: scratch, mountPath: /var/tmp}
            - {name: state, mountPath: /var/lib/pyroprof}
        - name: sidecar
          image: "localhost/pyroprof:0.2.0"
          imagePullPolicy: IfNotPresent
          command: [/usr/bin/pyroprof-sidecar, "--node=$(NODE_NAME)", --pods-dir=/run/pods]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          resources:
            requests:
              cpu: 5m
              memory: 32Mi
          volumeMounts:
            - {name: pods, mountPath: /run/pods}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      volumes:
        - {name: config, configMap: {name: pyroprof}}
        - {name: module-error, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
        - {name: pods, emptyDir: {medium: Memory, sizeLimit: 32Mi}}
        - {name: scratch, emptyDir: {}}
        - {name: state, hostPath: {path: "/var/lib/pyroprof", type: DirectoryOrCreate}}
        - {name: node-modules, hostPath: {path: /lib/modules}}
        - {name: node-usr, hostPath: {path: /usr}}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
