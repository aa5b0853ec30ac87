{{- /* SPDX-License-Identifier: Apache-2.0 */ -}}
{{- $name := include "pyroprof.name" . -}}
{{- $resolved := include "pyroprof.resolved" . | fromJson -}}
{{- $scheme := $resolved.config.listen.cert_file | empty | ternary "HTTP" "HTTPS" -}}
{{- $annotations := dict "kubectl.kubernetes.io/default-container" "pyroprof" -}}
{{- /* A reload cannot change debug_dirs, so a change of them must change the pod. */ -}}
{{- with $resolved.config.debug_dirs }}{{ $_ := set $annotations "pyroprof/debug-dirs" (toJson .) }}{{ end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pyroprof.selector" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "pyroprof.selector" . | nindent 6 }}
  updateStrategy:
    # The old pod must end first: it has the module open, and the state directory locked.
    rollingUpdate: {maxSurge: 0, maxUnavailable: {{ toJson .Values.maxUnavailable }}}
  template:
    metadata:
      labels:
        {{- merge (include "pyroprof.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- merge $annotations (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      # The node's processes and files are reached through /proc. A hostPath volume of a runtime's
      # directory would keep other containers' mounts alive.
      hostPID: true
      {{- with include "pyroprof.priorityClass" . }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- range $key, $value := pick .Values "affinity" "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if .Values.module.enabled }}
      initContainers:
        - name: module
          image: {{ include "pyroprof.moduleImage" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          {{- with .Values.module.parameters }}
          args:
            {{- range $key, $value := . }}
            - {{ printf "%s=%d" $key (int64 $value) | quote }}
            {{- end }}
          {{- end }}
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          resources:
            {{- toYaml .Values.module.resources | nindent 12 }}
          volumeMounts:
            - {name: node-modules, mountPath: /usr/lib/modules, readOnly: true}
            - {name: node-usr, mountPath: /host/usr, readOnly: true}
            {{- if .Values.module.prebuiltVolume }}
            - {name: prebuilt, mountPath: /prebuilt, readOnly: true}
            {{- end }}
            - {name: module-error, mountPath: /run/pyroprof}
            - {name: scratch, mountPath: /var/tmp}
      {{- end }}
      containers:
        - name: pyroprof
          image: {{ include "pyroprof.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [daemon, --watch-config]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: METRICS_PORT, value: {{ int .Values.port | quote }}}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ int .Values.port }}}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: {{ $scheme }}}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 5
          securityContext:
            # Kubernetes has no other way to pass in /dev/pyroprof.
            privileged: true
            readOnlyRootFilesystem: true
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/pyroprof, readOnly: true}
            - {name: module-error, mountPath: /run/pyroprof, readOnly: true}
            - {name: pods, mountPath: /run/pods, readOnly: true}
            - {name: scratch, mountPath: /var/tmp}
            - {name: state, mountPath: /var/lib/pyroprof}
            {{- range $index, $secret := keys $resolved.mounted | sortAlpha }}
            - {name: secret-{{ $index }}, mountPath: /run/secrets/pyroprof/{{ $secret }}, readOnly: true}
            {{- end }}
        {{- if .Values.sidecar.enabled }}
        - name: sidecar
          image: {{ include "pyroprof.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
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
            {{- toYaml .Values.sidecar.resources | nindent 12 }}
          volumeMounts:
            - {name: pods, mountPath: /run/pods}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
        {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: module-error, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
        - {name: pods, emptyDir: {medium: Memory, sizeLimit: 32Mi}}
        - {name: scratch, emptyDir: {}}
        - {name: state, hostPath: {path: {{ quote .Values.stateDir }}, type: DirectoryOrCreate}}
        {{- if .Values.module.enabled }}
        - {name: node-modules, hostPath: {path: /lib/modules}}
        - {name: node-usr, hostPath: {path: /usr}}
        {{- with .Values.module.prebuiltVolume }}
        - {{ merge (dict "name" "prebuilt") . | toJson }}
        {{- end }}
        {{- end }}
        {{- range $index, $secret := keys $resolved.mounted | sortAlpha }}
        - name: secret-{{ $index }}
          secret:
            secretName: {{ quote $secret }}
            defaultMode: 256
            {{- /* With the keys listed, a config that needs a new one comes with a new pod. */}}
            items:
              {{- range get $resolved.mounted $secret }}
              - {key: {{ quote . }}, path: {{ quote . }}}
              {{- end }}
        {{- end }}
        {{- if .Values.sidecar.enabled }}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
        {{- end }}
