{{- if not .Values.rbac.only }}
{{- $name := include "capstan.name" . }}
{{- $size := .Values.volume.size }}
{{- $mebibytes := mul (regexFind "[0-9]+" $size) (hasSuffix "Ti" $size | ternary 1048576 1024) }}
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
    {{- include "capstan.selector" . | nindent 4 }}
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
    metadata:
      labels:
        {{- merge (include "capstan.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "cluster-autoscaler.kubernetes.io/safe-to-evict" "false") (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "capstan.serviceAccount" . | quote }}
      terminationGracePeriodSeconds: 30
      {{- include "capstan.pod" . | nindent 6 }}
      affinity:
        {{- with .Values.nodeAffinity }}
        nodeAffinity:
          {{- toYaml . | nindent 10 }}
        {{- end }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "capstan.selector" . | nindent 20 }}
      containers:
        - name: capstan
          args:
            - run
            {{- if .Values.fleet.enabled }}
            - --store-max-size={{ .Values.fleet.logSize }}
            {{- else if not .Values.postgresql.secret }}
            # The last quarter is for the file system, the WAL and growth between retention runs.
            - --store-max-size={{ div (mul $mebibytes 3) 4 }}Mi
            {{- end }}
            {{- with include "capstan.flags" . | trim }}
            {{- nindent 12 . }}
            {{- end }}
          {{- include "capstan.container" (dict "Values" .Values "Chart" .Chart "opensLog" true) | trim | nindent 10 }}
          ports:
            - name: http
              containerPort: 8085
          startupProbe:
            httpGet: {path: /health-check, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /health-check, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /ready-check, port: http}
            timeoutSeconds: 10
          volumeMounts:
            {{- if not .Values.postgresql.secret }}
            # The image's CAPSTAN_STORE points here, for `kubectl exec` too.
            - name: log
              mountPath: /var/lib/capstan
            {{- end }}
            {{- include "capstan.mounts" . | nindent 12 }}
  {{- if not .Values.postgresql.secret }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: log
      spec:
        accessModes: [{{ .Values.volume.accessMode }}]
        {{- if kindIs "string" .Values.volume.storageClassName }}
        storageClassName: {{ quote .Values.volume.storageClassName }}
        {{- end }}
        resources:
          requests:
            storage: {{ $size }}
  {{- end }}
{{- end }}
