{{/* Short enough for the suffixes that a StatefulSet and a Job add to their pods' labels. */}}
{{- define "capstan.name" -}}
{{- $name := contains "capstan" .Release.Name | ternary .Release.Name (print .Release.Name "-capstan") -}}
{{- if gt (len $name) 52 -}}
{{- $name = printf "%s-%s" (trunc 43 $name) (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "capstan.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "capstan.name" .) }}
{{- end }}

{{- define "capstan.selector" -}}
app.kubernetes.io/name: capstan
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: controller
{{- end }}

{{- define "capstan.labels" -}}
app.kubernetes.io/name: capstan
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The sides that are reached with the ServiceAccount of this cluster, separated by spaces. */}}
{{- define "capstan.localSides" -}}
{{- if .Values.rbac.only -}}
{{ .Values.rbac.only | replace "both" "workload management" }}
{{- else if .Values.fleet.enabled -}}
management
{{- else -}}
{{ if hasPrefix "incluster-" .Values.layout }}workload {{ end }}
{{- if hasSuffix "-incluster" .Values.layout }}management{{ end }}
{{- end -}}
{{- end }}

{{/* The sides that have a kubeconfig of their own, separated by spaces. */}}
{{- define "capstan.remoteSides" -}}
{{ if not (hasPrefix "incluster-" .Values.layout) }}workload {{ end }}
{{- if has .Values.layout (list "incluster-kubeconfig" "kubeconfig-kubeconfig") }}management{{ end }}
{{- end }}
