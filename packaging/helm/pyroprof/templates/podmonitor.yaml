{{- /* SPDX-License-Identifier: Apache-2.0 */ -}}
{{- if .Values.podMonitor.enabled -}}
{{- $listen := (include "pyroprof.resolved" . | fromJson).config.listen -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "pyroprof.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson .Values.podMonitor.labels }}
spec:
  selector:
    matchLabels:
      {{- include "pyroprof.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ quote .Values.podMonitor.interval }}
      # The alerts look for this job, and a node keeps its name when its pod is replaced.
      relabelings:
        - {action: replace, targetLabel: job, replacement: pyroprof}
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_node_name]}
      {{- with $listen.bearer_token_file }}
      authorization:
        credentials: {name: {{ dir . | base | quote }}, key: {{ base . | quote }}}
      {{- end }}
      {{- if $listen.cert_file }}
      scheme: https
      tlsConfig: {{ required "config.listen has a certificate, so podMonitor needs a tlsConfig" .Values.podMonitor.tlsConfig | toJson }}
      {{- end }}
{{- end }}
