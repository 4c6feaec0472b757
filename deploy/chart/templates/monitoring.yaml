{{- if not .Values.rbac.only }}
{{- $name := include "capstan.name" . }}
{{- $labels := merge (include "capstan.labels" . | fromYaml) (.Values.monitoring.labels | default dict) }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "capstan.selector" . | nindent 6 }}
  endpoints:
    - port: http
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  {{- /* Narrowed to this release, so that several releases do not each raise every alert. */}}
  {{- $ours := printf "job=%q, namespace=%q" $name .Release.Namespace }}
  {{- .Files.Get "files/alerts.yaml" | replace `job=~".*capstan.*"` $ours | trim | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge dict $labels (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  capstan.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
