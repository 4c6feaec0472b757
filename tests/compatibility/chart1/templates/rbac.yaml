{{- $account := include "capstan.serviceAccount" . }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $account }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "capstan.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- if .Values.rbac.create }}
{{- include "capstan.roles" (dict "root" . "name" (include "capstan.name" .) "account" $account) }}
{{- end }}
