{{- /*
SPDX-License-Identifier: Apache-2.0

"pyroprof.resolved" turns the values into a JSON object with these keys:
  config   the daemon's config, in which every secret is the path of a file
  inline   the secrets that the values hold, by their key in the chart's own Secret
  mounted  for each Secret that those paths lead to, a list of its keys
*/ -}}
{{- define "pyroprof.resolved" -}}
{{- $found := dict "inline" dict "mounted" dict "own" (include "pyroprof.name" .) -}}
{{- $config := deepCopy .Values.config -}}
{{- $fixed := dict "containers" (dict "root" "/proc/1/root") -}}
{{- $_ := set $fixed "kubernetes" (dict "node_name" "${NODE_NAME}") -}}
{{- if .Values.sidecar.enabled }}{{ $_ = set $fixed.kubernetes "pods_dir" "/run/pods" }}{{ end -}}
{{- $_ = set $fixed "listen" (dict "address" (printf "[${POD_IP}]:%d" (int .Values.port))) -}}
{{- $config = merge $config $fixed -}}
{{- include "pyroprof.secretsToFiles" (list $found "config.listen" $config.listen) -}}

{{- $sinks := list -}}
{{- range $name, $given := .Values.sinks -}}
  {{- if not (kindIs "invalid" $given) -}}
    {{- $sink := merge (deepCopy $given) (dict "name" $name "type" $name) -}}
    {{- include "pyroprof.checkSink" $sink -}}
    {{- include "pyroprof.secretsToFiles" (list $found (print "sinks." $name) $sink) -}}
    {{- $sinks = append $sinks $sink -}}
  {{- end -}}
{{- end -}}
{{- if $sinks }}{{ $_ = set $config "sinks" $sinks }}{{ end -}}
{{- set $found "config" $config | toJson -}}
{{- end -}}

{{- define "pyroprof.checkSink" -}}
{{- if not (has .type (list "pyroscope" "otlp" "dir")) -}}
  {{- fail (printf "sinks.%s has no type (set it to pyroscope, otlp or dir)" .name) -}}
{{- end -}}
{{- $needed := eq .type "dir" | ternary "path" "url" -}}
{{- if not (get . $needed) }}{{ fail (printf "sinks.%s has no %s" .name $needed) }}{{ end -}}
{{- range $key, $url := pick . "url" "proxy" -}}
  {{- if regexMatch "^([^/]*//)?[^/]*@|\\?[^$]*$" $url -}}
    {{- fail (printf "sinks.%s.%s has credentials or a query, which the ConfigMap would show (%s)" $.name $key
        "use username and password, or ${NAME} with a variable in env") -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- /* Takes what is found so far, the section's name, and the section, which it rewrites. */ -}}
{{- define "pyroprof.secretsToFiles" -}}
{{- $found := index . 0 }}{{ $where := index . 1 }}{{ $section := index . 2 -}}
{{- $headers := $section.header_files | default dict -}}

{{- range $key, $text := pick $section "password" "bearer_token" -}}
  {{- $_ := unset $section $key -}}
  {{- include "pyroprof.moveInline" (list $found $where $section (print $key "_file") $text) -}}
{{- end -}}
{{- range $key, $text := $section.headers -}}
  {{- include "pyroprof.moveInline" (list $found (print $where ".headers") $headers $key $text) -}}
{{- end -}}
{{- $_ := unset $section "headers" -}}

{{- range $files := list $section $headers -}}
  {{- range $key, $value := $files -}}
    {{- if and (kindIs "map" $value) (not (has $key (list "labels" "header_files"))) -}}
      {{- $keys := append (get $found.mounted $value.secret | default list) $value.key -}}
      {{- $_ = set $found.mounted $value.secret ($keys | uniq | sortAlpha) -}}
      {{- $_ = set $files $key (printf "/run/secrets/pyroprof/%s/%s" $value.secret $value.key) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if $headers }}{{ $_ = set $section "header_files" $headers }}{{ end -}}
{{- end -}}

{{- /* Puts a secret's text in the chart's own Secret, and a reference to it under $key in $files. */ -}}
{{- define "pyroprof.moveInline" -}}
{{- $found := index . 0 }}{{ $where := index . 1 }}{{ $files := index . 2 -}}
{{- $key := index . 3 }}{{ $text := index . 4 -}}
{{- if $text -}}
  {{- if get $files $key -}}
    {{- fail (printf "%s has %s both as text and as a file" $where (trimSuffix "_file" $key)) -}}
  {{- end -}}
  {{- $stored := print $where "." (trimSuffix "_file" $key) -}}
  {{- $_ := set $found.inline $stored $text -}}
  {{- $_ = set $files $key (dict "secret" $found.own "key" $stored) -}}
{{- end -}}
{{- end -}}
