{{- if not .Values.rbac.only }}
{{- $name := include "capstan.name" . }}
{{- $claimMode := include "capstan.claimMode" . }}
{{- range $side, $source := .Values.kubeconfigs }}
{{- if and $source.secret (not (include "capstan.remoteSides" $ | contains $side)) }}
{{- fail (printf "Layout %s does not use kubeconfigs.%s.secret. Change layout, or remove the Secret's name." $.Values.layout $side) }}
{{- end }}
{{- end }}
{{- if and .Values.fleet.enabled (ne .Values.layout "incluster-incluster") }}
{{- fail "A fleet runs in the management cluster and reads each Cluster's Secret itself. Remove layout." }}
{{- end }}
{{- if and .Values.fleet.enabled (gt (int .Values.replicas) 1) (not .Values.postgresql.secret) }}
{{- fail "A Cluster that moved to another replica would leave its log behind. Set postgresql.secret, or replicas to 1." }}
{{- end }}
{{- if and .Values.fleet.enabled .Values.dryRun (gt (int .Values.replicas) 1) }}
{{- fail "A dry run takes no Leases, so its replicas cannot share out the Clusters. Set replicas to 1." }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "capstan.selector" . | nindent 4 }}
spec:
  clusterIP: None
  # A controller that cannot start is the one whose metrics are wanted most.
  publishNotReadyAddresses: true
  selector:
    {{- include "capstan.instance" . | nindent 4 }}
  ports:
    - name: http
      port: 8085
      targetPort: http
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "capstan.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "capstan.selector" . | nindent 6 }}
  template:
    {{- include "capstan.controller" (dict "root" . "standby" false "selector" (include "capstan.selector" . | fromYaml) "claim" $claimMode) | trim | nindent 4 }}
  {{- if $claimMode }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: log
      spec:
        accessModes: [{{ $claimMode }}]
        {{- if kindIs "string" .Values.volume.storageClassName }}
        storageClassName: {{ quote .Values.volume.storageClassName }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.volume.size }}
  {{- end }}
{{- end }}
