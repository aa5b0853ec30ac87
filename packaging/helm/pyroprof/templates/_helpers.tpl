{{- /* SPDX-License-Identifier: Apache-2.0 */ -}}

{{- define "pyroprof.name" -}}
{{- $name := contains "pyroprof" .Release.Name | ternary .Release.Name (print .Release.Name "-pyroprof") -}}
{{- $name | trunc 53 | trimSuffix "-" -}}
{{- end -}}

{{- define "pyroprof.selector" -}}
app.kubernetes.io/name: {{ include "pyroprof.name" . }}
{{- end -}}

{{- define "pyroprof.priorityClass" -}}
{{- with .Values.priorityClass -}}
{{- .name | default (.create | ternary (include "pyroprof.name" $) "") -}}
{{- end -}}
{{- end -}}

{{- define "pyroprof.tag" -}}
{{- .Values.image.tag | default .Chart.AppVersion -}}
{{- end -}}

{{- define "pyroprof.image" -}}
{{- print .Values.image.repository ":" (include "pyroprof.tag" .) | quote -}}
{{- end -}}

{{- define "pyroprof.moduleImage" -}}
{{- with .Values.module.image -}}
{{- $repository := .repository | default (print $.Values.image.repository "-module") -}}
{{- print $repository ":" (.tag | default (include "pyroprof.tag" $ | splitList "@" | first)) | quote -}}
{{- end -}}
{{- end -}}
